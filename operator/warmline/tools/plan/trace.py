"""A plan for a trace: a fixed fleet or, with a cold start, a policy that a replay has proven."""

import itertools
import math
from dataclasses import dataclass, replace

from rich.progress import Progress

from warmline.cli.progress import progress_bar
from warmline.core.timing import Timing
from warmline.errors import InputError
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.llm.model import EngineModel
from warmline.sim.replay import AnyScenario, Scenario, replay
from warmline.sim.server import ServerModel
from warmline.sim.trace import rates_by_minute
from warmline.tools.plan.flags import PlanFlags
from warmline.tools.plan.parts import policy_of
from warmline.tools.plan.policy import changed
from warmline.tools.plan.policy_search import Bounds, Trial, best_of, declared_spike_rps, replays_for, search
from warmline.tools.plan.trace_fleet import of_fixed_fleet, of_policy
from warmline.tools.plan.trace_traffic import of_spikes, of_traffic
from warmline.tools.plan.traffic import Shape, shape_of
from warmline.tools.plan.traffic_fleet import MOST_SIMULATED_REPLICAS, FixedFleets, fixed_fleets
from warmline.tools.plan.traffic_spikes import Spikes, spikes_in
from warmline.tools.policy_file import Policy
from warmline.tools.replay.replica import Replica
from warmline.tools.replay.scenario import build_scenario, warmline_for
from warmline.tools.replay.traffic import TOKEN_COST, Traffic
from warmline.tools.report.answer import Answer

# Room for traffic that the trace does not show, and for a backlog.
_MAX_OVER_PEAK = 1.5


def for_triton(flags: PlanFlags, replica: Replica, traffic: Traffic, replica_rps: float) -> Answer:
    """`replica_rps` is what one replica holds within the SLO, and is above 0."""
    answer = _answer(flags, replica.server, policy_of(flags, replica, 1, 1), traffic, replica_rps)
    has_cpu_time = bool(replica.profile and (replica.profile.preprocess_s or replica.profile.postprocess_s))
    left_out = ["The profile's time outside the GPU is left out here. A plan at a rate takes it in."] * has_cpu_time
    return replace(answer, notes=[*traffic.notes, *left_out, *answer.notes])


def for_engine(flags: PlanFlags, model: EngineModel, traffic: Traffic, replica_rps: float) -> Answer:
    answer = _answer(flags, model, policy_of(flags, None, 1, 1), traffic, replica_rps)
    return replace(answer, notes=[*traffic.notes, *answer.notes])


def _answer(
    flags: PlanFlags, server: ServerModel | EngineModel, policy: Policy, traffic: Traffic, replica_rps: float
) -> Answer:
    shape = shape_of(traffic.trace, traffic.recorded)
    _check(flags, shape, replica_rps)
    scenario = build_scenario(flags, policy.spec, server, traffic, 1)
    with progress_bar() as progress:
        replays = _Replays(flags, server, traffic, shape, replica_rps, progress)
        fleets = fixed_fleets(scenario, math.ceil(shape.peak_rps / replica_rps), replays.show_fixed)
        policy = changed(policy, maxReplicas=math.ceil(_MAX_OVER_PEAK * fleets.for_peak.replicas))
        if flags.cold_start_s is None or not fleets.fewest.holds:
            policy = changed(policy, minWarmReplicas=fleets.fewest.replicas)
            answer = of_fixed_fleet(flags, fleets, shape.duration_s, server.gpus, policy)
            return answer.after(of_traffic(shape, scenario, replica_rps, None))
        timing = Timing(flags.cold_start_s, max(flags.scrape_interval_s, flags.tick_s), flags.tick_s)
        spikes = spikes_in(traffic.trace, timing)
        trials = replays.search(policy, fleets, spikes)
    answer = of_policy(flags, fleets, trials, replays.scenario_for(best_of(trials).policy))
    return answer.after(of_spikes(spikes, timing, replica_rps)).after(of_traffic(shape, scenario, replica_rps, spikes))


def _check(flags: PlanFlags, shape: Shape, replica_rps: float) -> None:
    if shape.requests < 1:
        raise InputError(f"{flags.trace}: the trace has less than one request, so there is nothing to plan for")
    if shape.duration_s < 1:
        raise InputError(f"{flags.trace}: the trace lasts under a second; check --time-unit, or give a longer one")
    if (replicas := shape.peak_rps / replica_rps) > MOST_SIMULATED_REPLICAS:
        raise InputError(
            f"{flags.trace}: the busiest minute takes about {replicas:,.0f} replicas, over the limit of "
            f"{MOST_SIMULATED_REPLICAS:,} for a trace; scale it down, or plan for --rate {shape.peak_rps:.6g}"
        )


@dataclass
class _Replays:
    """Plays policies on the trace, and shows how far it is."""

    flags: PlanFlags
    server: ServerModel | EngineModel
    traffic: Traffic
    shape: Shape
    replica_rps: float
    progress: Progress

    def __post_init__(self) -> None:
        self._task = self.progress.add_task("Preparing the simulator", total=None)
        self._numbers = itertools.count(1)

    def show_fixed(self, replicas: int) -> None:
        self.progress.update(self._task, description=f"Trying a fixed fleet of {replicas:,}")

    def search(self, policy: Policy, fleets: FixedFleets, spikes: Spikes) -> list[Trial]:
        cost = TOKEN_COST if isinstance(self.server, EngineModel) else 1
        replays = replays_for(self.shape.duration_s / self.flags.tick_s, self.shape.requests * cost)
        # What the quietest stretch takes costs nothing to keep.
        least = min(fleets.fewest.replicas, max(1, math.floor(float(spikes.usual_rates.min()) / self.replica_rps)))
        rise_rps = max(spikes.steepest_rise_rps, spikes.largest_rise_rps)
        bounds = Bounds(fleets.fewest.replicas, fleets.for_peak.replicas, rise_rps, self.replica_rps)
        return search(changed(policy, minWarmReplicas=least), self._play, bounds, replays)

    def scenario_for(self, policy: Policy) -> Scenario | LlmScenario:
        scenario = build_scenario(self.flags, policy.spec, self.server, self.traffic)
        # A fleet that began too small would be blamed on the policy.
        first_rps = float(rates_by_minute(self.traffic.trace)[0]) + declared_spike_rps(policy)
        enough = max(scenario.initial_replicas, math.ceil(first_rps / self.replica_rps))
        return replace(scenario, initial_replicas=min(policy.spec.max_replicas, enough))

    def _play(self, policy: Policy, most_gpu_hours: float | None) -> Trial:
        requests, duration_s, tick_s = self.shape.requests, self.shape.duration_s, self.flags.tick_s
        description = f"Replaying policy {next(self._numbers)}"
        self.progress.update(self._task, description=description, total=duration_s, completed=0)
        # A little over the budget, as the count of requests is only the expected one.
        most_misses = policy.spec.slo.miss_budget * (requests + 5 * math.sqrt(requests))
        scenario: AnyScenario = self.scenario_for(policy)
        result = replay(
            scenario,
            warmline_for(policy.spec, tick_s),
            keep_timeline=True,
            give_up_at_misses=math.inf if most_gpu_hours is None else most_misses,
            give_up_at_gpu_hours=math.inf if most_gpu_hours is None else most_gpu_hours,
            on_progress=lambda done_s: self.progress.update(self._task, completed=done_s),
        )
        is_whole = len(result.timeline) == math.ceil(duration_s / tick_s)
        return Trial(policy, result, is_whole, not is_whole and result.gpu_hours > (most_gpu_hours or math.inf))
