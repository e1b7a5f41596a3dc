"""Steps 2 and 5 for a server that runs requests in batches."""

from warmline.api.spec import Spec
from warmline.core.assessment import Assessment
from warmline.core.attainment import AttainmentLog, attainment, record_attainment
from warmline.core.capacity.learner import Learner, learn_capacity
from warmline.core.demand import Demand
from warmline.core.pods.fleet import Fleet
from warmline.core.queue_cap import QueueCap, read_queue_cap
from warmline.core.queue_pressure import find_pressure, find_swamped_pod
from warmline.core.timing import Timing


def assess_batches(
    learner: Learner,
    log: AttainmentLog,
    cap: QueueCap,
    policy: Spec,
    fleet: Fleet,
    typical: Fleet,
    demand: Demand | None,
    timing: Timing,
    now_s: float,
) -> tuple[Assessment, Learner, AttainmentLog, QueueCap]:
    """`typical` is the fleet without its outliers."""
    slo, modelled_miss, pressure = policy.slo, 0.0, None
    if demand is not None and fleet.samples:
        learner = learn_capacity(learner, policy, typical, demand, now_s)
        if learner.capacity is not None:
            modelled_miss = learner.capacity.miss_share(demand.items_per_s / fleet.ready, slo.longest_s)
    log = record_attainment(log, fleet, slo, modelled_miss, now_s)
    held, capacity = attainment(log), learner.capacity
    latency_s = capacity.sized_for_latency_s if capacity else slo.longest_s
    cap = read_queue_cap(cap, typical, learner.evidence.template, latency_s, now_s)
    if demand is not None and fleet.samples:
        known_items_per_s = capacity.low_items_per_s if capacity else 0.0
        pressure = find_pressure(typical, demand, latency_s, known_items_per_s, cap.refused_share, timing)
    assessment = Assessment(
        capacity=capacity,
        # An SLO that is out of reach has no budget to steer by.
        curve=capacity.curve if capacity and capacity.is_attainable else None,
        pressure=pressure,
        swamped_pod=find_swamped_pod(typical, latency_s),
        attainment=held,
        miss_share_now=log.miss_share_now,
        miss_share_in_window=1 - held.share if held else 0.0,
        most_items_per_s=cap.safe_items_per_s,
    )
    return assessment, learner, log, cap
