"""Warmline on a fleet of language-model replicas, told only what their scrapes show."""

from operator import sub

from warmline.core.observation import PodLoad
from warmline.core.tokens.load import Histogram, TokenLoad
from warmline.sim.llm import layout
from warmline.sim.llm.fleet import LlmFleet
from warmline.sim.warmline_contestant import BaseWarmline, Scrape, Slots

_WIDTH = layout.METRICS_SHAPE[1]


class LlmWarmline(BaseWarmline[LlmFleet]):
    def _read(self, fleet: LlmFleet, slots: Slots, rows: Slots) -> list[Scrape]:
        scrapes: list[Scrape] = fleet.scrapes[slots, rows].reshape(-1, _WIDTH * layout.METRICS_SHAPE[0]).tolist()
        return scrapes

    def _load_between(self, before: Scrape, after: Scrape) -> PodLoad | None:
        change = list(map(sub, after, before))
        first_token = _histogram(change, layout.FIRST_TOKEN)
        # There are no failures: vLLM counts neither a client that gives up nor a request that is too long.
        return PodLoad(
            before[layout.TIME_S],
            after[layout.TIME_S],
            requests=first_token.requests,
            items=change[layout.PROMPT_TOKENS] + change[layout.OUTPUT_TOKENS],
            mean_latency_s=_mean_s(change, layout.END_TO_END) or 0.0,
            mean_queue_s=_mean_s(change, layout.QUEUE) or 0.0,
            mean_compute_s=_mean_s(change, layout.INFERENCE) or 0.0,
            pending=after[layout.WAITING],
            pending_growth=change[layout.WAITING],
            tokens=TokenLoad(
                prompt_tokens=change[layout.PROMPT_TOKENS],
                output_tokens=change[layout.OUTPUT_TOKENS],
                mean_token_gap_s=_mean_s(change, layout.TOKEN_GAP),
                mean_prefill_s=_mean_s(change, layout.PREFILL),
                running=after[layout.RUNNING],
                kv_cache_share=after[layout.KV_SHARE],
                preemptions=change[layout.PREEMPTIONS],
                first_token=first_token,
                per_output_token=_histogram(change, layout.PER_OUTPUT_TOKEN),
                end_to_end=_histogram(change, layout.END_TO_END),
            ),
        )


def _histogram(change: list[float], row: int) -> Histogram:
    start, bounds_s = row * _WIDTH, layout.BOUNDS_S[row]
    within = tuple(change[start : start + len(bounds_s)])
    return Histogram(change[start + layout.COUNT], change[start + layout.SUM_S], bounds_s, within)


def _mean_s(change: list[float], row: int) -> float | None:
    count = change[row * _WIDTH + layout.COUNT]
    return change[row * _WIDTH + layout.SUM_S] / count if count else None
