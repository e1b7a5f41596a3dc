image:
  # Required. No image is published: build one and push it to your own registry (docs/install.md).
  repository: ""
  # Empty means the chart's appVersion. Use --set-string for a tag that looks like a number.
  tag: ""
  # sha256:..., to pin the image. It overrides the tag.
  digest: ""
  pullPolicy: IfNotPresent
# For a private registry: [{name: my-pull-secret}]
imagePullSecrets: []

# The Prometheus that scrapes your inference servers. Secrets and ConfigMaps named here must already be in the
# release's namespace. They are mounted as files.
prometheus:
  # Required. The URL without /api/v1, such as http://prometheus-operated.monitoring.svc:9090
  url: ""
  # The longest that one query may take, up to 1m.
  timeout: 10s
  # google or aws: use the service account's identity in that cloud. A managed service's own address implies it.
  # Use at most one of cloud, bearerToken.secret, bearerToken.fromServiceAccount and basicAuth.
  cloud: ""
  bearerToken:
    secret: {name: "", key: token}
    # Send the operator's own service-account token, as OpenShift's monitoring expects. Only over HTTPS.
    fromServiceAccount: false
  basicAuth:
    username: ""
    passwordSecret: {name: "", key: password}
  tls:
    # A private CA's bundle, from a Secret or from a ConfigMap.
    caSecret: {name: "", key: ca.crt}
    caConfigMap: {name: "", key: ca.crt}
    # A Secret with tls.crt and tls.key.
    clientCertSecret: {name: ""}
  # Sent with every query, such as Mimir's {X-Scope-OrgID: my-tenant}. Not for credentials.
  headers: {}
  # Exact label values added to every query, for a store that holds several clusters: {cluster: eu-1}
  matchers: {}
  # The labels that say which pod a series belongs to.
  seriesLabels:
    # On the inference server's series.
    namespace: namespace
    pod: pod
    # On DCGM's series. Empty tries exported_namespace and exported_pod as well as namespace and pod.
    gpuNamespace: ""
    gpuPod: ""

# Gateways beyond the presets, by the name that a policy's `gateway` or `wake` uses. At most 10.
# docs/reference/signals.md has every key.
#   ingress:
#     metric: nginx_ingress_controller_requests
#     # The labels that hold the backend's namespace and Service.
#     namespaceLabel: exported_namespace
#     serviceLabel: exported_service
#     # For a policy's `gateway`: the status, and a latency histogram.
#     statusLabels: [status]
#     latencyMetric: nginx_ingress_controller_request_duration_seconds
#     # Optional: exact label values that a series must have.
#     matchers: {controller_class: k8s.io/ingress-nginx}
#     # Optional: a metric that exists whenever the gateway is scraped.
#     heartbeatMetric: nginx_ingress_controller_build_info
wakeSources: {}

# How often Warmline decides, from 500ms to 2m. A tick shorter than Prometheus's scrape interval gains little.
tick: 15s

# The namespaces whose policies Warmline serves, with a Role in each. Empty means all, with a ClusterRole.
# Together with crds.install=false, the release needs no cluster-wide permissions.
watchNamespaces: []

# Before a Deployment scales down, mark its least useful pods to be removed first. This lets the operator patch pods.
steerScaleDown: false

# What a GPU costs an hour, in any currency, to show savings in money. A policy's spec.gpuPrice overrides it. 0 is unset.
gpuPrice: 0

# The activator holds connections to a target that has zero replicas until a pod is Ready (docs/zero.md). Enabling it
# lets its service account write EndpointSlices, and the operator's delete them.
activator:
  enabled: false
  replicas: 2
  # Per activator pod, shared equally by the namespaces that use the activator.
  maxConnections: 10000
  # How long a terminating pod may keep serving its connections. Keep it above the policies' wake.maxWait.
  terminationGracePeriodSeconds: 1200
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 1Gi}
  # This and podAnnotations are passed to its pods. So are the operator's nodeSelector, tolerations and priorityClassName.
  podLabels: {}
  podAnnotations: {}

# Lets a GPUBudget keep spare nodes (docs/budgets.md). The operator may then make Deployments and CapacityBuffers in one
# namespace, which the chart creates and deletes.
spares:
  enabled: false
  # Empty means the release's full name and -spares. The placeholders' PriorityClass has the same name.
  namespace: ""
  # Secrets that you put into that namespace, for Warmline's image and for the images that holdImage pulls.
  imagePullSecrets: []

# The operator's pods. One is elected leader, and the others are standbys.
replicas: 2

# Lets a node drain evict only one of the operator's pods at a time. A single replica does not block a drain.
podDisruptionBudget:
  enabled: true

