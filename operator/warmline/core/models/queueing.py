"""A closed-form model of one replica: a shared queue, a greedy batcher with a limit, and several instances.

A request waits for a running batch to end, perhaps for whole batches more if the queue is longer than the limit, and
then for its own batch. The queue at a dispatch is taken as Gaussian below the limit and exponential above it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

# The model treats the load as known and steady. The last tenth of the throughput is too sensitive for that.
MAX_UTILISATION = 0.9
# Stands for "no limit in sight" while keeping the arithmetic finite.
UNLIMITED_BATCH = 65_536
_MOST_CAPACITY_STEPS = 10


@dataclass(frozen=True, slots=True)
class Replica:
    """A batch of b items takes alpha_s x b + beta_s."""

    alpha_s: float
    beta_s: float
    max_batch: float = UNLIMITED_BATCH
    instances: int = 1
    # Items that arrive together: a request's, times the requests in a burst. Arrivals are otherwise Poisson.
    items_per_arrival: float = 1.0
    # How long the batcher waits for a batch to fill.
    delay_s: float = 0.0
    # Latency outside the model, such as the other steps of an ensemble.
    extra_s: float = 0.0

    @property
    def arrival_s(self) -> float:
        """What one arrival adds to a batch. One that is larger than the limit takes further batches."""
        further_batches = max(0.0, self.items_per_arrival / self.max_batch - 1)
        return self.alpha_s * self.items_per_arrival + self.beta_s * further_batches

    @property
    def least_latency_s(self) -> float:
        return self.arrival_s + self.beta_s + self.delay_s + self.extra_s

    @property
    def batch_limit_arrivals(self) -> float:
        return max(1.0, self.max_batch / self.items_per_arrival)

    @property
    def full_batch_s(self) -> float:
        return self.arrival_s * self.batch_limit_arrivals + self.beta_s

    @property
    def max_items_per_s(self) -> float:
        return self.instances * self.batch_limit_arrivals * self.items_per_arrival / self.full_batch_s


class OperatingPoint(NamedTuple):
    """A replica's steady state at one load below its greatest throughput."""

    replica: Replica
    batch_s: float
    # A request that waits sees two batches: the one that it waits for, and its own.
    two_batches_spread_s: float
    wait_probability: float
    # The share of requests left behind by a full batch, and the lower figure from which its far tail decays.
    overflow_probability: float
    tail_probability: float
    overflow_decay_per_s: float
    mean_queue_s: float
    mean_batch_items: float
    arrivals_per_s: float

    def miss_share(self, latency_s: float) -> float:
        """The share of requests that take longer than this."""
        if latency_s <= self.replica.least_latency_s:
            return 1.0
        limit_s = latency_s - self.replica.extra_s
        behind_batches = self._miss_behind_batches(limit_s)
        return max(behind_batches, self._miss_by_delay(limit_s)) if self.replica.delay_s else behind_batches

    def _miss_by_delay(self, limit_s: float) -> float:
        """A batch that waits out the delay gathers all that arrives meanwhile, and its first requests pay for both."""
        replica = self.replica
        if limit_s >= replica.delay_s + replica.full_batch_s:
            return 0.0
        gathered = self.arrivals_per_s * replica.delay_s
        spread_s = max(1e-6, replica.arrival_s * math.sqrt(gathered))
        z = (limit_s - replica.delay_s - replica.beta_s - replica.arrival_s * (1 + gathered)) / spread_s
        late_s = min(spread_s * _normal_excess(z), replica.delay_s + replica.full_batch_s - limit_s)
        return min(1.0, (_normal_tail(z) + self.arrivals_per_s * late_s) / (1 + gathered))

    def _miss_behind_batches(self, limit_s: float) -> float:
        longest_s = 2 * self.replica.full_batch_s
        if limit_s >= longest_s:
            beyond_s = limit_s - longest_s
            near = (self.overflow_probability - self.tail_probability) * math.exp(-6 * beyond_s / longest_s)
            return (self.tail_probability + near) * math.exp(-self.overflow_decay_per_s * beyond_s)
        spread_s = self.two_batches_spread_s
        z = (limit_s - 2 * self.batch_s) / spread_s
        too_long = _normal_tail(z)
        if too_long < 1e-12:
            return self.overflow_probability
        excess_s = spread_s * (_normal_excess(z) - _normal_excess((longest_s - 2 * self.batch_s) / spread_s))
        # The share of a batch's run in which an arrival is too early to make it.
        too_early = min(1.0, max(0.0, excess_s / too_long / self.batch_s))
        lockstep = self.wait_probability * too_long * too_early
        staggered = lockstep * too_early ** (self.replica.instances - 1)
        # The fuller the batches, the less it helps that instances end at different moments.
        queued = self.overflow_probability * math.exp(min(30.0, self.overflow_decay_per_s * excess_s))
        return min(1.0, max(staggered + self.overflow_probability, min(lockstep, queued)))

    def latency_at_s(self, miss_share: float) -> float:
        """The latency that this share of requests exceeds."""
        low, high = self.replica.least_latency_s, 2 * self.replica.full_batch_s + self.replica.extra_s
        if self.overflow_probability > miss_share:
            low, high = high, high + math.log(self.overflow_probability / miss_share) / self.overflow_decay_per_s
        else:
            high = min(high, self.replica.extra_s + 2 * self.batch_s + 5 * self.two_batches_spread_s)
        if self.replica.delay_s:
            high = max(high, self.replica.extra_s + self.replica.delay_s + min(self.replica.full_batch_s, 2 * low))
        for _ in range(8):
            middle = (low + high) / 2
            low, high = (middle, high) if self.miss_share(middle) > miss_share else (low, middle)
        return high


