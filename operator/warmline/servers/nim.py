"""NVIDIA NIM for LLMs 1.x, whose series have no prefix. From 2.0 on, a NIM has the series of its engine."""

from warmline.servers.reading.tokens import Count, TokenServer


class Nim(TokenServer):
    name = "nim"
    # Any program might have one of its other names.
    heartbeats = ("num_request_max",)
    container_words = r"\bnim\b"
    model_flags = ("--served-model-name",)
    setup = "scrape /v1/metrics; from NIM 2.0 on, server.type is its engine's, as docs/servers.md says"

    running = "num_requests_running"
    queues = ("num_requests_waiting",)
    kv_cache = ("gpu_cache_usage_perc",)
    prompt_tokens = "prompt_tokens_total"
    output_tokens = (Count("generation_tokens_total"),)
    # Every request that ends for another reason than `stop` or `length`.
    errors = aborts = Count("request_failure_total")
    completions = Count("request_success_total")
    first_token = "time_to_first_token_seconds"
    end_to_end = "e2e_request_latency_seconds"
    # Despite its name, it has a sample for each token.
    token_gaps = ("time_per_output_token_seconds",)
    lengths = ("request_prompt_tokens", "request_generation_tokens")
    counters_start_absent = True


SERVER = Nim()
