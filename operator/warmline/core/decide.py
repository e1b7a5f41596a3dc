"""The one decision: what the operator runs on each tick, for each policy."""

from dataclasses import dataclass, field, replace

from warmline.api.reasons import Reason
from warmline.api.spec import Spec
from warmline.core.attainment import ObjectiveLog, record_attainment, worst_attainment
from warmline.core.capacity.learner import Learner, learn_capacity
from warmline.core.capacity.priors import missing_for_fit
from warmline.core.cold_start import StartLog, estimate_cold_start, record_starts
from warmline.core.decision import Decision
from warmline.core.demand import Burstiness, Demand, measure_burstiness, measure_demand
from warmline.core.engine import EngineReading, busy_share, read_engine
from warmline.core.grant import Claim, Grant
from warmline.core.headroom.planner import Measured, Planner, plan_headroom, update_planner
from warmline.core.latency import SUMMARY_WINDOW_S
from warmline.core.limits.apply import apply_limits
from warmline.core.limits.budget import claim_for, within_grant
from warmline.core.limits.floor import find_floor
from warmline.core.limits.idle import is_idle_at_zero, read_scale_to_zero
from warmline.core.limits.stable_reason import ReasonState, stable_reason
from warmline.core.limits.state import LimitInputs, LimitState, Recommendation
from warmline.core.limits.supply import Supply, read_supply
from warmline.core.need import add_up
from warmline.core.observation import Observation, SignalProblem, WakeReading
from warmline.core.pods.fleet import Fleet, FleetMemory, read_fleet
from warmline.core.pods.outliers import (
    Outliers,
    find_outliers,
    new_pods_stay_idle,
    order_for_removal,
    without_outliers,
)
from warmline.core.pods.validate import validated
from warmline.core.pods.waits import with_waits
from warmline.core.pods.warm_up import WarmUps, track_warm_ups
from warmline.core.queues.watch import Queues, read_queues
from warmline.core.timing import Timing
from warmline.core.token_report import report_tokens
from warmline.wording import format_count

# Misses at this multiple of the error budget are more than chance, and stop a scale-down.
_MISSING_BUDGETS = 3.0


@dataclass(frozen=True, slots=True)
class State:
    """All that one policy remembers. `State()` knows nothing."""

    fleet: FleetMemory = field(default_factory=FleetMemory)
    outliers: Outliers = field(default_factory=Outliers)
    demand: Demand | None = None
    burstiness: Burstiness = field(default_factory=Burstiness)
    learner: Learner = field(default_factory=Learner)
    warm_ups: WarmUps = field(default_factory=WarmUps)
    attainment: tuple[ObjectiveLog, ...] = ()
    starts: StartLog = field(default_factory=StartLog)
    planner: Planner = field(default_factory=Planner)
    queues: Queues = field(default_factory=Queues)
    engine: EngineReading | None = None
    supply: Supply = field(default_factory=Supply)
    limits: LimitState = field(default_factory=LimitState)
    reason: ReasonState = field(default_factory=ReasonState)

    @property
    def knows_capacity(self) -> bool:
        return self.learner.capacity is not None


@dataclass(frozen=True, slots=True)
class Proposal:
    """A decision before its GPU budget has answered."""

    decision: Decision
    state: State
    inputs: LimitInputs


def decide(policy: Spec, state: State, observation: Observation, now_s: float) -> tuple[Decision, State]:
    """Decides in one call, with the grant that is in `observation`. The operator uses `propose` and `conclude`."""
    return conclude(propose(policy, state, observation, now_s), observation.grant)


def conclude(proposal: Proposal, grant: Grant | None) -> tuple[Decision, State]:
    """`grant` is the budget's answer to `proposal.decision.claim`, or None outside any budget."""
    decision, state = proposal.decision, proposal.state
    recommendation = within_grant(
        Recommendation(decision.desired_replicas, decision.reason, decision.note), decision.claim, grant
    )
    recommendation, reason_state = stable_reason(state.reason, recommendation, proposal.inputs)
    order: tuple[str, ...] = ()
    if recommendation.replicas < decision.current_replicas:
        order = order_for_removal(proposal.inputs.pods, proposal.inputs.fleet, decision.outliers)
    replicas, reason, note = recommendation.replicas, recommendation.reason, recommendation.note
    decision = replace(decision, desired_replicas=replicas, reason=reason, note=note, grant=grant, removal_order=order)
    return decision, replace(state, reason=reason_state)


