"""Adds the steps up into the count that the load calls for, before any limit."""

from dataclasses import dataclass

from warmline.core.assessment import Assessment
from warmline.core.demand import Demand
from warmline.core.headroom.planner import Headroom
from warmline.core.pods.fleet import Fleet, whole_replicas
from warmline.core.queue_pressure import QueuePressure

# Giving up a replica takes a margin that keeping it does not, or noise would move the count to and fro.
_RELEASE_MARGIN_SHARE = 0.01
_RELEASE_MARGIN_DEVIATIONS = 2.0
# A replica that is busy for no more of its time than this is enough for its load, whatever its capacity.
_SURELY_ENOUGH_BUSY_SHARE = 0.1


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
    # Wedged and slow pods, which are counted on top of the load's replicas.
    sick_pods: int

    @property
    def demand_replicas(self) -> float | None:
        if self.replica_items_per_s is None:
            return None
        return self.headroom.base_items_per_s / self.replica_items_per_s + self.demand.other_replicas

    @property
    def headroom_replicas(self) -> float | None:
        return None if self.replica_items_per_s is None else self.headroom.items_per_s / self.replica_items_per_s


def add_up(fleet: Fleet, demand: Demand, assessed: Assessment, headroom: Headroom, sick_pods: int) -> Need:
    capacity, pressure = assessed.capacity, assessed.pressure
    for_queue = pressure.replicas if pressure else 0
    items_per_s = headroom.base_items_per_s + headroom.items_per_s
    if capacity is None:
        busy = sum(sample.load.busy_instances for sample in fleet.samples)
        bound = whole_replicas(busy / _SURELY_ENOUGH_BUSY_SHARE + demand.other_replicas)
        # A declared spike cannot be sized yet, so it keeps what there is.
        kept = fleet.ready if pressure or headroom.source == "DeclaredSpike" else 0
        sick_pods = min(sick_pods, max(1, for_queue))
        required, enough = for_queue + sick_pods, max(1, bound, for_queue) + sick_pods
        return Need(demand, headroom, pressure, None, required, max(enough, kept), sick_pods)
    noise_margin = _RELEASE_MARGIN_DEVIATIONS * demand.noise_items_per_s
    rate = capacity.working_items_per_s(items_per_s, noise_margin / max(items_per_s, 1e-9))
    rate = min(rate, assessed.most_items_per_s or rate)
    margin = _RELEASE_MARGIN_SHARE * items_per_s + noise_margin
    # A neighbour that batches is always busy, on any number of pods. It can hold a fleet, but not grow it for ever.
    other_replicas = min(demand.other_replicas, fleet.ready / 2)
    required = max(1, for_queue, whole_replicas(items_per_s / rate + other_replicas))
    enough = max(required, whole_replicas((items_per_s + margin) / rate + demand.other_replicas))
    # A fault that takes each new pod in turn must not run the count to the maximum.
    sick_pods = min(sick_pods, required)
    enough = max(enough + sick_pods, fleet.ready if pressure else 0)
    return Need(demand, headroom, pressure, rate, required + sick_pods, enough, sick_pods)
