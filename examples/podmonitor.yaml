# For the Prometheus Operator, which itself adds the `namespace` and `pod` labels that Warmline joins on.
# Use this or prometheus-scrape-job.yaml: a pod that is scraped twice has its demand counted twice.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: triton
  labels:
    # Must match your Prometheus's podMonitorSelector. kube-prometheus-stack selects on its own release name.
    release: kube-prometheus-stack
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: triton
  podMetricsEndpoints:
    - port: metrics
      # The interval is part of every lead time. 15s is a good choice; Warmline needs 60s or less.
      interval: 15s
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: vllm
  labels:
    release: kube-prometheus-stack
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: vllm
  podMetricsEndpoints:
    - port: http
      interval: 15s
