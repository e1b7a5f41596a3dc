# Most optional fields at once. Set one only where you know something that Warmline cannot measure.
apiVersion: autoscaling.warmline.dev/v1alpha1
kind: InferenceAutoscaler
metadata:
  name: classifier
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: classifier}
  server: {type: triton, model: classifier}
  slo:
    latency: 150ms # inside the server: leave room for the network
    percentile: 99.5
    window: 168h # report attainment over a week
  minWarmReplicas: 2
  maxReplicas: 40

  # Decide and report, but write no replicas. Change it to Active once you agree with the decisions.
  mode: Shadow

  # With no signals for a lead time, rise to this count. Warmline never falls to it.
  fallbackReplicas: 10

  # Stands in until a pod's start has been measured. `fixed` in its place ignores the measurements.
  coldStart:
    initial: 4m

  # A batch of b items takes 3ms x b + 50ms; Warmline replaces that with its own measurements.
  # The other three come from the model's config.pbtxt, and Triton's metrics do not show them.
  profile:
    alpha: 3ms
    beta: 50ms
    maxBatchSize: 16
    instances: 1
    maxQueueDelay: 5ms

  # Demand may double within ten minutes, although history does not show it.
  spike:
    percent: 100
    riseTime: 10m

  # The model store serves eight downloads at once.
  scaleUp:
    maxStarting: 8

  scaleDown:
    delay: 15m
    maxStep: 2
