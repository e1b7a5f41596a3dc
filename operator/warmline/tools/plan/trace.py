"""Plans for a trace: the least fixed fleet, and the cheapest policy that holds under the operator's own decision."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.llm.model import EngineModel
from warmline.sim.peers.planners import Static
from warmline.sim.replay import AnyScenario, Result, Scenario, replay
from warmline.sim.server import ServerModel
from warmline.sim.trace import RateTrace, rates_by_minute
from warmline.tools.plan.policy import MOST_REPLICAS, changed
from warmline.tools.plan.search import least_count
from warmline.tools.policy_file import Policy
from warmline.tools.replay.flags import OnProgress, SharedFlags
from warmline.tools.replay.scenario import build_scenario, warmline_for
from warmline.tools.replay.traffic import Traffic
from warmline.wording import significant

MOST_SIMULATED_REPLICAS = 1000
# Past this many requests, a part of the fleet with its share of the load stands for the whole.
_ENOUGH_REQUESTS = 5_000_000
# A fleet that misses with this many times what the peak takes misses for another reason than its size.
_MOST_OVER_PEAK = 64
MOST_REPLAYS = 12
_FEWEST_REPLAYS = 4
# The search may make about this many decisions, and simulate this many requests, in all.
_TICKS, _REQUESTS = 120_000, 1_000_000_000


class Fixed(NamedTuple):
    replicas: int
    gpu_hours: float
    attainment: float
    worst_hour_attainment: float
    holds: bool
    requests: int


def fixed_fleets(scenario: AnyScenario, peak_replicas: int, on_progress: OnProgress) -> tuple[Fixed, Fixed]:
    """The fewest that hold the SLO over the whole trace, or the most that were tried; and enough for its peak too.

    `peak_replicas` is what the busiest minute would take if it went on.
    """

    @cache
    def tried(replicas: int) -> Fixed:
        on_progress(f"Trying {replicas:,} replicas", None)
        result = _play_fixed(scenario, replicas)
        gpu_hours = replicas * scenario.server.gpus * scenario.trace.duration_s / 3600
        holds = result.attainment >= scenario.percentile / 100
        return Fixed(replicas, gpu_hours, result.attainment, result.worst_hour_attainment, holds, result.requests)

    most = min(_MOST_OVER_PEAK * peak_replicas, MOST_SIMULATED_REPLICAS)
    fewest = least_count(lambda count: tried(count).holds, peak_replicas, most, step_share=0.2) or most
    return tried(fewest), tried(min(max(fewest, peak_replicas), most))


def _play_fixed(scenario: AnyScenario, replicas: int) -> Result:
    trace = scenario.trace
    if isinstance(trace, RateTrace):
        # Each replica gets its own Poisson share of the load, so they are alike.
        requests = float(trace.requests_before(np.array([trace.duration_s]))[0])
        part = min(replicas, math.ceil(replicas * _ENOUGH_REQUESTS / requests))
        trace, replicas = replace(trace, requests_per_s=trace.requests_per_s * part / replicas), part
    fixed = replace(scenario, trace=trace, initial_replicas=replicas, min_replicas=replicas, max_replicas=replicas)
    return replay(fixed, Static(replicas))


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
    trials = [play(plain, None)]
    if trials[0].holds:
        return trials
    if trials[0].most_replicas >= plain.spec.max_replicas:
        plain = changed(plain, maxReplicas=min(2 * plain.spec.max_replicas, MOST_REPLICAS))

    def try_least(policy_at: Callable[[int], Policy], fewest: int, most: int, most_trials: int) -> None:
        def is_enough(amount: int) -> bool:
            # Once the replays are used up, this lets the search end.
            if len(trials) >= most_trials:
                return True
            to_beat = min((trial.result.gpu_hours for trial in trials if trial.holds), default=math.inf)
            trials.append(play(policy_at(amount), to_beat))
            return trials[-1].holds or trials[-1].is_dearer

        least_count(is_enough, (fewest + most + 1) // 2, most, fewest=fewest, step_share=0.5)

    def with_spike(replicas: int) -> Policy:
        return changed(plain, spike={"itemsPerSecond": significant(min(1e9, replicas * bounds.replica_rps), 2)})

    def with_minimum(replicas: int) -> Policy:
        return changed(plain, minWarmReplicas=min(replicas, plain.spec.max_replicas))

    try_least(with_spike, 1, math.ceil(bounds.rise_rps / bounds.replica_rps), replays // 2)
    # One replay is kept back for a warm minimum as large as a fixed fleet.
    try_least(with_minimum, plain.spec.min_warm_replicas + 1, bounds.fixed_replicas, replays - 1)
    for policy in map(with_minimum, (bounds.fixed_replicas, max(bounds.fixed_replicas + 1, bounds.peak_replicas))):
        if not any(trial.holds or trial.policy == policy for trial in trials):
            trials.append(play(policy, None))
    return trials


@dataclass(frozen=True)
class Replays:
    """Plays policies on the trace."""

    flags: SharedFlags
    server: ServerModel | EngineModel
    traffic: Traffic
    requests: float
    replica_rps: float
    on_progress: OnProgress

    def scenario_for(self, policy: Policy) -> Scenario | LlmScenario:
        scenario = build_scenario(self.flags, policy.spec, self.server, self.traffic)
        # A fleet that began too small would be blamed on the policy.
        first_rps = float(rates_by_minute(self.traffic.trace)[0]) + declared_spike_rps(policy)
        enough = max(scenario.initial_replicas, math.ceil(first_rps / self.replica_rps))
        return replace(scenario, initial_replicas=min(policy.spec.max_replicas, enough))

    def play(self, policy: Policy, most_gpu_hours: float | None) -> Trial:
        requests, duration_s, tick_s = self.requests, self.traffic.trace.duration_s, self.flags.tick_s
        # A little over the budget, as the count of requests is only the expected one.
        most_misses = policy.spec.slo.miss_budget * (requests + 5 * math.sqrt(requests))
        scenario: AnyScenario = self.scenario_for(policy)
        result = replay(
            scenario,
            warmline_for(policy.spec, tick_s),
            keep_timeline=True,
            give_up_at_misses=math.inf if most_gpu_hours is None else most_misses,
            give_up_at_gpu_hours=math.inf if most_gpu_hours is None else most_gpu_hours,
            on_progress=lambda done_s: self.on_progress("Replaying a policy", done_s / duration_s),
        )
        is_whole = len(result.timeline) == math.ceil(duration_s / tick_s)
        return Trial(policy, result, is_whole, not is_whole and result.gpu_hours > (most_gpu_hours or math.inf))
