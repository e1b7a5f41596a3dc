# An ensemble's own queue stays empty: its requests wait at the models that it calls. Name those as steps.
apiVersion: autoscaling.warmline.dev/v1alpha1
kind: InferenceAutoscaler
metadata:
  name: ocr
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: ocr}
  server:
    type: triton
    model: ocr
    steps: [ocr_preprocess, text_detector, text_recognizer]
  slo: {latency: 800ms, percentile: 95}
  minWarmReplicas: 2
  maxReplicas: 12
