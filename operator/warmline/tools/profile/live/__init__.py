"""Measures a running Triton's batch times."""
