# Chart values for GPU readings without dcgm-exporter, on a cluster with the GPU Operator and kube-prometheus-stack:
#   helm upgrade warmline charts/warmline --namespace warmline --reset-then-reuse-values --values examples/values-agent.yaml
agent:
  enabled: true
  runtimeClassName: nvidia
  # Only if some GPUs are partitioned. It gives the agent CAP_SYS_ADMIN.
  mig: true
  podMonitor:
    enabled: true
    labels: {release: kube-prometheus-stack}
