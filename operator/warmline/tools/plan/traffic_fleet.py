"""The fixed fleet that holds an SLO over a whole trace."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from warmline.sim.peers.planners import Static
from warmline.sim.replay import AnyScenario, Result, replay
from warmline.sim.trace import RateTrace

MOST_SIMULATED_REPLICAS = 1000
# Past this many requests, a part of the fleet with its share of the load stands for the whole.
_ENOUGH_REQUESTS = 5_000_000
# A fleet that misses with this many times what the peak takes misses for another reason than its size.
_MOST_OVER_PEAK = 64
_COUNT_RESOLUTION = 0.005


class Fixed(NamedTuple):
    replicas: int
    gpu_hours: float
    attainment: float
    worst_hour_attainment: float
    holds: bool


class FixedFleets(NamedTuple):
    # The fewest that hold the SLO over the trace as a whole, or the most that were tried if none does.
    fewest: Fixed
    # As many, or enough to hold it in the busiest minute too.
    for_peak: Fixed


def fixed_fleets(scenario: AnyScenario, peak_replicas: int, on_try: Callable[[int], object]) -> FixedFleets:
    """`peak_replicas` is what the busiest minute would take if it went on. `on_try` gets each count as it is tried."""

    @cache
    def tried(replicas: int) -> Fixed:
        on_try(replicas)
        result = _play(scenario, replicas)
        gpu_hours = replicas * scenario.server.gpus * scenario.trace.duration_s / 3600
        holds = result.attainment >= scenario.percentile / 100
        return Fixed(replicas, gpu_hours, result.attainment, result.worst_hour_attainment, holds)

    failing, holding = 0, min(peak_replicas, MOST_SIMULATED_REPLICAS)
    while not tried(holding).holds:
        if holding >= min(_MOST_OVER_PEAK * peak_replicas, MOST_SIMULATED_REPLICAS):
            return FixedFleets(tried(holding), tried(holding))
        failing, holding = holding, min(2 * holding, MOST_SIMULATED_REPLICAS)
    while holding - failing > max(1, _COUNT_RESOLUTION * holding):
        middle = (failing + holding) // 2
        failing, holding = (failing, middle) if tried(middle).holds else (middle, holding)
    return FixedFleets(tried(holding), tried(min(max(holding, peak_replicas), MOST_SIMULATED_REPLICAS)))


def _play(scenario: AnyScenario, replicas: int) -> Result:
    trace = scenario.trace
    if isinstance(trace, RateTrace):
        # Each replica gets its own Poisson share of the load, so they are alike.
        requests = float(trace.requests_before(np.array([trace.duration_s]))[0])
        part = min(replicas, math.ceil(replicas * _ENOUGH_REQUESTS / requests))
        trace, replicas = replace(trace, requests_per_s=trace.requests_per_s * part / replicas), part
    fixed = replace(scenario, trace=trace, initial_replicas=replicas, min_replicas=replicas, max_replicas=replicas)
    return replay(fixed, Static(replicas))
