# Experimental: this server type has not met a loaded TensorRT-LLM.
# Run Triton as in triton-deployment.yaml, with --metrics-config=histogram_latencies=true as well, and an exit timeout
# and a grace period that outlast a generation. The time to first token needs a decoupled model and clients that stream.
apiVersion: autoscaling.warmline.dev/v1alpha1
kind: InferenceAutoscaler
metadata: {name: summarizer}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: summarizer}
  # The model that clients call. Warmline finds the engine behind it.
  server: {type: tensorrt-llm, model: ensemble}
  # Triton's default buckets end at 100ms, 500ms, 2s and 5s. `model_metrics` in the model's config sets others.
  slo: {timeToFirstToken: 2s, latency: 30s, percentile: 95}
  minWarmReplicas: 1
  maxReplicas: 8
