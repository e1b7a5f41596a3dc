# A policy does not say where GPU readings come from. With the agent installed (values-agent.yaml), this one gets its
# pods' engine activity from it, whether they hold whole GPUs or MIG instances:
#   kubectl get ias embedder -o jsonpath='{.status.lastDecision.engineActivity}'
apiVersion: autoscaling.warmline.dev/v1alpha1
kind: InferenceAutoscaler
metadata: {name: embedder}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: embedder}
  server: {type: triton, model: embedder}
  slo: {latency: 100ms, percentile: 99}
  minWarmReplicas: 2
  maxReplicas: 14