def operating_point(replica: Replica, items_per_s: float) -> OperatingPoint | None:
    """None where the load is beyond the replica's throughput."""
    instances, limit, arrival_s = replica.instances, replica.batch_limit_arrivals, replica.arrival_s
    full_batch_s = arrival_s * limit + replica.beta_s
    utilisation = max(items_per_s / replica.items_per_arrival * full_batch_s / (instances * limit), 1e-9)
    if utilisation >= 0.999:
        return None
    instance_rate = utilisation * limit / full_batch_s
    feedback = instance_rate * arrival_s  # a long batch lets a long queue build up for the next

    arrivals = min(_arrivals_per_batch(instance_rate * replica.beta_s, feedback), utilisation * limit)
    batch = min(limit, arrivals + math.exp(-arrivals))
    batch_s = arrival_s * batch + replica.beta_s
    wait_probability = _all_busy_probability(instances, arrivals / batch)

    variance = arrivals / (1 - feedback**2)
    decay_per_arrival = _overflow_decay(utilisation)
    spread = math.sqrt(instances * variance)
    z = (instances * (limit - arrivals) + 0.5) / spread
    above = _normal_density(z) / (spread * decay_per_arrival)
    left_behind = above / (above + 1 - _normal_tail(z)) / decay_per_arrival
    tail_probability = left_behind / (instances * arrivals + 1 / decay_per_arrival)
    # Arrivals are left behind whole, which counts for most just past the limit.
    overflow_probability = left_behind * decay_per_arrival / -math.expm1(-decay_per_arrival) / arrivals
    rate = instance_rate * instances

    batch_variance = variance + stagger(instances) * arrivals**2
    own_batch = min(limit, size_biased_batch(batch, instances))
    own_batch_s = arrival_s * own_batch + replica.beta_s
    # An arrival is likelier to land in a long batch than in a short one.
    running_batch_s = min(full_batch_s, batch_s + arrival_s**2 * variance * wait_probability / batch_s)
    return OperatingPoint(
        replica=replica,
        batch_s=own_batch_s,
        two_batches_spread_s=max(1e-6, arrival_s * math.sqrt(2 * batch_variance * (1 + feedback / instances))),
        wait_probability=wait_probability,
        overflow_probability=min(1.0, overflow_probability if instances == 1 else tail_probability),
        tail_probability=min(1.0, tail_probability),
        overflow_decay_per_s=decay_per_arrival * rate,
        mean_queue_s=wait_probability * running_batch_s / (instances + 1) + left_behind / rate,
        arrivals_per_s=rate,
        mean_batch_items=batch * replica.items_per_arrival,
    )


