"""Reads the evidence as two replicas: the weakest and the strongest that could have produced it.

Counters show neither the batch limit, the instance count nor the batcher's delay. Queue time does, near the heaviest
load seen: a limit that is close adds waiting, and no added waiting shows that the limit is not close.
"""

import math
from dataclasses import dataclass, replace

from warmline.api.spec import Profile
from warmline.core.capacity.batch_fit import Line
from warmline.core.capacity.evidence import Evidence
from warmline.core.capacity.levels import Level
from warmline.core.capacity.queueing import UNLIMITED_BATCH, Replica, operating_point, size_biased_batch, stagger

ENOUGH_BATCHES = 100
_ENOUGH_BACKLOG_BATCHES = 20
_MOST_INSTANCES = 64
# Below this, a variance of arrivals cannot be told from Poisson's.
_NOTABLE_BURSTINESS = 1.5


@dataclass(frozen=True, slots=True)
class Reading:
    weakest: Replica
    strongest: Replica
    # The best fit, for people to read.
    alpha_s: float
    beta_s: float

    @property
    def max_batch(self) -> int | None:
        return round(self.weakest.max_batch) if self.weakest.max_batch == self.strongest.max_batch else None

    def slowed(self, factor: float) -> "Reading":
        weakest, strongest = (
            replace(replica, alpha_s=replica.alpha_s * factor, beta_s=replica.beta_s * factor)
            for replica in (self.weakest, self.strongest)
        )
        return Reading(weakest, strongest, self.alpha_s * factor, self.beta_s * factor)


def read_profile(profile: Profile) -> Reading | None:
    """What a policy's profile says by itself, if it says enough."""
    if profile.alpha_s is None or profile.beta_s is None or profile.max_batch_size is None:
        return None
    replica = Replica(profile.alpha_s, profile.beta_s, profile.max_batch_size, profile.instances or 1)
    replica = replace(replica, extra_s=_delay_cost_s(profile.max_queue_delay_s or 0.0, replica.least_latency_s))
    return Reading(replica, replica, profile.alpha_s, profile.beta_s)


def read_evidence(evidence: Evidence, profile: Profile, burstiness: float) -> Reading | None:
    line, heaviest = evidence.fit.line(), evidence.levels.highest(ENOUGH_BATCHES)
    if line is None or heaviest is None:
        return None
    instances = profile.instances or _count_instances(line, heaviest)
    # Load that swings over seconds varies the counts too. A real burst must show in the batches or in the queue.
    shown = heaviest.requests_per_batch + 2 * heaviest.mean_queue_s / heaviest.mean_compute_s
    burstiness = min(burstiness, shown) if burstiness >= _NOTABLE_BURSTINESS else 1.0
    limit = profile.max_batch_size or _reached_limit(evidence)

    def replica_with(slope_s: float) -> Replica:
        alpha_s, beta_s = _anchor(slope_s, heaviest, instances, burstiness, limit)
        if profile.fixed and profile.alpha_s is not None and profile.beta_s is not None:
            alpha_s, beta_s = profile.alpha_s, profile.beta_s
        return Replica(alpha_s, beta_s, limit or UNLIMITED_BATCH, instances, heaviest.items_per_request, burstiness)

    best, weakest, strongest = map(replica_with, (line.alpha_s, line.greatest_alpha_s, line.least_alpha_s))
    expected_s = _queue_s(best, heaviest)
    is_saturated = heaviest.batches * heaviest.mean_compute_s / heaviest.duration_s >= 0.8 * instances
    if limit is None:
        least_limit = max(math.ceil(evidence.largest_batch - 1e-6), heaviest.items / heaviest.batches)
        # On a replica with time to spare, added waiting is the batcher's delay and says nothing of the limit.
        added_s = max(0.0, heaviest.mean_queue_s - expected_s) if is_saturated else 0.0
        error_s = queue_error_share(heaviest, instances) * min(expected_s, heaviest.mean_compute_s)
        weakest = _limited_to_add(weakest, heaviest, least_limit, added_s + error_s)
        if added_s > error_s:
            strongest = _limited_to_add(strongest, heaviest, weakest.max_batch, added_s - error_s)
    if profile.instances is None and heaviest.mean_queue_s < 0.7 * expected_s:
        strongest = replace(strongest, instances=instances + 1)

    delay_s = profile.max_queue_delay_s
    if delay_s is None:
        # The first request of a batch waits out the whole delay, and the others half of it.
        batch = heaviest.requests_per_batch
        unexplained_s = heaviest.mean_queue_s - _queue_s(weakest, heaviest)
        delay_s = 0.0 if is_saturated else unexplained_s * 2 * batch / (batch + 1)
    extra_s = heaviest.mean_overhead_s + _delay_cost_s(delay_s, heaviest.mean_compute_s)
    return Reading(replace(weakest, extra_s=extra_s), replace(strongest, extra_s=extra_s), best.alpha_s, best.beta_s)


def queue_error_share(level: Level, instances: int) -> float:
    """How far a level's queue time may be from the model's by chance, or by the model's own error."""
    return (0.04 if instances == 1 else 0.15) + 1 / math.sqrt(level.batches)


def _delay_cost_s(delay_s: float, batch_s: float) -> float:
    # The delay runs while a request waits for the running batch anyway.
    return max(0.0, delay_s - batch_s)


def _reached_limit(evidence: Evidence) -> int | None:
    if evidence.backlog_batches < _ENOUGH_BACKLOG_BATCHES:
        return None
    return math.ceil(max(evidence.largest_batch, evidence.backlog_items / evidence.backlog_batches) - 0.05)


def _anchor(slope_s: float, level: Level, instances: int, burstiness: float, limit: int | None) -> tuple[float, float]:
    """Alpha and beta for a slope of the fit, passing through the level's own compute time."""
    requests = size_biased_batch(level.requests_per_batch, instances) + burstiness - 1
    batch = max(level.items_per_request, min(requests * level.items_per_request, limit or math.inf))
    alpha_s = min(slope_s / (1 + stagger(instances)), level.mean_compute_s / batch)
    return alpha_s, max(0.0, level.mean_compute_s - alpha_s * batch)


def _count_instances(line: Line, level: Level) -> int:
    """The fewest instances that can have run the level's batches in its time."""
    for instances in range(1, _MOST_INSTANCES):
        alpha_s, beta_s = _anchor(line.alpha_s, level, instances, 1.0, None)
        if (alpha_s * level.items + beta_s * level.batches) / level.duration_s <= instances + 0.25:
            return instances
    return _MOST_INSTANCES


def _queue_s(replica: Replica, level: Level) -> float:
    point = operating_point(replica, level.items_per_s)
    return math.inf if point is None else point.mean_queue_s


def _limited_to_add(replica: Replica, level: Level, least_limit: float, added_s: float) -> Replica:
    """The replica with the batch limit that would add this much queue time at the level's load."""
    wanted_s = _queue_s(replica, level) + added_s

    def waits_longer(limit: float) -> bool:
        return _queue_s(replace(replica, max_batch=limit), level) > wanted_s

    low, high = least_limit, 4 * least_limit + 4 * replica.items_per_request * replica.burstiness
    # Where batches have hardly ever held two requests, the model may not batch at all.
    if level.requests_per_batch < 1.02 or not waits_longer(low):
        return replace(replica, max_batch=low)
    for _ in range(7):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if waits_longer(middle) else (low, middle)
    return replace(replica, max_batch=low)
