"""Adds the steps up into the count that the load calls for, before any limit."""

from dataclasses import dataclass
from statistics import fmean

from warmline.core.capacity.learner import Learner
from warmline.core.demand import Demand
from warmline.core.headroom.planner import Headroom
from warmline.core.pods.fleet import Fleet, whole_replicas
from warmline.core.pods.outliers import Outliers
from warmline.core.queues.pressure import QueuePressure
from warmline.core.queues.watch import Queues

# Removing a replica needs a margin that keeping it does not (hysteresis), or noise would make the count flap.
_RELEASE_MARGIN_SHARE = 0.01
_RELEASE_MARGIN_DEVIATIONS = 1.4
# A replica that is busy for no more of its time than this is enough for its load, whatever its capacity.
_SURELY_ENOUGH_BUSY_SHARE = 0.1
_LOADED_SHARE, _BUSY_SHARE = 0.5, 0.9
_USUAL_HEADROOM = 1.15
# If pods already serve this many times the proven load, the capacity is too low, and this share of what they serve is
# used instead.
_UNSEEN_RATIO, _UNSEEN_SHARE = 2.5, 0.7


@dataclass(frozen=True, slots=True)
class Need:
    demand: Demand
    headroom: Headroom
    pressure: QueuePressure | None
    # None until the capacity is known.
    replica_items_per_s: float | None
    # Fewer than this is too few; more than `enough` is too many. Between them the count stays as it is.
    required: int
    enough: int
    # Stuck and slow pods. One extra replica is added for each.
    sick_pods: int
    # The number of clients, if each waits for its answer before its next request and that limits the count.
    clients: int | None = None
    # The other models' replicas that `required` counts.
    other_replicas: float = 0.0
    # Why `enough` is above `required`, where that is more than a margin against noise.
    held_by: str = ""
    # Where new pods miss the SLO until they have warmed up: how long `for_demand` is kept.
    warm_hold_s: float = 0.0

    @property
    def demand_replicas(self) -> float | None:
        if self.replica_items_per_s is None:
            return None
        return self.headroom.base_items_per_s / self.replica_items_per_s + self.demand.other_replicas

    @property
    def headroom_replicas(self) -> float | None:
        return None if self.replica_items_per_s is None else self.headroom.items_per_s / self.replica_items_per_s

    @property
    def for_demand(self) -> int:
        """Without the replicas for a queue, a fault or a steep rise, which are not likely to be needed again."""
        rate = self.replica_items_per_s
        return min(self.enough, whole_replicas(_USUAL_HEADROOM * self.demand.items_per_s / rate)) if rate else 0


