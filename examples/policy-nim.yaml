# Experimental: this type has not met a real NIM. It is for NIM 1.x; docs/servers.md has later ones.
apiVersion: autoscaling.warmline.dev/v1alpha1
kind: InferenceAutoscaler
metadata: {name: chat-nim}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: chat-nim}
  # As the label model_name of its series has it.
  server: {type: nim, model: meta/llama-3.1-8b-instruct}
  # The first is a bound of NIM's buckets, so its attainment is exact. That of the second is an estimate.
  slo: {timeToFirstToken: 1s, timePerOutputToken: 75ms, percentile: 95}
  minWarmReplicas: 1
  maxReplicas: 8
