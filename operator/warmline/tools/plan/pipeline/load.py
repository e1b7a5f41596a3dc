"""The calls that reach a stage. They come in clumps, since a batch above it ends for all of its calls at once."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from warmline.sim.fleet import serve_on_one_replica
from warmline.sim.trace import Floats
from warmline.tools.plan.steady import Service
from warmline.tools.plan.steady_load import Load

# The calls that are recorded above a stage, and the most replicas that they are spread over.
_RECORDED_CALLS = 120_000
_MOST_RECORDED_REPLICAS = 200
_WARM_UP = 0.1


class Above(NamedTuple):
    """A stage on the way to the one that is planned."""

    service: Service
    replicas: int
    # Of the next stage on that way.
    next_fan_out: float


class _Ends(NamedTuple):
    """When a stage's calls end, sorted. They are played in a loop, which is `lap_s` long."""

    times_s: Floats
    lap_s: float


@dataclass(frozen=True, slots=True)
class StageLoad(Load):
    """`requests_per_s` is of the stage's own calls, each sent to a replica at random."""

    # From the first stage down to the parent.
    above: tuple[Above, ...] = ()

    def group(self, replicas: float) -> float:
        return max(1.0, math.prod(each.next_fan_out for each in self.above) / replicas)

    def arrivals_s(self, replicas: float, requests: int, idle_s: float, random: np.random.Generator) -> Floats:
        # A large fleet is recorded as one of several like parts, each with a part of the load.
        parts = max(1.0, max(each.replicas for each in self.above) / _MOST_RECORDED_REPLICAS)
        first_rps = self.requests_per_s / math.prod(each.next_fan_out for each in self.above)
        ends = _record(self.above, first_rps / parts, parts)
        folds = math.ceil(parts / replicas)
        gaps_s = _gaps_s(ends, self.above[-1].next_fan_out, parts / replicas / folds, requests, random)
        if folds > 1:
            # This replica gets more than all of one part's calls, so several stretches are laid over each other.
            times_s = gaps_s.cumsum()
            gaps_s = np.diff(np.sort(times_s % (times_s[-1] / folds)), prepend=0.0)
        return np.minimum(gaps_s, idle_s).cumsum()


@lru_cache(maxsize=64)
def _record(above: tuple[Above, ...], first_rps: float, parts: float) -> _Ends:
    """Plays the last of these stages on all of its replicas, behind the others."""
    *earlier, (service, replicas, _) = above
    random = np.random.default_rng([service.seed, 2, len(above)])
    mean_gap_s = 1 / first_rps / math.prod(each.next_fan_out for each in earlier)
    if earlier:
        ends = _record(tuple(earlier), first_rps, parts)
        arrivals_s = _gaps_s(ends, earlier[-1].next_fan_out, 1.0, _RECORDED_CALLS, random).cumsum()
    else:
        arrivals_s = random.standard_exponential(_RECORDED_CALLS).cumsum() * mean_gap_s
    pods = random.integers(math.ceil(replicas / parts), size=len(arrivals_s), dtype=np.uint8)
    ends_s = np.empty(len(arrivals_s))
    order = pods.argsort(kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(pods[order])) + 1):
        seed = int(random.integers(2**31))
        ends_s[rows] = serve_on_one_replica(service.server, arrivals_s[rows], deadline_s=1.0, seed=seed)[0]
    # Queues fill at the start and drain at the end. A call that failed makes none.
    ends_s = np.sort(ends_s[ends_s < math.inf])
    skipped = round(_WARM_UP * len(ends_s))
    ends_s = ends_s[skipped : -(skipped // 2 or 1)] - ends_s[skipped]
    # Chance must not move the mean rate, since every lap would repeat the error.
    lap_s = len(ends_s) * mean_gap_s
    return _Ends(ends_s * (lap_s / (ends_s[-1] + mean_gap_s)), lap_s)


def _gaps_s(ends: _Ends, fan_out: float, share: float, calls: int, random: np.random.Generator) -> Floats:
    """The gaps in a random `share` of the calls that `ends` make."""
    # Each end has this many places for a call, and the last is filled only as often as the fan-out's fraction says.
    places = math.ceil(fan_out)
    fraction = fan_out - (places - 1)
    if places == 1:
        share, fraction = share * fraction, 1.0
    drawn = calls if fraction == 1 else round(1.02 * calls * places / fan_out) + 1000
    # Number all of the places in turn: the steps between the chosen ones are geometric.
    steps = np.ones(drawn)
    if share < 1:
        steps += np.floor(random.standard_exponential(drawn) / -math.log1p(-share))
    # A step of more than two laps only adds time, and is taken apart so that the numbers stay exact.
    lap = places * len(ends.times_s)
    idle_laps = np.maximum(0, np.floor(steps / lap) - 1)
    numbers = (steps - idle_laps * lap).clip(1, 2 * lap).astype(np.int64).cumsum() - 1
    parents = numbers // places
    laps = parents // len(ends.times_s)
    gaps_s: Floats = np.diff(ends.times_s[parents - laps * len(ends.times_s)], prepend=0.0)
    gaps_s += (np.diff(laps, prepend=0) + idle_laps) * ends.lap_s
    if fraction == 1:
        return gaps_s
    is_call = (numbers - parents * places < places - 1) | (random.random(drawn) < fraction)
    last = np.flatnonzero(is_call)[:calls]
    return np.add.reduceat(gaps_s[: last[-1] + 1], np.concatenate(([0], last[:-1] + 1)))
