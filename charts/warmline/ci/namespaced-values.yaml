image:
  repository: registry.example.com/warmline
prometheus:
  url: http://prometheus.monitoring.svc:9090
watchNamespaces: [vision]
crds: {install: false}
