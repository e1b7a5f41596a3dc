{{- if .Values.crds.install }}
# Generated from operator/warmline/api by `python -m warmline.api.generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpubudgets.autoscaling.warmline.dev
  labels:
    {{- include "warmline.labels" . | nindent 4 }}
  annotations:
    # Deleting a CRD deletes every object of its kind with it.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false
spec:
  group: autoscaling.warmline.dev
  scope: Cluster
  names:
    kind: GPUBudget
    listKind: GPUBudgetList
    plural: gpubudgets
    singular: gpubudget
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: GPUs
      jsonPath: .spec.gpus
      type: integer
      description: The number of GPUs in the budget.
    - name: Held
      jsonPath: .status.heldGPUs
      type: number
      description: GPUs that the members hold or have ordered.
    - name: Wanted
      jsonPath: .status.wantedGPUs
      type: number
      description: GPUs that they would have without a budget.
    - name: Members
      jsonPath: .status.memberCount
      type: integer
      description: The policies that share it.
    - name: Cut
      jsonPath: .status.cutCount
      type: integer
      description: The policies that the budget limits.
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
      description: The budget's age.
    schema:
      openAPIV3Schema:
        description: A GPUBudget is a number of GPUs that the policies of some namespaces share.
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
            description: How many GPUs there are, and who comes first.
            type: object
            required:
            - gpus
            - tenants
            properties:
              gpus:
                description: How many GPUs the members share. A MIG slice counts as its part of one.
                type: integer
                maximum: 100000
                minimum: 0
              tenants:
                description: The namespaces whose policies share the budget. For each namespace, the first entry that selects
                  it applies.
                type: array
                maxItems: 64
                minItems: 1
                items:
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of namespaces and namespaceSelector
                    rule: (has(self.namespaces) && size(self.namespaces) > 0) != has(self.namespaceSelector)
                  properties:
                    namespaces:
                      description: Namespaces by name.
                      type: array
                      maxItems: 256
                      items:
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    namespaceSelector:
                      description: Namespaces by their labels, which their users must not be able to edit. `{}` selects all.
                      type: object
                      properties:
                        matchLabels:
                          description: Labels that the namespace must have.
                          type: object
                          additionalProperties:
                            type: string
                            maxLength: 63
                          maxProperties: 16
                        matchExpressions:
                          description: Requirements that its labels must all meet.
                          type: array
                          maxItems: 16
                          items:
                            type: object
                            required:
                            - key
                            - operator
                            x-kubernetes-validations:
                            - message: In and NotIn need values, and Exists and DoesNotExist take none
                              rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            properties:
                              key:
                                description: The label's key.
                                type: string
                                maxLength: 317
                                minLength: 1
                              operator:
                                description: How the label must relate to `values`.
                                type: string
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                              values:
                                description: The values for `In` and `NotIn`.
                                type: array
                                maxItems: 64
                                items:
                                  type: string
                                  maxLength: 63
                    priority:
                      description: A higher priority gets GPUs first. Namespaces of the same priority share evenly.
                      type: integer
                      default: 0
                      maximum: 1000000
                      minimum: -1000000
                    maxWarmGPUs:
                      description: 'The most GPUs reserved for each namespace''s `minWarmReplicas` and schedules. Any more
                        compete as ordinary demand.

                        By default, the budget divided by the number of its namespaces that have a policy.'
                      type: integer
                      maximum: 100000
                      minimum: 0
              spares:
                description: Keep spare nodes for the members to share, where that costs less than their own headroom. `{}`
                  turns it on.
                type: object
                x-kubernetes-validations:
                - message: 'a CapacityBuffer pulls no image: set at most one of holdImage and capacityBuffer'
                  rule: '!self.holdImage || !self.capacityBuffer'
                properties:
                  maxGPUs:
                    description: The most GPUs to keep spare. By default, whatever the members leave of the budget.
                    type: integer
                    maximum: 100000
                    minimum: 0
                  holdImage:
                    description: Have the placeholder pods pull the members' images, so that a new replica does not wait for
                      the pull either.
                    type: boolean
                    default: false
                  capacityBuffer:
                    description: Ask the node autoscaler through a CapacityBuffer, in place of placeholder pods.
                    type: boolean
                    default: false
          status:
            description: The GPUs that the budget's policies want, and those that they get.
            type: object
            properties:
              observedGeneration:
                description: The generation of the budget that this status describes.
                type: integer
              heldGPUs:
                description: The GPUs that all members hold or have requested, including spares.
                type: number
              spareGPUs:
                description: The GPUs held as spares.
                type: number
              wantedGPUs:
                description: The GPUs that the members would have without a budget.
                type: number
              memberCount:
                description: The number of policies that share the budget. Policies with the same target count as one.
                type: integer
              cutCount:
                description: 'The number of members that the budget limits: those whose reason is not `Granted`.'
                type: integer
              members:
                description: What each member wants and is allowed. Limited members come first, then the largest.
                type: array
                maxItems: 256
                items:
                  type: object
                  required:
                  - namespace
                  - name
                  - priority
                  - gpusPerReplica
                  - warmReplicas
                  - demandReplicas
                  - wantedReplicas
                  - grantedReplicas
                  - heldGPUs
                  - reason
                  properties:
                    namespace:
                      description: The policy's namespace.
                      type: string
                      maxLength: 64
                    name:
                      description: The policy's name.
                      type: string
                      maxLength: 253
                    priority:
                      description: The priority of its namespace.
                      type: integer
                    gpusPerReplica:
                      description: The GPUs counted for each replica.
                      type: number
                    warmReplicas:
                      description: The replicas that it needs for `minWarmReplicas` and schedules.
                      type: integer
                    demandReplicas:
                      description: The replicas that it needs for its minimum and its present demand.
                      type: integer
                    wantedReplicas:
                      description: The replicas that it would have without a budget, including headroom.
                      type: integer
                    grantedReplicas:
                      description: The most replicas that the budget allows it now.
                      type: integer
                    heldGPUs:
                      description: The GPUs that its pods hold, including terminating pods and replicas that are not scheduled
                        yet.
                      type: number
                    reason:
                      description: '`Granted`, or why not: the reason of the policy''s `WithinBudget` condition.'
                      type: string
                      maxLength: 64
                    message:
                      description: If the budget limits this policy, why.
                      type: string
                      maxLength: 2048
                    whyNoSpare:
                      description: With `spec.spares`, why no spare node fits it.
                      type: string
                      maxLength: 2048
              pools:
                description: With `spec.spares`, a pool for each kind of node that the members ask for.
                type: array
                maxItems: 32
                items:
                  type: object
                  required:
                  - name
                  - members
                  - gpusPerReplica
                  - wantedReplicas
                  - replicas
                  - readyReplicas
                  - reason
                  - message
                  properties:
                    name:
                      description: The name of its Deployment or CapacityBuffer, in the chart's namespace for spares.
                      type: string
                      maxLength: 64
                    members:
                      description: The first of the policies whose replicas fit its spares, as `NAMESPACE/NAME`.
                      type: array
                      maxItems: 16
                      items:
                        type: string
                        maxLength: 317
                    gpusPerReplica:
                      description: The GPUs counted for each spare.
                      type: number
                    wantedReplicas:
                      description: The spares needed to cover sudden rises in the members' demand.
                      type: integer
                    replicas:
                      description: The spares that Warmline has requested.
                      type: integer
                    readyReplicas:
                      description: The spares that have a node.
                      type: integer
                    nodeWait:
                      description: How long a new node takes. Unset until a pod has waited for one.
                      type: string
                      maxLength: 64
                    reason:
                      description: '`Sized`, or why the pool is smaller or empty.'
                      type: string
                      maxLength: 64
                    message:
                      description: The reason in words, with its figures.
                      type: string
                      maxLength: 2048
              conditions:
                description: '`Ready`: whether the budget is in force as written. `Sufficient`: whether it covers all present
                  demand.

                  `SparesManaged`, with `spec.spares`: whether the operator can keep the pools.'
                type: array
                maxItems: 8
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
{{- end }}
