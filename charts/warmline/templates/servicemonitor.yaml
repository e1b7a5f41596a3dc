{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "warmline.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "warmline.labels" . | fromYaml | merge (deepCopy (.Values.serviceMonitor.labels | default dict)) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "warmline.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      # `namespace` on Warmline's series is the policy's, and must not be replaced with the operator's own.
      honorLabels: true
{{- end }}
