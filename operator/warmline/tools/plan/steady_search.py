"""Finds the fewest replicas that hold an SLO in simulation, and the most that one replica holds."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from warmline.tools.plan.steady import Outcome, Service, longest_run, simulate, simulate_until_clear
from warmline.tools.plan.steady_load import Load

# The loads that are tried in turn, as shares of a replica's throughput. A search from the busy end is needed because
# less load is not always better: a batcher with a delay waits longest when it is idle.
_UTILISATIONS = (0.98, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8)
# Counts closer than this share are not told apart.
_COUNT_RESOLUTION = 0.003


class Count(NamedTuple):
    answer: Outcome
    # At one fewer or, in a fleet of many hundreds, a few. None if the answer is 1.
    fewer: Outcome | None
    # What chance in the simulation leaves open: the fewest that may hold, and the fewest that surely do, if any.
    least: int
    sure: int | None


def fewest_replicas(service: Service, load: Load, *, rough: bool = False) -> Count | None:
    """None if no count holds the SLO. A `rough` search has shorter runs, and so leaves more open."""
    requests = longest_run(service.slo) // (7 if rough else 1)
    full = load.requests_per_s / service.max_requests_per_s

    def tried(replicas: float) -> Outcome:
        return simulate_until_clear(service, load, replicas, requests)

    def run(replicas: float) -> Outcome:
        return simulate(service, load, replicas, requests)

    def confirmed(replicas: float) -> Outcome:
        """A short run can pass by missing a rare long queue."""
        outcome = tried(replicas)
        return run(replicas) if outcome.holds else outcome

    # Chance moves the share of misses by one in their square root, and the count by about a third of that.
    resolution = max(_COUNT_RESOLUTION, 0.3 / math.sqrt(requests * (1 - service.slo.share)))
    counts = sorted({math.ceil(full / utilisation) for utilisation in _UTILISATIONS})
    overloaded = math.floor(full * (1 - 1e-9))
    found = _edge(tried, overloaded, counts, resolution, is_whole=True)
    if found and not confirmed(found[1]).holds:
        found = _edge(confirmed, found[1], [*_away(found[1], resolution), counts[-1]], resolution, is_whole=True)
    elif found and found[0] and run(found[0]).holds:
        failing = next((n for n in _away(found[0], -resolution) if n > overloaded and not run(n).holds), overloaded)
        found = _edge(run, failing, [found[0]], resolution, is_whole=True)
    if found is None:
        return None
    fewer, answer = round(found[0]), round(found[1])
    below = (n for n in (fewer, *_away(fewer, -resolution)) if n > overloaded)
    failing = next((n for n in below if (run(n) if n == fewer else tried(n)).surely_fails), overloaded)
    above = _away(answer, resolution)
    sure = answer if run(answer).surely_holds else next((n for n in above if tried(n).surely_holds), None)
    return Count(run(answer), run(fewer) if fewer else None, failing + 1, sure)


def fewest_cores(service: Service, load: Load, replicas: int) -> int | None:
    """For each of that many replicas, such that they still hold the SLO."""

    def tried(cores: float) -> Outcome:
        host = replace(service.host, cores_per_replica=round(cores))
        return simulate_until_clear(replace(service, host=host), load, replicas, longest_run(service.slo) // 7)

    busy = load.requests_per_s / replicas * service.host.cpu_s
    counts = [math.floor(busy * 1.2**doubling) + 2**doubling for doubling in range(16)]
    found = _edge(tried, math.floor(busy), counts, 0.02, is_whole=True)
    return round(found[1]) if found else None


def rate_within_slo(service: Service, burst: int = 1, *, rough: bool = False) -> float:
    """The highest rate at which one replica holds the SLO, to about 1% or, if `rough`, 3%. 0 if there is none."""
    return rate_held(service, Load(1.0, burst), 1, rough=rough)


def rate_held(service: Service, load: Load, replicas: int, *, rough: bool = False) -> float:
    """As `rate_within_slo`, for each replica of a fleet whose load has this shape."""

    def tried(slack: float) -> Outcome:
        return try_rate(service, load, replicas, service.max_requests_per_s / slack, rough=rough)

    found = _edge(tried, 1, [1 / share for share in _UTILISATIONS], 0.01 if rough else 0.005, is_whole=False)
    return service.max_requests_per_s / found[1] if found else 0.0


def try_rate(service: Service, load: Load, replicas: int, per_replica_rps: float, *, rough: bool = False) -> Outcome:
    requests = longest_run(service.slo) // (16 if rough else 7)
    return simulate_until_clear(service, load.at_rate(per_replica_rps * replicas), replicas, requests)


def _edge(
    tried: Callable[[float], Outcome], failing: float, rising: list[int] | list[float], share: float, *, is_whole: bool
) -> tuple[float, float] | None:
    """A value that fails and one that holds, next to each other or within `share`."""
    for holding in rising:
        if holding > failing and tried(holding).holds:
            break
        failing = max(failing, holding)
    else:
        return None
    while holding - failing > max(is_whole, share * holding):
        middle = (failing + holding) // 2 if is_whole else math.sqrt(failing * holding)
        failing, holding = (failing, middle) if tried(middle).holds else (middle, holding)
    return failing, holding


def _away(count: float, share: float) -> Iterator[int]:
    """In steps that double, from twice this share of the count. A negative share leads down."""
    step = round(math.copysign(max(1, 2 * abs(share) * count), share))
    return (round(count) + step * 2**doubling for doubling in range(8))