def miss_share(replica: Replica, items_per_s: float, latency_s: float) -> float:
    point = operating_point(replica, items_per_s)
    return 1.0 if point is None else point.miss_share(latency_s)


def capacity_items_per_s(replica: Replica, latency_s: float, miss_budget: float) -> float:
    """The highest load at which no more than `miss_budget` of the requests take longer than `latency_s`."""

    def log_overspend(items_per_s: float) -> float:
        return math.log(max(miss_share(replica, items_per_s, latency_s), 1e-3 * miss_budget) / miss_budget)

    low = high = replica.max_items_per_s * MAX_UTILISATION
    least = min(high, miss_budget * replica.items_per_arrival / replica.least_latency_s)
    low_value = high_value = log_overspend(high)
    shrink = 0.8
    while low_value > 0:
        if low <= least:
            return least
        high, high_value, low, shrink = low, low_value, max(least, low * shrink), shrink**1.5
        low_value = log_overspend(low)
    # The logarithm of the miss share is nearly straight, so false position needs far fewer steps than bisection.
    for _ in range(_MOST_CAPACITY_STEPS):
        if high - low <= 0.002 * low or low_value > -0.01:
            break
        middle = low + (high - low) * min(0.9, max(0.1, low_value / (low_value - high_value)))
        value = log_overspend(middle)
        if abs(value) < 0.02:
            return middle
        low, low_value, high, high_value = (
            (low, low_value, middle, value) if value > 0 else (middle, value, high, high_value)
        )
    return low


def size_biased_batch(mean_batch: float, instances: int) -> float:
    """The batch that the average request is in, from the average batch; both in arrivals.

    Servers charge a batch's time to each request in it, so their mean compute time belongs to this larger batch.
    """
    if mean_batch <= 1:
        return 1.0
    # Inverts mean = arrivals + exp(-arrivals), for batches of max(1, Poisson(arrivals)).
    arrivals = min(mean_batch, math.sqrt(2 * (mean_batch - 1)) + mean_batch - 1)
    for _ in range(2):
        arrivals -= (arrivals + math.exp(-arrivals) - mean_batch) / -math.expm1(-arrivals)
    return 1 + (1 + stagger(instances)) * arrivals**2 / mean_batch


def stagger(instances: int) -> float:
    """The squared coefficient of variation of the gaps between dispatches, with instances at random phases."""
    return (instances - 1) / (instances + 1)


def _arrivals_per_batch(arrivals_in_beta: float, feedback: float) -> float:
    """Solves x = arrivals_in_beta + feedback x (x + exp(-x)) by Newton's method."""
    arrivals = arrivals_in_beta + feedback
    for _ in range(4):
        idle = feedback * math.exp(-arrivals)
        arrivals += (arrivals_in_beta + idle - (1 - feedback) * arrivals) / (1 - feedback + idle)
    return max(arrivals, 1e-12)


def _all_busy_probability(instances: int, busy_share: float) -> float:
    """Erlang's C formula."""
    blocked = 1.0
    for count in range(1, instances + 1):
        blocked = instances * busy_share * blocked / (count + instances * busy_share * blocked)
    return blocked / (1 - busy_share * (1 - blocked))


def _overflow_decay(utilisation: float) -> float:
    """Solves utilisation x (exp(x) - 1) = x, the rate at which long Poisson queues get rarer."""
    slack = -math.log(utilisation)
    return slack + math.log1p(slack + slack**2 / (6 + 12 * slack))


def _normal_density(z: float) -> float:
    return math.exp(-z * z / 2) / math.sqrt(2 * math.pi)


def _normal_tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


def _normal_excess(z: float) -> float:
    return _normal_density(z) - z * _normal_tail(z)
