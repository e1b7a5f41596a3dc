"""The one decision: what the operator runs on each tick, for each policy."""

from dataclasses import dataclass, field

from warmline.api.spec import Spec
from warmline.core.attainment import AttainmentLog, attainment, record_attainment
from warmline.core.capacity.learner import Learner, learn_capacity
from warmline.core.cold_start import StartLog, count_unplaced, estimate_cold_start, record_starts
from warmline.core.decision import Decision
from warmline.core.demand import Demand, measure_demand
from warmline.core.engine import EngineReading, busy_share, read_engine
from warmline.core.fleet import Fleet, FleetMemory, read_fleet
from warmline.core.headroom.planner import Measured, Planner, plan_headroom, update_planner
from warmline.core.limits import Pace, Situation, apply_limits
from warmline.core.need import add_up
from warmline.core.observation import Observation
from warmline.core.outliers import Outliers, find_outliers, order_for_removal
from warmline.core.queue_pressure import find_pressure, find_swamped_pod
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


def decide(policy: Spec, state: State, observation: Observation, now_s: float) -> tuple[Decision, State]:
    fleet, fleet_memory = read_fleet(state.fleet, observation, now_s)
    starts = record_starts(state.starts, observation.pods, now_s)
    cold_start = estimate_cold_start(starts, policy, now_s)
    timing = Timing(cold_start.duration_s, fleet.sample_s, observation.tick_s)
    demand = measure_demand(state.demand, fleet, timing, now_s)

    burstiness = demand.burstiness if demand else 1.0
    outliers = find_outliers(state.outliers, fleet, state.learner.capacity, burstiness, policy.slo.latency_s)
    learner, planner, need, swamped_pod, modelled_miss = state.learner, state.planner, None, None, 0.0
    if demand is not None and fleet.samples:
        learner = learn_capacity(learner, policy, fleet, demand, now_s)
        if learner.capacity is not None:
            modelled_miss = learner.capacity.miss_share(demand.items_per_s / fleet.ready, policy.slo.latency_s)
    attainment_log = record_attainment(state.attainment, fleet, policy.slo, modelled_miss, now_s)
    held = attainment(attainment_log)

    if demand is not None and fleet.samples:
        capacity = learner.capacity
        measured = Measured(
            demand.items_per_s,
            demand.noise_items_per_s,
            attainment_log.miss_share_now,
            1 - held.share if held else 0.0,
            has_rival=observation.rival is not None,
        )
        # An SLO that is out of reach has no budget to steer by.
        curve = capacity.curve if capacity and capacity.is_attainable else None
        planner = update_planner(planner, measured, curve, policy, timing, now_s)
        headroom = plan_headroom(planner, demand.items_per_s, policy.spike, timing)
        latency_s = capacity.sized_for_latency_s if capacity else policy.slo.latency_s
        pressure = find_pressure(fleet, demand, latency_s, capacity.low_items_per_s if capacity else 0.0, timing)
        need = add_up(fleet, demand, capacity, headroom, pressure)
        swamped_pod = find_swamped_pod(fleet, latency_s)

    engine = read_engine(state.engine, fleet, timing, now_s)
    situation = Situation(
        policy,
        observation.replicas,
        fleet,
        need,
        swamped_pod,
        engine,
        timing,
        now_s,
        observation.rival,
        observation.awaits_history,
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
        attainment=held,
        unplaced_pods=count_unplaced(observation.pods, now_s),
        removal_order=order_for_removal(observation.pods, fleet, outliers)
        if verdict.replicas < observation.replicas
        else (),
    )
    return decision, State(fleet_memory, demand, learner, starts, planner, engine, attainment_log, pace, outliers)


def _pending_requests(fleet: Fleet) -> float | None:
    counts = [sample.load.pending for sample in fleet.samples if sample.load.pending is not None]
    return sum(counts) if counts else None
