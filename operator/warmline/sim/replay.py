"""Plays a trace against a fleet that one contestant scales."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from warmline.sim.fleet import Fleet
from warmline.sim.pods import BaseFleet
from warmline.sim.server import Balancer, Clients, ClusterModel, ServerModel, SpeedChange
from warmline.sim.trace import Trace

HOUR_S = 3600.0

ServerT = TypeVar("ServerT")
SloT = TypeVar("SloT")
FleetT = TypeVar("FleetT", bound=BaseFleet)
Fleet_contra = TypeVar("Fleet_contra", bound=BaseFleet, contravariant=True)


class Scaler(Protocol[Fleet_contra]):
    tick_s: float

    def decide(self, fleet: Fleet_contra) -> tuple[int, str]:
        """The count to scale to at `fleet.now_s`, and why."""


Contestant = Scaler[Fleet]


@dataclass(frozen=True)
class BaseScenario(ABC, Generic[ServerT, SloT, FleetT]):
    trace: Trace
    server: ServerT
    cluster: ClusterModel
    slo_s: SloT
    initial_replicas: int
    min_replicas: int = 1
    max_replicas: int = 100
    percentile: float = 99.0
    # Requests and GPU time before this are not scored.
    scored_from_s: float = 0.0
    seed: int = 0
    changes: tuple[SpeedChange, ...] = field(default=(), kw_only=True)

    @abstractmethod
    def new_fleet(self) -> FleetT: ...


AnyScenario = BaseScenario[Any, Any, Any]


@dataclass(frozen=True, kw_only=True)
class Scenario(BaseScenario[ServerModel, float, Fleet]):
    balancer: Balancer = Balancer()
    clients: Clients = Clients()

    def new_fleet(self) -> Fleet:
        return Fleet(
            self.trace,
            self.server,
            self.cluster,
            slo_s=self.slo_s,
            replicas=self.initial_replicas,
            seed=self.seed,
            scored_from_s=self.scored_from_s,
            balancer=self.balancer,
            clients=self.clients,
            changes=self.changes,
        )


class Tick(NamedTuple):
    time_s: float
    desired_replicas: int
    ready_replicas: int
    reason: str
    # Since the tick before. The latency is that at the SLO's percentile, and NaN if nothing was served.
    requests_per_s: float
    latency_s: float
    misses: int
    # For a language model. A time that the SLO does not name is NaN.
    first_token_s: float = math.nan
    per_output_token_s: float = math.nan


@dataclass(frozen=True, slots=True)
class Score:
    requests: int
    # Where there are several objectives, this and the attainments are of the one that is missed most.
    misses: int
    gpu_hours: float

    @property
    def attainment(self) -> float:
        return 1 - self.misses / self.requests if self.requests else 1.0


@dataclass(frozen=True, slots=True)
class Result(Score):
    worst_hour_attainment: float
    replica_changes: int
    timeline: list[Tick] = field(default_factory=list, repr=False)
    objective_misses: tuple[int, ...] = ()

    @property
    def objective_attainments(self) -> tuple[float, ...]:
        return tuple(1 - misses / max(1, self.requests) for misses in self.objective_misses)


def replay(
    scenario: BaseScenario[Any, Any, FleetT],
    contestant: Scaler[FleetT],
    *,
    keep_timeline: bool = False,
    give_up_at_misses: float = math.inf,
    give_up_at_gpu_hours: float = math.inf,
    on_progress: Callable[[float], object] | None = None,
) -> Result:
    """`on_progress` gets the simulated seconds done. A search can save time by giving up early."""
    fleet = scenario.new_fleet()
    recorder = _Recorder(fleet, scenario) if keep_timeline else None
    duration_s = scenario.trace.duration_s
    # What has been scored so far, at each whole hour of the scored time.
    hours, next_hour_s, changes = [fleet.scored()], scenario.scored_from_s + HOUR_S, 0
    for tick in range(math.ceil(duration_s / contestant.tick_s)):
        desired, reason = contestant.decide(fleet)
        desired = min(scenario.max_replicas, max(scenario.min_replicas, desired))
        changes += desired != fleet.replicas and fleet.now_s >= scenario.scored_from_s
        fleet.scale_to(desired)
        if recorder:
            recorder.record(desired, reason)
        fleet.advance(min(duration_s, (tick + 1) * contestant.tick_s))
        if fleet.now_s >= next_hour_s and fleet.now_s + HOUR_S / 2 <= duration_s:
            hours.append(fleet.scored())
            next_hour_s += HOUR_S
            if max(hours[-1][1:]) > give_up_at_misses or _gpu_hours(fleet) > give_up_at_gpu_hours:
                break
        if on_progress and tick % 64 == 0:
            on_progress(fleet.now_s)
    else:
        fleet.finish()
    hours.append(fleet.scored())
    return Result(
        requests=hours[-1][0],
        misses=max(hours[-1][1:]),
        gpu_hours=_gpu_hours(fleet),
        worst_hour_attainment=min((1 - max(m) / r for r, *m in np.diff(hours, axis=0).tolist() if r), default=1.0),
        replica_changes=changes,
        timeline=recorder.ticks if recorder else [],
        objective_misses=hours[-1][1:],
    )


def _gpu_hours(fleet: BaseFleet) -> float:
    return fleet.replica_seconds * fleet.gpus_per_replica / HOUR_S


class _Recorder:
    def __init__(self, fleet: BaseFleet, scenario: AnyScenario) -> None:
        self.ticks: list[Tick] = []
        self._fleet = fleet
        self._share = scenario.percentile / 100
        self._last = (0.0, 0, 0)

    def record(self, desired: int, reason: str) -> None:
        fleet, (last_s, last_arrived, last_misses) = self._fleet, self._last
        arrived, misses = int(fleet.totals["arrived"]), int(fleet.totals["misses"])
        *token_times_s, latency_s = fleet.take_times_s(self._share)
        rate = (arrived - last_arrived) / (fleet.now_s - last_s) if fleet.now_s > last_s else 0.0
        self.ticks.append(
            Tick(fleet.now_s, desired, fleet.ready, reason, rate, latency_s, misses - last_misses, *token_times_s)
        )
        self._last = (fleet.now_s, arrived, misses)
