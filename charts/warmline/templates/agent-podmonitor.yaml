{{- if and .Values.agent.enabled .Values.agent.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "warmline.agentName" . | quote }}
  namespace: {{ include "warmline.agentNamespace" . | quote }}
  labels:
    {{- include "warmline.agentLabels" . | fromYaml | merge (deepCopy (.Values.agent.podMonitor.labels | default dict)) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "warmline.agentSelectorLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.agent.podMonitor.interval }}
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node, action: replace}
{{- end }}