def propose(policy: Spec, state: State, observation: Observation, now_s: float) -> Proposal:
    """The decision before the GPU budget limits it. `observation.grant` is the last tick's grant."""
    observation, slo = validated(observation), policy.slo
    if policy.server.kind.tells == "latency":
        known = state.learner.capacity
        observation = with_waits(observation, slo.longest_s, known.least_latency_s if known else 0.0)
    fleet, fleet_memory = read_fleet(state.fleet, observation, now_s)

    # 1. Cold start. Every wait in the later steps follows from it.
    starts = record_starts(state.starts, observation.pods, now_s)
    cold_start = estimate_cold_start(starts, policy, now_s, observation.spare)
    delay_s = observation.delay_s + observation.follow_s
    timing = planned_timing = Timing(cold_start.duration_s, fleet.sample_s, observation.tick_s, delay_s)
    shares_spares = observation.spare is not None and observation.spare.is_kept
    if shares_spares and (spare := observation.spare) and not spare.is_there:
        # While the pool of spare nodes refills, headroom is still planned for a start on a spare: a pod ordered now
        # would be Ready no sooner than the pool's new nodes.
        on_spare = estimate_cold_start(starts, policy, now_s, spare._replace(is_there=True))
        planned_timing = replace(timing, cold_start_s=on_spare.duration_s)
    supply = read_supply(state.supply, observation, starts, policy.scale_target_ref.kind, now_s)
    fleet, wake = read_scale_to_zero(state.limits.sleep, policy, observation, fleet, timing, now_s)

    # 2. Demand.
    shape = state.learner.shape if policy.server.generates_tokens else None
    demand = measure_demand(state.demand, fleet, timing, now_s, state.burstiness.counted, shape)
    burstiness = measure_burstiness(state.burstiness, fleet)

    # 3. Capacity.
    outliers = find_outliers(
        state.outliers, fleet, state.learner.speeds, burstiness.counted, slo.longest_s, observation.pods
    )
    to_learn = None if _serves_held_requests(fleet, wake, slo.longest_s) else demand
    learner = learn_capacity(
        state.learner, policy, fleet, outliers.not_serving, to_learn, burstiness.ratio, timing, now_s
    )
    warm_ups = track_warm_ups(state.warm_ups, fleet, learner.speeds, timing.tick_s, now_s)

    # 4. The queues, and the misses.
    healthy = without_outliers(fleet, outliers)
    queues = read_queues(state.queues, policy, healthy, demand, learner, burstiness.is_even, timing, now_s)
    attainment = record_attainment(state.attainment, fleet.samples, learner, queues, slo, now_s, observation.unserved)
    miss_share_now, miss_share_in_window, late_share = _miss_shares(attainment, learner)

    # 5. Headroom.
    is_short = supply.shortage is not None or (observation.grant is not None and observation.grant.was_limited)
    planner, need = state.planner, None
    if demand is not None and fleet.samples:
        is_overruled = is_short or observation.other_writer is not None
        misses = miss_share_now, miss_share_in_window
        measured = Measured(demand.items_per_s, demand.noise_items_per_s, *misses, is_overruled, shares_spares)
        curve = learner.capacity.curve if learner.capacity else None
        planner = update_planner(planner, measured, curve, policy, planned_timing, now_s)
        headroom = plan_headroom(planner, demand.items_per_s, policy.spike, planned_timing)
        is_missing = late_share > _MISSING_BUDGETS * slo.miss_budget and not outliers.suspects
        # An overload misses every request for about one lead time. With evenly spaced arrivals it comes without
        # warning, whereas random arrivals raise the latency first.
        budget_at_risk = timing.lead_s / slo.window_s / slo.miss_budget if burstiness.is_even else 0.0
        need = add_up(fleet, demand, learner, headroom, queues, outliers, is_missing, budget_at_risk)
        need = replace(need, warm_hold_s=warm_ups.hold_s(fleet.ready, slo.miss_budget, miss_share_in_window))
    elif is_idle_at_zero(policy, observation.replicas, fleet, wake):
        # Time at zero replicas is recorded as no demand, not as missing data.
        planner = update_planner(planner, Measured(0.0, 0.0, 0.0, 0.0), None, policy, planned_timing, now_s)

    # 6. Limits, and the signal problems that block a scale-down.
    is_overloaded = queues.pressure is not None and (is_short or queues.pressure.is_shedding)
    fleet = replace(fleet, signal_problem=_signal_problem(fleet, learner, is_overloaded=is_overloaded))
    engine = read_engine(state.engine, fleet, queues.pressure is not None, timing, now_s)
    inputs = LimitInputs(
        policy=policy,
        current=observation.replicas,
        pods=observation.pods,
        fleet=fleet,
        need=need,
        overloaded_pod=queues.overloaded_pod,
        engine=engine,
        timing=timing,
        now_s=now_s,
        other_writer=observation.other_writer,
        awaits_history=observation.awaits_history,
        supply=supply,
        new_pods_stay_idle=new_pods_stay_idle(fleet, outliers),
        floor=find_floor(policy, timing, now_s, state.limits.floor).raised_to(observation.manual, policy.max_replicas),
        wake=wake,
        capacity_waits_for="" if learner.capacity else missing_for_fit(learner.evidence, policy),
    )
    recommendation, limits = apply_limits(state.limits, inputs)

    slowdown = learner.speeds.slowdown
    decision = Decision(
        current_replicas=observation.replicas,
        ready_replicas=fleet.ready,
        desired_replicas=recommendation.replicas,
        reason=recommendation.reason,
        note=recommendation.note,
        signal_problem=fleet.signal_problem,
        need=need,
        capacity=learner.capacity,
        cold_start=cold_start,
        lead_s=timing.lead_s,
        delay_s=observation.delay_s,
        follow_s=observation.follow_s,
        pending_requests=_pending_requests(fleet),
        busy_share=busy_share(fleet),
        engine=engine,
        attainment=worst_attainment(attainment),
        slowed_by=slowdown.ratio if slowdown and now_s - slowdown.at_s < timing.linger_s else None,
        shortage=supply.shortage,
        outliers=outliers,
        queue_cap=queues.reported_cap(timing, now_s),
        lacks_pending_gauge=any(
            load.pending is None and not load.is_latency_only for load in fleet_memory.last_loads.values()
        ),
        floor=inputs.floor,
        wake=wake,
        claim=claim_for(recommendation, inputs) if observation.grant else Claim(recommendation.replicas),
        grant=observation.grant,
        gpus_per_replica=observation.gpus_per_replica,
        tokens=report_tokens(learner, attainment, fleet) if policy.server.generates_tokens else None,
    )
    state = State(
        fleet=fleet_memory,
        outliers=outliers,
        demand=demand,
        burstiness=burstiness,
        learner=learner,
        warm_ups=warm_ups,
        attainment=attainment,
        starts=starts,
        planner=planner,
        queues=queues,
        engine=engine,
        supply=supply,
        limits=limits,
        reason=state.reason,
    )
    return Proposal(decision, state, inputs)


