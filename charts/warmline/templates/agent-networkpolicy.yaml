{{- if and .Values.agent.enabled .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "warmline.agentName" . | quote }}
  namespace: {{ include "warmline.agentNamespace" . | quote }}
  labels:
    {{- include "warmline.agentLabels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "warmline.agentSelectorLabels" . | nindent 6 }}
  # The agent opens no connection over the network.
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{protocol: TCP, port: 8080}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
