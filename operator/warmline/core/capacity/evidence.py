"""Gathers what one pod template has shown of its speed, from pods that are neither warming nor sick."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from statistics import median, median_low

from warmline.api.spec import Slo
from warmline.core.capacity.batch_fit import BatchFit, Line
from warmline.core.capacity.levels import ENOUGH_BATCHES, Level, Levels, level_of, merge
from warmline.core.capacity.queueing import size_biased_batch, stagger
from warmline.core.demand import Demand, is_settled
from warmline.core.observation import PodLoad
from warmline.core.pods.fleet import Fleet, Sample
from warmline.core.quantiles import latency_at_s

# A server's summaries cover about this long, so they describe a load only once it has held for as long.
_SUMMARY_WINDOW_S = 60.0
_STEADY_RATIO = 1.15
_SICK_RATIO = 1.5
_MOST_PODS_A_TICK = 12
_SPEED_CHANGE_RATIO = 1.2
_SPEED_CHANGE_SAMPLES = 3
_SPEED_CHANGE_BATCHES = 20


@dataclass(frozen=True, slots=True)
class Evidence:
    template: str = ""
    # Fitted as if there were one instance; `reading.py` converts it.
    fit: BatchFit = field(default_factory=BatchFit)
    levels: Levels = field(default_factory=lambda: Levels({}, 0.0))
    # The miss share that the levels' tails were read at.
    miss_budget: float = 0.0
    largest_batch: float = 1.0
    # The sums over backlogged samples, whose batches were full.
    backlog: Level = field(default_factory=Level)
    steady_items_per_s: float = 0.0
    steady_since_s: float = 0.0
    # Consecutive samples that the fit does not explain: (compute time over the fit's, batches).
    surprises: tuple[tuple[float, float], ...] = ()

    @property
    def speed_change(self) -> float | None:
        """How many times longer batches now take, once it is clear that the fit no longer holds."""
        batches = sum(count for _, count in self.surprises)
        if len(self.surprises) < _SPEED_CHANGE_SAMPLES or batches < _SPEED_CHANGE_BATCHES:
            return None
        return median(ratio for ratio, _ in self.surprises)

    def without_timings(self) -> "Evidence":
        # The batch limit still holds, so the backlog keeps its counts.
        backlog = Level(items=self.backlog.items, batches=self.backlog.batches)
        return replace(self, fit=BatchFit(), levels=Levels({}, self.levels.faded_at_s), backlog=backlog, surprises=())


def leading_template(fleet: Fleet, current: str) -> str:
    """The template to learn. It changes only on a majority, so that an even canary does not make it flap."""
    counts = Counter(sample.pod.template for sample in fleet.samples)
    if not counts:
        return current
    template, count = counts.most_common(1)[0]
    return template if count > counts[current] else current


def gather(evidence: Evidence, fleet: Fleet, demand: Demand, instances: int, slo: Slo, now_s: float) -> Evidence:
    items_per_s = demand.items_per_s / max(1, fleet.ready)
    is_steady = (
        evidence.steady_items_per_s / _STEADY_RATIO <= items_per_s <= evidence.steady_items_per_s * _STEADY_RATIO
    )
    if not is_steady or any(sample.load.is_backlogged for sample in fleet.samples):
        evidence = replace(evidence, steady_items_per_s=items_per_s, steady_since_s=now_s)
    if slo.miss_budget != evidence.miss_budget:
        evidence = replace(evidence, miss_budget=slo.miss_budget, levels=evidence.levels.without_tails())

    line = evidence.fit.line()
    healthy = _healthy_loads(evidence.template, line, fleet, instances, demand.requests_per_burst, now_s)
    loads = [load for load, _ in healthy]
    served = [load for load, batch in healthy if batch]
    if not served:
        return _with_levels(evidence, loads, fleet, items_per_s, now_s)
    points = [(batch, load.mean_compute_s) for load, batch in healthy if batch]
    surprise = _surprise(line, points)
    if surprise is not None:
        same_way = tuple(old for old in evidence.surprises if (old[0] > 1) == (surprise > 1))
        return replace(evidence, surprises=(*same_way[-31:], (surprise, sum(load.batches for load in served))))
    backlogged = [load for load in served if load.is_backlogged]
    evidence = replace(
        evidence,
        # A backlog gives only full batches, and so a fit with no slope, which any later speed would agree with.
        fit=evidence.fit.with_points(
            [point for point, load in zip(points, served, strict=True) if not load.is_backlogged]
        ),
        surprises=(),
        # A scrape can fall between a batch's items being counted and the batch itself.
        largest_batch=max(evidence.largest_batch, *(load.items / (load.batches + 1) for load in served)),
        backlog=merge((evidence.backlog, *(level_of(load, None) for load in backlogged))),
    )
    # A queue left from an overload says nothing of the present load.
    steady = [
        load
        for load in loads
        if not load.is_backlogged and load.mean_queue_s <= max(slo.longest_s, load.mean_compute_s)
    ]
    # Nor does a sample in which the load changed, but a policy that starts on a ramp has no others to learn from.
    if not is_steady and sum(level.batches for level in evidence.levels.bands.values()) >= 2 * ENOUGH_BATCHES:
        return evidence
    return _with_levels(evidence, steady, fleet, items_per_s, now_s)


def _has_served(load: PodLoad) -> bool:
    return min(load.requests, load.items, load.batches) >= 1 and load.mean_compute_s >= 1e-6


def _healthy_loads(
    template: str, line: Line | None, fleet: Fleet, instances: int, requests_per_burst: float, now_s: float
) -> list[tuple[PodLoad, float]]:
    """New samples, each with its batch for the fit, or 0 if it served nothing."""
    # A large fleet takes turns, since more samples at one load teach little more.
    stride = math.ceil(len(fleet.samples) / _MOST_PODS_A_TICK)
    # A pod's first sample may hold its first, slow requests.
    samples = [
        sample
        for sample in fleet.samples[int(now_s / fleet.sample_s) % stride :: stride]
        if sample.pod.template == template
        and sample.pod.start.ready_s is not None
        and sample.load.start_s >= sample.pod.start.ready_s + fleet.sample_s
        and not sample.load.is_stalled
        # The sample in which a long queue runs out is neither a backlog nor a steady state.
        and (sample.load.is_backlogged or not _inherits_queue(sample))
    ]
    batches = [
        _fit_batch(each.load, instances, requests_per_burst) if _has_served(each.load) else 0.0 for each in samples
    ]
    slownesses = [
        sample.load.mean_compute_s / (max(1e-6, line.compute_range_s(batch)[1]) if line else 1.0) if batch else 0.0
        for sample, batch in zip(samples, batches, strict=True)
    ]
    usual = median_low([slowness for slowness in slownesses if slowness] or [0.0])
    return [
        (sample.load, batch)
        for sample, batch, slowness in zip(samples, batches, slownesses, strict=True)
        if sample.is_new and slowness <= _SICK_RATIO * usual
    ]


def _inherits_queue(sample: Sample) -> bool:
    previous = sample.previous
    return previous is not None and previous.is_backlogged and previous.requests >= 2 * previous.batches


def _fit_batch(load: PodLoad, instances: int, requests_per_burst: float) -> float:
    """The batch, in items, that goes with the load's mean compute time on the fit's one-instance scale."""
    batch_items = max(1.0, load.items / load.batches)
    arrival_items = min(batch_items, requests_per_burst * load.items / load.requests)
    if load.is_backlogged:
        return arrival_items + (batch_items - arrival_items) / (1 + stagger(instances))
    return arrival_items * size_biased_batch(batch_items / arrival_items, 1)


def _surprise(line: Line | None, points: list[tuple[float, float]]) -> float | None:
    if line is None:
        return None
    ratios = []
    for batch, compute_s in points:
        shortest_s, longest_s = line.compute_range_s(batch)
        # An unsure slope excuses a slow batch, not a quick one: that is how the end of a slow spell looks.
        shortest_s = min(longest_s, max(shortest_s, line.compute_s + line.alpha_s * (batch - line.batch)))
        ratios.append(compute_s / max(1e-6, min(longest_s, max(shortest_s, compute_s))))
    ratio = median(ratios)
    tolerated = max(_SPEED_CHANGE_RATIO, 1 + 3 * line.residual_s / line.compute_s)
    return None if 1 / tolerated <= ratio <= tolerated else ratio


def _with_levels(evidence: Evidence, loads: list[PodLoad], fleet: Fleet, items_per_s: float, now_s: float) -> Evidence:
    # An idle sample counts, or the load would read too high; one with half of its counters does not.
    loads = [load for load in loads if _has_served(load) or load.requests == load.batches == 0]
    if not loads or not is_settled(fleet) or items_per_s <= 0:
        return evidence
    has_held = now_s - evidence.steady_since_s >= _SUMMARY_WINDOW_S

    def tail_s(load: PodLoad) -> float | None:
        # A quantile of too few requests is only their maximum.
        expected_misses = load.requests / load.duration_s * _SUMMARY_WINDOW_S * evidence.miss_budget
        return latency_at_s(load.latency_quantiles, evidence.miss_budget) if has_held and expected_misses >= 1 else None

    level = merge(level_of(load, tail_s(load)) for load in loads)
    return replace(evidence, levels=evidence.levels.with_level(items_per_s, level, now_s))
