apiVersion: autoscaling.warmline.dev/v1alpha1
kind: InferenceAutoscaler
metadata: {name: detector}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: detector}
  server: {type: triton, model: detector}
  slo: {latency: 200ms, percentile: 99}
  minWarmReplicas: 1
  maxReplicas: 20
