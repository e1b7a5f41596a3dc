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
    message: DCGM reports nothing for these pods; the other signals decide
    lastTransitionTime: '2026-12-23T04:58:40Z'
    observedGeneration: 1
  - type: ReplicaShortage
    status: 'False'
    reason: PodsPlaced
    message: no pod has waited too long for a node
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
    data: eJztV9tu4zYQ/Rc9MwKvQzLPfewfBIFB24ytRpZcSU7WXeTfe4a+J9ttUaTblw3gWB5e5sztzOhrNe7mv+XFVN0/VGm7HStR/ZK3bb/f5G7Cj2WesNoPeJyGZuq7a9mjqDZ50w/76v5rlV+aZe4WmZ+nvNm2acJzNeZF3y1x6qmZeGlMWMpjdW+8riVfkLrZPE2LdXUfaqm0j8ZZT0GpGI7Li36z3U15hlOyJik9KROCMySN1KIqp2cvaWhS0a/q4JTz3jjng5TKGFGdrrjskjWWtNVQ5aO1xkVviDfebLEUlXdKApOMzml6E1WbX3I7sjHz1C3Lg/ZwoI4OJuEaJb12QQdhfAy6dlFLDYmEnm+JnJTQJIwNHt/KB4s1WCmUssrWhqCWlDa8VxvrXA2J81gj7YWJ0tTSGatcoKjJCqWlBQ7jpXVeEpFFoDQBYVQOipSSmq6/SbI44v46WOslDImShFEh1PoiUIJIErBf/sThRk2+1g4gIzyFexwrdFDoeTUoff6vDEs8IBsVjWTVWluCXaG2NxJLto6CHYMP36dxH+yGwCLyly+o1MV9RtbaK0it04EcwUC4z+uziNUAr7MXA4ywSuG0M7W3BtEGBBkRa9ZooFEdfGP1+b8uEu9k7ThMRBrBiVpoXr2WcGRhVbz21+Ew3O6AxCsE1iH5gnlEXj2lZV7O0sR5rpAmyE9J2I6lTTOOs/luucpTSUslb/8isjINqzxOp1qCnaU0Fs9tv+LQH3yFMNL1twZCKSjaqOEGj6xCsjsvyEekDvx5lEShHBxZh7NKpa+CM045LfezBoU/zrZ5KCbIGqUXsTUYQjUgV0/7xgb1dWUmqoG5YNwN26EZmR0e2CHbAaTS78bZgFNNt+JKe83pGWbyY2q363QgBSSyIrjUSI90RZzY9jwdV03USAzACAEpjShUm/Tl7ChUo8Y5E4NCsQfUXdV048QUwAjx62xVGobmJbVMMZJ5sE37o35R5S/TcELDJNE853b/ASZoRGoApBgciIJuYUbJ+QuiiRpIbmFyuD4D2DgNfbf6lgstGQ41SkeiBtU1NAuxVx50aojALDfQyIGKPwndkH/fAdvh3Hw3MExVVhZpmxbNVFza9q/vcs3VBpGPCDAqmAKdAvBhmwOVe09WBg62E9W6Wa0/7CKYCz7QRuvIl439buCOUP2a09Bl7mf/ICedj4RUDMgseBRccxNsApcHA9gGDnWfHWxV24D+AN1GQoPX+U7Rd/JSEdoR8ARQON2GXqGwQGkS1I7r7I9C+p1EdSYgfh4cpSXJcAuXucaqgE4o4Xz6UXD/OnMvCo57jgqaEWQ/paZL8xa5NQ27DKubP9AEnvphxgNUt9gfdPJkshteynR1qoS/z+22TzyfPMAtIGqPD3icab9W+OhgwO/oWPAk2gE3bfSKWek14zoNhYfvQM0edYCKMGgTZJW4A2WC2cEJaPXKeoxF4o5qOCVGJAraB6pG3FmMak55CSSoSxlxEIMKIcE85iPL+Q8RuiiYGcMD5hv0QjAgT5U9GhmDZ9Pfw+RWd+2Zt5IraZgY7s3s+dRwFBC7jhvrod14qFCHdtP1y3yOb7NJq8uvDZbagqAcO+x/bjDI3iN71hmjMEjgTfxU91+pO783XOsrI1GZIP+tvtdm6vI4/tT3v+lT7pP0PZ7Kfrbrpqb9OE4eyLW8yPLM8I5O57vFcz5yRrnncgGuKBhPlM4gDOa1Ag7sWBpHxMtbjVdGZxUZfj+DqeMESziZyzTzeJzbC5fOuv71NOSU7tCwHfyCgfdQMCHmPo+hHNOAcKz98e3tT94uYZU=
