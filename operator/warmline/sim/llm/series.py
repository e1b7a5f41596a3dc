"""The simulated engine's scrapes as the series of vLLM, or of TensorRT-LLM behind Triton."""

from warmline.servers import tensorrt_llm, triton, vllm
from warmline.servers.interval import histogram_series
from warmline.servers.server import Labels
from warmline.sim.llm import layout
from warmline.sim.series import US_PER_S, Column, Series

# Triton's own are 0.1, 0.5, 2 and 5 s. These are the nearest that the engine keeps.
_FIRST_RESPONSE_BOUNDS_S = (0.1, 0.5, 2.5, 5.0)
_MS_PER_S = 1e3


def vllm_series(model: str) -> Series:
    """It shows no failures: vLLM counts neither a client that gives up nor a request that is too long."""
    labels = {vllm.MODEL_LABEL: model, "engine": "0"}
    with_buckets = {
        vllm.FIRST_TOKEN: layout.FIRST_TOKEN,
        vllm.PER_OUTPUT_TOKEN: layout.PER_OUTPUT_TOKEN,
        vllm.END_TO_END: layout.END_TO_END,
    }
    return Series(
        [
            Column(vllm.PROMPT_TOKENS, labels, layout.PROMPT_TOKENS),
            Column(vllm.OUTPUT_TOKENS, labels, layout.OUTPUT_TOKENS),
            Column(vllm._PREEMPTIONS, labels, layout.PREEMPTIONS),
            Column(vllm._RUNNING, labels, layout.RUNNING),
            Column(vllm.WAITING, labels, layout.WAITING),
            Column(vllm._KV_CACHE[0], labels, layout.KV_SHARE),
            Column(vllm._TOKEN_GAPS_S[0], labels, _place(layout.TOKEN_GAP, layout.SUM_S)),
            *_histogram(vllm._QUEUE, labels, layout.QUEUE),
            *_histogram(vllm._PREFILL, labels, layout.PREFILL),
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
            Column(triton.SUCCESS, labels, finished),
            Column(triton.REQUEST_US, labels, _place(layout.END_TO_END, layout.SUM_S), US_PER_S),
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
