"""Computes the metrics that a replica would have at one load, from a declared profile or an earlier release's fit."""

from functools import lru_cache

from warmline.api.spec import Profile, Slo
from warmline.core.latency import Times, bounds_around
from warmline.core.means import Means, means_of
from warmline.core.models.queueing import Replica, capacity_items_per_s, operating_point
from warmline.core.observation import PodLoad


def replica_of(profile: Profile, learned: Replica | None) -> Replica | None:
    """None if the profile, with what has been learned, does not say enough."""
    limit = profile.max_batch_size or (learned.max_batch if learned else None)
    if profile.alpha_s is None or profile.beta_s is None or limit is None:
        return None
    instances = profile.instances or (learned.instances if learned else 1)
    return Replica(profile.alpha_s, profile.beta_s, limit, instances, delay_s=profile.max_queue_delay_s or 0.0)


@lru_cache(maxsize=256)
def at_capacity(replica: Replica, slo: Slo, requests: float) -> tuple[Means, Times]:
    load = capacity_items_per_s(replica, slo.longest_s, slo.miss_budget)
    means = modelled_means(replica, load, requests)
    assert means is not None
    return means, modelled_times(replica, load, slo.longest_s, requests)


def modelled_means(replica: Replica, load: float, requests: float) -> Means | None:
    """None beyond the replica's throughput."""
    if (point := operating_point(replica, load)) is None:
        return None
    items, queue_s = requests * replica.items_per_arrival, point.mean_queue_s + replica.delay_s / 2
    batches, latency_s = items / point.mean_batch_items, queue_s + point.batch_s + replica.extra_s
    return means_of(PodLoad(0.0, items / load, requests, items, 0.0, batches, latency_s, queue_s, point.batch_s))


def modelled_times(replica: Replica, load: float, target_s: float, requests: float, time_scale: float = 1.0) -> Times:
    """With every time `time_scale` times longer than the queueing model has it."""
    point, bounds_s = operating_point(replica, load), bounds_around(target_s)
    above = tuple(requests * (point.miss_share(bound_s / time_scale) if point else 1.0) for bound_s in bounds_s)
    return Times(requests, bounds_s, above, is_estimate=True)
