"""Capacity: the load at which the curve of misses spends the error budget, within what a replica can complete."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from warmline.api.spec import Slo
from warmline.core.capacity.backlog import Saturation
from warmline.core.capacity.curve import MissCurve, curve_around, miss_shares, shares_above, times_of
from warmline.core.capacity.levels import Level
from warmline.core.capacity.speeds import Group
from warmline.core.latency import Limit, ObjectiveName, targets_s
from warmline.core.means import Means
from warmline.core.models.batch import BatchModel
from warmline.core.models.model import Floats, Model
from warmline.core.models.workers import Workers
from warmline.core.shape import Shape

# From the light load to the throughput, closer together at the light end.
_GRID = np.linspace(0.0, 1.0, 56) ** 1.4
# The last twentieth of the throughput is too sensitive to an error in the demand.
_MOST_UTILISATION = 0.95
# For an objective that has not been timed, or that no count holds.
_CAUTIOUS_UTILISATION = 0.5
# In multiples of `light_load`. An objective that is met only below the first is unattainable, until it is met at the
# second.
_LEAST_LOAD, _LEAST_LOAD_TO_RETURN = 1.0, 3.0
# An objective is called unattainable only after it was missed at this many light loads. Each trial on the way down has
# this share of the last one's load.
_TRIAL_LOAD, _TRIAL_STEP = 4.0, 0.6
# The capacity does not fall below this share of the lowest load recently measured at this speed.
_LONGEST_STEP_DOWN = 0.4
# A tail that is only estimated may not push the load below this.
_LEAST_ESTIMATED_LOAD = 2.0
# Above the proven load, the curve is trusted for this share of the distance, in the logarithm.
_TRUST_BEYOND = 0.9
# The share at first, for servers without batch times to predict how the tail grows.
_FIRST_TRUST_BEYOND = 0.3
# A load is proven once it has had the requests for this many misses.
_PROVING_MISSES = 3
# A load has lasted once it has run for this many times the longest wait that the SLO allows.
_LASTING_WAITS = 3
# Replicas are run this share of the way from the proven load to their throughput, or up to the second share if that
# saves a replica.
_STEP, _LONGEST_STEP = 0.4, 0.75
# The step is at least this multiple of the proven load, or headroom would add replicas to a fleet that meets the SLO.
_SHORTEST_STEP = 1.2
# When the throughput is only inferred: the step, as a share of the proven load, times the share of the error budget
# that it risks, is at most this.
_RISKED_STEP = 0.11
# This share of the throughput needs no proof.
_SAFE_UTILISATION = 0.55
# Until this many requests have been seen, noise in the estimate may not add replicas to a fleet that meets the SLO.
_FIRST_REQUESTS = 3000
# The same holds for this long after the start, since one pause distorts the first tail latencies.
_FIRST_S = 90.0
# A pod this much slower than the usual one is faulty. It is replaced, and not sized for.
_FAULTY_SLOWNESS = 2.5
# Another limit must be this much lower to be named in place of the last.
_BINDING_MARGIN = 0.97

Source = Literal["Learned", "Policy", "PreviousFit"]


class ObjectiveCapacity(NamedTuple):
    items_per_s: float
    is_attainable: bool


@dataclass(frozen=True, slots=True)
class Capacity:
    """Rates are the mean over the pods, in items a second, for requests of the present size."""

    likely_items_per_s: float
    high_items_per_s: float
    # The heaviest load that has been measured at length, and the least that the throughput can be.
    proven_items_per_s: float
    least_throughput: float
    # The throughput is only inferred, so a step may overload the fleet with no warning.
    has_hidden_limit: bool
    most_throughput: float
    # The estimate is based on few requests, so it may be noise; and those requests met the SLO.
    is_tentative: bool
    source: Source
    binding: Limit
    objectives: Mapping[ObjectiveName, ObjectiveCapacity]
    # None if no objective is attainable, and so there is no error budget to steer by.
    curve: MissCurve | None
    model: Model
    levels: Sequence[Level]
    shape: Shape
    # The usual pod's slowness, and the highest that the rates allow for.
    slowness: float
    slowest: float

    @property
    def is_attainable(self) -> bool:
        return all(each.is_attainable for each in self.objectives.values())

    @property
    def batches(self) -> BatchModel | None:
        """How the usual pod runs its batches. None for a server that generates tokens."""
        return self.model.slowed(self.slowness) if isinstance(self.model, BatchModel) else None

    @property
    def least_latency_s(self) -> float:
        """On an idle replica. 0 for a server that generates tokens."""
        if isinstance(self.model, Workers):
            return self.model.least_latency_s * self.slowness
        return batches.least_latency_s(self.shape) if (batches := self.batches) else 0.0

    @property
    def low_items_per_s(self) -> float:
        return min(self.likely_items_per_s, max(self.proven_items_per_s, _SAFE_UTILISATION * self.least_throughput))

    def working_items_per_s(self, demand_items_per_s: float, noise_share: float, budget_at_risk: float = 0.0) -> float:
        """The rate to size by: a bounded step past what is proven. Taking that step is what proves more.

        `budget_at_risk` is the share of the error budget that is lost if the step overloads the fleet.
        """
        proven, room = self.proven_items_per_s, max(0.0, self.least_throughput - self.proven_items_per_s)
        replicas = demand_items_per_s / max(proven, 1e-9)
        one_fewer = 1.15 * (1 + noise_share) * proven * replicas / max(replicas - 1, 1e-9)
        reached = min(max(proven + _STEP * room, one_fewer), proven + _LONGEST_STEP * room)
        reached = max(reached, min(_SHORTEST_STEP * proven, self.least_throughput))
        if self.has_hidden_limit:
            reached = min(reached, proven * (1 + _RISKED_STEP / min(0.75, max(0.25, budget_at_risk))))
        return min(self.likely_items_per_s, max(reached, self.low_items_per_s))

    def sustained_items_per_s(self, load: float, noise: float, heaviest: float) -> float:
        """A lower bound on the capacity, given that the pods serve `load` well within the SLO. 0 if there is none."""
        if self.is_tentative:
            # The highest load is used too. Each new replica lowers the present one, which alone would cause endless
            # scale-ups.
            return min(_SHORTEST_STEP * max(load + noise, heaviest), _MOST_UTILISATION * self.most_throughput)
        return load if load > _SHORTEST_STEP * self.proven_items_per_s and self.has_hidden_limit else 0.0


class CapacityInputs(NamedTuple):
    """What a capacity is worked out from."""

    model: Model
    levels: Sequence[Level]
    saturation: Saturation | None
    groups: Sequence[Group]
    usual_slowness: float
    shape: Shape
    # The present load.
    items_per_s: float
    # Some pod is still emptying the queue of an overload, so the present load has not been measured yet.
    is_draining: bool
    source: Source


def estimate_capacity(known: CapacityInputs, slo: Slo, wait_s: float, last: Capacity | None) -> Capacity:
    model, shape, budget = known.model, known.shape, slo.miss_budget
    # A batch server's samples are stored only once its queues have settled. Other servers' are stored at once, so brief
    # peaks are filtered out here.
    if not isinstance(model, BatchModel):
        known = known._replace(levels=_without_brief_highs(known, slo, wait_s))
    groups = [group for group in known.groups if _is_sized_for(group, known, slo)] or [Group(known.usual_slowness, 1)]
    # The model's loads are for a pod of slowness 1. The group that is nearest to its throughput converts them.
    heaviest = max(group.slowness * group.load_ratio for group in groups)
    cautious, most, generous = model.throughput(shape)
    if (full := known.saturation) is not None:
        served = max(0.05 * most, full.means.items_per_s * most / model.throughput(full.shape).likely)
        cautious, most, generous = min(cautious, served), min(most, served), min(generous, served)
    utilisations = [level.scaled_load / model.throughput(level.shape).likely for level in known.levels]
    unit = model.throughput(shape).likely / heaviest
    cautious, most, generous = cautious / heaviest, most / heaviest, generous / heaviest
    light = min(model.light_load(shape) / heaviest, 0.1 * most)
    loads = 0.8 * light + (most - 0.8 * light) * _GRID
    measured = [(level, utilisation * unit) for level, utilisation in zip(known.levels, utilisations, strict=True)]
    proven = min(_proven_load(measured, budget), most)

    own_loads = [
        load
        for level, load in measured
        if level.slowness == known.usual_slowness and level.freshness > 0.8 and level.means.requests * budget >= 1
    ]
    lightest = most if known.is_draining else min([most, *own_loads])
    # Replicas added for an overload lower the load per replica. If the capacity followed it down, each would cause
    # another scale-up.
    on_trial = max(known.items_per_s, last.likely_items_per_s if last and known.is_draining else 0.0)
    requests = sum(level.means.requests for level in known.levels)
    is_new = sum(level.means.duration_s for level in known.levels) < _FIRST_S * sum(group.pods for group in groups)
    is_holding = known.source == "Learned" and (is_new or requests < _FIRST_REQUESTS)
    # A latency-only server shows no backlog, so its measured tail is trusted as soon as it has enough requests.
    is_holding &= not isinstance(model, Workers) or requests * budget < _PROVING_MISSES
    objectives, worst = {}, np.full(len(loads), 1e-9)
    for name, target_s in targets_s(slo).items():
        shares = _fleet_miss_shares(known, groups, name, target_s, loads)
        was_attainable = last is None or last.objectives.get(name, ObjectiveCapacity(0.0, True)).is_attainable
        if shares is None:
            objectives[name] = ObjectiveCapacity(_CAUTIOUS_UTILISATION * most, True)
            continue
        held = float(np.interp(math.log(budget), np.log(shares) + 1e-9 * _GRID, loads))
        if known.source != "Policy" and shares[-1] > budget:
            held = min(held, proven * (held / max(proven, 1e-9)) ** _trust_beyond(model, requests))
        held = max(held, _load_that_held(measured, known, name, target_s, budget) if len(groups) == 1 else 0.0)
        idle_s = model.typical_s(name, shape, np.array([light * known.usual_slowness]))[0] * known.usual_slowness
        is_estimated = all(times.is_estimate for level in known.levels for times in times_of(level, name))
        by_chance = budget * min(10.0, max(1.0, _FIRST_REQUESTS / max(requests, 1.0)))
        is_holding &= is_new or bool(np.interp(proven, loads, shares) < by_chance)
        if held <= light * (_LEAST_LOAD if was_attainable else _LEAST_LOAD_TO_RETURN):
            # A usual request that outlasts the target on an idle replica needs no trial.
            held = (
                0.0
                if idle_s > target_s
                else light
                if is_estimated
                else _trial_load(measured, name, target_s, light, budget)
            )
        if held and is_estimated and known.source != "Policy":
            held = max(held, _LEAST_ESTIMATED_LOAD * light)
        if held and known.source != "Policy":
            held = max(held, min(on_trial, _LONGEST_STEP_DOWN * lightest))
        objectives[name] = ObjectiveCapacity(held or _CAUTIOUS_UTILISATION * most, held > 0)
        worst = np.maximum(worst, shares) if held else worst

    limits: dict[Limit, float] = {name: each.items_per_s for name, each in objectives.items()}
    limits |= {"kvCache": model.cache_limit(shape) / heaviest, "throughput": _MOST_UTILISATION * most}
    binding = min(limits, key=limits.__getitem__)
    likely = limits[binding]
    if last is not None and likely > _BINDING_MARGIN * limits.get(last.binding, math.inf):
        binding = last.binding
    is_steered = any(each.is_attainable for each in objectives.values())
    return Capacity(
        likely_items_per_s=likely,
        high_items_per_s=likely + max(0.0, _MOST_UTILISATION * generous - likely) * max(0.0, 0.9 - proven / likely),
        proven_items_per_s=proven,
        is_tentative=is_holding,
        most_throughput=generous,
        least_throughput=cautious,
        has_hidden_limit=generous > 1.01 * cautious,
        source=known.source,
        binding=binding,
        objectives=objectives,
        curve=curve_around(likely, loads, worst, most, wait_s, budget) if is_steered else None,
        model=model,
        levels=known.levels,
        shape=shape,
        slowness=known.usual_slowness,
        slowest=max(group.slowness for group in groups),
    )


def _trust_beyond(model: Model, requests: float) -> float:
    uncertainty = 0.0 if isinstance(model, BatchModel) else math.exp(-((requests / _FIRST_REQUESTS) ** 2))
    return _TRUST_BEYOND - uncertainty * (_TRUST_BEYOND - _FIRST_TRUST_BEYOND)


def _without_brief_highs(known: CapacityInputs, slo: Slo, wait_s: float) -> Sequence[Level]:
    """Drops high loads that were too brief for a queue to grow, unless they missed the SLO even so."""
    least_s = _LASTING_WAITS * wait_s * max(group.pods for group in known.groups)
    highest = max((level.scaled_load for level in known.levels if level.means.duration_s >= least_s), default=math.inf)
    return [
        level
        for level in known.levels
        if level.scaled_load <= highest
        or any(
            shares_above(times, np.array([target_s]))[0] > slo.miss_budget
            for name, target_s in targets_s(slo).items()
            if (times := times_of(level, name))
        )
    ]


def _is_sized_for(group: Group, known: CapacityInputs, slo: Slo) -> bool:
    if group.slowness <= known.usual_slowness:
        return True
    light = np.array([_TRIAL_LOAD * known.model.light_load(known.shape)])
    return group.slowness <= _FAULTY_SLOWNESS * known.usual_slowness and all(
        group.slowness * known.model.typical_s(name, known.shape, light)[0] < target_s
        for name, target_s in targets_s(slo).items()
    )


def _fleet_miss_shares(
    known: CapacityInputs, groups: Sequence[Group], name: ObjectiveName, target_s: float, loads: Floats
) -> Floats | None:
    misses, requests = np.zeros(len(loads)), 0.0
    for group in groups:
        like = Level(1.0, known.shape, group.slowness, Means())
        shares = miss_shares(known.model, known.levels, name, target_s, like, loads * group.load_ratio)
        if shares is None:
            return None
        misses, requests = misses + shares * group.pods * group.load_ratio, requests + group.pods * group.load_ratio
    return misses / requests


def _proven_load(measured: Sequence[tuple[Level, float]], miss_budget: float) -> float:
    needed = min(_PROVING_MISSES / miss_budget, sum(level.means.requests for level, _ in measured) / 2)
    for level, load in sorted(measured, key=lambda pair: -pair[1]):
        needed -= level.means.requests
        if needed <= 0:
            return load
    return 0.0


def _load_that_held(
    measured: Sequence[tuple[Level, float]],
    known: CapacityInputs,
    name: ObjectiveName,
    target_s: float,
    miss_budget: float,
) -> float:
    """The highest load that such pods recently served using half of the error budget. The capacity is at least this."""
    for level, load in sorted(measured, key=lambda pair: -pair[1]):
        is_alike = level.distance(level.items_per_s, known.shape, known.usual_slowness) < 0.5
        if is_alike and level.freshness > 0.8 and (times := times_of(level, name)):
            spare = miss_budget / 2 - _PROVING_MISSES / times[0].requests
            if spare > 0 and shares_above(times, np.array([target_s]))[0] < spare:
                return load
    return 0.0


def _trial_load(
    measured: Sequence[tuple[Level, float]], name: ObjectiveName, target_s: float, light: float, miss_budget: float
) -> float:
    """For an objective that the curve has missed at every load: the next load to try, or 0 if it is out of reach."""
    tried = sorted(
        (load, float(shares_above(times, np.array([target_s]))[0]))
        for level, load in measured
        if (times := times_of(level, name)) and times[0].requests * miss_budget >= _PROVING_MISSES
    )
    lightest, misses = tried[0] if tried else (math.inf, 1.0)
    heavier = next((share for load, share in tried if load * _TRIAL_STEP**0.5 > lightest), 0.0)
    # Trials go on below the trial load only for as long as each cuts the misses as much as the load.
    if lightest <= light / _TRIAL_STEP**0.5 or (lightest <= _TRIAL_LOAD * light and misses > _TRIAL_STEP * heavier):
        return 0.0
    return max(light, _TRIAL_STEP * min(lightest, min(load for _, load in measured) / _TRIAL_STEP))
