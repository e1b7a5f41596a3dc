apiVersion: v1
kind: Service
metadata:
  name: {{ include "warmline.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "warmline.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "warmline.selectorLabels" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
