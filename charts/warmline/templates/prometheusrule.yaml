{{- if .Values.prometheusRule.enabled }}
{{- $settings := .Values.prometheusRule }}
{{- $group := first (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- $known := list }}
{{- $rules := list }}
{{- range $rule := $group.rules }}
  {{- if $rule.alert }}
    {{- $known = append $known $rule.alert }}
    {{- $_ := mergeOverwrite $rule.labels ($settings.alertLabels | default dict) }}
    {{- with $settings.runbookUrl }}
      {{- $_ := set $rule.annotations "runbook_url" (printf "%s#%s" . (lower $rule.alert)) }}
    {{- end }}
  {{- end }}
  {{- if eq (toString $rule.alert) "WarmlineNoLeader" }}
    {{- /* absent() gives no labels, and Alertmanager's routes often match on a namespace. */}}
    {{- $_ := merge $rule.labels (dict "namespace" $.Release.Namespace) }}
    {{- if $.Values.serviceMonitor.enabled }}
      {{- /* Watch only this release's leader, so that another release cannot hide its outage. */}}
      {{- $own := printf "warmline_leader{namespace=%q, service=%q}" $.Release.Namespace (include "warmline.fullname" $) }}
      {{- $_ := set $rule "expr" (replace "warmline_leader" $own $rule.expr) }}
    {{- end }}
  {{- end }}
  {{- if not (has $rule.alert ($settings.disabledAlerts | default list)) }}
    {{- $rules = append $rules $rule }}
  {{- end }}
{{- end }}
{{- range $settings.disabledAlerts }}
  {{- if not (has . $known) }}
    {{- fail (printf "prometheusRule.disabledAlerts: there is no alert %s. The alerts are %s" . (join ", " (uniq $known))) }}
  {{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "warmline.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "warmline.labels" . | fromYaml | merge (deepCopy ($settings.labels | default dict)) | toYaml | nindent 4 }}
spec:
  groups:
    - name: {{ $group.name }}
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
