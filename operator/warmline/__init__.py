"""Warmline, a Kubernetes autoscaler for GPU inference. No Python name in this package is public yet."""

__version__ = "0.1.0"
