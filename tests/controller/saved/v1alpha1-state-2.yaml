# Recorded from a batch server given as formulas, after a ramp.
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
  currentReplicas: 8
  readyReplicas: 8
  desiredReplicas: 8
  lastScaleTime: '1970-01-01T02:10:00Z'
  lastDecision:
    time: '1970-01-01T02:30:15Z'
    reason: Steady
    message: 'Holding at 8: a brief high of 130 req/s is left to the error budget; 127 req/s at 17.4 per replica needs 7.3
      replicas'
    demandItemsPerSecond: 130.0
    sizedItemsPerSecond: 127.28
    demandReplicas: 7.32
    otherModelReplicas: null
    headroomReplicas: 0.0
    headroomSource: Trend
    queueReplicas: null
    sickPods: null
    neededReplicas: 8
    pendingRequests: 0.0
    busyShare: 1.0
    engineActivity: null
    promptTokensPerRequest: null
    outputTokensPerRequest: null
    kvCacheShare: null
    preemptionsPerSecond: null
  recentDecisions:
  - '1970-01-01T00:05:00Z Demand Scaled 8 -> 9: 64.57 req/s at 9.074 per replica needs 7.12 replicas, plus 0.89 of headroom
    for a 2m cold start'
  - '1970-01-01T00:10:00Z ExcessCapacity Scaled 9 -> 8: a brief high of 70.0 req/s is left to the error budget; 67.7 req/s
    at 9.18 per replica needs 7.4 replicas'
  - '1970-01-01T00:48:45Z Demand Scaled 8 -> 9: 130.1 req/s at 16.54 per replica needs 7.87 replicas, plus 0.14 of headroom
    for a 2m cold start'
  - '1970-01-01T02:10:00Z ExcessCapacity Scaled 9 -> 8: a brief high of 130 req/s is left to the error budget; 127 req/s at
    16.7 per replica needs 7.6 replicas'
  capacity:
    itemsPerSecond: 17.39
    lowItemsPerSecond: 16.25
    highItemsPerSecond: 18.15
    source: Learned
    alpha: 25ms
    beta: 400ms
    instances: 1
    maxBatchSize: null
    prefillTokensPerSecond: null
    decodeTokensPerSecond: null
    leastTimePerOutputToken: null
  coldStart:
    duration: 2m
    leadTime: 2m30s
    source: Measured
    samples: 10
    stages:
      node: 1s
      image: 9s
      modelLoad: 1m50s
    halvingSavesReplicas: 0.13
    demandHistory: 2h30m
  slo:
    attainmentPercent: 99.995
    lowAttainmentPercent: 99.259
    highAttainmentPercent: 99.999
    estimated: true
    binding: null
    objectives: null
  conditions:
  - type: Ready
    status: 'True'
    reason: ValidMetricFound
    message: the count follows the pods' metrics
    lastTransitionTime: '1970-01-01T00:00:15Z'
    observedGeneration: 1
  - type: AbleToScale
    status: 'True'
    reason: ReadyForNewScale
    message: the target's scale can be read
    lastTransitionTime: '1970-01-01T00:00:15Z'
    observedGeneration: 1
  - type: ScalingActive
    status: 'True'
    reason: ValidMetricFound
    message: the count follows the pods' metrics
    lastTransitionTime: '1970-01-01T00:00:15Z'
    observedGeneration: 1
  - type: ScalingLimited
    status: 'False'
    reason: DesiredWithinRange
    message: no limit holds the count
    lastTransitionTime: '1970-01-01T00:00:15Z'
    observedGeneration: 1
  - type: SLOAttainable
    status: 'True'
    reason: ModelFastEnough
    message: a replica can hold each time that the SLO names
    lastTransitionTime: '1970-01-01T00:00:15Z'
    observedGeneration: 1
  - type: BottleneckOutsideGPU
    status: Unknown
    reason: NoEngineActivity
    message: no GPU activity is known for these pods; the other signals decide
    lastTransitionTime: '1970-01-01T00:00:15Z'
    observedGeneration: 1
  - type: ReplicaShortage
    status: 'False'
    reason: PodsPlaced
    message: no replica has waited too long for a pod or a node
    lastTransitionTime: '1970-01-01T00:00:15Z'
    observedGeneration: 1
  - type: PodsServeEvenly
    status: 'True'
    reason: NoOutliers
    message: no pod is wedged, slow or passed over
    lastTransitionTime: '1970-01-01T00:00:15Z'
    observedGeneration: 1
  - type: SignalsComplete
    status: 'True'
    reason: NoBlindSpots
    message: the samples so far hide nothing, and agree
    lastTransitionTime: '1970-01-01T00:00:15Z'
    observedGeneration: 1
  - type: Stuck
    status: 'False'
    reason: Ticking
    message: the operator handles this policy on each tick
    lastTransitionTime: '1970-01-01T00:00:15Z'
    observedGeneration: 1
  savedState:
    version: 2
    data: eJztmd1u20gShd+F155Gd/V/rvctgkBgbCbRjixpJCoDI/C771eUTVGi4hGwAdYLRIASmS3271enTlE/mv3h87+7+7758LFpt9t9c9f8q9uuNk+P3brnj4eup3Wz42O/W/ab9fTap7vmsXvc7J6aDz+a7vvyoVvfd/q57x63q7bnc/NludtrR7vur0O37/fNB2djKrUYKS66WkJ0d82q+96taPv4o1ly836x7XYL/s4mhyxFbEop25Dkrtl/a7fDINvd5nHbL/rNn92ar1pj75rNod8eTtecXttvd1370HwQ/eM0DXtqW+xb5ttxMRj7zNXV5u91t3/t4LFrtbMfzcNh1/bLzVpn5qUG40uKpQbrU/HTviXGIsaVkmzxMWcah2Vdbfnc9vffdPCUfDY211RiKKmEGu8aejx0Ol7yoRp2LEiw1SX27J7lH/qh0XnvK73GmPggLtLt5nu3+zYs7mWtL139dWh3OpqLORlHdz5wDvScWfjrPoirJgnzkySpOnGF5Q0HGuk8GMc4OfEtF9Ox5dRxsNY7MaXUVFN0TKVfPnKnD8ka73xkrGS9hHRsmUypWLp2Unlna+Wl589Pi2MPkkq2hi1Ile+ISDp9Y9hFuqglB2uqZw6hWAnl+TiKHiAfvzDQt+PZWpPYf18t52dryoU9Xe4Xy/W3DtI7iPnSrvbd892MSZ9rZIIiPnrv8rth0hEsJtuSnLelSin5LO6kSjYpEkYuxBrKicprTSOWPiZnpHLgpRCJ1ucJlixfjIeSXKQWduWMS41aU4Iv8OV9DDb+M5c5FxMIgeyipBzchErnkgGoanOE8hKrvFIphAeTDEwRPRGO9ZJKx6pyNjGK95xbDvGVS1d8QmZsjTUlpe8Sy8queuesS0ouEXzJpTJNLBX2P7HGWGZY1phCMpbBbXKZTt6kkj4C86muxmEDbqGyGmF/WbhPIXPru4FSao7ojGN7EvGS4hmUknXrYmXKFiUSbX2VyitNI5Tg4U2qNqpcQp9MmMyuBIMSghw7Wf25VEYbi8mqaUxFsks3SGXJwJUiEYXeB/6fQkkqY3YAFYKClU5SKQAFFgPMDJXjTCqrY4amwjRcWYlpFEvnsqnFByKSjRCZaWW2zmhbiBbhdzMopVRnDbcCdWHnc5xRyXgWxUVMq5UEuG9RiZxnsjXhWaNNN1LJDEQKGwORkbSm+e7dcCmFZIMYJAUhnVFZeZk6vnTvXqm80nSiMoSIr/GaoYNHwCZUFptI0RbiOFuJcpHBE+JqxGpyE1Eh/mcsxWk25Nw4lpQ9EniGJTNBKEHMWQS95hFLtR0mYzagjmzhZhlccSWJZrbG11jKCKVNAZGNRJbmCK/55ZJKIfRspR1/Q+/5EsvhXgIGfcPRoIV+hqW3OeE/ckFxwTe+lcKJgowGIBLBFY7jRiydYRAcXGJ/Iont/fhKSfi8oLof2G5fhmzzX4MZcigGJKMKlOa5KZieFF5DAFky2HAgUzAzO4SZKxheVOSGBE6CzYaOcIfqC+pZBsdzJm9DDYKVq+LHDM4pRGeQzCJCJi5zX4ljhitcCpYUQvyYwAXNZUCPgOIasWRhhiWOyOiAQcMMj+OvYBkICgxOID7GaJlS6XVPmSHxzSG58BaVyHrIifxERpZ4q1gKoRNKQAWQCAxcej9UIhWEjKBvAZdXfg2UzkUSFJ7LI4riwhTK7IsWCy5ZrWdKPYcSSAAJ10dlgtCWG6iMSDPOAEeK9rhwppURtaGsAXDoAr00qXZsMgGlxWYwTphBqXYTbos4X/RrI5SBhTt6RCipdF2cVzuRFA9vzkI2vlQD5RJKosSkpHawIuZXoMQj1Yz1I6NYUvRbvpIcxyhRbQzyWm6VymDCy8tTgVc9+vcCJSqAeUHJs0Y+SvUrqNSKTrMDNWZM5M80xRIB0tSBHWXjMzXjOZbkEjGcZqpRM9stYqmSprYy4xq0Ep9i6bUSot4mvWuGr69UYvCphJK+Muat1BmVxIxoBV9V60Ida3BR1IGN1TGY2DiDMsC7UF45Tc9E/ZxJB3CMr69aZIZk8Poy+g/hK/Ytnax4CY4OaxQFT5luRDIa5BcxQl5JWe+n1KHGDJS7+HinWSQF+RVAcsDkU2sTcYt30gcqJx4zNS2HKhY35mk/45Gr2Ht8BIcKrFmriCmQSDqnrE8zKKdhr/tj0vkrEaie1vAgTUWOEmvuPCEqQ0LGqKmfJLuP+Twki+BiLfCMCIefMZr1OaCYgJRHfGI4KafF/BE/zFhtJgo5gxSZNtR+nH3Sp0lu9qQISnETmtORLEt+mZfkgeSROVtWhmvI8lbxQ5IiFohV7CKSG2/kVCPJWluQd9yTez/pnERGYRrxGBQGjjX9GlC1aIAmStKaSeBp+vzSWc7biD7ELaR0SosLVGvSR3tUBZSrVL03aCfVPa6uqBwLw7ozoyneoOGZpeEWax0zetDyhZDJRV2HG5/VnLjUqoebo1aGMdaxJHfsFKJL/YKoMV03z+jqfLOW7FhRsWLLFS5xolKsTiNI9mHOZclAQwCQa9FEST/lcjjfayB+0o3oX867+bA+rFb0oVgtvix7hWG3+Xuk6KAH+1E/v7y5HTwfDvf9RcPP3tzw+bB/WkD3rnvpVqf8sLiG+VnL68X7FobOOhiuPExvZfXL9b5v1/fDZj//L8Lp625z2O6HHyouWrabB/Wtd81qQy/D3g8tz8Pu7Pb98vjlH2B/WA+nxbBWH3WT+31Wo6uPewYg9N7jpMYn8gjJMKG279vlevh5RmexbpWrRn9tWd8/6c807e5rN2ysM0pou1otu5cZ09a/ZNCz9XvcZ5j8IoMcfGmXq8NA9TCPVdfu+8XxNx3ShtpNm/VBrMJ+1xwbBL9iqdgtpRganfQp7ONmvI+YdJgPRwFo1Wl7Apbxl4/tsBtXJtHtdpvd6+FP5o9GXKxAVUU3aHylN5fAhUCdSZxSZSV9npzHRZhK5UaIUoIXV60mzbNFuOFmfcgeq5YuZ4u4No+frYIK+WIVQpdxmOybc8d9OqtlmO728DvJy9Qp1GvQJzalWJ8G1ZtMnSyPXlZvOTuK/vOJn4aeTvfToCU64SNBV37Y69YP3SDRfzCo3r/ePBwVf5Cnx/br0akMyYim1WIIEP2CG77/53LN+M1JxXSTfg/0e6DfA/2/DDSKxILMtlwNt9ujuLX7VddtF+2geOpEnp//AzqlWaw=
