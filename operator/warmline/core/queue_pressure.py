"""Step 5: the fast path. A queue that threatens the SLO raises the count, whatever the capacity model says."""

from dataclasses import dataclass
from statistics import fmean

from warmline.core.demand import Demand
from warmline.core.observation import PodLoad
from warmline.core.pods.fleet import Fleet, whole_replicas
from warmline.core.timing import Timing

# At the edge of the SLO, the mean wait takes about half of the time that compute leaves.
_THREATENING_SHARE_OF_SLACK = 0.7
_FEWEST_REQUESTS = 5
# A pod with a queue is serving all that it can. It holds the SLO at somewhat less.
_HELD_SHARE_OF_THROUGHPUT = 0.85
_LARGEST_BACKLOG_SHARE = 0.25
# Refusals are inferred, not counted, so they may about double the fleet and no more.
_MOST_REFUSED_SHARE = 0.4


@dataclass(frozen=True, slots=True)
class QueuePressure:
    pods: int
    mean_queue_s: float
    pending: float | None
    held_items_per_s: float
    demand_replicas: float
    backlog_replicas: float
    # The share of arrivals that a capped queue is taken to refuse. `demand_replicas` allows for it.
    refused_share: float
    # In words, where it is more than the length of the queue.
    cause: str = ""

    @property
    def replicas(self) -> int:
        """A total, not an increase: pods that are starting already count toward it."""
        return whole_replicas(self.demand_replicas + self.backlog_replicas)


def find_pressure(
    fleet: Fleet, demand: Demand, latency_s: float, known_items_per_s: float, refused_share: float, timing: Timing
) -> QueuePressure | None:
    """`known_items_per_s` is the learned capacity, or 0."""
    loads = [
        load
        for load in (sample.load for sample in fleet.samples)
        if min(load.items, load.batches, load.requests) >= 1 and (refused_share or _is_threatening(load, latency_s))
    ]
    return size_for_queues(loads, fleet, demand, known_items_per_s, refused_share, timing)


def size_for_queues(
    loads: list[PodLoad], fleet: Fleet, demand: Demand, known_items_per_s: float, refused_share: float, timing: Timing
) -> QueuePressure | None:
    """`loads` are those of the pods whose queues threaten the SLO."""
    # A queue on a minority of the pods is a sick pod or uneven balancing, and more replicas cure neither.
    if 2 * len(loads) <= len(fleet.samples):
        return None
    held_items_per_s = _HELD_SHARE_OF_THROUGHPUT * fmean(load.items / load.duration_s for load in loads)
    # Pods that complete far less than they are known to may only have paused. That at most doubles them.
    held_items_per_s = max(held_items_per_s, min(known_items_per_s, demand.items_per_s / fleet.ready) / 2)
    refused_share = min(refused_share, _MOST_REFUSED_SHARE)
    demand_replicas = demand.items_per_s / (1 - refused_share) / held_items_per_s
    # New pods take none of the old pods' queues. They only leave the old pods time to work them off.
    backlog_requests = sum(
        load.waiting + max(0.0, load.pending_growth) / load.duration_s * timing.cold_start_s for load in loads
    )
    backlog_replicas = backlog_requests * demand.items_per_request / (held_items_per_s * timing.lead_s)
    return QueuePressure(
        pods=len(loads),
        mean_queue_s=fmean(load.mean_queue_s for load in loads),
        pending=None if any(load.pending is None for load in loads) else sum(load.waiting for load in loads),
        held_items_per_s=held_items_per_s,
        demand_replicas=demand_replicas,
        backlog_replicas=min(backlog_replicas, _LARGEST_BACKLOG_SHARE * demand_replicas),
        refused_share=refused_share,
    )


def find_swamped_pod(fleet: Fleet, latency_s: float) -> str | None:
    """A pod whose average request is far past the SLO. Fewer replicas would send it more."""
    return next((sample.pod.name for sample in fleet.samples if sample.load.mean_queue_s > 2 * latency_s), None)


def _is_threatening(load: PodLoad, latency_s: float) -> bool:
    # A wait on a pod with time to spare is the batcher's delay, which more replicas do not shorten.
    if load.busy_share < 0.5:
        return False
    slack_s = latency_s - load.mean_compute_s
    if slack_s <= 0:
        # Batches that outlast the SLO get shorter with more replicas; a lone request does not.
        slack_s = load.mean_compute_s if load.requests < 2 * load.batches else 0.0
    waits_long = load.mean_latency_s - load.mean_compute_s > _THREATENING_SHARE_OF_SLACK * slack_s
    # Queue time describes requests that are done. The gauge shows what those still waiting will get.
    waiting = load.waiting
    is_backed_up = waiting > 2 * load.requests / load.batches + _FEWEST_REQUESTS
    will_wait_long = is_backed_up and waiting * load.duration_s / load.requests > latency_s
    return (waits_long and load.requests >= _FEWEST_REQUESTS) or will_wait_long
