"""Measures a running server: Triton's batches, or the steps of an OpenAI-compatible one."""
