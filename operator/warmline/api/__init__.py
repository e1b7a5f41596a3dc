"""The InferenceAutoscaler resource: the one source of the CRD and of the API reference."""
