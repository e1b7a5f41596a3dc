"""The model of a server that runs requests in batches: a straight line through the heaviest load that was measured.

Batch time need not be straight. The line only has to hold for one step beyond that load.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median_low

import numpy as np

from warmline.api.spec import Profile
from warmline.core.latency import ObjectiveName
from warmline.core.means import Means, added
from warmline.core.models.batch_tail import (
    LEAST_BATCHING,
    Batcher,
    all_busy_share,
    filling_cycle_s,
    read_queue,
    requests_a_burst,
)
from warmline.core.models.batch_timings import ENOUGH_BATCHES, Timings, pooled, timings_of
from warmline.core.models.model import Floats, Throughput
from warmline.core.models.queueing import Replica, size_biased_batch
from warmline.core.observation import PodLoad
from warmline.core.pods.fleet import Sample
from warmline.core.shape import Shape

# Loads within this ratio of each other share one slope.
_NEAR_LOAD = 1.3
# From this mean batch size on, the arrival rate gives the time between batches. Two batch sizes this ratio apart give a
# slope.
_FILLING, _DISTINCT_BATCH = 1.4, 1.15
# Batch time may rise faster above the measured sizes, so a declared batch limit is trusted only up to this multiple of
# the measured one.
_DECLARED_LIMIT_REACH = 2.0
# Keeps times finite at and beyond the throughput.
_MOST_UTILISATION = 0.97
_MOST_INSTANCES = 64
_FEWEST_BATCHES = 3
# Without a load that is lower by this ratio, extra wait is blamed on the load balancer only if it is within this range,
# in batch cycles.
_DISTINCT_LOAD, _BALANCER_WAITS = 1.08, (0.12, 0.4)
# Random arrivals have a dispersion of 1.
_RANDOM_DISPERSION = 0.75


@dataclass(frozen=True, slots=True)
class BatchModel:
    # A batch of b items computes for alpha_s x b + beta_s.
    alpha_s: float
    beta_s: float
    # From one batch to the next takes item_s x b + base_s. The server may idle between them.
    item_s: float
    base_s: float
    # The most that were seen to run at once; and that, or one more if the waits are too short for it.
    seen_instances: int
    instances: int
    # In items: the batch limit that explains the waits, the least that it can be, and the limit if it is known.
    limit: float
    least_limit: float
    max_batch: float | None
    # The variance of the work that arrives, over its mean.
    burstiness: float
    input_spread: float
    # The batcher's delay, and time outside the queue and the model.
    fixed_s: float
    balancer_wait: float
    miss_budget: float
    timings: Timings
    speed_error = 0.1

    def least_latency_s(self, shape: Shape) -> float:
        return self.alpha_s * shape.tokens + self.beta_s + self.fixed_s

    def slowed(self, slowness: float) -> "BatchModel":
        """For reporting: only the compute time is converted."""
        if slowness == 1:
            return self
        return replace(self, alpha_s=self.alpha_s * slowness, beta_s=self.beta_s * slowness)

    def as_replica(self, slowness: float) -> Replica:
        return Replica(self.item_s * slowness, self.base_s * slowness, self.limit, self.instances, extra_s=self.fixed_s)

    def throughput(self, shape: Shape) -> Throughput:
        generous = self._most(self.max_batch or 20 * self.limit, shape)
        return Throughput(self._most(self.least_limit, shape), self._most(self.limit, shape), generous)

    def light_load(self, shape: Shape) -> float:
        return 0.05 * self._most(0.0, shape)

    def cache_limit(self, shape: Shape) -> float:
        return math.inf

    def typical_s(self, name: ObjectiveName, shape: Shape, loads: Floats) -> Floats:
        """The latency at the SLO's percentile: the rest of the running batch, any overflow, and its own batch."""
        size, item_s, most = shape.tokens, self.item_s, self._most(self.limit, shape)
        limit, instances = max(self.limit, size), self.instances
        utilisation = np.clip(loads / most, 1e-6, _MOST_UTILISATION)
        each = utilisation * most / instances
        gathered = each * self.base_s / (1 - each * item_s)
        large_batch = np.minimum(limit, size + gathered + np.sqrt(gathered * size * self.burstiness))
        batch_s = item_s * large_batch + self.base_s
        busy = np.minimum(1.0, utilisation * most / self._most(0.0, shape))
        running = np.maximum(0.0, 1 - self.miss_budget ** (1 / instances) / busy)
        # Long queues get rarer exponentially, at this rate a request. Large batches absorb all but the longest.
        slack = -np.log(utilisation)
        decay = (slack + np.log1p(slack)) / (self.burstiness + self.input_spread)
        overflow_s = -math.log(self.miss_budget) / decay * size / most
        overflow_s *= utilisation ** (1.7 * math.sqrt(instances * limit / size) - 1)
        typical_s: Floats = self.fixed_s + batch_s * (1 + running) + overflow_s
        return typical_s

    def slowness(self, sample: Sample, known: float | None) -> tuple[float, float] | None:
        return self.timings.slowness(sample.load, known, self.alpha_s, self.item_s)

    def _most(self, limit: float, shape: Shape) -> float:
        batch = max(limit, shape.tokens)
        return self.instances * batch / (self.item_s * batch + self.base_s)


