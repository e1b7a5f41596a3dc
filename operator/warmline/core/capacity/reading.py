"""Reads the evidence as three replicas: the weakest, the likeliest and the strongest that could have produced it.

Counters show neither the batch limit, the instance count nor the batcher's delay. Queue time does, near the heaviest
load seen: a limit that is close adds waiting, and no added waiting shows that the limit is not close.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from warmline.api.spec import Profile
from warmline.core.capacity.batch_fit import Line
from warmline.core.capacity.evidence import Evidence
from warmline.core.capacity.levels import ENOUGH_BATCHES, Level
from warmline.core.capacity.queueing import UNLIMITED_BATCH, Replica, operating_point, size_biased_batch, stagger
from warmline.core.demand import Demand

_ENOUGH_BACKLOG_BATCHES = 20
_MOST_INSTANCES = 64
# Arrivals this even, as round-robin balancing makes them, wait less than the model says whatever the instance count.
_EVEN_ARRIVALS_BURSTINESS = 0.6


@dataclass(frozen=True, slots=True)
class Reading:
    weakest: Replica
    likely: Replica
    strongest: Replica
    requests_per_burst: float = 1.0

    @property
    def max_batch(self) -> int | None:
        return round(self.weakest.max_batch) if self.weakest.max_batch == self.strongest.max_batch else None

    def changed(self, change: Callable[[Replica], Replica]) -> "Reading":
        return Reading(change(self.weakest), change(self.likely), change(self.strongest), self.requests_per_burst)

    def slowed(self, factor: float) -> "Reading":
        return self.changed(lambda old: replace(old, alpha_s=old.alpha_s * factor, beta_s=old.beta_s * factor))


def read_profile(profile: Profile) -> Reading | None:
    """What a policy's profile says by itself, if it says enough."""
    if profile.alpha_s is None or profile.beta_s is None or profile.max_batch_size is None:
        return None
    replica = Replica(profile.alpha_s, profile.beta_s, profile.max_batch_size, profile.instances or 1)
    replica = replace(replica, delay_s=profile.max_queue_delay_s or 0.0)
    return Reading(replica, replica, replica)


def read_backlog(backlog: Level) -> Reading | None:
    """For a fleet that has only ever been overloaded: its full batches, with a guess at how their time divides."""
    if backlog.batches < ENOUGH_BATCHES or backlog.total_compute_s <= 0:
        return None
    batch_s, limit = backlog.mean_compute_s, math.ceil(backlog.items_per_batch - 0.05)
    instances = min(_MOST_INSTANCES, max(1, round(backlog.batches * batch_s / backlog.duration_s)))
    replica = Replica(batch_s / 2 / limit, batch_s / 2, limit, instances)
    return Reading(replica, replica, replica)


def read_evidence(evidence: Evidence, profile: Profile, demand: Demand) -> Reading | None:
    line, level = evidence.fit.line(), evidence.levels.highest(ENOUGH_BATCHES)
    if line is None or level is None:
        return None
    # A real burst must show in the batches or in the queue.
    burst = min(demand.requests_per_burst, level.requests_per_batch + 2 * level.mean_queue_s / level.mean_compute_s)
    limit = profile.max_batch_size or _reached_limit(evidence, level)
    shape = Replica(0.0, 0.0, limit or UNLIMITED_BATCH, items_per_arrival=burst * level.items_per_request)
    shape = replace(shape, instances=profile.instances or _count_instances(shape, line, level, demand))
    weakest, likely, strongest = (_anchor(shape, slope_s, level) for slope_s in line.slopes_s)
    reading = Reading(weakest, likely, strongest, burst)
    alpha_s, beta_s = profile.alpha_s, profile.beta_s
    if profile.fixed and alpha_s is not None and beta_s is not None:
        reading = reading.changed(lambda old: replace(old, alpha_s=alpha_s, beta_s=beta_s))

    delay_s = profile.max_queue_delay_s
    # Bursts make batches larger and waits longer too, and are the likelier cause where they show.
    is_delayed = burst == 1 and waits_for_batcher(reading.likely, level)
    if delay_s is None:
        # The first request of a batch waits out the whole delay, and the others half of it.
        delay_s = is_delayed * level.mean_queue_s * 2 * level.requests_per_batch / (level.requests_per_batch + 1)
    if limit is None:
        least_limit = max(math.ceil(evidence.largest_batch - 1e-6), level.items_per_batch)
        reading = _with_limits(reading, level, least_limit, is_delayed)
    return reading.changed(lambda old: replace(old, delay_s=delay_s, extra_s=level.mean_overhead_s))


def waits_for_batcher(replica: Replica, level: Level) -> bool:
    """Whether the replica idled while requests waited. Queue time then says nothing of how loaded it is."""
    point = operating_point(replica, level.items_per_s)
    if point is None or level.mean_queue_s <= point.mean_queue_s:
        return False
    busy_share = _busy_instances(replica, level) / replica.instances
    return busy_share < 0.25 or (busy_share < 0.95 and level.items_per_batch > 1.03 * point.mean_batch_items)


