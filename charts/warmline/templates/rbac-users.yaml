{{- if and .Values.rbac.create .Values.rbac.aggregateToDefaultRoles }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "warmline.clusterName" . }}:view
  labels:
    {{- include "warmline.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [autoscaling.warmline.dev]
    resources: [inferenceautoscalers]
    verbs: [get, list, watch]
---
# Kubernetes folds view into edit, and edit into admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "warmline.clusterName" . }}:edit
  labels:
    {{- include "warmline.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [autoscaling.warmline.dev]
    resources: [inferenceautoscalers]
    verbs: [create, update, patch, delete, deletecollection]
{{- end }}
