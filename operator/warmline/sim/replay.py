"""Plays a trace against a fleet that one contestant scales."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from warmline.sim.fleet import Fleet
from warmline.sim.layout import latency_bin_middles_s
from warmline.sim.server import ClusterModel, ServerModel
from warmline.sim.trace import Trace

_HOUR_S = 3600.0


class Contestant(Protocol):
    tick_s: float

    def decide(self, fleet: Fleet) -> tuple[int, str]:
        """The count to scale to at `fleet.now_s`, and why."""


@dataclass(frozen=True, slots=True)
class Scenario:
    trace: Trace
    server: ServerModel
    cluster: ClusterModel
    slo_s: float
    initial_replicas: int
    min_replicas: int = 1
    max_replicas: int = 100
    percentile: float = 99.0
    # Requests and GPU time before this are not scored.
    scored_from_s: float = 0.0
    seed: int = 0


class Tick(NamedTuple):
    time_s: float
    desired_replicas: int
    ready_replicas: int
    reason: str
    # Since the tick before. The latency is that at the SLO's percentile, and NaN if nothing was served.
    requests_per_s: float
    latency_s: float
    misses: int


@dataclass(frozen=True, slots=True)
class Result:
    requests: int
    misses: int
    gpu_hours: float
    worst_hour_attainment: float
    replica_changes: int
    timeline: list[Tick] = field(default_factory=list, repr=False)

    @property
    def attainment(self) -> float:
        return 1 - self.misses / self.requests if self.requests else 1.0


def replay(
    scenario: Scenario,
    contestant: Contestant,
    *,
    keep_timeline: bool = False,
    give_up_at_misses: float = math.inf,
    on_progress: Callable[[float], object] | None = None,
) -> Result:
    """`on_progress` gets the simulated seconds done. A search can save time with `give_up_at_misses`."""
    fleet = Fleet(
        scenario.trace,
        scenario.server,
        scenario.cluster,
        slo_s=scenario.slo_s,
        replicas=scenario.initial_replicas,
        seed=scenario.seed,
        scored_from_s=scenario.scored_from_s,
    )
    recorder = _Recorder(fleet, scenario) if keep_timeline else None
    totals, duration_s = fleet.totals, scenario.trace.duration_s
    # (scored requests, misses) so far, at each whole hour of the scored time.
    hours, next_hour_s, changes = [(0, 0)], scenario.scored_from_s + _HOUR_S, 0
    for tick in range(math.ceil(duration_s / contestant.tick_s)):
        desired, reason = contestant.decide(fleet)
        desired = min(scenario.max_replicas, max(scenario.min_replicas, desired))
        changes += desired != len(fleet.pods) and fleet.now_s >= scenario.scored_from_s
        fleet.scale_to(desired)
        if recorder:
            recorder.record(desired, reason)
        fleet.advance(min(duration_s, (tick + 1) * contestant.tick_s))
        if fleet.now_s >= next_hour_s and fleet.now_s + _HOUR_S / 2 <= duration_s:
            hours.append((int(totals["scored"]), int(totals["scored_misses"])))
            next_hour_s += _HOUR_S
            if totals["scored_misses"] > give_up_at_misses:
                break
        if on_progress and tick % 64 == 0:
            on_progress(fleet.now_s)
    else:
        fleet.finish()
    hours.append((int(totals["scored"]), int(totals["scored_misses"])))
    return Result(
        requests=hours[-1][0],
        misses=hours[-1][1],
        gpu_hours=fleet.replica_seconds / _HOUR_S,
        worst_hour_attainment=min((1 - m / r for r, m in np.diff(hours, axis=0).tolist() if r), default=1.0),
        replica_changes=changes,
        timeline=recorder.ticks if recorder else [],
    )


class _Recorder:
    def __init__(self, fleet: Fleet, scenario: Scenario) -> None:
        self.ticks: list[Tick] = []
        self._fleet = fleet
        self._share = scenario.percentile / 100
        self._bin_middles_s = latency_bin_middles_s(scenario.slo_s)
        self._last = (0.0, 0, 0)

    def record(self, desired: int, reason: str) -> None:
        fleet, (last_s, last_arrived, last_misses) = self._fleet, self._last
        arrived, misses = int(fleet.totals["arrived"]), int(fleet.totals["misses"])
        counts = np.cumsum(fleet.latencies)
        latency_s = self._bin_middles_s[np.searchsorted(counts, self._share * counts[-1])] if counts[-1] else math.nan
        rate = (arrived - last_arrived) / (fleet.now_s - last_s) if fleet.now_s > last_s else 0.0
        self.ticks.append(Tick(fleet.now_s, desired, fleet.ready, reason, rate, float(latency_s), misses - last_misses))
        fleet.latencies[:] = 0
        self._last = (fleet.now_s, arrived, misses)
