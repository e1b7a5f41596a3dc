# Recorded from a language model given as formulas, across a rollout.
apiVersion: autoscaling.warmline.dev/v1alpha1
kind: InferenceAutoscaler
metadata:
  name: chat
  namespace: ml
  uid: 0b6c1f5e-58c1-4a0b-9d57-3f0a6f1d2c11
  generation: 1
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: detector
  server:
    type: vllm
    model: chat
    steps: []
  slo:
    latency: 1m
    timeToFirstToken: 2s
    timePerOutputToken: 150ms
    percentile: 99.0
    window: 24h
  minWarmReplicas: 1
  maxReplicas: 100
  mode: Active
  schedules: []
status:
  observedGeneration: 1
  currentReplicas: 10
  readyReplicas: 10
  desiredReplicas: 10
  lastScaleTime: '1970-01-01T02:00:45Z'
  lastDecision:
    time: '1970-01-01T02:01:00Z'
    reason: Steady
    message: 'Holding at 10: 35922 tokens/s at 4005 per replica (set by time to first token) needs 9.0 replicas, plus 0.2
      of headroom for a 2m cold start'
    demandItemsPerSecond: 35922.18
    sizedItemsPerSecond: null
    demandReplicas: 8.97
    otherModelReplicas: null
    headroomReplicas: 0.17
    headroomSource: Level
    queueReplicas: null
    sickPods: null
    neededReplicas: 10
    pendingRequests: 0.0
    busyShare: 1.0
    engineActivity: null
    promptTokensPerRequest: 997.06
    outputTokensPerRequest: 200.54
    kvCacheShare: 0.01
    preemptionsPerSecond: 0.0
  recentDecisions:
  - '1970-01-01T00:40:30Z Demand Scaled 7 -> 9: a brief high of 47893 tokens/s is left to the error budget; 39910 tokens/s
    at 4634 per replica (set by end-to-end latency) needs 8.6 replicas'
  - '1970-01-01T00:40:45Z Demand Scaled 9 -> 10: a brief high of 47951 tokens/s is left to the error budget; 45339 tokens/s
    at 4621 per replica (set by end-to-end latency) needs 9.8 replicas'
  - '1970-01-01T00:41:00Z Demand Scaled 10 -> 11: 47949 tokens/s at 4878 per replica (set by end-to-end latency) needs 9.8
    replicas, plus 0.4 of headroom for a 2m cold start'
  - '1970-01-01T01:27:00Z ExcessCapacity Scaled 11 -> 9: 36125 tokens/s at 4670 per replica (set by end-to-end latency) needs
    7.7 replicas, plus 0.3 of headroom for a 2m cold start'
  - '1970-01-01T02:00:45Z Demand Scaled 9 -> 10: 35916 tokens/s at 4005 per replica (set by time to first token) needs 9.0
    replicas, plus 0.2 of headroom for a 2m cold start'
  capacity:
    itemsPerSecond: 4005.0
    lowItemsPerSecond: 4005.0
    highItemsPerSecond: 4005.0
    source: Learned
    alpha: null
    beta: null
    instances: null
    maxBatchSize: null
    prefillTokensPerSecond: 10490.0
    decodeTokensPerSecond: 1985.0
    leastTimePerOutputToken: 26.8ms
  coldStart:
    duration: 2m
    leadTime: 2m30s
    source: Measured
    samples: 18
    stages:
      node: 1s
      image: 9s
      modelLoad: 1m50s
    halvingSavesReplicas: 2.53
    demandHistory: 2h1m
  slo:
    attainmentPercent: 99.21
    lowAttainmentPercent: null
    highAttainmentPercent: null
    estimated: false
    binding: timeToFirstToken
    objectives:
    - name: timeToFirstToken
      target: 2s
      attainmentPercent: 99.466
      lowAttainmentPercent: 96.267
      highAttainmentPercent: 99.843
      estimated: true
      capacityItemsPerSecond: 4005.0
    - name: timePerOutputToken
      target: 150ms
      attainmentPercent: 99.21
      lowAttainmentPercent: 99.21
      highAttainmentPercent: 99.21
      estimated: false
      capacityItemsPerSecond: 4369.0
    - name: latency
      target: 1m
      attainmentPercent: 99.402
      lowAttainmentPercent: 99.402
      highAttainmentPercent: 99.402
      estimated: false
      capacityItemsPerSecond: 4005.0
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
    data: eJztnElzG8kRhf8LzpiOWrI2nR2+2gffFBMMiOwZ0eZmEByHQqH/7u9VExQIgCREimM5KM2IInqprsrKfPlyaXyeXd98+Od4vJq9ez9bXF1dz+azv4xXZ5efzseLFR9OxhVnL5f8+sfZ2Tn/HH9crGa/zmfn4/nl8tPs3efZ+MfpyXhxPOr31Xh+dbZY8fvsejy+vDjhjuX475vxenU9e+erc4Obz87GP8YzPr//PDvljuujq3F5pPOB81aqb7nEFqov89n1x8VVH/pqeXl+tTpaXf5rvNC1jmuzpdJK9iH7nOazy5vV1c3GJa0NNbvYUgkpOIuMdrUcFyezd0HT+DqxPqvp3NH1giWMHLTBfeHo2eV/LsZrDaeLzseFhv48O7lZLlanlxdH67ncG3B9pC9vWlhxcaip5Jxy9vPZh8Xq+OO4fjb33YxH60/HrPRm9fXz5R/j8mOf2/3L/32zWN4NcTfvaSp9E+5+3bp2dXo+bvy6dbbf8OHT0cZV60N91v3Yl+nWLgv98o/Lv54ur1f/kOx1bFcWHy5vLk6utYb3bvBzN4TED/0taS7hBj4k/i3863VL4AeqtviAALjrdiDv49AMDcmuNi9t4e6YQkiWs/liHI6M6nwpyL21mBrHan8cQwRrFnLmtOekKzq6/Zennl4fMf/T8y7I3xZn1+Ptkv8+Lv/WFe3Qtbrpyf1H0U8t3uuXwF9NNe2usg3JR+9KyclYm/VpepTZfKyB5cQYSp1W5Lw330pKDnVv3CV5mvOxr5+VB29l/MX7Q5Yo8704/vTkujZ3rO+WT7dbNo/6YfqR+4kH9nH6p7gysCBjoimwurmveQglupyCrNvS3BBGKL6lXEEQBDBHBQILM8SQDRF1sTJALDX52pLLJeVJ3rHm2oKPMcr4JoFZSRZqKKVlQ2MC4mKYUBgSofnSYkRcD4gIGf2GsXycUAHtRcghAFepGk9u/abTi4/jEusHa1bLG+S6DXXJIa6IaEqtrIstewzq2M4Q0W6mHdn7vVBXcstMIUYk6ey1sA5jwl6dN8seJDOXNwc3tirXwnqYTap3AJgsMrOBXcE42Zk3BH87InkxDm6PWNjhnENwCNf7XKPUObcarbUQI5dK6w01jVhI8B7DiqFbgvchovKYiQykFJ5ZcL0V6yuhZgAVO4jfCx0fF8W3weT2WA1AYFklR1aSknWsw8qipdjwFWCLr/EWLwMH8cLgBwsHXes8D8UlD8TgREoAMF8El48t9Pm4uT3q9ueIhcXaSsU2S3MtzFsZLIF2mb1NOfk8D2Vo0UWOxWRO0pnXAbVhLDASp4L/ZLlZDrbCqrwlPEuXG5/AZPQILfIttkmWKfgENPNUYBbFmtsQcbncAzy3gDZ+C5IGlACvXXxKNR+GpKi1DYVHdzRtUej4KJJ6FuowC64sbS+S5pQYr7Fc1u5fC0lDhp5CXV0FSovVg3A0gvEYQrPqYZI1/ETS74mkHlWCSVUgEF4BuzBux3bMOxlHDTHIFEAaHBn/u1TLBDTAbQ5N3s1yEwDDYgwe2mBvEYgdf2n/DygawyDrwAFgAoigD9OwLtaQXcpw72iT4UdIj8uwalgp2AJBDUOTdhqmy4jJh6pVQ9YBCZGrJGdTDDyw/ydUhY7m1HLAW+AiIC8sYzCLPkf4I04zh3kU/VIcCqwAjzkYVw1AKiITIy+lOrFMcFG444soey2l701KII2wk4eigV28iDaYK7BUAh2D6uOhjLugswyfOZAQ7qGwagC9hzszuxD9YbAKs4M0mCcGQbthEY/CKrIvTSJCcdjt/QQVkeEXrHlIyKsF48lNPv7uT94NzDf++M0gHUz1A95MfkILfjvYuk8u3ylgvzdo5AiuGj+GKbBVcR7SgHEBpxabE8lg2AhhqwRx8Fci96CoLeAuo0tE9152lrhKcR471vSxAis7kfzLovhHhPGciP7ecDIHIjkPxyB0h2Z0gUoBg3fATIGcTrEqTD1bT3OAGpNrmahs8ApeLTQt3CD8juCZscCfkhXthxdE+g+u/aVR/30p7B5ijxWKE6ewuaEW8DdqcQAHrB01AUV9k1yK/DSKA9hYILKEM/IfsstckwZkCv00kBxpmEC1IKFGBI3UCAtaF4/XNRUVa1yPV89dvCW0KsUrnmAC8R4Ks80VTdPLOfp6EMxGMVJm7JonZiF2fyQP0FAaXAsPEDv3YX/GszS5EgC/xVReC2Tt6YQn7j/KccbArtT09sD0+2U8DVpaicktopPKY6V5VpgF/yAQ8zHhdXU/OgGPENuwkEU3asJmIGQgLnYx5QH4UyMm4FGRAAgTbImullJgfVUwA7rZoeHvn5cQrR6JgXtE6YTq+AQWjPVU4j6oqBG5imEDDh5HUpMiUm95nSBVuEtE2ZQYhIoGRF+qKgNJEsOa6gZD/1FSo62BRtDuBhfLJfiJnDqItGd9QE2DZlZ0gxAYbpdwmwbsFwgrNCwDAfA3oELpUgNCuQhPQ0gLHoZB3DKkSrAOKMa+GRVtqUqI5Aq/DbiVKjhpIZry6A0h5QPBMCJYb4Ay+1PYh0PA0LRsMNsrYwsi21P1H7wACmTdO8a9aIgIWWJQctmz66+VFN32Y+WJYhC7NShNK3tjf35i47OxMZWKrwfMkGOt8ELf3EDUjbZbIfZ2Cp1MdcAp+dzw+ZBOGINDd7hR6S03FQaU9cEXB9xVATNhYKpEGLeAENZqBXiwgDlOVqEaTjaifS4mpbiYdBF2Zt0OyeCSde70fw+ea0eS3KBqkD6G2ookgbSi0hQYCIgYOgga83fGSpI3ROFvQ35CwWpKqnIjPCc3NqchBxCi5wFdT5v+UBC6LjIF1CjVqlAc3giNjhVBgZdoCQ4hJ7jSVH0mBHSwMRign6eMNkIQQy9Ig6h4HeLwbMoaq66IQ1apDS8CAYWnR2h4napyUMsEeipriqMNwQ4DTmAd+HVFAwKAB1aTxCCZKrjpVAF4JFZvrQ7FVKlitwmydjOgUDfMpRD5Qxyc0xReiUSm+8MFNsmUaMIMvbkkFL3FzID4C5Qnqc5biRrfEmJm/Hk1lbXZ35hb/h7ouTuoT0ma7BC1y7Vzix56wTthFgBnUsiG/mdjjwARyAK4y/A8EB9MkJoUXykcK5v7aJpBgKViBa2CQVX0S3FYFdNAC2PrmcbUlByDsKKWTlguOwritwrxVdx10NRn5013pvWizOnOaH/mkTA0yGyqvRqTY3uAlT2At6kOwgkQ2yBHcOj0nbB3z8A/xKFtAWIToLb1gmnCg1lo6UBeq44Rp9Q4fBi/eRA8p6iym3cwCet9TY/DcwrS9NAIasJuqV9eCgyEK3vlR4gCX62taQufBRmbf77Cc2GqaYjBK/BMPr8pfN4jlhfD8+6YOEsYKeqrMA5GVudBhLOg4rBSTtQOxUR12bxT2gtVcgrhoDvKpvkCSSCKtInpNkI/+IxqWDKC2zg5FjgzkbMC6Oqj77nYgtfNBT4dCQLHXzrj4RplyDI0KTQf1umC52LzUzL8NmzeHe2QIykOEHr4V2PBxJ/KlqSQiCLaZLVxSqlCdZ2asmJRQZwYjp30IktN4bNaD5SRVceOB3umEFhFatW9vgmmHxfK81H6eeLJsANC+qh2ChHTpKJXhC4U5SRVYMItKeOnBhN4tRg0sgHO5OcnIEZcKgg6AimnjjzVu7zosgF3BPMSfvXy/ZM+VrFU7nJi11DSwzC6Ao3KYtSoVFYOh+UeUPChFiWMMSEs7DGMLkM0iDGTJzzKu5kHUWhFSGhIJoD08dUyD9sc2tfNVINyL4FdUqNLdjDot5VqqN8p09DHEfM1UFOJt4hggVtT01HPHhbCfhdrj6ZNbYngBv67FPQfvLYqNE1RLYIT/KLsMaFpLfIjruEXtc0qjGWF3uqFJP6sDW9PoMoGmnKUQbm1JEwHzeHL6a7W8+w0wx45fWOWYZLQxs9Yh6B+oFjVRmOmuwLuI2EzWWUbQuPbOFnNQyw4WSDezOof8iqr472yiuxJHuebMwo7S3pBQmFncT57LYY9Qjaq6Nu8hUH5SvQAwMmB4Al3onaHoG1KOSel6MvQq/pFDVhNfadpQFlSUnuFypi9y1d9I16RVFHb7zppjzaoJSogEV9cPRgJCwoGuHrlqw5EwpgjgMxSoqiGtSdKUk1toCzBq4vwgSRsNTU6paR1vVo/VYHrbPzZU/f/moP1Ykd5iGrPYB/jGyz2f78cbMZ4zGMboBkxaQGkZElE7fgd+XyVrR2IoEb2ELyQEfTMXKIWfmIHU3pHwKJcffYENWrLTrfNMDjSXpgwpSITxqNeo5JkHLFn3pLysgVmEUJwVlD6qlZ4l55KR/7pGVhMmDs9OIjhZ18h0wgPosDy4OQdQ+Yy3Nrb1bU872NZtwIoAwv2V0sBCQYCXS0VmIkugCnrJogfLPuKfQ291V6vJkDp5DmBwhj7WxngI14x1DxMOdUM//NIoWW9LxPVHx/RCWKZGAd5W6QUoOjss7yFqnnQ7qriP+yt74rHv8DWCVpSrqplHQiXwGtiK3D1MQC/h1XwhTt6acmZ4rP2VMmKjUOF1W2c7QG0lH9ErcGw+moV/LjF8OsTFSuukLNOXq/O2E+0fEE1PwX1/khXq8qzDNMYsDi9xoY3ygG0rIPiRohEqdCHKEV3Iai3BbyAK7nb9uusjnfuACCL6g0wRuKtkPTyUEDxy11F5sep5BMYqtseThLUc1/8nBjFqxYKGETP9HWz8bHo5S2cBBF4W9egDK5hpmI33BsvMe/171RTxq8ow1xEGNkHAjocy5QDVLfklOT4UaCxN/PIRcKwoIutzZNT8478Xo0ZN4pY1GgaorqW9H4GkFix2YK7DZX/g7xH44hX0K3dV9Nm1xSCb+t9p1zWt6U0hsVRAqV4Wn8bb4hgQjeB19AHPbBE5cAlnh7UjkqIexhMNsXXaDRsObagux7LgWZrSmFlaXvYmwN1cIyYenFAYcOrNToZltjJuSwzCPo29COqH0MVEr2WBdGOXzGTqcdS4EVi+zD7t4WZewTzcvzcHRQez9XqhoRRoi5hXpV6MTWfqD1GNWpAAs+ele6sqlrnOd5Xb4EoCUWoWf3cTE2HajDNxPa9ybLFqNefMK0evgnK1CuQepVcDYLg98TKqorHJaLWetFm3gZVZTohSNCbFoGj52IuHJGpV9ZqTXFkeBH87o52yJFSCHbV0+3VawVfB3PUT9GFAytQX+pc+1KgTnicyoVpaq4kjFdyWM03FrtUhebAlMbjl/Rgb+VDePy4Wr0Am/eo1oGHophsK3pTVboDJBP2KHHMGa/GTiC59iZPiLyTR1e0iZiGqtQm5LepROWbUobojfWYu3lIMltRgHbC8GBSclmJ0szB91ZYvOOhPQW9dbrlnpoIO7z2VubbiJ2a3gapkcgkqlksPp4SVZoWsi1W33aZrSCbhRccf1LivL5i2crdH8/SJplNajP3g5r80WAIwlvC5VtRvPzFqT6Oemh81cukKCiqT9yPxVW9WK93Tw1M9HNZA2CigEbBHRGtXlgFsRXfw4LRdsxh4BPUTxUUQnxzHVv1UjskUfyEkLmtswFJ7AMeqHMgDvR58Gp61+s24gI5qEmrDso1KNo0zUgH/QNx4AG9A3vk9o39Amni/v0nli0Oxfwg7YT0vfVIH3Mw1pCVyujv+jfgQS/1TgURI9r3enEdas+1njV6ZUsSbi0g8eS1cBtEhHugoERB848tfP+LVjurfcHrVZvrnn56AntP8FMcMQ8Ei+BfTXw5qQVZr15amcOCB1Wa1B2i5isgMxe1pwTUQG9TReUMAJ1kygaYmn4J9PUiRBQ1xcULbELXo6iCXdJbSlh8iwehZseXfTD5q8x7dYs3s3cXN2dn6I9U5ui301UX5OV/BJ8Rv6mXN3iy0vxJadQbIdB7Y2+wAEMD1MVbcKmqVEF7VTQC+zGKud6uszQEdZ4pK1G0h8Duyc2x9uh9Iurrxpb1RQbW9KUPUVQVVWo9zRYQEHZT4xB9rSoRh91LOpdxagZDl+DbKHWByajll1ASyent391xdq/xTAGL9Z4AFPLVW1I+3Fx/OsJnLMf98pDZnRxtp0kw9oQzlfPzyuRsXSdelBUw9h5MiF6n/8cLIHz9LL0QH5WNj+pkxn3enj/ZcEd6367iB5JiyxYS2396cb1aXBwLSP2X13J2YlNOsKVsF9KP9wIK/Po+79cDnl3/9/vy8ubqun+RztaZq8sTzRQDv2Scrqz9zJe+KziH0+nizzi4m4uu3q6/duiVQp2YHSwndnejex84uznDaYqL1WpxetG/P0jzuljIce26JTZ1sfx97NvZ/f9qcXZ2Ot4uhnOrfS0oBc0I+uoP2KbC3YLNLk7Pbr46zLNxcb06mr6DiO0fypSGzgZ5Q0tn0xlCRxh+htwAICrawCUu7+6LPmOKSragqlB70He2RouTvZMYl8vL5fWtM96YP4/YLtBKUH2mj02c4QE5Yo/Uv65Gpf/bqeE6ml49tZ4pV6X83syzU2266jUIr1rivYl/ffZD8y1hZ771ydkyJVA8AlROb1nEu8lWJfRx4lG9rMKLe3M1i9BLtQuE9Qumm3OtuzP9VXPdUKgtj72pUt0Tv4ZOKV+lr1BgmbAaNQnPHjyxsdg9ZzcW++iePFOHiHqT3knXtxjk/ir37METm7uye/bQiT5LeSA06jGteudWA9zJc8+Jeya6c/axaW5qzprybKpLdq8EQRV7zPhKUykM0PRfbWPnxMby9px9ZXWBKQ+lplzUIqbvlXjg8MYkd869qqKkOCTV203JBN+/7+3BExuT3HP2cUURv9NEJzXY+EK73+S80Jrx4mTs4d8vdeoyuLg86fHhRBnPF7/3T60HqJw6O+o+WBd06jz71+kFj559ZZYSzs8H/XzQzwf9fNDPB/180Ft90N1Xxr7Ck+7c+hHh7unZREMm2re4PhvHq6NF5ybK53z58l8vgYr7
