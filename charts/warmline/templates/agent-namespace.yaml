{{- if and .Values.agent.enabled .Values.agent.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "warmline.agentNamespace" . | quote }}
  labels:
    {{- include "warmline.agentLabels" . | nindent 4 }}
    # No stricter level admits a host mount.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
{{- end }}
