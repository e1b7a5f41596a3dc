# Recorded from a simulated fleet, across a rollout.
apiVersion: autoscaling.warmline.dev/v1alpha1
kind: InferenceAutoscaler
metadata:
  name: detector
  namespace: ml
  uid: 0b6c1f5e-58c1-4a0b-9d57-3f0a6f1d2c11
  generation: 1
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: detector
  server:
    type: triton
    model: detector
    steps: []
  slo:
    latency: 1.6s
    percentile: 99.0
    window: 24h
  minWarmReplicas: 1
  maxReplicas: 100
  mode: Active
  schedules: []
status:
  observedGeneration: 1
  currentReplicas: 6
  readyReplicas: 6
  desiredReplicas: 6
  lastDecision:
    time: '2026-12-23T04:58:40Z'
    reason: Steady
    message: 'Holding at 6: 60.8 req/s / 15.5 a replica = 3.9, + 1.8 headroom for the recent peak and a 2m cold start'
    demandItemsPerSecond: 60.8
    demandReplicas: 3.92
    headroomReplicas: 1.84
    headroomSource: RecentPeak
    pendingRequests: 18.0
    busyShare: 1.0
  capacity:
    itemsPerSecond: 15.5
    lowItemsPerSecond: 15.37
    highItemsPerSecond: 15.66
    source: Learned
    alpha: 25.2ms
    beta: 402ms
    instances: 1
    maxBatchSize: 16
  coldStart:
    duration: 2m
    leadTime: 2m30s
    source: Measured
    samples: 5
    stages:
      node: 0s
      image: 0s
      modelLoad: 2m
  slo:
    attainmentPercent: 84.25
    estimated: false
  conditions:
  - type: Ready
    status: 'True'
    reason: ValidMetricFound
    message: the count follows the pods' metrics
    lastTransitionTime: '2026-12-23T04:58:40Z'
    observedGeneration: 1
  - type: AbleToScale
    status: 'True'
    reason: ReadyForNewScale
    message: the target's scale can be read
    lastTransitionTime: '2026-12-23T04:58:40Z'
    observedGeneration: 1
  - type: ScalingActive
    status: 'True'
    reason: ValidMetricFound
    message: the count follows the pods' metrics
    lastTransitionTime: '2026-12-23T04:58:40Z'
    observedGeneration: 1
  - type: ScalingLimited
    status: 'False'
    reason: DesiredWithinRange
    message: no limit holds the count
    lastTransitionTime: '2026-12-23T04:58:40Z'
    observedGeneration: 1
  - type: SLOAttainable
    status: 'True'
    reason: ModelFastEnough
    message: the SLO leaves room for a request to wait
    lastTransitionTime: '2026-12-23T04:58:40Z'
    observedGeneration: 1
  - type: BottleneckOutsideGPU
    status: Unknown
    reason: NoEngineActivity
    message: no GPU activity is known for these pods; the other signals decide
    lastTransitionTime: '2026-12-23T04:58:40Z'
    observedGeneration: 1
  - type: ReplicaShortage
    status: 'False'
    reason: PodsPlaced
    message: no replica has waited too long for a pod or a node
    lastTransitionTime: '2026-12-23T04:58:40Z'
    observedGeneration: 1
  - type: PodsServeEvenly
    status: 'True'
    reason: NoOutliers
    message: no pod is wedged, slow or passed over
    lastTransitionTime: '2026-12-23T04:58:40Z'
    observedGeneration: 1
  - type: SignalsComplete
    status: 'True'
    reason: NoBlindSpots
    message: the samples so far hide nothing, and agree
    lastTransitionTime: '2026-12-23T04:58:40Z'
    observedGeneration: 1
  - type: Stuck
    status: 'False'
    reason: Ticking
    message: the operator handles this policy on each tick
    lastTransitionTime: '2026-12-23T04:58:40Z'
    observedGeneration: 1
  savedState:
    version: 1
    data: eJztV9tu4zYQ/Rc9KwKvQzLPfewfBIFB24yjRpZciUo2XeTfe4a+J9ttUaTblw3gWB5e5sztzOhrNc3L39IqV7d3Vdztpqqufkm7bnjdpj7jxzplrA4jHvPY5qG/lN3X1TZth/G1uv1aped2nfpV4uectrsuZjxXU1oN/RqnHtrMS1PEUpqqW+1UI/iC2C+WMa8eq1vfCKlc0NY48lIGf1heDdvdnNMCp0RDQjiS2nurSWih6qqcXjzHsY1Fv2y8ldY5ba3zQkit6+p4xXmXaLCkjIIqF4zRNjhNvPFqi6EgnZUCmESwVtFbXXXpOXUTG7OM/bo8KAcHqmBhEq6Rwinrla+1C141NiihIBHQ8y2RFQKaam28w7d03mANVtZSGmkaTVBLUmneq7SxtoHEOqyRcrUOQjfCaiOtp6DI1FIJAxzaCWOdICKDQCkCwiAtFEkpFF1+k2BxwP2NN8YJGBIE1Vp636izQNZEgoD9/Ffvb1TkGmUBMsBTuMeyQguFjle9VKf/UrPEAbKWQQtWrZQh2OUbcyUxZJpQs2Pw4fsU7oPdEBhE/vwFlaq4T4tGOQmpscqTJRgI9zl1ErEa4LXmbICujZQ4bXXjjEa0AUEExJo1amiUe98YdfqvisRZ0VgOE5FCcIKqFa9eSjiysCpc+mt/GG63QOIkAmuRfF7fI68e4jqtFzFznkukCfJTELZjadtO02I5rzcpl7SU4vovICvjuElTPtYS7CylsXrqhg2Hfu8rhJEuvxUQipqCCQpucMgqJLt1NbmA1IE/D5JQSwtHNv6kUqqL4Ew5xfXrokXhT4tdGosJokHpBWz1mlANyNXjvqlFfV2YiWpgLpjmcTe2E7PDHTtkN4JUhnlajDjV9huutJcUn2AmP8Zu9xj3pIBElgSXauGQrogT257yYVUHhcQADO+R0ohCtY1fTo5CNSqc08FLFLtH3VVtP2WmAEaIXyer4ji2z7FjihHMg118Peivq/Qlj0c0TBLtU+peP8AEjQgFgBS8BVHQNcwgOH9BNEEByTVMDtdnAJvyOPSbb7nQkOZQo3QEalBeQjMQO+lAp5oIzHIFjSyo+JPQjen3Gdj255bzyDBlWVnFXVy1ubi0G17e5ZptNCIfEGBUMHk6BuDDNgsqd46M8BxsW1eP7ebxwy6CueADpZUKfNk0zCN3hOrXFMc+cT/7BzlpXSCkokdmwaPgmqtgE7jca8DWcKj97GDLxnj0B+jWAhqcSjeSvpOXktCOgMeDwuk69BKFBUoToHZcZ34U0u8kqtUe8XPgKCVI+Gu4zDVGenRCAefTj4L715l7VnDYc1DQTiD7HNs+LjvkVh7nBKvbP9AEHoZxwQNUv3rd6+TJZB6fy3R1rIS/z+1uiDyf3MEtIGqHD3icab+R+Civwe/oWPAk2gE3bfSKRek102McCw/fgJod6gAVodEmyMj6BpQJZgcnoNVL4zAW1TfUwCkhIFHQPlA19Y3BqGalE0CCuhQBBzGoEBLMYT4ynP8QoYuCmTE8YL5BLwQD8lQ5oJExeDb9PUxudZeeeSu5EsfMcK9mz4eWo4DY9dxY9+3GQYXct5t+WKdTfNtt3Jx/bbHUFQTl2H7/U4tB9hbZ85gwCoME3uqf6v4rdaf3hkt9ZSQqE+S/1ffS5j5N0099/5s+aT9J3/2x7Bdzn9vu4zi5J9fyIsszwzs6Xc6rp3TgjHLP+QJcUTAeKZ1BaMxrBRzYsTSOgJe3Bq+M1kjS/H4GU6cMSziZyzRzf5jbC5cu+uHlOOSU7tCyHfyCgfdQMCHmPoehHNNAbVk7DufhKfXY0s9d9/b2J1PkZo4=
