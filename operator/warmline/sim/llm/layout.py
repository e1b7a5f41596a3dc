"""The arrays that the engine's kernel works on."""

from typing import Any, NamedTuple

import numpy as np

from warmline.sim.llm.model import MOST_PREFIXES, EngineModel, Objectives
from warmline.sim.trace import Floats

# vLLM's bucket bounds.
_FIRST_TOKEN_S = (
    *(0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0),
    *(20.0, 40.0, 80.0, 160.0, 640.0, 2560.0),
)
_TOKEN_S = (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, 20.0, 40.0, 80.0)
_REQUEST_S = (
    *(0.3, 0.5, 0.8, 1.0, 1.5, 2.0, 2.5, 5.0, 10.0, 15.0, 20.0, 30.0, 40.0, 50.0, 60.0),
    *(120.0, 240.0, 480.0, 960.0, 1920.0, 7680.0),
)

# A pod's metrics are a row of counters and gauges, then a row for each histogram.
COUNTS, FIRST_TOKEN, TOKEN_GAP, PER_OUTPUT_TOKEN, END_TO_END, QUEUE, PREFILL, DECODE, INFERENCE = range(9)
BOUNDS_S = ((), _FIRST_TOKEN_S, _TOKEN_S, _TOKEN_S, *[_REQUEST_S] * 5)
TIME_S, PROMPT_TOKENS, OUTPUT_TOKENS, FAILURES, PREEMPTIONS, STEPS, BUSY_S, RUNNING, WAITING, KV_SHARE = range(10)
FINISHED_PROMPT_TOKENS, FINISHED_OUTPUT_TOKENS, ARRIVALS, CACHED_TOKENS, TRANSFERRED_TOKENS = range(10, 15)
# A router's gauge: the prompt tokens of the requests that have no first token yet.
UNANSWERED_TOKENS = 15
# A histogram's row is its buckets and then its sum. Once added up, as in a scrape, the last bucket is the count.
COUNT, SUM_S = 22, 23
METRICS_SHAPE = (len(BOUNDS_S), SUM_S + 1)
PADDED_BOUNDS_S = np.array([(*bounds, *[np.inf] * (SUM_S - len(bounds))) for bounds in BOUNDS_S])

# What a request's client sees.
GOT_FIRST_TOKEN, FINISHED, FAILED = range(3)

# True times are counted in this many bins for each doubling, with an objective's own time in the middle.
BINS_PER_DOUBLING, TIME_BINS = 16, 16 * 24


def _record(floats: str, integers: str, *more: Any) -> np.dtype[Any]:
    fields = [*((name, "f8") for name in floats.split()), *((name, "i8") for name in integers.split()), *more]
    # As np.record, so that plain Python too reads the fields as attributes.
    return np.dtype((np.record, np.dtype(fields, align=True)))


# One record for all pods: their settings, then the truth about their requests, with misses by objective.
SHARED = _record(
    "timeout_s overlap_s scrape_interval_s scored_from_s",
    "kv_cache_tokens step_tokens max_running keeps_times event_count arrived left misses scored"
    " most_kv_tokens most_running prefix_tokens is_decode_pool",
    ("objectives_s", "f8", (3,)),
    ("scored_misses", "i8", (3,)),
)
POD = _record("ready_s scrape_s last_end_s", "scrape_count")
# Of an engine's running requests the first `decoding` have been prefilled. Its queue is a ring from `head` to `tail`.
# `allocated` is the tokens that it has ever put in its cache, and `prefix_used` that count at each prefix's last use.
ENGINE = _record(
    "clock_s step_s last_end_s time_factor",
    "head tail running decoding kv_tokens steps next_finish_step left_waiting allocated",
    ("prefix_used", "i8", (MOST_PREFIXES,)),
)
# A decoding request's `generated` and `computed` are as its prefill left them; `finish_step` tells how far it is.
REQUEST = _record(
    "arrived_s scheduled_s first_token_s last_token_s",
    "id prompt output generated computed finish_step prefix cached",
)
EVENT = _record("time_s", "kind id")


class Common(NamedTuple):
    """What the pods have in common."""

    shared: Any
    prefill_s: Floats
    decode_s: Floats
    times: Any
    # Empty if nobody listens.
    events: Any


def new_common(model: EngineModel, objectives: Objectives) -> Common:
    prefill_s = model.timings.prefill.at(np.arange(model.step_tokens + 1.0))
    decode_s = model.timings.decode.at(np.arange(model.max_running + 1.0))
    shared = np.zeros(1, SHARED)
    for name in ("timeout_s", "kv_cache_tokens", "step_tokens", "max_running"):
        shared[name] = getattr(model, name)
    # A step that both prefills and decodes is one pass through the model, and pays for that once.
    shared["overlap_s"] = min(prefill_s[0], decode_s[0])
    shared["prefix_tokens"], shared["is_decode_pool"] = model.prefixes.tokens, model.is_decode_pool
    shared["objectives_s"] = objectives
    return Common(shared, prefill_s, decode_s, np.zeros((3, TIME_BINS), np.int64), np.zeros(0, EVENT))


def doubled(queues: Any) -> Any:
    """A ring that is laid twice end to end keeps every entry at its position."""
    return np.tile(queues, 2)


def time_bin_middles_s(objective_s: float) -> Floats:
    return objective_s * 2 ** ((np.arange(TIME_BINS) + 0.5 - TIME_BINS // 2) / BINS_PER_DOUBLING)
