"""The one decision: what the operator runs on each tick, for each policy."""

from dataclasses import dataclass, field, replace

from warmline.api.reasons import Reason
from warmline.api.spec import Spec
from warmline.core.attainment import AttainmentLog
from warmline.core.capacity.assess import assess_batches
from warmline.core.capacity.learner import Learner
from warmline.core.cold_start import StartLog, estimate_cold_start, record_starts
from warmline.core.decision import Decision
from warmline.core.demand import Demand, measure_demand
from warmline.core.engine import EngineReading, busy_share, read_engine
from warmline.core.grant import Claim, Grant
from warmline.core.headroom.planner import Measured, Planner, plan_headroom, update_planner
from warmline.core.limits.apply import apply_limits
from warmline.core.limits.budget import claim_for, within_grant
from warmline.core.limits.floor import find_floor
from warmline.core.limits.idle import is_unasked, read_absence
from warmline.core.limits.stable_reason import ReasonState, stable_reason
from warmline.core.limits.state import LimitInputs, LimitState, Verdict
from warmline.core.limits.supply import Supply, read_supply
from warmline.core.need import add_up
from warmline.core.observation import Observation
from warmline.core.pods.fleet import Fleet, FleetMemory, read_fleet
from warmline.core.pods.outliers import Outliers, find_outliers, new_pods_stay_idle, order_for_removal, without_outliers
from warmline.core.pods.validate import validated
from warmline.core.queue_cap import QueueCap
from warmline.core.timing import Timing
from warmline.core.tokens.assess import TokenState, assess_tokens


@dataclass(frozen=True, slots=True)
class State:
    """All that one policy remembers. `State()` knows nothing."""

    fleet: FleetMemory = field(default_factory=FleetMemory)
    demand: Demand | None = None
    learner: Learner = field(default_factory=Learner)
    starts: StartLog = field(default_factory=StartLog)
    planner: Planner = field(default_factory=Planner)
    engine: EngineReading | None = None
    attainment: AttainmentLog = field(default_factory=AttainmentLog)
    pace: LimitState = field(default_factory=LimitState)
    outliers: Outliers = field(default_factory=Outliers)
    supply: Supply = field(default_factory=Supply)
    queue_cap: QueueCap = field(default_factory=QueueCap)
    calm: ReasonState = field(default_factory=ReasonState)
    # For a server that generates tokens, in place of the learner, the attainment and the queue's cap.
    tokens: TokenState | None = None

    @property
    def knows_capacity(self) -> bool:
        return (self.tokens.learner if self.tokens else self.learner).capacity is not None


@dataclass(frozen=True, slots=True)
class Proposal:
    """A decision before its GPU budget has answered."""

    decision: Decision
    state: State
    inputs: LimitInputs


def decide(policy: Spec, state: State, observation: Observation, now_s: float) -> tuple[Decision, State]:
    """For a caller whose grant, if it has one, does not wait on this tick's claim."""
    return conclude(propose(policy, state, observation, now_s), observation.grant)


def conclude(proposal: Proposal, grant: Grant | None) -> tuple[Decision, State]:
    """`grant` is the budget's answer to `proposal.decision.claim`, or None outside any budget."""
    decision, state = proposal.decision, proposal.state
    verdict = within_grant(Verdict(decision.desired_replicas, decision.reason, decision.note), decision.claim, grant)
    verdict, calm = stable_reason(state.calm, verdict, proposal.inputs)
    order: tuple[str, ...] = ()
    if verdict.replicas < decision.current_replicas:
        order = order_for_removal(proposal.inputs.pods, proposal.inputs.fleet, decision.outliers)
    replicas, reason, note = verdict.replicas, verdict.reason, verdict.note
    decision = replace(decision, desired_replicas=replicas, reason=reason, note=note, grant=grant, removal_order=order)
    return decision, replace(state, calm=calm)


