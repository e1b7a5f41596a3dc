# Generated from operator/warmline/api by `python -m warmline.api.generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inferenceautoscalers.autoscaling.warmline.dev
spec:
  group: autoscaling.warmline.dev
  scope: Namespaced
  names:
    kind: InferenceAutoscaler
    listKind: InferenceAutoscalerList
    plural: inferenceautoscalers
    singular: inferenceautoscaler
    shortNames:
    - ias
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Mode
      jsonPath: .spec.mode
      type: string
      description: Active, Publish, Shadow or Paused.
    - name: SLO
      jsonPath: .status.sloState
      type: string
      description: Whether the SLO is met, and the likely cause if it is not.
    - name: Ready
      jsonPath: .status.readyReplicas
      type: integer
      description: The target's Ready pods.
    - name: Desired
      jsonPath: .status.desiredReplicas
      type: integer
      description: The replica count that Warmline chose.
    - name: GPUs
      jsonPath: .status.gpus.desired
      type: number
      description: The GPUs for the desired replicas.
    - name: Headroom
      jsonPath: .status.lastDecision.headroomReplicas
      type: number
      description: Extra replicas kept for a rise in demand.
    - name: Cold-Start
      jsonPath: .status.coldStart.duration
      type: string
      description: From a pod's creation to its first Ready.
    - name: Demand
      jsonPath: .status.lastDecision.demandItemsPerSecond
      type: number
      description: Demand, in items per second. For a language model, tokens.
    - name: Reason
      jsonPath: .status.lastDecision.reason
      type: string
      description: The reason for the last decision.
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
      description: The policy's age.
    - name: Target
      jsonPath: .spec.scaleTargetRef.name
      type: string
      description: The workload that is scaled.
      priority: 1
    - name: Capacity
      jsonPath: .status.capacity.itemsPerSecond
      type: number
      description: Items per second that one replica serves within the SLO.
      priority: 1
    - name: Message
      jsonPath: .status.lastDecision.message
      type: string
      description: The last decision, with its figures.
      priority: 1
    schema:
      openAPIV3Schema:
        description: An InferenceAutoscaler keeps an inference workload inside its latency SLO on as few replicas as it can.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What to scale, and the SLO to meet.
            type: object
            required:
            - scaleTargetRef
            - server
            - slo
            - maxReplicas
            x-kubernetes-validations:
            - message: 'minWarmReplicas 0 needs a way to wake: set wake, gateway or schedules'
              rule: self.minWarmReplicas > 0 || has(self.wake) || has(self.gateway) || has(self.schedules) && size(self.schedules)
                > 0
            - message: a schedule's minWarmReplicas must not be above maxReplicas
              rule: '!has(self.schedules) || self.schedules.all(each, each.minWarmReplicas <= self.maxReplicas)'
            - message: timeToFirstToken and timePerOutputToken need server.type nim, sglang, tensorrt-llm, trtllm-serve or
                vllm
              rule: self.server.type in ['nim', 'sglang', 'tensorrt-llm', 'trtllm-serve', 'vllm'] || !has(self.slo.timeToFirstToken)
                && !has(self.slo.timePerOutputToken)
            - message: a prefill pool's slo may set only timeToFirstToken, since its pods produce only the first token
              rule: '!has(self.server.role) || self.server.role != ''prefill'' || !has(self.slo.latency) && !has(self.slo.timePerOutputToken)'
            - message: 'a decode pool''s slo must not set timeToFirstToken: set that in the prefill pool''s policy'
              rule: '!has(self.server.role) || self.server.role != ''decode'' || !has(self.slo.timeToFirstToken)'
            - message: 'profile is only for server.type tei or triton: remove it, and Warmline measures the speed'
              rule: self.server.type in ['tei', 'triton'] || !has(self.profile)
            - message: minWarmReplicas must not be above maxReplicas
              rule: self.minWarmReplicas <= self.maxReplicas
            - message: fallbackReplicas must not be above maxReplicas
              rule: '!has(self.fallbackReplicas) || self.fallbackReplicas <= self.maxReplicas'
            properties:
              scaleTargetRef:
                description: The workload to scale.
                type: object
                required:
                - kind
                - name
                properties:
                  apiVersion:
                    description: The workload's group and version.
                    type: string
                    default: apps/v1
                    maxLength: 317
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z][a-z0-9]*$
                  kind:
                    description: '`Deployment`, `StatefulSet`, or any other kind with a `/scale` subresource.'
                    type: string
                    maxLength: 63
                    pattern: ^[A-Z][A-Za-z0-9]*$
                  name:
                    description: The workload's name, in the policy's own namespace.
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
              server:
                description: What runs in the workload's pods.
                type: object
                required:
                - type
                x-kubernetes-validations:
                - message: model is needed, except for type generic or tei
                  rule: has(self.model) || self.type in ['generic', 'tei']
                - message: role is only for type sglang or vllm
                  rule: '!has(self.role) || self.type in [''sglang'', ''vllm'']'
                - message: steps is only for type triton
                  rule: self.type in ['triton'] || !has(self.steps) || size(self.steps) == 0
                - message: steps must not repeat a name
                  rule: '!has(self.steps) || self.steps.all(step, self.steps.exists_one(other, other == step))'
                - message: 'steps must not contain model: list only the models that the ensemble calls'
                  rule: '!has(self.steps) || !has(self.model) || !(self.model in self.steps)'
                properties:
                  type:
                    description: The inference server that the pods run. `generic` is any that has only a request counter
                      and a histogram.
                    type: string
                    enum:
                    - generic
                    - nim
                    - sglang
                    - tei
                    - tensorrt-llm
                    - triton
                    - trtllm-serve
                    - vllm
                  model:
                    description: The model that clients call, as the server's metrics name it. Not needed where they name
                      none.
                    type: string
                    maxLength: 253
                    minLength: 1
                  steps:
                    description: For an ensemble, the models that it calls. Demand is read from `model`, and queueing from
                      these.
                    type: array
                    maxItems: 16
                    items:
                      type: string
                      maxLength: 253
                      minLength: 1
                  role:
                    description: For a pool of pods that only prefill, or only decode. Each pool has a policy of its own.
                    type: string
                    enum:
                    - prefill
                    - decode
              slo:
                description: The latency objective.
                type: object
                x-kubernetes-validations:
                - message: set latency, or for a language model any of latency, timeToFirstToken and timePerOutputToken
                  rule: has(self.latency) || has(self.timeToFirstToken) || has(self.timePerOutputToken)
                - message: percentile must be from 50 to 99.99
                  rule: self.percentile >= 50.0 && self.percentile <= 99.99
                properties:
                  latency:
                    description: The latency target for a request, measured in the server or at the `gateway`. A failed request
                      is a miss.
                    type: string
                    maxLength: 48
                    x-kubernetes-validations:
                    - message: must be a duration from 1ms to 1h, in the units us, ms, s, m and h
                      rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(us|ms|s|m|h)){1,3}$') && duration(self) >= duration('1ms')
                        && duration(self) <= duration('1h')
                  timeToFirstToken:
                    description: For a language model, the target for the time from a request's arrival to its first token.
                    type: string
                    maxLength: 48
                    x-kubernetes-validations:
                    - message: must be a duration from 1ms to 1h, in the units us, ms, s, m and h
                      rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(us|ms|s|m|h)){1,3}$') && duration(self) >= duration('1ms')
                        && duration(self) <= duration('1h')
                  timePerOutputToken:
                    description: For a language model, the target for a request's mean time per token after the first.
                    type: string
                    maxLength: 48
                    x-kubernetes-validations:
                    - message: must be a duration from 1ms to 1h, in the units us, ms, s, m and h
                      rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(us|ms|s|m|h)){1,3}$') && duration(self) >= duration('1ms')
                        && duration(self) <= duration('1h')
                  percentile:
                    description: The percentage of requests that must meet each target, from 50 to 99.99.
                    type: number
                    default: 99
                  window:
                    description: The period over which SLO attainment and the error budget are counted.
                    type: string
                    default: 24h
                    maxLength: 48
                    x-kubernetes-validations:
                    - message: must be a duration from 1m to 720h, in the units us, ms, s, m and h
                      rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(us|ms|s|m|h)){1,3}$') && duration(self) >= duration('1m')
                        && duration(self) <= duration('720h')
              minWarmReplicas:
                description: 'The minimum replica count. With 0, an idle target is scaled to zero, which needs `wake`, `gateway`
                  or

                  `schedules`.'
                type: integer
                default: 1
                maximum: 10000
                minimum: 0
              maxReplicas:
                description: The most replicas that Warmline will ask for.
                type: integer
                maximum: 10000
                minimum: 1
              mode:
                description: '`Active` sets the replicas. `Publish` puts the same count in a metric, for an HPA or KEDA to
                  apply. `Shadow`

                  reports what it would do, and changes nothing. `Paused` changes nothing, and keeps learning.'
                type: string
                default: Active
                enum:
                - Active
                - Publish
                - Shadow
                - Paused
              fallbackReplicas:
                description: 'If metrics are missing for as long as `status.coldStart.leadTime`, scale up to this count. It
                  never causes a

                  scale-down. The default is 1 if `wake` is set.'
                type: integer
                maximum: 10000
                minimum: 0
              coldStart:
                description: A guess or a fixed value for the time from a pod's creation to its first Ready.
                type: object
                x-kubernetes-validations:
                - message: set exactly one of initial and fixed
                  rule: has(self.initial) != has(self.fixed)
                properties:
                  initial:
                    description: A first guess, used until a pod's start has been measured. Without one the guess is 10m.
                    type: string
                    maxLength: 48
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 6h, in the units us, ms, s, m and h
                      rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(us|ms|s|m|h)){1,3}$') && duration(self) >= duration('1s')
                        && duration(self) <= duration('6h')
                  fixed:
                    description: A cold start to use always, instead of measuring it.
                    type: string
                    maxLength: 48
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 6h, in the units us, ms, s, m and h
                      rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(us|ms|s|m|h)){1,3}$') && duration(self) >= duration('1s')
                        && duration(self) <= duration('6h')
              profile:
                description: A replica's speed, if you know it. A batch of b items takes alpha x b + beta.
                type: object
                x-kubernetes-validations:
                - message: set both alpha and beta, or neither
                  rule: has(self.alpha) == has(self.beta)
                - message: alpha and beta must not both be zero
                  rule: '!has(self.alpha) || !has(self.beta) || (self.alpha + self.beta).matches(''[1-9]'')'
                - message: fixed needs alpha and beta
                  rule: '!self.fixed || has(self.alpha) && has(self.beta)'
                properties:
                  alpha:
                    description: The time that each item adds to a batch.
                    type: string
                    maxLength: 48
                    x-kubernetes-validations:
                    - message: must be a duration from 0s to 1h, in the units us, ms, s, m and h
                      rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(us|ms|s|m|h)){1,3}$') && duration(self) >= duration('0s')
                        && duration(self) <= duration('1h')
                  beta:
                    description: The fixed time of a batch, whatever its size.
                    type: string
                    maxLength: 48
                    x-kubernetes-validations:
                    - message: must be a duration from 0s to 1h, in the units us, ms, s, m and h
                      rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(us|ms|s|m|h)){1,3}$') && duration(self) >= duration('0s')
                        && duration(self) <= duration('1h')
                  fixed:
                    description: 'Always use `alpha` and `beta`. Otherwise they are used only until the pods have been measured.
                      Before any traffic

                      has been seen, they give a capacity only with `maxBatchSize`.'
                    type: boolean
                    default: false
                  maxBatchSize:
                    description: The most items in a batch; 1 for a model that does not batch.
                    type: integer
                    maximum: 65536
                    minimum: 1
                  instances:
                    description: How many batches one replica runs at once.
                    type: integer
                    maximum: 64
                    minimum: 1
                  maxQueueDelay:
                    description: How long the batcher waits for a batch to fill.
                    type: string
                    maxLength: 48
                    x-kubernetes-validations:
                    - message: must be a duration from 0s to 1h, in the units us, ms, s, m and h
                      rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(us|ms|s|m|h)){1,3}$') && duration(self) >= duration('0s')
                        && duration(self) <= duration('1h')
              spike:
                description: A sudden rise in demand to be ready for, even if history shows none. It sets a minimum for the
                  headroom.
                type: object
                x-kubernetes-validations:
                - message: set exactly one of percent and itemsPerSecond
                  rule: has(self.percent) != has(self.itemsPerSecond)
                properties:
                  percent:
                    description: 'The spike''s size as a share of present demand: 100 means that demand may double.'
                    type: number
                    exclusiveMinimum: true
                    maximum: 10000
                    minimum: 0
                  itemsPerSecond:
                    description: The spike's size as a rate on top of present demand.
                    type: number
                    exclusiveMinimum: true
                    maximum: 1000000000.0
                    minimum: 0
                  riseTime:
                    description: How long the spike takes to reach its size. Headroom covers only what arrives before a new
                      replica is Ready.
                    type: string
                    default: 0s
                    maxLength: 48
                    x-kubernetes-validations:
                    - message: must be a duration from 0s to 24h, in the units us, ms, s, m and h
                      rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(us|ms|s|m|h)){1,3}$') && duration(self) >= duration('0s')
                        && duration(self) <= duration('24h')
              scaleUp:
                description: Limits on scaling up.
                type: object
                properties:
                  maxStarting:
                    description: The most replicas that may be starting at once, where a registry or a model store limits
                      that.
                    type: integer
                    maximum: 10000
                    minimum: 1
              scaleDown:
                description: Limits on scaling down.
                type: object
                properties:
                  delay:
                    description: 'How long demand must stay lower before a replica is removed. By default Warmline chooses
                      it. With

                      `minWarmReplicas: 0`, it is also how long the target must be idle before it is scaled to zero.'
                    type: string
                    maxLength: 48
                    x-kubernetes-validations:
                    - message: must be a duration from 0s to 24h, in the units us, ms, s, m and h
                      rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(us|ms|s|m|h)){1,3}$') && duration(self) >= duration('0s')
                        && duration(self) <= duration('24h')
                  maxStep:
                    description: The most replicas removed in one step. By default a quarter of them, and at least one.
                    type: integer
                    maximum: 10000
                    minimum: 1
              schedules:
                description: Higher minimums for set times. Warmline scales up early, so that the pods are Ready in time.
                type: array
                maxItems: 16
                items:
                  type: object
                  required:
                  - cron
                  - timeZone
                  - duration
                  - minWarmReplicas
                  x-kubernetes-validations:
                  - message: 'cron must have five fields: minute, hour, day of month, month and day of week, such as 0 9 *
                      * 1-5'
                    rule: self.cron.matches('^ *[0-9*,/-]+ +[0-9*,/-]+( +[0-9A-Za-z*,/#-]+){3} *$')
                  - message: timeZone must be an IANA name, such as Europe/Berlin or UTC
                    rule: self.timeZone.matches('^[A-Za-z][A-Za-z0-9_+-]*(/[A-Za-z0-9_+-]+)*$')
                  properties:
                    cron:
                      description: When the pods must be Ready, in cron's five fields.
                      type: string
                      maxLength: 128
                      minLength: 1
                    timeZone:
                      description: The zone that `cron` is read in, such as `Europe/Berlin` or `UTC`.
                      type: string
                      maxLength: 64
                      minLength: 1
                    duration:
                      description: How long the minimum holds.
                      type: string
                      maxLength: 48
                      x-kubernetes-validations:
                      - message: must be a duration from 1s to 168h, in the units us, ms, s, m and h
                        rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(us|ms|s|m|h)){1,3}$') && duration(self) >= duration('1s')
                          && duration(self) <= duration('168h')
                    minWarmReplicas:
                      description: The minimum replica count during that time.
                      type: integer
                      maximum: 10000
                      minimum: 1
              wake:
                description: How Warmline learns of a request while the target has no replicas. By default, from the `gateway`.
                type: object
                required:
                - service
                x-kubernetes-validations:
                - message: 'maxHeld, maxWait and bypassNetworkPolicy are for the activator: leave source out'
                  rule: '!has(self.source) || !has(self.maxHeld) && !has(self.maxWait) && !has(self.bypassNetworkPolicy)'
                properties:
                  service:
                    description: The Service, in the policy's own namespace, that callers reach the target through.
                    type: string
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  source:
                    description: 'A gateway''s preset, or one of the wake sources in the operator''s settings. Without one,
                      Warmline''s activator

                      holds the Service''s connections until a pod is Ready.'
                    type: string
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  maxHeld:
                    description: The most connections that each of the activator's pods holds; 1,000 by default. More are
                      refused at once.
                    type: integer
                    maximum: 100000
                    minimum: 1
                  maxWait:
                    description: The longest that the activator holds a connection; 15m by default.
                    type: string
                    maxLength: 48
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 1h, in the units us, ms, s, m and h
                      rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,6})?(us|ms|s|m|h)){1,3}$') && duration(self) >= duration('1s')
                        && duration(self) <= duration('1h')
                  bypassNetworkPolicy:
                    description: Use the activator although a NetworkPolicy guards the pods. Whoever can reach the activator
                      then reaches them.
                    type: boolean
              gateway:
                description: Where to measure latency, failures and demand as clients see them.
                type: object
                required:
                - preset
                - service
                properties:
                  preset:
                    description: Such as `traefik`, `ingress-nginx`, `istio`, `envoy` or `llm-d`, or one that the operator's
                      settings add.
                    type: string
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  service:
                    description: The Service, in the policy's own namespace, that the gateway sends the requests to.
                    type: string
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
              gpuPrice:
                description: The price of one GPU-hour, in any currency, to show savings in money. By default, the chart's
                  `gpuPrice`.
                type: number
                maximum: 1000000000
                minimum: 0
          status:
            description: What Warmline has measured and decided.
            type: object
            properties:
              atAGlance:
                description: The SLO, the last decision, the savings and each warning, in words.
                type: array
                maxItems: 8
                items:
                  type: string
                  maxLength: 400
              observedGeneration:
                description: The generation of the policy that this status describes.
                type: integer
              currentReplicas:
                description: The target's replica count when the decision was made.
                type: integer
              readyReplicas:
                description: The target's Ready pods.
                type: integer
              desiredReplicas:
                description: The replica count that Warmline chose. In `Shadow`, the count that it would set.
                type: integer
              publishedReplicas:
                description: 'In `Publish`, the count in the gauge. It is briefly above `desiredReplicas` for a step within
                  the HPA''s

                  tolerance.'
                type: integer
              gpus:
                description: Those counts in GPUs. Unset while a replica's GPUs are unknown.
                type: object
                required:
                - perReplica
                - current
                - desired
                properties:
                  perReplica:
                    description: GPUs per replica, including its worker pods.
                    type: number
                  current:
                    description: The GPUs of `currentReplicas`.
                    type: number
                  desired:
                    description: The GPUs of `desiredReplicas`.
                    type: number
              lastScaleTime:
                description: When Warmline last changed the target's replicas.
                type: string
                format: date-time
                maxLength: 64
              manualScale:
                description: A replica count that someone raised by hand. Warmline keeps it as a minimum for an hour.
                type: object
                required:
                - replicas
                - manager
                - until
                properties:
                  replicas:
                    description: The count that someone set.
                    type: integer
                  manager:
                    description: The field manager that set it. Empty if that is unknown.
                    type: string
                    maxLength: 64
                  until:
                    description: When the count may fall below it again.
                    type: string
                    format: date-time
                    maxLength: 64
              lastDecision:
                description: The latest decision. While count, reason and conditions stay the same, it can be five minutes
                  old.
                type: object
                required:
                - time
                - reason
                - message
                properties:
                  time:
                    description: When the decision was made.
                    type: string
                    format: date-time
                    maxLength: 64
                  reason:
                    description: The reason for the decision, in one word.
                    type: string
                    maxLength: 64
                  message:
                    description: The decision in words, with its figures.
                    type: string
                    maxLength: 2048
                  demandItemsPerSecond:
                    description: 'Demand: items served or rejected per second, plus the queue''s growth. A language model''s
                      items are tokens.'
                    type: number
                  sizedItemsPerSecond:
                    description: Set when Warmline sizes for less than present demand, because the error budget can absorb
                      a brief peak.
                    type: number
                  demandReplicas:
                    description: The replicas needed for present demand, including other models on the same pods.
                    type: number
                  otherModelReplicas:
                    description: The part of `demandReplicas` that other models use. Unset if there is none.
                    type: number
                  headroomReplicas:
                    description: Extra replicas, for a rise in demand before a new replica could be Ready.
                    type: number
                  headroomSource:
                    description: 'What set the headroom: `Level`, `Trend`, `DailyShape`, `RecentPeak`, `DeclaredSpike` or
                      `ShortHistory`.'
                    type: string
                    maxLength: 64
                  queueReplicas:
                    description: The replicas needed to clear the queue. Set only while the queue threatens the SLO.
                    type: integer
                  sickPods:
                    description: Pods that are stuck or very slow. One replica is added for each. Unset if there are none.
                    type: integer
                  neededReplicas:
                    description: The replicas needed in total, before limits and delays are applied.
                    type: integer
                  pendingRequests:
                    description: Requests waiting in the pods' queues.
                    type: number
                  busyShare:
                    description: The share of time, 0 to 1, that the replicas spend running requests.
                    type: number
                  engineActivity:
                    description: The GPUs' mean engine activity, 0 to 1. Unset without DCGM or the agent.
                    type: number
                  promptTokensPerRequest:
                    description: For a language model, the mean tokens in a prompt, without cached tokens.
                    type: number
                  outputTokensPerRequest:
                    description: For a language model, the mean tokens in a response.
                    type: number
                  kvCacheShare:
                    description: For a language model, the share of the KV cache in use, 0 to 1, as a mean over the pods.
                    type: number
                  preemptionsPerSecond:
                    description: For a language model, requests preempted per second because the KV cache is full.
                    type: number
              recentDecisions:
                description: 'The last five changes of the count, or in `Shadow` of the recommendation, oldest first: `TIME
                  REASON MESSAGE`.'
                type: array
                maxItems: 5
                items:
                  type: string
                  maxLength: 256
              capacity:
                description: What one replica can serve.
                type: object
                required:
                - itemsPerSecond
                - source
                properties:
                  itemsPerSecond:
                    description: Items per second that one replica serves within the SLO. For a language model, prompt and
                      output tokens.
                    type: number
                  lowItemsPerSecond:
                    description: The lower bound of that estimate.
                    type: number
                  highItemsPerSecond:
                    description: The upper bound of that estimate.
                    type: number
                  source:
                    description: '`Policy` is `spec.profile`. `PreviousFit` is from before a rollout, converted to the speed
                      of the new pods.'
                    type: string
                    enum:
                    - Learned
                    - Policy
                    - PreviousFit
                  alpha:
                    description: The time that each item adds to a batch.
                    type: string
                    maxLength: 64
                  beta:
                    description: The fixed time of a batch, whatever its size.
                    type: string
                    maxLength: 64
                  instances:
                    description: How many batches a replica runs at once.
                    type: integer
                  maxBatchSize:
                    description: The batch limit, once it has been reached or declared.
                    type: integer
                  prefillTokensPerSecond:
                    description: For a language model, the prompt tokens per second that a replica could process if it did
                      nothing else.
                    type: number
                  decodeTokensPerSecond:
                    description: For a language model, the output tokens per second that a replica could generate if it did
                      nothing else.
                    type: number
                  leastTimePerOutputToken:
                    description: For a language model, the time between two tokens on an otherwise idle replica.
                    type: string
                    maxLength: 64
              coldStart:
                description: How long a replica takes to start.
                type: object
                required:
                - duration
                - leadTime
                - source
                - samples
                properties:
                  duration:
                    description: From a pod's creation to its first Ready.
                    type: string
                    maxLength: 64
                  leadTime:
                    description: 'The time from a rise in demand to a new Ready replica: the cold start, plus metric delays
                      and one tick.'
                    type: string
                    maxLength: 64
                  storeDelay:
                    description: How late samples reach Prometheus, for example through remote write. Unset if there is no
                      delay.
                    type: string
                    maxLength: 64
                  followerDelay:
                    description: In `Publish`, how long the HPA takes to follow a new count. It is part of the lead time.
                    type: string
                    maxLength: 64
                  source:
                    description: Where `duration` comes from. `Fixed` is `spec.coldStart.fixed`, `Guess` is `initial`, and
                      `Default` is 10m.
                    type: string
                    enum:
                    - Measured
                    - MeasuredWithNewNode
                    - WithSpareNode
                    - LowerBound
                    - Fixed
                    - Guess
                    - Default
                  samples:
                    description: How many pod starts it was measured from.
                    type: integer
                  stages:
                    description: The stages of the start that set `duration`.
                    type: object
                    required:
                    - node
                    - image
                    - modelLoad
                    properties:
                      node:
                        description: From the pod's creation until it was scheduled.
                        type: string
                        maxLength: 64
                      image:
                        description: 'From then until its last container started: sandbox, image pull and init containers.'
                        type: string
                        maxLength: 64
                      modelLoad:
                        description: From then until it was Ready.
                        type: string
                        maxLength: 64
                  halvingSavesReplicas:
                    description: The replicas that halving the longest stage would save on average, as an estimate. Unset
                      with little history.
                    type: number
                  demandHistory:
                    description: How much demand history that estimate uses, up to one day.
                    type: string
                    maxLength: 64
              slo:
                description: How well the SLO has been met.
                type: object
                properties:
                  attainmentPercent:
                    description: 'The percentage of requests that met the SLO in its window, or since Warmline began to measure
                      if that is

                      later.'
                    type: number
                  lowAttainmentPercent:
                    description: For an estimate, its lower bound. The SLO is certainly met only if this reaches the percentile.
                    type: number
                  highAttainmentPercent:
                    description: For an estimate, its upper bound.
                    type: number
                  errorBudgetLeftPercent:
                    description: The percentage of the error budget, the misses that the SLO allows, that is left. Negative
                      if it is overspent.
                    type: number
                  estimated:
                    description: True if attainment is estimated, because the server's latency summaries are off or too coarse.
                    type: boolean
                  binding:
                    description: For a language model, the limit that a replica reaches first, which sets its capacity.
                    type: string
                    enum:
                    - timeToFirstToken
                    - timePerOutputToken
                    - latency
                    - kvCache
                    - throughput
                  objectives:
                    description: For a language model, the results for each of the SLO's targets.
                    type: array
                    maxItems: 8
                    items:
                      type: object
                      required:
                      - name
                      - target
                      properties:
                        name:
                          description: The field of `spec.slo`.
                          type: string
                          enum:
                          - timeToFirstToken
                          - timePerOutputToken
                          - latency
                        target:
                          description: That field's value.
                          type: string
                          maxLength: 64
                        attainmentPercent:
                          description: The share of requests within the target. Unset until one has been timed.
                          type: number
                        lowAttainmentPercent:
                          description: 'The lower bound of attainment: every request in the histogram bucket around the target
                            counts as a miss.'
                          type: number
                        highAttainmentPercent:
                          description: The upper bound. The bounds are equal if the target is one of the server's bucket bounds.
                          type: number
                        estimated:
                          description: True if attainment is estimated, and false if it is counted.
                          type: boolean
                        capacityItemsPerSecond:
                          description: Tokens per second that one replica serves within this objective.
                          type: number
              sloState:
                description: 'The condition `SLOMet` in a word: `Met`, `Unknown`, or `Missed:` and the likely cause.'
                type: string
                maxLength: 64
              savings:
                description: Warmline's GPU-hours beside a baseline's. Unset until a replica's GPUs are known.
                type: object
                required:
                - baseline
                - since
                - until
                properties:
                  baseline:
                    description: In `Shadow`, what really ran. Otherwise a fixed fleet, as large as the most Ready replicas
                      of each week.
                    type: string
                    enum:
                    - FixedAtPeak
                    - WhatRan
                  workload:
                    description: The kind and name of the workload that is counted.
                    type: string
                    default: ''
                    maxLength: 317
                  since:
                    description: When counting began. It starts again on a change of workload, or to or from `Shadow`.
                    type: string
                    format: date-time
                    maxLength: 64
                  until:
                    description: The time of these totals.
                    type: string
                    format: date-time
                    maxLength: 64
                  gpuHours:
                    description: GPU-hours of the replicas that Warmline set, with a share of any spare nodes. In `Shadow`,
                      would have set.
                    type: number
                    default: 0.0
                  baselineGPUHours:
                    description: The baseline's GPU-hours. While Warmline does not set the replicas, it grows as fast as `gpuHours`.
                    type: number
                    default: 0.0
                  savedGPUHours:
                    description: '`baselineGPUHours` minus `gpuHours`. It is negative if Warmline uses more.'
                    type: number
                    default: 0.0
                  gpuPrice:
                    description: The price of a GPU-hour, from `spec.gpuPrice` or the chart.
                    type: number
                  savedMoney:
                    description: '`savedGPUHours` at that price.'
                    type: number
                  gpus:
                    description: The GPUs that are being counted in `gpuHours` now.
                    type: number
                    default: 0.0
                  baselineGPUs:
                    description: The baseline's GPUs now.
                    type: number
                    default: 0.0
                  peakSince:
                    description: When the present week of `FixedAtPeak` began.
                    type: string
                    format: date-time
                    maxLength: 64
              confirmedWake:
                description: The wake source and Service, once confirmed to belong to the target. Only then is the target
                  scaled to zero.
                type: string
                maxLength: 127
              activator:
                description: The connections that were held while the target had no Ready pod.
                type: object
                required:
                - requested
                - heldConnections
                - passedOn
                - refused
                - abandoned
                properties:
                  requested:
                    description: True when the last pod is about to be removed, so that the activator must join the Service
                      now.
                    type: boolean
                  heldConnections:
                    description: Connections that wait for a pod now.
                    type: integer
                  passedOn:
                    description: 'Connections that waited and then reached a pod, since the activator''s pods started. Attainment
                      leaves out their

                      wait.'
                    type: integer
                  meanWait:
                    description: How long those waited, on average.
                    type: string
                    maxLength: 64
                  longestWait:
                    description: The longest that one of them waited.
                    type: string
                    maxLength: 64
                  refused:
                    description: Connections that were turned away by `wake.maxHeld`, `wake.maxWait` or the namespace's share.
                    type: integer
                  abandoned:
                    description: Connections whose client left while it waited.
                    type: integer
              conditions:
                description: Warmline's findings on the policy, the target and the signals.
                type: array
                maxItems: 32
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  - observedGeneration
                  properties:
                    type:
                      description: The condition's name.
                      type: string
                      maxLength: 64
                    status:
                      description: Whether the condition holds.
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      description: The cause, in one word.
                      type: string
                      maxLength: 64
                    message:
                      description: The cause and, for a fault, the fix.
                      type: string
                      maxLength: 2048
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                      format: date-time
                      maxLength: 64
                    observedGeneration:
                      description: The generation of the resource that this condition describes.
                      type: integer
              savedState:
                description: The learned capacity, cold starts and attainment, saved so that they survive a restart of the
                  operator.
                type: object
                required: &id001
                - version
                - data
                properties:
                  version:
                    description: The version of the format.
                    type: integer
                  data:
                    description: Compressed JSON, in base64. It is not for people to read or edit.
                    type: string
                    maxLength: 65536
              setAsideState:
                description: The last saved state that could not be used, because it was damaged or from a newer version.
                type: object
                required: *id001
                properties:
                  version:
                    description: The version of the format.
                    type: integer
                  data:
                    description: Compressed JSON, in base64. It is not for people to read or edit.
                    type: string
                    maxLength: 65536