def fit_batches(
    levels: Sequence[Means],
    backlog: Means | None,
    least_instances: int,
    profile: Profile,
    burstiness: float,
    miss_budget: float,
) -> BatchModel:
    """`levels` are by rising load. `backlog` is of pods that had more than they could serve, so of full batches."""
    pools = pooled(levels)
    top, size = pools[-1], max(1.0, pools[-1].items / pools[-1].requests)
    seen_instances = profile.instances or max(least_instances, _count_instances([*pools, backlog or top]))
    max_batch = profile.max_batch_size or _known_limit(top, backlog, seen_instances)
    alpha_s = slope_near(top, levels, burstiness)
    batcher = Batcher(alpha_s, seen_instances, burstiness, max_batch)
    batcher = batcher._replace(balancer_wait=_balancer_wait(pools, batcher))
    queue = read_queue(top, batcher)
    together = size * requests_a_burst(top, burstiness)
    own_batch = min(max_batch or math.inf, together * size_biased_batch(top.items_per_batch / together, 1))
    alpha_s = min(alpha_s, top.mean_compute_s / own_batch)
    beta_s = max(1e-3 * top.mean_compute_s, top.mean_compute_s - alpha_s * own_batch)
    # With one load alone, the time between batches is taken to grow with their size as the compute time does.
    item_s, batch, cycle_s = alpha_s * queue.cycle_s / (alpha_s * queue.batch + beta_s), queue.batch, queue.cycle_s
    lighter = [pool for pool in pools if _FILLING * together <= pool.items_per_batch <= batch / _DISTINCT_BATCH]
    if lighter and lighter[-1].batches >= ENOUGH_BATCHES:
        # Two loads whose batches fill give the slope with no model.
        longer_s = filling_cycle_s(top, batcher) - filling_cycle_s(lighter[-1], batcher)
        item_s = longer_s / (batch - lighter[-1].items_per_batch)
    if backlog is not None:
        full_s = seen_instances * backlog.duration_s / backlog.batches
        if backlog.items_per_batch >= _DISTINCT_BATCH * batch:
            item_s = (full_s - cycle_s) / (backlog.items_per_batch - batch)
        batch, cycle_s = backlog.items_per_batch, full_s
    item_s = min(max(alpha_s / 2, item_s), 0.99 * cycle_s / batch)
    least_limit, limit = queue.least_limit, max_batch or queue.likely_limit
    if max_batch:
        least_limit = max(queue.batch, min(max_batch, _DECLARED_LIMIT_REACH * least_limit))
    elif top.items_per_batch < LEAST_BATCHING * size:
        least_limit = limit = size
    else:
        # A server that batches at all can take two requests at once.
        least_limit, limit = max(least_limit, 2 * size), max(limit, 2 * size)
    has_more = not profile.instances and backlog is None and _waits_too_little(top, seen_instances)
    return BatchModel(
        alpha_s=alpha_s,
        beta_s=beta_s,
        item_s=item_s,
        base_s=cycle_s - item_s * batch,
        seen_instances=seen_instances,
        instances=seen_instances + has_more,
        limit=limit,
        least_limit=least_limit,
        max_batch=max_batch,
        burstiness=max(0.3, burstiness),
        input_spread=top.compute_spread,
        fixed_s=queue.fixed_s,
        balancer_wait=batcher.balancer_wait,
        miss_budget=miss_budget,
        timings=timings_of(levels),
    )


