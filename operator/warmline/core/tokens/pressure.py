"""The fast path for a language model: requests that wait, a full KV cache, and preemptions."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from warmline.api.spec import Slo
from warmline.core.demand import Demand
from warmline.core.observation import PodLoad
from warmline.core.pods.fleet import Fleet, Sample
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


def saturated(samples: Sequence[Sample], wait_s: float) -> list[Sample]:
    """Those that had more than they could take in from one scrape to the next, and so served all that they can."""
    usual_per_s = _usual_starts_per_s(samples)
    return [
        sample
        for sample in samples
        if _would_wait_s(sample.load, sample.load.waiting - max(0.0, sample.load.pending_growth), usual_per_s) > wait_s
    ]


def find_pressure(
    fleet: Fleet, demand: Demand, wait_s: float, known_items_per_s: float, timing: Timing
) -> QueuePressure | None:
    usual_per_s = _usual_starts_per_s(fleet.samples)
    loads = [
        load
        for load in (sample.load for sample in fleet.samples)
        if load.items >= 1 and (_would_wait_s(load, load.waiting, usual_per_s) > wait_s or _is_out_of_cache(load))
    ]
    pressure = size_for_queues(loads, fleet, demand, known_items_per_s, 0.0, timing)
    if pressure is None:
        return None
    # Queue time is recorded when a request ends, which is a whole answer too late.
    pressure = replace(pressure, mean_queue_s=fmean(_would_wait_s(load, load.waiting, usual_per_s) for load in loads))
    if 2 * sum(map(_is_out_of_cache, loads)) < len(loads):
        return pressure
    preemptions = sum(load.tokens.preemptions for load in loads if load.tokens)
    return replace(pressure, cause=f"the KV cache is full and {preemptions:.0f} requests were preempted")


def find_swamped_pod(fleet: Fleet, wait_s: float) -> str | None:
    return next((sample.pod.name for sample in saturated(fleet.samples, 2 * wait_s)), None)


def _usual_starts_per_s(samples: Sequence[Sample]) -> float:
    return fmean(sample.load.requests / sample.load.duration_s for sample in samples) if samples else 0.0


def _would_wait_s(load: PodLoad, waiting: float, usual_per_s: float) -> float:
    """One long prompt can take up a whole sample, so a pod is taken to be no slower than the others."""
    starts_per_s = max(max(1.0, load.requests) / load.duration_s, usual_per_s)
    return waiting / starts_per_s if waiting >= _FEWEST_WAITING else 0.0


def _is_out_of_cache(load: PodLoad) -> bool:
    tokens = load.tokens
    if tokens is None:
        return False
    is_full = (tokens.kv_cache_share or 0.0) >= _FULL_CACHE_SHARE and load.waiting + tokens.preemptions >= 1
    return is_full or tokens.preemptions >= max(2.0, _PREEMPTED_SHARE * load.requests)
