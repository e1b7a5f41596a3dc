# A model that spans nodes. A replica is one group of the LeaderWorkerSet: its leader and its workers.
# Prometheus needs the server's metrics from the leaders only.
apiVersion: autoscaling.warmline.dev/v1alpha1
kind: InferenceAutoscaler
metadata: {name: multi-node}
spec:
  scaleTargetRef: {apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, name: multi-node}
  server: {type: vllm, model: chat}
  slo: {timeToFirstToken: 5s, percentile: 99}
  minWarmReplicas: 1
  # Groups. With two pods of eight GPUs in each, that is 64 GPUs.
  maxReplicas: 4