def instances_shown(load: PodLoad, spread: float) -> int:
    """The fewest model instances that one sample proves.

    That needs a server that neither batched nor queued, and yet computed for longer than the sample lasted.
    """
    if (
        not _FEWEST_BATCHES <= load.requests <= LEAST_BATCHING * load.batches
        or load.mean_queue_s > 0.1 * load.mean_compute_s
    ):
        return 1
    # The first batch began before the sample, and may have been a long one.
    inside = load.batches - 1 - 4 * math.sqrt(spread)
    return max(1, min(_MOST_INSTANCES, math.ceil(0.95 * inside / load.batches * load.busy_instances - 0.05)))


def slope_near(means: Means, levels: Sequence[Means], burstiness: float) -> float:
    """The time that an item adds to a batch, from how time and batch size moved together with the arrivals."""
    load, size = means.items_per_s, max(1.0, means.items / means.requests) * requests_a_burst(means, burstiness)
    arrivals_a_batch, steepest_s = means.items_per_batch / size, means.mean_compute_s / means.items_per_batch
    if arrivals_a_batch < LEAST_BATCHING:
        return 0.0 if size < LEAST_BATCHING else steepest_s / 2
    near = added([each for each in levels if load / _NEAR_LOAD <= each.items_per_s <= load * _NEAR_LOAD] or [means])
    _, with_time, with_batch, _ = near.covariances()
    if with_batch <= 1e-6 * load * means.items_per_batch:
        return steepest_s / 2
    # A batch's time is charged to each request in it, so the mean time follows a larger batch than the mean one.
    growth = size_biased_batch(1.05 * arrivals_a_batch, 1) - size_biased_batch(arrivals_a_batch, 1)
    return min(steepest_s, max(0.0, with_time / with_batch * 0.05 * arrivals_a_batch / growth))


def _balancer_wait(pools: Sequence[Means], batcher: Batcher) -> float:
    """A least-requests balancer picks the pod whose batch has just begun, so requests wait longer for it to end.

    That is the same at every load, while the wait behind a batch limit grows fast. So the lightest load shows it.
    """
    busy = [pool for pool in pools if pool.requests >= _FILLING * pool.batches]
    if batcher.burstiness > _RANDOM_DISPERSION or not busy:
        return 0.0
    queue = read_queue(busy[0], batcher)
    least, most = _BALANCER_WAITS
    wait, has_lighter = queue.overflow_s / queue.cycle_s, busy[0].items_per_s * _DISTINCT_LOAD < pools[-1].items_per_s
    return min(most, wait) if has_lighter or least < wait < most else 0.0


def _count_instances(pools: Sequence[Means]) -> int:
    """A server that batches keeps all of its instances busy from a light load on, so such loads agree."""
    batching = [_instances_seen(pool) for pool in pools if pool.requests > 2 * pool.batches]
    return median_low(batching) if batching else max(map(_instances_seen, pools))


def _instances_seen(means: Means) -> int:
    # Busy time reads too high where batches differ in size, and by the edges of a few samples.
    batching = min(1.0, means.requests / means.batches - 1)
    error = 0.03 + 0.4 * batching + (means.compute_spread + 1) / math.sqrt(means.batches)
    return min(_MOST_INSTANCES, max(1, math.ceil(means.busy_instances / (1 + 0.12 * batching) - error)))


def _waits_too_little(means: Means, instances: int) -> bool:
    """Whether the waits are too short for this many instances.

    Only random arrivals can show it, since evenly spaced ones also avoid waits.
    """
    busy_share = means.busy_instances / instances
    if busy_share < 0.5 or means.dispersion < _RANDOM_DISPERSION:
        return False
    expected = all_busy_share(instances, min(0.99, busy_share)) / (instances + 1)
    return expected > 2 * means.mean_queue_s / means.mean_compute_s + 20 / means.batches


def _known_limit(top: Means, backlog: Means | None, instances: int) -> float | None:
    if backlog is not None:
        return math.ceil(backlog.items_per_batch - 0.3)
    # With this many requests meeting a busy server, a batcher would have put two together now and then.
    would_batch = top.batches * min(1.0, top.busy_instances / instances) ** (instances + 1) / 2
    is_unbatched = would_batch >= 2 and top.requests - top.batches < 0.02 * would_batch
    return top.items_per_batch if is_unbatched else None
