"""The share of requests that miss a target, by load.

Each level's measured times are stretched by how much the model says that times grow from its load to another. The
nearest levels count most, so the model matters less and less as a fleet settles at its capacity.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from warmline.core.capacity.levels import Level
from warmline.core.latency import ObjectiveName, Times
from warmline.core.models.model import Floats, Model
from warmline.core.shape import Shape

# A level gets a quarter of the weight if its typical time, speed or load differs by this much, as a logarithm.
_NEAR_TIME, _NEAR_SPEED, _NEAR_LOAD = 0.08, 0.2, 0.25
# Where some levels have counted times, the estimated ones count this much.
_ESTIMATE_WEIGHT = 0.1
# Beyond the throughput the replay keeps a backlog, and counts its misses itself.
_BUDGETS_AT_THROUGHPUT = 4
_CURVE_LOADS = (0.4, 0.7, 0.9, 1.0, 1.1, 1.3, 2.0)


@dataclass(frozen=True, slots=True)
class MissCurve:
    """For the replay that chooses the headroom. Loads are multiples of the capacity."""

    capacity_items_per_s: float
    loads: tuple[float, ...]
    log_miss_shares: tuple[float, ...]
    # The greatest throughput.
    most_load: float
    latency_s: float


def miss_shares(
    model: Model, levels: Sequence[Level], name: ObjectiveName, target_s: float, like: Level, loads: Floats
) -> Floats | None:
    """At these rising loads, for a pod with the speed and requests of `like`. None if no level has timed `name`."""
    timed = [(level, times) for level in levels if (times := times_of(level, name))]
    if not timed:
        return None
    wanted_s = like.slowness * model.typical_s(name, like.shape, loads * like.slowness)
    is_counted = any(not times[0].is_estimate for _, times in timed)
    misses, requests = np.zeros(len(loads)), np.zeros(len(loads))
    for (level, times), own_s in zip(timed, typical_times_s(model, [level for level, _ in timed], name), strict=True):
        time_scale = wanted_s / own_s
        apart = (np.log(time_scale) / _NEAR_TIME) ** 2 + (math.log(like.slowness / level.slowness) / _NEAR_SPEED) ** 2
        apart += (np.log(loads * like.slowness / level.scaled_load) / _NEAR_LOAD) ** 2
        weight = times[0].requests * level.freshness * (_ESTIMATE_WEIGHT if is_counted and times[0].is_estimate else 1)
        weights = weight / (1 + apart) ** 2
        misses += weights * shares_above(times, target_s / time_scale)
        requests += weights
    # More load never means fewer misses. Where noise says otherwise, the two monotonic bounds are averaged.
    shares = misses / requests
    rising: Floats = np.sqrt(np.maximum.accumulate(shares) * np.minimum.accumulate(shares[::-1])[::-1])
    return rising


def typical_times_s(model: Model, levels: Sequence[Level], name: ObjectiveName) -> list[float]:
    by_shape: dict[Shape, list[int]] = {}
    for index, level in enumerate(levels):
        by_shape.setdefault(level.shape, []).append(index)
    times_s = [0.0] * len(levels)
    for shape, indices in by_shape.items():
        found = model.typical_s(name, shape, np.array([levels[index].scaled_load for index in indices])).tolist()
        for index, each_s in zip(indices, found, strict=True):
            times_s[index] = each_s * levels[index].slowness
    return times_s


def times_of(level: Level, name: ObjectiveName) -> list[Times]:
    """The level's measured and estimated times. Where it has both, the one with more misses is used."""
    return [times for times in (level.times.get(name), level.estimate) if times and times.requests > 1e-6]


def shares_above(times: Sequence[Times], times_s: Floats) -> Floats:
    shares = times[0].shares_above(times_s)
    return shares if len(times) == 1 else np.maximum(shares, times[1].shares_above(times_s))


def curve_around(
    capacity: float, loads: Floats, shares: Floats, most: float, latency_s: float, miss_budget: float
) -> MissCurve:
    multiples = [load for load in _CURVE_LOADS if load * capacity < most]
    logs = np.interp(np.array(multiples) * capacity, loads, np.log(shares)).tolist()
    # Above the capacity the curve is uncertain, so the misses are taken to be at least the error budget, rising
    # steeply.
    least = [math.log(miss_budget * load**8 if load >= 1 else 1e-9) for load in multiples]
    logs = [min(0.0, max(pair)) for pair in zip(logs, least, strict=True)]
    at_most = min(0.0, max(math.log(_BUDGETS_AT_THROUGHPUT * miss_budget), math.log(shares[-1]), *logs))
    return MissCurve(capacity, (*multiples, most / capacity), (*logs, at_most), most / capacity, latency_s)
