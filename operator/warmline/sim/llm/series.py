"""The simulated engine's scrapes as the series of vLLM, or of TensorRT-LLM behind Triton."""

from warmline.servers import tensorrt_llm, vllm
from warmline.servers.reading.interval import histogram_series
from warmline.servers.reading.server import Labels
from warmline.servers.reading.triton_counters import REQUEST_US, SUCCESS
from warmline.sim.llm import layout
from warmline.sim.series import US_PER_S, Column, Series

# Triton's own are 0.1, 0.5, 2 and 5 s. These are the nearest that the engine keeps.
_FIRST_RESPONSE_BOUNDS_S = (0.1, 0.5, 2.5, 5.0)
_MS_PER_S = 1e3


def vllm_series(model: str, engines: int = 1) -> Series:
    """The first engine shows the counts of all. A request that is too long is in no series, as in vLLM."""
    labels, names = {"model_name": model, "engine": "0"}, vllm.SERVER
    with_buckets = {
        names.first_token: layout.FIRST_TOKEN,
        names.per_output_token: layout.PER_OUTPUT_TOKEN,
        names.end_to_end: layout.END_TO_END,
    }
    transferred, source, value = names.transferred_tokens
    return Series(
        [
            Column(names.prompt_tokens, labels, layout.PROMPT_TOKENS),
            Column(names.cached_tokens, labels, layout.CACHED_TOKENS),
            Column(transferred, {**labels, source: value or ""}, layout.TRANSFERRED_TOKENS),
            Column(names.output_tokens[0].metric, labels, layout.OUTPUT_TOKENS),
            Column(names.arrivals.metric, labels, layout.ARRIVALS),
            Column(names.preemptions.metric, labels, layout.PREEMPTIONS),
            Column(names.running, labels, layout.RUNNING),
            *(Column(names.queues[0], labels | {"engine": str(n)}, layout.WAITING, n == 0) for n in range(engines)),
            Column(names.kv_cache[0], labels, layout.KV_SHARE),
            Column(f"{names.token_gaps[0]}_sum", labels, _place(layout.TOKEN_GAP, layout.SUM_S)),
            *_histogram(names.queue_time, labels, layout.QUEUE),
            *_histogram(names.prefill_time, labels, layout.PREFILL),
            *(
                column
                for name, row in with_buckets.items()
                for column in _histogram(name, labels, row, layout.BOUNDS_S[row])
            ),
        ]
    )


def tensorrt_series(model: str) -> Series:
    labels, finished = {"model": model, "version": "1"}, _place(layout.END_TO_END, layout.COUNT)
    lengths = {
        tensorrt_llm.PROMPT_LENGTH: layout.FINISHED_PROMPT_TOKENS,
        tensorrt_llm.OUTPUT_LENGTH: layout.FINISHED_OUTPUT_TOKENS,
    }
    first_response = tensorrt_llm._FIRST_RESPONSE_MS
    return Series(
        [
            Column(SUCCESS, labels, finished),
            Column(REQUEST_US, labels, _place(layout.END_TO_END, layout.SUM_S), US_PER_S),
            *_histogram(first_response, labels, layout.FIRST_TOKEN, _FIRST_RESPONSE_BOUNDS_S, _MS_PER_S),
            *(Column(histogram_series(name)[0], labels, finished) for name in lengths),
            *(Column(histogram_series(name)[1], labels, place) for name, place in lengths.items()),
            Column(tensorrt_llm.REQUESTS, labels | {"request_type": "scheduled"}, layout.RUNNING),
            Column(tensorrt_llm.REQUESTS, labels | {"request_type": "waiting"}, layout.WAITING),
            Column(tensorrt_llm._KV_CACHE, labels | {"kv_cache_block_type": "fraction"}, layout.KV_SHARE),
        ]
    )


def _histogram(
    name: str, labels: Labels, row: int, bounds_s: tuple[float, ...] = (), units_per_s: float = 1.0
) -> list[Column]:
    count, total, bucket = histogram_series(name)
    return [
        Column(count, labels, _place(row, layout.COUNT)),
        Column(total, labels, _place(row, layout.SUM_S), units_per_s),
        *(
            Column(bucket, {**labels, "le": str(at_s * units_per_s)}, _place(row, layout.BOUNDS_S[row].index(at_s)))
            for at_s in bounds_s
        ),
    ]


def _place(row: int, column: int) -> int:
    return row * layout.METRICS_SHAPE[1] + column
