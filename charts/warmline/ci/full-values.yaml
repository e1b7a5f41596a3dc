image:
  repository: registry.example.com/warmline
  digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
imagePullSecrets: [{name: registry}]
prometheus:
  url: https://mimir.example.com/prometheus
  timeout: 5s
  basicAuth:
    username: warmline
    passwordSecret: {name: mimir, key: secret}
  tls:
    caConfigMap: {name: company-ca}
    clientCertSecret: {name: warmline-client}
  headers: {X-Scope-OrgID: inference}
  matchers: {cluster: eu-1}
  seriesLabels:
    namespace: kubernetes_namespace
    pod: kubernetes_pod_name
    gpuNamespace: pod_namespace
    gpuPod: pod_name
wakeSources:
  ingress:
    metric: nginx_ingress_controller_requests
    namespaceLabel: exported_namespace
    serviceLabel: exported_service
    matchers: {controller_class: k8s.io/ingress-nginx}
    heartbeatMetric: nginx_ingress_controller_build_info
tick: 10s
log: {format: json, level: debug}
watchNamespaces: [vision, speech]
steerScaleDown: true
gpuPrice: 2.5
replicas: 3
networkPolicy:
  enabled: true
  metricsFrom:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  apiServer:
    to: [{ipBlock: {cidr: 192.0.2.0/28}}]
    ports: [6443]
rbac:
  extraScaleTargets:
    - {apiGroup: argoproj.io, resource: rollouts}
serviceAccount:
  annotations: {example.com/owner: platform}
serviceMonitor:
  enabled: true
  labels: {release: kube-prometheus-stack}
extraEnv: [{name: TZ, value: UTC}]
podLabels: {team: platform}
podAnnotations: {example.com/owner: platform}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: dedicated, operator: Exists}]
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 1
        preference:
          matchExpressions: [{key: nvidia.com/gpu.present, operator: DoesNotExist}]
priorityClassName: system-cluster-critical
topologySpreadConstraints:
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: DoNotSchedule
    labelSelector: {matchLabels: {app.kubernetes.io/name: warmline}}
