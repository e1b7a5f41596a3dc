{{/* The operator's settings, by the name of their variable without WARMLINE_. Empty ones are not passed. */}}
{{- define "warmline.settings" -}}
{{- $files := "/etc/warmline/prometheus" -}}
TICK: {{ .Values.tick | quote }}
LEASE: {{ .Release.Namespace }}/{{ include "warmline.fullname" . }}
{{- if .Values.steerScaleDown }}
STEER_SCALE_DOWN: "true"
{{- end }}
{{- with .Values.gpuPrice }}
GPU_PRICE: {{ . | quote }}
{{- end }}
{{- if (.Values.activator).enabled }}
ACTIVATOR: {{ include "warmline.activator" . }}
{{- end }}
{{- if (.Values.spares).enabled }}
{{- $namespace := include "warmline.sparesNamespace" . }}
{{- $secrets := .Values.spares.imagePullSecrets | default list }}
SPARES: {{ dict "namespace" $namespace "priorityClass" $namespace "image" (include "warmline.image" .) "imagePullSecrets" $secrets | toJson | quote }}
{{- end }}
{{- with .Values.wakeSources }}
WAKE_SOURCES: {{ toJson . | quote }}
{{- end }}
LOG_FORMAT: {{ .Values.log.format | quote }}
LOG_LEVEL: {{ .Values.log.level | quote }}
{{- with .Values.prometheus }}
PROMETHEUS_URL: {{ .url | quote }}
PROMETHEUS_TIMEOUT: {{ .timeout | quote }}
PROMETHEUS_CLOUD: {{ .cloud | quote }}
NAMESPACE_LABEL: {{ .seriesLabels.namespace | quote }}
POD_LABEL: {{ .seriesLabels.pod | quote }}
GPU_NAMESPACE_LABEL: {{ .seriesLabels.gpuNamespace | quote }}
GPU_POD_LABEL: {{ .seriesLabels.gpuPod | quote }}
{{- with .headers }}
PROMETHEUS_HEADERS: {{ toJson . | quote }}
{{- end }}
{{- with .matchers }}
PROMETHEUS_MATCHERS: {{ toJson . | quote }}
{{- end }}
{{- if .bearerToken.secret.name }}
PROMETHEUS_BEARER_TOKEN_FILE: {{ $files }}/token
{{- else if .bearerToken.fromServiceAccount }}
PROMETHEUS_BEARER_TOKEN_FILE: /var/run/secrets/kubernetes.io/serviceaccount/token
{{- end }}
{{- if .basicAuth.username }}
PROMETHEUS_USERNAME: {{ .basicAuth.username | quote }}
PROMETHEUS_PASSWORD_FILE: {{ $files }}/password
{{- end }}
{{- if or .tls.caSecret.name .tls.caConfigMap.name }}
PROMETHEUS_CA_FILE: {{ $files }}/ca.crt
{{- end }}
{{- if .tls.clientCertSecret.name }}
PROMETHEUS_CERT_FILE: {{ $files }}/tls.crt
PROMETHEUS_KEY_FILE: {{ $files }}/tls.key
{{- end }}
{{- end }}
{{- end }}

{{/* The sources of the volume that holds those files. */}}
{{- define "warmline.credentialSources" -}}
{{- with .Values.prometheus }}
{{- range $path, $secret := dict "token" .bearerToken.secret "password" .basicAuth.passwordSecret "ca.crt" .tls.caSecret }}
{{- if $secret.name }}
- secret:
    name: {{ $secret.name | quote }}
    items: [{key: {{ $secret.key | quote }}, path: {{ $path }}}]
{{- end }}
{{- end }}
{{- if .tls.caConfigMap.name }}
- configMap:
    name: {{ .tls.caConfigMap.name | quote }}
    items: [{key: {{ .tls.caConfigMap.key | quote }}, path: ca.crt}]
{{- end }}
{{- if .tls.clientCertSecret.name }}
- secret:
    name: {{ .tls.clientCertSecret.name | quote }}
    items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
{{- end }}
{{- end }}
{{- end }}