def propose(policy: Spec, state: State, observation: Observation, now_s: float) -> Proposal:
    """`observation.grant` is the last tick's."""
    observation, slo = validated(observation), policy.slo
    fleet, fleet_memory = read_fleet(state.fleet, observation, now_s)
    starts = record_starts(state.starts, observation.pods, now_s)
    cold_start = estimate_cold_start(starts, policy, now_s)
    supply = read_supply(state.supply, observation, starts, policy.scale_target_ref.kind, now_s)
    timing = Timing(cold_start.duration_s, fleet.sample_s, observation.tick_s)
    fleet, wake = read_absence(state.pace.sleep, policy, observation, fleet, timing, now_s)
    shape = state.tokens.learner.shape if state.tokens else None
    demand = measure_demand(state.demand, fleet, timing, now_s, shape)
    burstiness = demand.burstiness if demand else 1.0
    outliers = find_outliers(state.outliers, fleet, state.learner.capacity, burstiness, slo.longest_s, observation.pods)
    typical = without_outliers(fleet, outliers)

    learner, log, cap, tokens, report = state.learner, state.attainment, state.queue_cap, state.tokens, None
    if policy.server.generates_tokens:
        assessed, report, tokens = assess_tokens(tokens or TokenState(), slo, fleet, typical, demand, timing, now_s)
    else:
        assessed, learner, log, cap = assess_batches(learner, log, cap, policy, fleet, typical, demand, timing, now_s)

    is_short = supply.shortage is not None or (observation.grant is not None and observation.grant.has_held_down)
    planner, need = state.planner, None
    if demand is not None and fleet.samples:
        is_overruled = is_short or observation.rival is not None
        misses = assessed.miss_share_now, assessed.miss_share_in_window
        measured = Measured(demand.items_per_s, demand.noise_items_per_s, *misses, is_overruled)
        planner = update_planner(planner, measured, assessed.curve, policy, timing, now_s)
        headroom = plan_headroom(planner, demand.items_per_s, policy.spike, timing)
        need = add_up(fleet, demand, assessed, headroom, sick_pods=len(outliers.names("wedged", "slow")))
    elif is_unasked(policy, observation.replicas, fleet, wake):
        # A night at zero is part of the daily shape, not a gap in it.
        planner = update_planner(planner, Measured(0.0, 0.0, 0.0, 0.0), None, policy, timing, now_s)

    has_queue = need is not None and need.pressure is not None
    if has_queue and is_short and fleet.doubt and fleet.doubt.reason is Reason.REQUESTS_FAILING:
        # Requests that time out in the queues of too few pods are no mystery.
        fleet = replace(fleet, doubt=None)
    engine = read_engine(state.engine, fleet, has_queue, timing, now_s)
    situation = LimitInputs(
        policy=policy,
        current=observation.replicas,
        pods=observation.pods,
        fleet=fleet,
        need=need,
        swamped_pod=assessed.swamped_pod,
        engine=engine,
        timing=timing,
        now_s=now_s,
        rival=observation.rival,
        awaits_history=observation.awaits_history,
        supply=supply,
        new_pods_stay_idle=new_pods_stay_idle(fleet, outliers),
        floor=find_floor(policy, timing, now_s, state.pace.floor),
        wake=wake,
    )
    verdict, pace = apply_limits(state.pace, situation)
    decision = Decision(
        current_replicas=observation.replicas,
        ready_replicas=fleet.ready,
        desired_replicas=verdict.replicas,
        reason=verdict.reason,
        note=verdict.note,
        doubt=fleet.doubt,
        need=need,
        capacity=learner.capacity,
        cold_start=cold_start,
        lead_s=timing.lead_s,
        pending_requests=_pending_requests(fleet),
        busy_share=busy_share(fleet),
        engine=engine,
        attainment=assessed.attainment,
        shortage=supply.shortage,
        outliers=outliers,
        queue_cap=cap.highest if cap.is_proven else None,
        lacks_pending_gauge=any(load.pending is None for load in fleet_memory.last_loads.values()),
        floor=situation.floor,
        wake=wake,
        claim=claim_for(verdict, situation) if observation.grant else Claim(verdict.replicas),
        grant=observation.grant,
        gpus_per_replica=observation.gpus_per_replica,
        tokens=report,
    )
    state = State(
        fleet_memory, demand, learner, starts, planner, engine, log, pace, outliers, supply, cap, state.calm, tokens
    )
    return Proposal(decision, state, situation)


def _pending_requests(fleet: Fleet) -> float | None:
    counts = [sample.load.pending for sample in fleet.samples if sample.load.pending is not None]
    return sum(counts) if counts else None
