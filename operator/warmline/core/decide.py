"""The one decision: what the operator runs on each tick, for each policy."""

from dataclasses import dataclass, field, replace

from warmline.api.reasons import Reason
from warmline.api.spec import Spec
from warmline.core.attainment import AttainmentLog, attainment, record_attainment
from warmline.core.budget.limit import within_budget
from warmline.core.calm import Calm, calm_reason
from warmline.core.capacity.learner import Learner, learn_capacity
from warmline.core.cold_start import StartLog, estimate_cold_start, record_starts
from warmline.core.decision import Decision
from warmline.core.demand import Demand, measure_demand
from warmline.core.engine import EngineReading, busy_share, read_engine
from warmline.core.fleet import Fleet, FleetMemory, read_fleet
from warmline.core.floor import find_floor
from warmline.core.headroom.planner import Measured, Planner, plan_headroom, update_planner
from warmline.core.limits import apply_limits
from warmline.core.need import add_up
from warmline.core.observation import Observation
from warmline.core.outliers import Outliers, find_outliers, new_pods_stay_idle, order_for_removal, without_outliers
from warmline.core.pace import Pace, Situation
from warmline.core.queue_cap import QueueCap, read_queue_cap
from warmline.core.queue_pressure import find_pressure, find_swamped_pod
from warmline.core.sane import make_sane
from warmline.core.supply import Supply, read_supply
from warmline.core.timing import Timing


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
    pace: Pace = field(default_factory=Pace)
    outliers: Outliers = field(default_factory=Outliers)
    supply: Supply = field(default_factory=Supply)
    queue_cap: QueueCap = field(default_factory=QueueCap)
    calm: Calm = field(default_factory=Calm)


def decide(policy: Spec, state: State, observation: Observation, now_s: float) -> tuple[Decision, State]:
    observation, slo = make_sane(observation), policy.slo
    fleet, fleet_memory = read_fleet(state.fleet, observation, now_s)
    starts = record_starts(state.starts, observation.pods, now_s)
    cold_start = estimate_cold_start(starts, policy, now_s)
    supply = read_supply(state.supply, observation, starts, policy.scale_target_ref.kind, now_s)
    timing = Timing(cold_start.duration_s, fleet.sample_s, observation.tick_s)
    demand = measure_demand(state.demand, fleet, timing, now_s)
    burstiness = demand.burstiness if demand else 1.0
    outliers = find_outliers(state.outliers, fleet, state.learner.capacity, burstiness, slo.longest_s)
    typical = without_outliers(fleet, outliers)

    learner, modelled_miss = state.learner, 0.0
    if demand is not None and fleet.samples:
        learner = learn_capacity(learner, policy, typical, demand, now_s)
        if learner.capacity is not None:
            modelled_miss = learner.capacity.miss_share(demand.items_per_s / fleet.ready, slo.longest_s)
    attainment_log = record_attainment(state.attainment, fleet, slo, modelled_miss, now_s)
    held, capacity = attainment(attainment_log), learner.capacity
    latency_s = capacity.sized_for_latency_s if capacity else slo.longest_s
    cap = read_queue_cap(state.queue_cap, typical, learner.evidence.template, latency_s, now_s)

    planner, need = state.planner, None
    if demand is not None and fleet.samples:
        measured = Measured(
            demand.items_per_s,
            demand.noise_items_per_s,
            attainment_log.miss_share_now,
            1 - held.share if held else 0.0,
            has_rival=observation.rival is not None,
            has_shortage=supply.shortage is not None,
        )
        # An SLO that is out of reach has no budget to steer by.
        curve = capacity.curve if capacity and capacity.is_attainable else None
        planner = update_planner(planner, measured, curve, policy, timing, now_s)
        headroom = plan_headroom(planner, demand.items_per_s, policy.spike, timing)
        known_items_per_s = capacity.low_items_per_s if capacity else 0.0
        pressure = find_pressure(typical, demand, latency_s, known_items_per_s, cap.refused_share, timing)
        sick_pods = len(outliers.names("wedged", "slow"))
        need = add_up(fleet, demand, capacity, headroom, pressure, sick_pods, cap.safe_items_per_s)

    has_queue = need is not None and need.pressure is not None
    if has_queue and supply.shortage and fleet.doubt and fleet.doubt.reason is Reason.REQUESTS_FAILING:
        # Requests that time out in the queues of too few pods are no mystery.
        fleet = replace(fleet, doubt=None)
    engine = read_engine(state.engine, fleet, has_queue, timing, now_s)
    situation = Situation(
        policy=policy,
        current=observation.replicas,
        fleet=fleet,
        need=need,
        swamped_pod=find_swamped_pod(typical, latency_s),
        engine=engine,
        timing=timing,
        now_s=now_s,
        rival=observation.rival,
        awaits_history=observation.awaits_history,
        supply=supply,
        new_pods_stay_idle=new_pods_stay_idle(fleet, outliers),
        floor=find_floor(policy, timing, now_s),
        wake=observation.wake,
    )
    verdict, pace = apply_limits(state.pace, situation)
    verdict, claim = within_budget(verdict, situation, observation.grant)
    verdict, calm = calm_reason(state.calm, verdict, situation)
    is_down = verdict.replicas < observation.replicas
    decision = Decision(
        current_replicas=observation.replicas,
        ready_replicas=fleet.ready,
        desired_replicas=verdict.replicas,
        reason=verdict.reason,
        note=verdict.note,
        doubt=fleet.doubt,
        need=need,
        capacity=capacity,
        cold_start=cold_start,
        lead_s=timing.lead_s,
        pending_requests=_pending_requests(fleet),
        busy_share=busy_share(fleet),
        engine=engine,
        attainment=held,
        shortage=supply.shortage,
        outliers=outliers,
        queue_cap=cap.highest if cap.is_proven else None,
        lacks_pending_gauge=any(load.pending is None for load in fleet_memory.last_loads.values()),
        floor=situation.floor,
        wake=observation.wake,
        claim=claim,
        grant=observation.grant,
        gpus_per_replica=observation.gpus_per_replica,
        removal_order=order_for_removal(observation.pods, fleet, outliers) if is_down else (),
    )
    return decision, State(
        fleet_memory, demand, learner, starts, planner, engine, attainment_log, pace, outliers, supply, cap, calm
    )


def _pending_requests(fleet: Fleet) -> float | None:
    counts = [sample.load.pending for sample in fleet.samples if sample.load.pending is not None]
    return sum(counts) if counts else None
