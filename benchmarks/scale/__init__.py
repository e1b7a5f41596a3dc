"""The operator with a thousand policies, on a real API server and a real Prometheus."""
