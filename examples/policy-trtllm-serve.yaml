# Experimental: this type has not met a real trtllm-serve. docs/reference/signals.md says how to turn its metrics on.
apiVersion: autoscaling.warmline.dev/v1alpha1
kind: InferenceAutoscaler
metadata: {name: chat-trtllm}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: chat-trtllm}
  # As the label model_name of its series has it.
  server: {type: trtllm-serve, model: chat}
  # Both times are bounds of its buckets, so attainment is exact. Between two bounds it is an estimate.
  slo: {timeToFirstToken: 1s, timePerOutputToken: 75ms, percentile: 95}
  minWarmReplicas: 1
  maxReplicas: 8
