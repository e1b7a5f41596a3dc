# For a Prometheus without the Prometheus Operator: add this job to its configuration.
# Its service account needs get, list and watch on pods.
scrape_configs:
  - job_name: triton
    # The interval is part of every lead time. 15s is a good choice; Warmline needs 60s or less.
    scrape_interval: 15s
    kubernetes_sd_configs:
      - role: pod
    relabel_configs:
      # One target a pod. A pod that is scraped twice has its demand counted twice.
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_name]
        regex: triton;metrics|vllm;http
        action: keep
      - source_labels: [__meta_kubernetes_pod_phase]
        regex: Running
        action: keep
      # Warmline joins series to pods by these two labels.
      - source_labels: [__meta_kubernetes_namespace]
        target_label: namespace
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: pod
