{{/* Stops the render on values that are missing or contradict each other, and names all of them at once. */}}
{{- define "warmline.checkValues" -}}
{{- $faults := list -}}
{{- $prometheus := .Values.prometheus -}}

{{- if not .Values.image.repository -}}
  {{- $faults = append $faults "image.repository is required: no image is published, so build one and push it to your own registry (docs/install.md)" -}}
{{- else if regexMatch "@|:[^/]*$" .Values.image.repository -}}
  {{- $faults = append $faults "image.repository must not hold a tag or a digest: use image.tag or image.digest" -}}
{{- end -}}

{{- if not $prometheus.url -}}
  {{- $faults = append $faults "prometheus.url is required, such as http://prometheus-operated.monitoring.svc:9090" -}}
{{- else if not (regexMatch "^https?://[^/]" $prometheus.url) -}}
  {{- $faults = append $faults "prometheus.url must start with http:// or https:// and a host" -}}
{{- else if contains "@" $prometheus.url -}}
  {{- $faults = append $faults "prometheus.url must not hold credentials: use prometheus.basicAuth" -}}
{{- end -}}

{{- with $prometheus -}}
  {{- if gt (len (compact (list .cloud .bearerToken.secret.name .bearerToken.fromServiceAccount .basicAuth.username))) 1 -}}
    {{- $faults = append $faults "set at most one of prometheus.bearerToken.secret, prometheus.bearerToken.fromServiceAccount, prometheus.basicAuth and prometheus.cloud" -}}
  {{- end -}}
  {{- if ne (empty .basicAuth.username) (empty .basicAuth.passwordSecret.name) -}}
    {{- $faults = append $faults "set both prometheus.basicAuth.username and prometheus.basicAuth.passwordSecret.name, or neither" -}}
  {{- end -}}
  {{- if and .tls.caSecret.name .tls.caConfigMap.name -}}
    {{- $faults = append $faults "set at most one of prometheus.tls.caSecret and prometheus.tls.caConfigMap" -}}
  {{- end -}}
  {{- if and (hasPrefix "http://" (.url | default "")) (or .tls.caSecret.name .tls.caConfigMap.name .tls.clientCertSecret.name) -}}
    {{- $faults = append $faults "prometheus.tls needs a prometheus.url that starts with https://" -}}
  {{- end -}}
  {{- if and (hasPrefix "http://" (.url | default "")) .bearerToken.fromServiceAccount -}}
    {{- $faults = append $faults "prometheus.bearerToken.fromServiceAccount needs a prometheus.url that starts with https://, because that token can scale your workloads" -}}
  {{- end -}}
  {{- range $name, $_ := .headers -}}
    {{- if eq (lower $name) "authorization" -}}
      {{- $faults = append $faults "prometheus.headers must not hold credentials: use prometheus.bearerToken or prometheus.basicAuth" -}}
    {{- end -}}
  {{- end -}}
  {{- if ne (empty .seriesLabels.gpuNamespace) (empty .seriesLabels.gpuPod) -}}
    {{- $faults = append $faults "set both prometheus.seriesLabels.gpuNamespace and prometheus.seriesLabels.gpuPod, or neither" -}}
  {{- end -}}
{{- end -}}

{{- if not (or .Values.serviceAccount.create .Values.serviceAccount.name) -}}
  {{- $faults = append $faults "serviceAccount.name is required when serviceAccount.create is false" -}}
{{- end -}}
{{- if and .Values.rbac.extraScaleTargets (not .Values.rbac.create) -}}
  {{- $faults = append $faults "rbac.extraScaleTargets has no effect when rbac.create is false: grant those permissions in your own role" -}}
{{- end -}}
{{- range .Values.rbac.extraScaleTargets -}}
  {{- if and (not .apiGroup) (ne .resource "replicationcontrollers") -}}
    {{- $faults = append $faults (printf "rbac.extraScaleTargets: %s needs its apiGroup, since only replicationcontrollers can be scaled in the core group" .resource) -}}
  {{- end -}}
{{- end -}}
{{- range .Values.extraEnv -}}
  {{- if eq (toString .name) "WARMLINE_LEASE" -}}
    {{- $faults = append $faults "extraEnv must not set WARMLINE_LEASE: the chart does, so that only one of its pods writes" -}}
  {{- else if eq (toString .name) "WARMLINE_STEER_SCALE_DOWN" -}}
    {{- $faults = append $faults "extraEnv must not set WARMLINE_STEER_SCALE_DOWN: use steerScaleDown, which also grants the permission that it needs" -}}
  {{- end -}}
{{- end -}}
{{- with .Values.networkPolicy -}}
  {{- if and (not .enabled) (or .metricsFrom .apiServer.to .prometheus.to .prometheus.ports) -}}
    {{- $faults = append $faults "networkPolicy names peers or ports, but restricts nothing until networkPolicy.enabled is true" -}}
  {{- end -}}
{{- end -}}
{{- range .Values.extraArgs -}}
  {{- if regexMatch "^--(lease|namespace|steer-scale-down|listen|prometheus-url)(=|$)" . -}}
    {{- $faults = append $faults (printf "extraArgs must not hold %s: the chart sets it, together with what it needs" (regexFind "^[^=]*" .)) -}}
  {{- end -}}
{{- end -}}
{{- range $name, $_ := include "warmline.ownLabels" . | fromYaml -}}
  {{- range $value := list "podLabels" "commonLabels" -}}
    {{- if hasKey (get $.Values $value | default dict) $name -}}
      {{- $faults = append $faults (printf "%s must not set %s: the chart does" $value $name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if (.Values.spares).enabled -}}
  {{- if .Values.watchNamespaces -}}
    {{- $faults = append $faults "spares needs a GPUBudget, which a release with watchNamespaces does not read: set only one of spares.enabled and watchNamespaces" -}}
  {{- else if eq (include "warmline.sparesNamespace" .) .Release.Namespace -}}
    {{- $faults = append $faults "spares.namespace must not be the release's namespace, because tenants' images may run there" -}}
  {{- end -}}
{{- end -}}
{{- if .Values.agent.enabled -}}
  {{- $namespace := include "warmline.agentNamespace" . -}}
  {{- if has $namespace (append (.Values.watchNamespaces | default list) .Release.Namespace) -}}
    {{- $faults = append $faults (printf "agent.namespace must be the agent's alone, because it admits privileged pods: %s is the release's or a watched one" $namespace) -}}
  {{- end -}}
{{- else if .Values.agent.podMonitor.enabled -}}
  {{- $faults = append $faults "agent.podMonitor has nothing to scrape until agent.enabled is true" -}}
{{- end -}}

{{- if $faults -}}
  {{- fail (printf "\n- %s" (join "\n- " $faults)) -}}
{{- end -}}
{{- end }}
