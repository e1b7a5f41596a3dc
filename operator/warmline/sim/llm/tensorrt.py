"""Warmline on the same engine, told only what TensorRT-LLM behind Triton would show of it."""

from warmline.core.observation import PodLoad
from warmline.servers import tensorrt_llm, triton
from warmline.servers.server import Scrape as ServerScrape
from warmline.sim.llm import layout
from warmline.sim.llm.contestant import LlmWarmline
from warmline.sim.warmline_contestant import Scrape

_FIRST_RESPONSE_MS = "nv_inference_first_response_histogram_ms"
# Triton's own are 100, 500, 2000 and 5000. These are the nearest that the engine keeps.
_BOUNDS_MS = (100, 500, 2500, 5000)


class TensorRtWarmline(LlmWarmline):
    """The operator's own reader makes the load, as it has much to work out from so little."""

    def _load_between(self, before: Scrape, after: Scrape) -> PodLoad | None:
        server = self._policy.server
        first, second = (ServerScrape(each[layout.TIME_S], {server.model: _series(each)}) for each in (before, after))
        return tensorrt_llm.load_between(server, first, second)


def _series(scrape: Scrape) -> dict[tuple[str, str], float]:
    def cell(row: int, column: int) -> float:
        return float(scrape[row * layout.METRICS_SHAPE[1] + column])

    finished, bounds_s = cell(layout.END_TO_END, layout.COUNT), layout.BOUNDS_S[layout.FIRST_TOKEN]
    return {
        (triton.SUCCESS, ""): finished,
        (triton.REQUEST_US, ""): 1e6 * cell(layout.END_TO_END, layout.SUM_S),
        (f"{_FIRST_RESPONSE_MS}_count", ""): cell(layout.FIRST_TOKEN, layout.COUNT),
        (f"{_FIRST_RESPONSE_MS}_sum", ""): 1e3 * cell(layout.FIRST_TOKEN, layout.SUM_S),
        **{
            (f"{_FIRST_RESPONSE_MS}_bucket", str(bound_ms)): cell(layout.FIRST_TOKEN, bounds_s.index(bound_ms / 1e3))
            for bound_ms in _BOUNDS_MS
        },
        (f"{tensorrt_llm.PROMPT_LENGTH}_count", ""): finished,
        (f"{tensorrt_llm.PROMPT_LENGTH}_sum", ""): scrape[layout.FINISHED_PROMPT_TOKENS],
        (f"{tensorrt_llm.OUTPUT_LENGTH}_count", ""): finished,
        (f"{tensorrt_llm.OUTPUT_LENGTH}_sum", ""): scrape[layout.FINISHED_OUTPUT_TOKENS],
        (tensorrt_llm.REQUESTS, "scheduled"): scrape[layout.RUNNING],
        (tensorrt_llm.REQUESTS, "waiting"): scrape[layout.WAITING],
        ("nv_trt_llm_kv_cache_block_metrics", "fraction"): scrape[layout.KV_SHARE],
    }
