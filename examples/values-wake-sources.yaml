# Chart values: ingress-nginx as a wake source, where its scrape job sets `namespace` and `service` to its own.
wakeSources:
  ingress:
    metric: nginx_ingress_controller_requests
    namespaceLabel: exported_namespace
    serviceLabel: exported_service
    heartbeatMetric: nginx_ingress_controller_build_info