def _serves_held_requests(fleet: Fleet, wake: WakeReading | None, slo_s: float) -> bool:
    """Whether the samples include requests that the activator held.

    Those arrive all at once, so their latency says nothing about a steady load, and it stays in the server's summaries
    for a minute.
    """
    if wake is None or wake.released_s is None:
        return False
    return any(sample.load.start_s < wake.released_s + SUMMARY_WINDOW_S + slo_s for sample in fleet.samples)


def _miss_shares(logs: tuple[ObjectiveLog, ...], learner: Learner) -> tuple[float, float, float]:
    """Shares of the requests: missed now, missed in the SLO's window, and served late now."""
    objectives = learner.capacity.objectives if learner.capacity else {}
    logs = tuple(log for log in logs if log.name not in objectives or objectives[log.name].is_attainable)
    return (
        max((log.latest.curable_miss_share for log in logs), default=0.0),
        max((log.total.curable_miss_share for log in logs), default=0.0),
        max((log.latest.late / log.latest.requests for log in logs if log.latest.requests), default=0.0),
    )


def _signal_problem(fleet: Fleet, learner: Learner, *, is_overloaded: bool) -> SignalProblem | None:
    if fleet.signal_problem is None and 2 * len(learner.speeds.collapsed) >= fleet.ready > 0:
        message = (
            f"the model suddenly answers over 10 times faster on {format_count(len(learner.speeds.collapsed), 'pod')}, "
            "which often means that it returns errors as successes; send a request and check the answer"
        )
        return SignalProblem(Reason.COMPUTE_COLLAPSED, message)
    # Failures caused by overload are expected, and are no reason to distrust the signals.
    return (
        None
        if is_overloaded and fleet.signal_problem and fleet.signal_problem.reason is Reason.REQUESTS_FAILING
        else fleet.signal_problem
    )


def _pending_requests(fleet: Fleet) -> float | None:
    counts = [sample.load.pending for sample in fleet.samples if sample.load.pending is not None]
    return sum(counts) if counts else None
