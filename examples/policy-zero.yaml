# Goes to zero when idle, and wakes when the gateway counts a request. See docs/zero.md.
# The source comes from the operator's settings: see values-wake-sources.yaml.
apiVersion: autoscaling.warmline.dev/v1alpha1
kind: InferenceAutoscaler
metadata: {name: translator}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: translator}
  server: {type: triton, model: translator}
  slo: {latency: 500ms, percentile: 99}
  minWarmReplicas: 0
  maxReplicas: 4
  wake: {source: ingress, service: translator}
  # While no request could be noticed, a replica runs.
  fallbackReplicas: 1
