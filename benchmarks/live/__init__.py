"""Warmline against the real HPA, and the simulator against real Triton. See docs/reference/results.md."""
