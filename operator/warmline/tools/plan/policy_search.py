"""Strengthens a policy until a replay under the operator's own decision holds the SLO."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from warmline.sim.replay import Result
from warmline.tools.plan.policy import MOST_REPLICAS, changed
from warmline.tools.policy_file import Policy
from warmline.wording import significant

MOST_REPLAYS = 12
_FEWEST_REPLAYS = 4
# The search may make about this many decisions, and simulate this many requests, in all.
_TICKS, _REQUESTS = 120_000, 1_000_000_000


def declared_spike_rps(policy: Policy) -> float:
    return (policy.spec.spike.items_per_second or 0.0) if policy.spec.spike else 0.0


class Trial(NamedTuple):
    policy: Policy
    result: Result
    # False if it was ended early, having missed more than the SLO allows or cost more than one that holds.
    is_whole: bool
    is_dearer: bool

    @property
    def holds(self) -> bool:
        return self.is_whole and self.result.attainment >= self.policy.spec.slo.percentile / 100

    @property
    def spike_rps(self) -> float:
        return declared_spike_rps(self.policy)

    @property
    def most_replicas(self) -> int:
        return max(tick.desired_replicas for tick in self.result.timeline)


# Replays a policy with a timeline. It may give up past the GPU-hours that it is given, unless that is None.
Play = Callable[[Policy, float | None], Trial]


class Bounds(NamedTuple):
    # A fixed fleet of this size holds the SLO.
    fixed_replicas: int
    peak_replicas: int
    # No declared spike need be larger, and one that differs by less than `replica_rps` is much the same.
    rise_rps: float
    replica_rps: float


def replays_for(ticks: float, requests: float) -> int:
    return max(_FEWEST_REPLAYS, min(MOST_REPLAYS, math.floor(1 / (ticks / _TICKS + requests / _REQUESTS))))


def best_of(trials: Sequence[Trial]) -> Trial:
    """The cheapest that holds, or else the one that came nearest."""
    if holding := [trial for trial in trials if trial.holds]:
        return min(holding, key=lambda trial: trial.result.gpu_hours)
    return max((trial for trial in trials if trial.is_whole), key=lambda trial: trial.result.attainment)


def search(plain: Policy, play: Play, bounds: Bounds, replays: int) -> list[Trial]:
    """Every trial, in order. `plain` leaves all to the operator, and is kept if that is enough."""
    run = _Search(plain, play, bounds)
    first = run.attempt(plain)
    if not first.holds and first.most_replicas >= plain.spec.max_replicas:
        run.plain = changed(plain, maxReplicas=min(2 * plain.spec.max_replicas, MOST_REPLICAS))
    if not first.holds:
        # One replay is kept back for the fixed fleet.
        run.declare_a_spike((replays - 2) // 2)
        run.raise_the_minimum(replays - 1 - len(run.trials))
    for replicas in (bounds.fixed_replicas, max(bounds.fixed_replicas + 1, bounds.peak_replicas)):
        policy = changed(run.plain, minWarmReplicas=min(replicas, run.plain.spec.max_replicas))
        if not any(trial.holds or trial.policy == policy for trial in run.trials):
            run.attempt(policy, may_give_up=False)
    return run.trials


@dataclass
class _Search:
    plain: Policy
    play: Play
    bounds: Bounds
    trials: list[Trial] = field(default_factory=list)

    def attempt(self, policy: Policy, *, may_give_up: bool = True) -> Trial:
        least = min((trial.result.gpu_hours for trial in self.trials if trial.holds), default=math.inf)
        self.trials.append(self.play(policy, least if may_give_up and self.trials else None))
        return self.trials[-1]

    def declare_a_spike(self, replays: int) -> None:
        step_rps = self.bounds.replica_rps

        def with_spike(steps: int) -> Policy:
            return changed(self.plain, spike={"itemsPerSecond": significant(min(1e9, steps * step_rps), 2)})

        self._bisect(with_spike, 0, math.ceil(self.bounds.rise_rps / step_rps), replays)

    def raise_the_minimum(self, replays: int) -> None:
        def with_minimum(replicas: int) -> Policy:
            return changed(self.plain, minWarmReplicas=replicas)

        self._bisect(with_minimum, self.plain.spec.min_warm_replicas, self.bounds.fixed_replicas, replays)

    def _bisect(self, policy_at: Callable[[int], Policy], failing: int, most: int, replays: int) -> None:
        too_much = most + 1
        for _ in range(replays):
            if too_much - failing <= 1:
                return
            middle = (failing + too_much) // 2
            trial = self.attempt(policy_at(middle))
            is_enough = trial.holds or trial.is_dearer
            failing, too_much = (failing, middle) if is_enough else (middle, too_much)
