"""The weakest and the strongest replica that could have produced a window's counters.

Counters show neither the batch limit, the instance count nor the batcher's delay. Queue time does, near the heaviest
load seen: a limit that is close adds waiting, and no added waiting shows that the limit is not close.
"""

import math
from dataclasses import dataclass, replace

from warmline.core.models.queueing import UNLIMITED_BATCH, Replica, operating_point, size_biased_batch, stagger
from warmline.prometheus.window.totals import Totals
from warmline.tools.profile.format import Batching
from warmline.tools.profile.history.line import Line
from warmline.tools.profile.history.peak import ENOUGH_BATCHES

# This many full batches show the batch limit.
FEWEST_FULL_BATCHES = 20
# Requests per batch: below the first, a model does not batch, and from the second on it surely does.
NEVER_BATCHES, _SURELY_BATCHES = 1.005, 1.02
_MOST_INSTANCES = 64
# Arrivals this even, as round-robin balancing makes them, wait less than the model says whatever the instance count.
_EVEN_BURSTINESS = 0.6
# Below this, the variance cannot be told from that of Poisson arrivals.
_LEAST_REAL_BURSTINESS = 1.75


@dataclass(frozen=True, slots=True)
class ReplicaRange:
    weakest: Replica
    strongest: Replica
    requests_per_burst: float = 1.0

    @property
    def max_batch(self) -> int | None:
        return round(self.weakest.max_batch) if self.weakest.max_batch == self.strongest.max_batch else None


def range_from_backlog(backlog: Totals) -> ReplicaRange | None:
    """For a fleet that was only ever overloaded: its full batches, with a guess at how their time divides."""
    if backlog.batches < ENOUGH_BATCHES or backlog.total_compute_s <= 0:
        return None
    batch_s, limit = backlog.mean_compute_s, math.ceil(backlog.items_per_batch - 0.05)
    instances = min(_MOST_INSTANCES, max(1, round(backlog.batches * batch_s / backlog.duration_s)))
    replica = Replica(batch_s / 2 / limit, batch_s / 2, limit, instances)
    return ReplicaRange(replica, replica)


def range_from_peak(
    line: Line, peak: Totals, backlog: Totals, largest_batch: float, burstiness: float, known: Batching
) -> ReplicaRange:
    """`line` is fitted as if there were one instance."""
    # A real burst must show in the batches or in the queue.
    most_burst = peak.requests_per_batch + 2 * peak.mean_queue_s / peak.mean_compute_s
    burst = min(burstiness, most_burst) if burstiness >= _LEAST_REAL_BURSTINESS else 1.0
    limit = known.max_batch_size or _reached_limit(peak, backlog, largest_batch)
    untimed = Replica(0.0, 0.0, limit or UNLIMITED_BATCH, items_per_arrival=burst * peak.items_per_request)
    untimed = replace(untimed, instances=known.instances or _count_instances(untimed, line, peak, burstiness))
    slopes_s = line.greatest_alpha_s, line.alpha_s, line.least_alpha_s
    weakest, likely, strongest = (_with_times(untimed, slope_s, peak) for slope_s in slopes_s)

    # Bursts make batches larger and waits longer too, and are the likelier cause where they show.
    is_delayed = burst == 1 and _waits_for_batcher(likely, peak)
    # The first request of a batch waits out the whole delay, and the others half of it.
    delay_s = is_delayed * peak.mean_queue_s * 2 * peak.requests_per_batch / (peak.requests_per_batch + 1)
    low, high = (limit, limit) if limit else _limit_range(likely, peak, largest_batch, is_delayed)
    return ReplicaRange(
        replace(weakest, max_batch=low, delay_s=delay_s), replace(strongest, max_batch=high, delay_s=delay_s), burst
    )


def _reached_limit(peak: Totals, backlog: Totals, largest_batch: float) -> int | None:
    if backlog.batches >= FEWEST_FULL_BATCHES:
        return math.ceil(max(largest_batch, backlog.items_per_batch) - 0.05)
    is_busy = peak.batches * peak.mean_compute_s > 0.25 * peak.duration_s
    # With this much waiting, a batcher would have put two requests together now and then.
    if is_busy and peak.mean_queue_s > 0.15 * peak.mean_compute_s and peak.requests_per_batch < NEVER_BATCHES:
        return math.ceil(max(largest_batch, peak.items_per_batch) - 0.05)
    return None


