"""The fast path for a language model: requests that wait, a full KV cache, and preemptions."""

from dataclasses import replace
from statistics import fmean

from warmline.api.spec import Slo
from warmline.core.demand import Demand
from warmline.core.fleet import Fleet
from warmline.core.observation import PodLoad
from warmline.core.queue_pressure import QueuePressure, size_for_queues
from warmline.core.timing import Timing

_FEWEST_WAITING = 3
_FULL_CACHE_SHARE = 0.95
_PREEMPTED_SHARE = 0.05
# Of the end-to-end target, where the SLO names no time to first token.
_WAITING_SHARE_OF_LATENCY = 0.25
# Where it names neither: as long as this many tokens may take.
_WAITING_TOKENS = 100


def longest_wait_s(slo: Slo) -> float:
    """How long a request may wait to be taken in."""
    if slo.time_to_first_token_s is not None:
        return slo.time_to_first_token_s
    return _WAITING_TOKENS * slo.longest_s if slo.latency_s is None else _WAITING_SHARE_OF_LATENCY * slo.latency_s


def is_saturated(load: PodLoad, wait_s: float) -> bool:
    """It had more than it could take in from one scrape to the next, so it served all that it can."""
    return _would_wait_s(load, load.waiting - max(0.0, load.pending_growth)) > wait_s


def find_pressure(
    fleet: Fleet, demand: Demand, wait_s: float, known_items_per_s: float, timing: Timing
) -> QueuePressure | None:
    loads = [
        load
        for load in (sample.load for sample in fleet.samples)
        if load.items >= 1 and (_would_wait_s(load, load.waiting) > wait_s or _is_out_of_cache(load))
    ]
    pressure = size_for_queues(loads, fleet, demand, known_items_per_s, 0.0, timing)
    if pressure is None:
        return None
    # Queue time is recorded when a request ends, which is a whole answer too late.
    pressure = replace(pressure, mean_queue_s=fmean(_would_wait_s(load, load.waiting) for load in loads))
    if 2 * sum(map(_is_out_of_cache, loads)) < len(loads):
        return pressure
    preemptions = sum(load.tokens.preemptions for load in loads if load.tokens)
    return replace(pressure, cause=f"the KV cache is full and {preemptions:.0f} requests were preempted")


def find_swamped_pod(fleet: Fleet, wait_s: float) -> str | None:
    return next((sample.pod.name for sample in fleet.samples if is_saturated(sample.load, 2 * wait_s)), None)


def _would_wait_s(load: PodLoad, waiting: float) -> float:
    return waiting * load.duration_s / max(1.0, load.requests) if waiting >= _FEWEST_WAITING else 0.0


def _is_out_of_cache(load: PodLoad) -> bool:
    tokens = load.tokens
    if tokens is None:
        return False
    is_full = (tokens.kv_cache_share or 0.0) >= _FULL_CACHE_SHARE and load.waiting + tokens.preemptions >= 1
    return is_full or tokens.preemptions >= max(2.0, _PREEMPTED_SHARE * load.requests)
