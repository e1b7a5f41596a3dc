"""The simulated engine's figures as each real server would export them."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from warmline.core.token_load import Histogram
from warmline.sim.llm.engine import Metrics

Line = tuple[str, Mapping[str, str], float]
ENGINE_MODEL = "tensorrt_llm"
_KV_BLOCKS = 10_000
_MOST_ACTIVE = 2048


def _histogram(name: str, labels: Mapping[str, str], times: Histogram, per_s: float = 1) -> Iterator[Line]:
    for bound_s, within in zip(times.bounds_s, times.within, strict=True):
        yield f"{name}_bucket", {**labels, "le": str(bound_s * per_s)}, within
    yield f"{name}_bucket", {**labels, "le": "+Inf"}, times.requests
    yield f"{name}_count", labels, times.requests
    yield f"{name}_sum", labels, times.total_s * per_s


def vllm(metrics: Metrics, model: str, *, old: bool = False, new: bool = True, engine: str = "0") -> Iterator[Line]:
    """A client that gives up is in none of vLLM's counters."""
    labels = {"model_name": model} | ({"engine": engine} if new else {})
    yield "vllm:num_requests_running", labels, metrics.running
    yield "vllm:num_requests_waiting", labels, metrics.waiting
    yield "vllm:prompt_tokens_total", labels, metrics.prompt_tokens
    yield "vllm:generation_tokens_total", labels, metrics.output_tokens
    yield "vllm:num_preemptions_total", labels, metrics.preemptions
    yield "vllm:request_success_total", labels | {"finished_reason": "length"}, metrics.end_to_end.requests
    histograms = {
        "time_to_first_token": metrics.first_token,
        "e2e_request_latency": metrics.end_to_end,
        "request_queue_time": metrics.queue,
        "request_prefill_time": metrics.prefill,
    }
    if old:
        yield "vllm:gpu_cache_usage_perc", labels, metrics.kv_cache_share
        histograms["time_per_output_token"] = metrics.token_gap
    if new:
        yield "vllm:kv_cache_usage_perc", labels, metrics.kv_cache_share
        yield "vllm:prompt_tokens_cached_total", labels, 0
        histograms["inter_token_latency"] = metrics.token_gap
        histograms["request_time_per_output_token"] = metrics.per_output_token
    for name, times in histograms.items():
        yield from _histogram(f"vllm:{name}_seconds", labels, times)


def tensorrt_llm(metrics: Metrics, model: str, *, recent: bool = True) -> Iterator[Line]:
    """`model` is an ensemble around the engine's model. Only a `recent` release has histograms and the last gauges."""
    for name in {model, ENGINE_MODEL}:
        labels = {"model": name, "version": "1"}
        yield "nv_inference_request_success", labels, metrics.end_to_end.requests
        yield "nv_inference_request_failure", labels | {"reason": "OTHER"}, metrics.failures
        yield "nv_inference_request_duration_us", labels, metrics.end_to_end.total_s * 1e6
        # The backend takes every request at once, so the wait is inside the engine.
        yield "nv_inference_queue_duration_us", labels, metrics.end_to_end.requests * 50
        yield "nv_inference_pending_request_count", labels, 0
        if recent:
            yield from _histogram("nv_inference_first_response_histogram_ms", labels, metrics.first_token, 1000)
    labels = {"model": ENGINE_MODEL, "version": "1"}
    requests = {"active": metrics.running + metrics.waiting, "scheduled": metrics.running, "max": _MOST_ACTIVE}
    blocks = {"used": round(metrics.kv_cache_share * _KV_BLOCKS), "max": _KV_BLOCKS, "tokens_per": 64}
    if recent:
        requests["waiting"], blocks["fraction"] = metrics.waiting, metrics.kv_cache_share
        for kind, tokens in (("input", metrics.finished_prompt_tokens), ("output", metrics.finished_output_tokens)):
            typed = labels | {"response_metric_type": f"total_{kind}_tokens"}
            yield from _histogram(f"nv_llm_{kind}_token_len", typed, Histogram(metrics.end_to_end.requests, tokens))
    for kind, count in requests.items():
        yield "nv_trt_llm_request_metrics", labels | {"request_type": kind}, count
    for kind, count in blocks.items():
        yield "nv_trt_llm_kv_cache_block_metrics", labels | {"kv_cache_block_type": kind}, count


NAMES: Mapping[str, Callable[[Metrics, str], Iterator[Line]]] = {
    "vllm": vllm,
    "vllm-old": partial(vllm, old=True, new=False),
    "vllm-both": partial(vllm, old=True),
    "tensorrt-llm": tensorrt_llm,
    "tensorrt-llm-old": partial(tensorrt_llm, recent=False),
}