def _with_times(untimed: Replica, slope_s: float, peak: Totals) -> Replica:
    """The replica for one slope of the fit, passing through the peak's own compute time."""
    arrival_items = min(untimed.items_per_arrival, peak.items_per_batch)
    batch = arrival_items * size_biased_batch(peak.items_per_batch / arrival_items, untimed.instances)
    batch = min(batch, max(untimed.max_batch, peak.items_per_batch))
    alpha_s = min(slope_s / (1 + stagger(untimed.instances)), peak.mean_compute_s / batch)
    return replace(untimed, alpha_s=alpha_s, beta_s=max(0.0, peak.mean_compute_s - alpha_s * batch))


def _count_instances(untimed: Replica, line: Line, peak: Totals, burstiness: float) -> int:
    """The fewest instances that can have run the peak's batches in its time, with as little waiting as it shows."""
    for instances in range(1, _MOST_INSTANCES):
        replica = _with_times(replace(untimed, instances=instances), line.alpha_s, peak)
        if _busy_instances(replica, peak) > instances + 0.25:
            continue
        # Noise, or a short wait that the server does not count, must not be read as another instance.
        most_s = 2 * peak.mean_queue_s + peak.mean_compute_s * (0.01 + 10 / peak.batches)
        unlimited = replace(replica, max_batch=UNLIMITED_BATCH) if untimed.max_batch > 1 else replica
        if burstiness < _EVEN_BURSTINESS or min(_queue_s(unlimited, peak), peak.mean_compute_s) <= most_s:
            return instances
    return _MOST_INSTANCES


def _busy_instances(replica: Replica, peak: Totals) -> float:
    return (replica.alpha_s * peak.items + replica.beta_s * peak.batches) / peak.duration_s


def _queue_s(replica: Replica, peak: Totals) -> float:
    point = operating_point(replica, peak.items_per_s)
    return math.inf if point is None else point.mean_queue_s


def _waits_for_batcher(replica: Replica, peak: Totals) -> bool:
    """Whether the replica idled while requests waited. Queue time then says nothing of how loaded it is."""
    point = operating_point(replica, peak.items_per_s)
    if point is None or peak.mean_queue_s <= point.mean_queue_s:
        return False
    busy_share = _busy_instances(replica, peak) / replica.instances
    return busy_share < 0.25 or (busy_share < 0.95 and peak.items_per_batch > 1.03 * point.mean_batch_items)


def _limit_range(replica: Replica, peak: Totals, largest_batch: float, is_delayed: bool) -> tuple[float, float]:
    """The lowest and the highest batch limit that explain the peak's queue time."""
    least_added_s, most_added_s = (0.0, 0.1 * _queue_s(replica, peak)) if is_delayed else _added_queue_s(replica, peak)
    low = max(math.ceil(largest_batch - 1e-6), peak.items_per_batch)
    if peak.requests_per_batch >= _SURELY_BATCHES:
        low = _limit_that_adds(replica, peak, low, most_added_s)
    return low, _limit_that_adds(replica, peak, low, least_added_s) if least_added_s > 0 else UNLIMITED_BATCH


def _added_queue_s(replica: Replica, peak: Totals) -> tuple[float, float]:
    """The least and the most by which the peak's queue time may really exceed the model's."""
    expected_s = _queue_s(replica, peak)
    if math.isinf(expected_s):
        return 0.0, 0.0
    error_s = (0.01 + 0.5 / math.sqrt(peak.batches)) * expected_s
    # Instances can come to run in step, and a request then waits as if there were one.
    in_step_s = expected_s * (replica.instances + 1) / 2
    return max(0.0, peak.mean_queue_s - in_step_s - 3 * error_s), max(0.0, peak.mean_queue_s - expected_s) + error_s


def _limit_that_adds(replica: Replica, peak: Totals, least_limit: float, added_s: float) -> float:
    """The batch limit that would add this much queue time at the peak's load."""
    wanted_s = _queue_s(replica, peak) + added_s

    def waits_longer(limit: float) -> bool:
        return _queue_s(replace(replica, max_batch=limit), peak) > wanted_s

    low, high = least_limit, 3 * least_limit + 3 * replica.items_per_arrival
    if not waits_longer(low):
        return low
    for _ in range(6):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if waits_longer(middle) else (low, middle)
    return low
