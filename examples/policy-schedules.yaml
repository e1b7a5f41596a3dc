# Two replicas in office hours, eight for Monday's rush, and none once it is idle outside them. See docs/zero.md.
apiVersion: autoscaling.warmline.dev/v1alpha1
kind: InferenceAutoscaler
metadata: {name: scanner}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: scanner}
  server: {type: triton, model: scanner}
  slo: {latency: 300ms, percentile: 99}
  minWarmReplicas: 0
  maxReplicas: 12
  schedules:
    - {cron: "0 8 * * MON-FRI", timeZone: Europe/Berlin, duration: 10h, minWarmReplicas: 2}
    - {cron: "30 8 * * MON", timeZone: Europe/Berlin, duration: 90m, minWarmReplicas: 8}
