{{- define "warmline.agentName" -}}
{{ include "warmline.fullname" . | trunc 57 | trimSuffix "-" }}-agent
{{- end }}

{{- define "warmline.agentNamespace" -}}
{{ .Values.agent.namespace | default (include "warmline.agentName" .) }}
{{- end }}

{{- define "warmline.agentSelectorLabels" -}}
{{ set (include "warmline.selectorLabels" . | fromYaml) "app.kubernetes.io/component" "agent" | toYaml }}
{{- end }}

{{- define "warmline.agentLabels" -}}
{{ set (include "warmline.labels" . | fromYaml) "app.kubernetes.io/component" "agent" | toYaml }}
{{- end }}

{{/* Nodes that the GPU Operator, node-feature-discovery, GKE, AKS or Karpenter has marked as having an NVIDIA GPU. */}}
{{- define "warmline.gpuNodeAffinity" -}}
nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      - matchExpressions: [{key: nvidia.com/gpu.present, operator: In, values: ["true"]}]
      - matchExpressions: [{key: feature.node.kubernetes.io/pci-10de.present, operator: In, values: ["true"]}]
      - matchExpressions: [{key: cloud.google.com/gke-accelerator, operator: Exists}]
      - matchExpressions: [{key: kubernetes.azure.com/accelerator, operator: In, values: [nvidia]}]
      - matchExpressions: [{key: karpenter.k8s.aws/instance-gpu-manufacturer, operator: In, values: [nvidia]}]
{{- end }}