def added_queue_s(replica: Replica, level: Level) -> tuple[float, float]:
    """The least and the most by which the level's queue time may really exceed the model's."""
    expected_s = _queue_s(replica, level)
    if math.isinf(expected_s):
        return 0.0, 0.0
    error_s = (0.01 + 0.5 / math.sqrt(level.batches)) * expected_s
    # Instances can drift into step, and a request then waits as if there were one.
    in_step_s = expected_s * (replica.instances + 1) / 2
    return max(0.0, level.mean_queue_s - in_step_s - 3 * error_s), max(0.0, level.mean_queue_s - expected_s) + error_s


def _reached_limit(evidence: Evidence, level: Level) -> int | None:
    if evidence.backlog.batches >= _ENOUGH_BACKLOG_BATCHES:
        return math.ceil(max(evidence.largest_batch, evidence.backlog.items / evidence.backlog.batches) - 0.05)
    is_busy = level.batches * level.mean_compute_s > 0.25 * level.duration_s
    # With this much waiting, a batcher would have put two requests together now and then.
    if is_busy and level.mean_queue_s > 0.15 * level.mean_compute_s and level.requests_per_batch < 1.005:
        return math.ceil(max(evidence.largest_batch, level.items_per_batch) - 0.05)
    return None


def _anchor(shape: Replica, slope_s: float, level: Level) -> Replica:
    """The replica for one slope of the fit, passing through the level's own compute time."""
    arrival_items = min(shape.items_per_arrival, level.items_per_batch)
    batch = arrival_items * size_biased_batch(level.items_per_batch / arrival_items, shape.instances)
    batch = min(batch, max(shape.max_batch, level.items_per_batch))
    alpha_s = min(slope_s / (1 + stagger(shape.instances)), level.mean_compute_s / batch)
    return replace(shape, alpha_s=alpha_s, beta_s=max(0.0, level.mean_compute_s - alpha_s * batch))


def _busy_instances(replica: Replica, level: Level) -> float:
    return (replica.alpha_s * level.items + replica.beta_s * level.batches) / level.duration_s


def _count_instances(shape: Replica, line: Line, level: Level, demand: Demand) -> int:
    """The fewest instances that can have run the level's batches in its time, with as little waiting as it shows."""
    for instances in range(1, _MOST_INSTANCES):
        replica = _anchor(replace(shape, instances=instances), line.alpha_s, level)
        if _busy_instances(replica, level) > instances + 0.25:
            continue
        # A few requests' luck, or a short wait that the server does not count, must not pass for another instance.
        most_s = 2 * level.mean_queue_s + level.mean_compute_s * (0.01 + 10 / level.batches)
        unlimited = replace(replica, max_batch=UNLIMITED_BATCH) if shape.max_batch > 1 else replica
        expected_s = min(_queue_s(unlimited, level), level.mean_compute_s)
        if demand.burstiness < _EVEN_ARRIVALS_BURSTINESS or expected_s <= most_s:
            return instances
    return _MOST_INSTANCES


def _queue_s(replica: Replica, level: Level) -> float:
    point = operating_point(replica, level.items_per_s)
    return math.inf if point is None else point.mean_queue_s


def _with_limits(reading: Reading, level: Level, least_limit: float, is_delayed: bool) -> Reading:
    least_added_s, most_added_s = added_queue_s(reading.likely, level)
    if is_delayed:
        least_added_s, most_added_s = 0.0, 0.1 * _queue_s(reading.likely, level)
    low = least_limit
    # Where batches have hardly ever held two requests, the model may not batch at all.
    if level.requests_per_batch >= 1.02:
        low = _limit_that_adds(reading.likely, level, least_limit, most_added_s)
    high = _limit_that_adds(reading.likely, level, low, least_added_s) if least_added_s > 0 else UNLIMITED_BATCH
    # Batch limits are nearly always powers of two, and a model that batches at all seldom stops below eight.
    likely = 2.0 ** math.ceil(math.log2(low) - 1e-9)
    if level.requests_per_batch >= 1.02:
        likely = max(likely, 8.0)
    if likely > high:
        likely = math.sqrt(low * high)
    return replace(
        reading,
        weakest=replace(reading.weakest, max_batch=low),
        likely=replace(reading.likely, max_batch=likely),
        strongest=replace(reading.strongest, max_batch=high),
    )


def _limit_that_adds(replica: Replica, level: Level, least_limit: float, added_s: float) -> float:
    """The batch limit that would add this much queue time at the level's load."""
    wanted_s = _queue_s(replica, level) + added_s

    def waits_longer(limit: float) -> bool:
        return _queue_s(replace(replica, max_batch=limit), level) > wanted_s

    low, high = least_limit, 3 * least_limit + 3 * replica.items_per_arrival
    if not waits_longer(low):
        return low
    for _ in range(6):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if waits_longer(middle) else (low, middle)
    return low
