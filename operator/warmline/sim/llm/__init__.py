"""A language model's server, simulated: continuous batching under a KV-cache limit, as vLLM schedules it."""