def add_up(
    fleet: Fleet,
    demand: Demand,
    learner: Learner,
    headroom: Headroom,
    queues: Queues,
    outliers: Outliers,
    is_missing: bool,
    budget_at_risk: float,
) -> Need:
    """`is_missing` says that requests are missing the SLO now, far more often than it allows."""
    capacity, pressure = learner.capacity, queues.pressure
    for_queue, rate = pressure.replicas if pressure else 0, None
    items_per_s = headroom.base_items_per_s + headroom.items_per_s
    # A declared spike cannot be sized without a capacity, so it keeps what there is.
    is_held, held_by = pressure is not None or (capacity is None and headroom.source == "DeclaredSpike"), ""
    # Another model that batches looks busy on any number of pods. So its share is capped: it can block a scale-down,
    # but cannot cause endless scale-ups.
    other_replicas = min(demand.other_replicas, fleet.ready / 2)
    required, enough = for_queue, 1
    if capacity is not None:
        noise_margin = _RELEASE_MARGIN_DEVIATIONS * demand.noise_items_per_s
        rate = capacity.working_items_per_s(items_per_s, noise_margin / max(items_per_s, 1e-9), budget_at_risk)
        # The working rate limits the load that replicas really carry. Applied to a large headroom too, it would keep
        # the load so low that no higher rate is ever measured.
        headroom_ratio = items_per_s / max(_USUAL_HEADROOM * demand.items_per_s, 1e-9)
        rate = max(rate, min(headroom_ratio * rate, capacity.likely_items_per_s, capacity.least_throughput))
        if pressure is not None:
            # The cautious rate guards against an unknown throughput limit, but pods with a queue are showing their
            # limit.
            rate = max(rate, min(capacity.likely_items_per_s, pressure.held_items_per_s))
        served = fmean([sample.load.items / sample.load.duration_s for sample in fleet.samples])
        served = min(served, demand.items_per_s / fleet.ready)
        if capacity.source != "Policy" and served > _UNSEEN_RATIO * capacity.proven_items_per_s:
            rate = max(rate, _UNSEEN_SHARE * served)
        rate = min(rate, queues.cap.safe_items_per_s or rate)
        margin = _RELEASE_MARGIN_SHARE * items_per_s + noise_margin
        enough = whole_replicas((items_per_s + margin) / rate + demand.other_replicas)
        if queues.has_latency_slack and not queues.cap.is_proven and not _is_saturating(fleet, demand, learner):
            load, noise = demand.items_per_s / fleet.ready, noise_margin / fleet.ready
            rate = max(rate, capacity.sustained_items_per_s(load, noise, queues.peak_with_slack_items_per_s))
            rate = max(rate, min(headroom_ratio * rate, capacity.likely_items_per_s)) if capacity.is_tentative else rate
        required = max(1, for_queue, whole_replicas(items_per_s / rate + other_replicas))
        # At a light load, more replicas would not prevent the misses.
        if is_missing and demand.items_per_s / fleet.ready > _LOADED_SHARE * rate:
            is_held, held_by = True, "no replica is removed while requests are missing the SLO"
        elif demand.other_replicas > other_replicas:
            held_by = f"no replica is removed, because other models keep {demand.other_replicas:.1f} of them busy"
    if capacity is None or learner.awaits_speed(fleet):
        busy = sum(sample.load.busy_instances for sample in fleet.samples)
        surely_enough = min(fleet.ready, whole_replicas(busy / _SURELY_ENOUGH_BUSY_SHARE + demand.other_replicas))
        if surely_enough > enough:
            enough, held_by = surely_enough, "no replica is removed until the speed of each pod has been measured"
    # A fault that takes each new pod in turn must not run the count to the maximum.
    sick_pods = min(_count_stuck_or_slow(fleet, learner, outliers), max(1, required))
    required, enough = required + sick_pods, max(max(required, enough) + sick_pods, fleet.ready if is_held else 0)
    clients = queues.closed_loop.clients
    if clients is None or enough <= clients:
        return Need(demand, headroom, pressure, rate, required, enough, sick_pods, None, other_replicas, held_by)
    return Need(demand, headroom, pressure, rate, min(required, clients), clients, sick_pods, clients, other_replicas)


def _is_saturating(fleet: Fleet, demand: Demand, learner: Learner) -> bool:
    """Whether the load has just jumped and the pods have no idle time left. Their low latency may then not last."""
    is_climbing = learner.backlogs.is_climbing(demand.noise_items_per_s / max(demand.items_per_s, 1e-9))
    return is_climbing and all(sample.load.busy_share > _BUSY_SHARE for sample in fleet.samples)


def _count_stuck_or_slow(fleet: Fleet, learner: Learner, outliers: Outliers) -> int:
    """Counts the stuck pods, and the slow ones that the capacity does not already allow for."""
    if not outliers.suspects:
        return 0
    slowest = learner.capacity.slowest if learner.capacity else 0.0
    # A pod that is still warming up is in no group and is not counted: a replacement would start later and be as slow.
    faulty = {group.slowness for group in learner.speeds.groups if group.slowness > slowest}
    slow = [sample for sample in fleet.samples if outliers.trouble(sample.pod) == "slow"]
    return len(outliers.names("stuck")) + sum(learner.speeds.of(sample).slowness in faulty for sample in slow)
