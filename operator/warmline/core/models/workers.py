"""The model of a server that tells only its latency: some workers that take requests from one queue.

How fast the mean latency grows between the heaviest load and a lighter one gives the fewest workers that would explain
it. A server that batches shows as more workers with each step of its load.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warmline.core.latency import ObjectiveName
from warmline.core.means import Means, added
from warmline.core.models.batch_tail import all_busy_share
from warmline.core.models.model import Floats, Throughput
from warmline.core.pods.fleet import Sample
from warmline.core.shape import Shape

FEWEST_REQUESTS = 20
# A mean is believed from this many requests. Neighbouring loads are pooled until they have as many.
_POOLED_REQUESTS = 150
# Loads within this ratio are taken to be the same.
_SAME_LOAD = 1.1
# Two loads this ratio apart give the growth.
_DISTINCT_LOAD = 1.25
# Noise may have hidden this factor of the growth.
_HIDDEN_GROWTH = 1.1
# Those workers bound each step. The slight growth of a server that batches fits them too, so unless the growth is steep
# the workers are more likely busy for this share of their time.
_LIKELY_BUSY_SHARE = 0.6
# The throughput is at least these multiples of the heaviest load: while no second load has been tried, and after.
_UNTRIED_ROOM, _LEAST_ROOM = 1.4, 1.15
# A latency that did not grow at all is no sign of hundreds of workers.
_LEAST_BUSY_SHARE = 0.2
_WORKER_COUNTS = sorted({round(1.25**power) for power in range(30)})
_MOST_UTILISATION = 0.97
# The p99 of the wait at one worker that takes equal times, in service times, over utilisation / (1 - utilisation).
_TAIL_WAITS = 2.3


class Point(NamedTuple):
    load: float
    latency_s: float


class WorkerSet(NamedTuple):
    workers: int
    service_s: float

    @classmethod
    def through(cls, workers: int, point: Point) -> "WorkerSet":
        """With the service time that gives this latency at this load."""
        low_s, high_s = 0.0, min(point.latency_s, _MOST_UTILISATION * workers / point.load)
        for _ in range(12):
            middle_s = (low_s + high_s) / 2
            is_slower = cls(workers, middle_s).latency_s(point.load) > point.latency_s
            low_s, high_s = (low_s, middle_s) if is_slower else (middle_s, high_s)
        return cls(workers, high_s)

    @property
    def most_per_s(self) -> float:
        return self.workers / self.service_s

    def latency_s(self, load: float) -> float:
        """With equal service times, the wait is half of Erlang's."""
        busy = min(_MOST_UTILISATION, load / self.most_per_s)
        return self.service_s * (1 + all_busy_share(self.workers, busy) / (2 * self.workers * (1 - busy)))


@dataclass(frozen=True, slots=True)
class Workers:
    # What was measured, by rising load.
    points: tuple[Point, ...]
    weakest: WorkerSet
    likely: WorkerSet
    most: Throughput
    speed_error = 0.2

    @property
    def least_latency_s(self) -> float:
        return min(point.latency_s for point in self.points)

    def throughput(self, shape: Shape) -> Throughput:
        return self.most

    def light_load(self, shape: Shape) -> float:
        return 0.05 * self.most.cautious

    def cache_limit(self, shape: Shape) -> float:
        return math.inf

    def typical_s(self, name: ObjectiveName, shape: Shape, loads: Floats) -> Floats:
        busy = np.clip(loads / self.most.likely, 0.0, _MOST_UTILISATION)
        workers, service_s = self.likely
        typical_s: Floats = service_s * (1 + _TAIL_WAITS * busy ** math.sqrt(workers) / (workers * (1 - busy)))
        return typical_s

    def slowness(self, sample: Sample, known: float | None) -> tuple[float, float] | None:
        """Only a latency that no load explains is a change: above that of a heavier load, or below a lighter one's."""
        load, known = sample.load, known or 1.0
        if load.requests < 1 or load.mean_latency_s < 1e-6 or load.is_backlogged or load.has_lost_work:
            return None
        seen = Point(known * load.requests / load.duration_s, load.mean_latency_s / known)
        index = bisect_left(self.points, (seen.load / _SAME_LOAD, 0.0))
        longest_s = max((point.latency_s for point in self.points[index : index + 2]), default=math.inf)
        shortest_s = self.least_latency_s if seen.load * _SAME_LOAD >= self.points[0].load else 0.0
        if shortest_s <= seen.latency_s <= longest_s:
            return known, load.requests
        nearest = self.points[min(index, len(self.points) - 1)]
        own, usual = (WorkerSet.through(self.weakest.workers, point).service_s for point in (seen, nearest))
        ratio = seen.latency_s / (longest_s if seen.latency_s > longest_s else shortest_s)
        return known * sorted((1.0, own / usual, ratio))[1], load.requests


def fit_workers(levels: Sequence[Means]) -> Workers | None:
    """None until there are enough requests."""
    pools: list[Means] = []
    for means in sorted(levels, key=lambda each: -each.items_per_s):
        if pools and pools[-1].requests < _POOLED_REQUESTS:
            means = added((pools.pop(), means))
        pools.append(means)
    points = tuple(
        Point(pool.items_per_s, max(1e-6, pool.mean_queue_s + pool.mean_compute_s))
        for pool in reversed(pools)
        if pool.requests >= FEWEST_REQUESTS
    )
    if not points:
        return None
    top = points[-1]
    lighter = next((point for point in reversed(points) if point.load * _DISTINCT_LOAD <= top.load), None)
    weakest, room, busy = _fewest(top, lambda _: True), _UNTRIED_ROOM, _LIKELY_BUSY_SHARE
    if lighter is not None and lighter.latency_s <= _HIDDEN_GROWTH * top.latency_s:
        weakest = _fewest(top, lambda each: _HIDDEN_GROWTH * each.latency_s(lighter.load) >= lighter.latency_s)
        # The busy share at which a latency of 1 / (1 - that share) would grow so.
        growth = top.latency_s / lighter.latency_s
        room, busy = _LEAST_ROOM, max(busy, (growth - 1) / max(1e-9, growth - lighter.load / top.load))
    likely = _fewest(top, lambda each: each.workers >= weakest.workers and top.load <= busy * each.most_per_s)
    cautious, most = (max(room * top.load, each.most_per_s) for each in (weakest, likely))
    return Workers(points, weakest, likely, Throughput(cautious, most, 4 * most))


def _fewest(top: Point, will_do: Callable[[WorkerSet], bool]) -> WorkerSet:
    for workers in _WORKER_COUNTS:
        fitted = WorkerSet.through(workers, top)
        is_enough = fitted.latency_s(top.load) >= 0.99 * top.latency_s
        if is_enough and (will_do(fitted) or top.load < _LEAST_BUSY_SHARE * fitted.most_per_s):
            break
    return fitted
