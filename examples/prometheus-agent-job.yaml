# Scrapes `warmline agent`, for a Prometheus without the Prometheus Operator.
# Its service account needs get, list and watch on pods.
scrape_configs:
  - job_name: warmline-agent
    scrape_interval: 15s
    kubernetes_sd_configs:
      - role: pod
        # The agent's own namespace only, or a tenant's pod with these labels could report on others' GPUs.
        namespaces: {names: [warmline-agent]}
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_component, __meta_kubernetes_pod_phase]
        regex: agent;Running
        action: keep
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: node
