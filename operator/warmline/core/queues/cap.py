"""Finds a capped queue, whose refusals show in no counter, by its gauge coming back to one highest value.

Arrivals find the queue full as often as scrapes do, so the share of scrapes at the cap is the share that is refused.
"""

from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

from warmline.core.observation import PodLoad
from warmline.core.pods.fleet import Fleet

_SMALLEST_CAP = 2
# With fewer batches between two scrapes, the gauge repeats itself because the queue has hardly moved. A short queue
# has moved enough once it has been served this many times over.
_FEWEST_BATCHES, _FEWEST_TURNOVERS = 6, 3
# The window takes in at least this many ticks, and this many scrapes.
_WINDOW_TICKS, _WINDOW_SCRAPES = 4, 20
_FEWEST_HITS = 5
_LEAST_REFUSED_SHARE = 0.25
# Evenly spaced arrivals also reach one highest value again and again, but their queue is half empty on average.
_LEAST_MEAN_FILL = 0.55
_LEAST_BUSY_SHARE = 0.85
# The mean fill needed on a pod that is not always busy. A real batcher can idle on a full queue that is shorter than a
# batch, whereas a batching delay leaves the queue emptier. Random arrivals rarely repeat one highest count without a
# cap, so they need less.
_LEAST_MEAN_FILL_AT_REST, _LEAST_RANDOM_FILL_AT_REST = 0.7, 0.35
# The share of its throughput at the cap that a replica serves with few refusals.
_SAFE_SHARE = 0.7
_UNPROVEN_KEPT_S, _PROVEN_KEPT_S = 3600.0, 86_400.0


class Scrapes(NamedTuple):
    """The scrapes of one tick: how many there were, and the pods whose queue was full."""

    total: int
    full_uids: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class QueueCap:
    template: str = ""
    # The most that was pending on one pod, and when that was first seen or last proved to be the cap.
    highest: float = 0.0
    seen_at_s: float = 0.0
    is_proven: bool = False
    window: tuple[Scrapes, ...] = ()
    ready: int = 0
    refused_share: float = 0.0
    # Set where the cap, and not the SLO, limits what a replica can serve.
    safe_items_per_s: float | None = None


def read_queue_cap(
    last: QueueCap, fleet: Fleet, template: str, latency_s: float, is_even: bool, now_s: float
) -> QueueCap:
    if template != last.template or abs(now_s - last.seen_at_s) > (
        _PROVEN_KEPT_S if last.is_proven else _UNPROVEN_KEPT_S
    ):
        last = QueueCap(template, seen_at_s=now_s)
    loads = {each.pod.uid: each.load for each in fleet.samples if each.is_new and _has_moved(each.load, last)}
    highest = max((load.pending or 0.0 for load in loads.values()), default=0.0)
    if highest > last.highest:
        return QueueCap(template, highest, now_s)
    if not loads and any(each.is_new for each in fleet.samples):
        return replace(last, window=(), refused_share=0.0)
    if not loads or (highest < last.highest and not last.window):
        return last

    latest = Scrapes(len(loads), tuple(uid for uid, load in loads.items() if _is_full(load, last.highest, is_even)))
    # The window starts again when the number of pods changes, since the refused share changes with it.
    window = (*last.window, latest) if fleet.ready == last.ready else (latest,)
    while len(window) > _WINDOW_TICKS and sum(each.total for each in window[1:]) >= _WINDOW_SCRAPES:
        window = window[1:]
    hits = [uid for each in window for uid in each.full_uids]
    share = len(hits) / sum(each.total for each in window)
    last = replace(last, window=window if hits else (), ready=fleet.ready, refused_share=0.0)
    is_widespread = 2 * len(set(hits)) > len(fleet.samples)
    if len(window) < _WINDOW_TICKS or len(hits) < _FEWEST_HITS or share < _LEAST_REFUSED_SHARE or not is_widespread:
        return last
    full = [loads[uid] for uid in latest.full_uids]
    safe_items_per_s = last.safe_items_per_s
    # If latency is above the SLO, the learned capacity already covers that, and the slowdown may be temporary.
    if full and fmean(load.mean_latency_s for load in full) <= latency_s:
        safe_items_per_s = _SAFE_SHARE * fmean(max(1.0, load.items) / load.duration_s for load in full)
    return replace(last, seen_at_s=now_s, is_proven=True, refused_share=share, safe_items_per_s=safe_items_per_s)


def _has_moved(load: PodLoad, cap: QueueCap) -> bool:
    turnovers = min(load.batches, load.requests / max(_SMALLEST_CAP, cap.highest))
    return load.batches >= _FEWEST_BATCHES or turnovers >= _FEWEST_TURNOVERS


def _is_full(load: PodLoad, cap: float, is_even: bool) -> bool:
    mean_waiting = load.mean_queue_s * load.requests / load.duration_s
    is_random_batching = not is_even and load.requests >= 2 * load.batches
    at_rest = _LEAST_RANDOM_FILL_AT_REST if is_random_batching else _LEAST_MEAN_FILL_AT_REST
    least_fill = _LEAST_MEAN_FILL if load.busy_share >= _LEAST_BUSY_SHARE else at_rest
    return load.pending == cap >= _SMALLEST_CAP and mean_waiting >= least_fill * cap
