# Every policy in these namespaces shares 32 GPUs. See docs/budgets.md.
apiVersion: autoscaling.warmline.dev/v1alpha1
kind: GPUBudget
metadata: {name: shared}
spec:
  gpus: 32
  tenants:
    - namespaces: [checkout]
      priority: 100
      maxWarmGPUs: 16
    - namespaceSelector:
        matchLabels: {example.com/gpu-pool: shared}
      priority: 10
      maxWarmGPUs: 2