# Blocks all traffic of the operator's pods, except DNS, the API server, Prometheus and scrapes of their metrics.
# `metricsFrom` and `to` are lists of NetworkPolicy peers, and empty means any address. Ports are those of the pods or
# hosts behind a Service, not the Service's own.
networkPolicy:
  enabled: false
  metricsFrom: []
  apiServer: {to: [], ports: [443, 6443]}
  # No ports means the one in prometheus.url.
  prometheus: {to: [], ports: []}

log:
  # text or json
  format: text
  # debug, info, warning or error
  level: info

crds:
  # Install and upgrade the CRDs with the chart. An uninstall keeps them, and so keeps your policies and budgets.
  # If false, apply the files in crds/ yourself.
  install: true

rbac:
  # Create the operator's roles and bindings, and those of aggregateToDefaultRoles.
  create: true
  # Kinds to scale besides Deployments, StatefulSets and LeaderWorkerSets. Warmline may get them, and write only their
  # /scale: [{apiGroup: argoproj.io, resource: rollouts}]
  extraScaleTargets: []
  # Let holders of the built-in view role read policies, and holders of edit and admin write them. A namespaced
  # release leaves these roles to crds/.
  aggregateToDefaultRoles: true

serviceAccount:
  create: true
  # Empty means the release's full name. Required when create is false.
  name: ""
  annotations: {}

# Have the Prometheus Operator scrape Warmline's own metrics.
serviceMonitor:
  enabled: false
  interval: 30s
  # Whatever your Prometheus's serviceMonitorSelector looks for.
  labels: {}

# Warmline's alerts (docs/runbook.md), for the Prometheus Operator. Without it, load files/alerts.yaml as a rule file.
prometheusRule:
  enabled: false
  # Whatever your Prometheus's ruleSelector looks for.
  labels: {}
  # Set on every alert, for routing: {team: platform}. With {severity: warning}, all alerts are warnings.
  alertLabels: {}
  # Alerts to leave out, by name.
  disabledAlerts: []
  # The URL of your copy of docs/runbook.md. Each alert then has a runbook_url.
  runbookUrl: ""

# The dashboard, as a ConfigMap for Grafana's sidecar. Without a sidecar, import files/dashboard.json.
grafanaDashboard:
  enabled: false
  # Added to grafana_dashboard: "1", which the sidecar looks for by default.
  labels: {}
  annotations: {}

# A DaemonSet that exports GPU readings, for clusters without dcgm-exporter (docs/operating.md#the-gpu-agent).
agent:
  enabled: false
  # It needs a host mount, so it has a namespace of its own. Empty means the release's full name and -agent.
  # It may not be the release's namespace, or one of watchNamespaces.
  namespace: ""
  # Create that namespace at the `privileged` Pod Security level, and delete it with the agent. If false, a cluster
  # administrator must create it.
  createNamespace: true
  # Usually nvidia, unless NVIDIA's container runtime is the node's default.
  runtimeClassName: ""
  # Where there is no NVIDIA runtime, the host's directory with libnvidia-ml.so.1.
  driverLibraryDir: ""
  # The kubelet's --root-dir.
  kubeletDir: /var/lib/kubelet
  # Read MIG instances. This adds CAP_SYS_ADMIN, which NVIDIA's runtime requires for monitoring them.
  mig: false
  # Have the Prometheus Operator scrape the agent.
  podMonitor:
    enabled: false
    # The agent also averages GPU activity over this time, unless extraEnv sets WARMLINE_ACTIVITY_WINDOW.
    interval: 15s
    # Whatever your Prometheus's podMonitorSelector looks for.
    labels: {}
  # Without a nodeSelector or an affinity, it runs on the nodes that are labelled as having an NVIDIA GPU.
  nodeSelector: {}
  affinity: {}
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]
  resources:
    requests: {cpu: 20m, memory: 96Mi}
    limits: {memory: 256Mi}
  # Only root may open the kubelet's socket.
  securityContext:
    runAsUser: 0
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
    seccompProfile: {type: RuntimeDefault}
  # This and the next three values are passed to the agent's pod.
  extraEnv: []
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""

# For each of the operator's pods. The memory request suits up to 100 policies; for 1,000, ask for 640Mi.
# No CPU limit: CPU throttling would delay scaling.
resources:
  requests: {cpu: 100m, memory: 192Mi}
  limits: {memory: 1Gi}

# This and securityContext meet the `restricted` Pod Security Standard. The user ID is the image's, or the one that OpenShift assigns.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# Labels for the chart's pods and all its other objects, except the CRDs.
commonLabels: {}

# More flags for the operator, except those that the chart sets: --lease, --namespace, --steer-scale-down, --listen and
# --prometheus-url.
extraArgs: []
# This and the values down to priorityClassName are passed to the operator's pod.
extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []
# Sidecars, such as a proxy for the queries.
extraContainers: []
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# Empty spreads the pods over nodes where it can.
topologySpreadConstraints: []

# The name of the chart's objects. Empty means the release's name, with -warmline added unless it has that already.
fullnameOverride: ""
