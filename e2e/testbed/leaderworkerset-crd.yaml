# The least of a LeaderWorkerSet that an autoscaler meets. Its names and /scale paths are those of kubernetes-sigs/lws.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: leaderworkersets.leaderworkerset.x-k8s.io
spec:
  group: leaderworkerset.x-k8s.io
  scope: Namespaced
  names: {kind: LeaderWorkerSet, plural: leaderworkersets, singular: leaderworkerset, shortNames: [lws]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
          labelSelectorPath: .status.hpaPodSelector
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [leaderWorkerTemplate]
              properties:
                replicas: {type: integer, minimum: 0, default: 1}
                startupPolicy: {type: string, enum: [LeaderCreated, LeaderReady], default: LeaderCreated}
                leaderWorkerTemplate:
                  type: object
                  required: [workerTemplate]
                  properties:
                    size: {type: integer, minimum: 1, default: 1}
                    leaderTemplate: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    workerTemplate: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              default: {}
              properties:
                replicas: {type: integer}
                readyReplicas: {type: integer}
                hpaPodSelector: {type: string}
