apiVersion: v2
name: warmline
description: An autoscaler that holds a GPU inference service's latency SLO through slow cold starts
type: application
version: 0.1.0
appVersion: "0.1.0"
# CEL validation rules in CRDs are stable from 1.29.
kubeVersion: ">=1.29.0-0"
keywords: [autoscaling, gpu, inference, triton]
