"""Estimates the latency's tail from a batch server's means, for pods that serve no summaries.

A request waits for the running batch to end, then behind any requests that full batches left over, then for its own
batch. The counters give the mean of each part, so an error in the model changes only the shape of the tail.
"""

import math
from typing import NamedTuple

import numpy as np

from warmline.core.means import Means
from warmline.core.models.model import Floats

# The queue that batches leave over is a random walk that stops at zero. These are its mean, in standard deviations of
# a step, for each amount of spare room in a batch, in the same unit.
_SPARE_ROOM = np.array([3.5, 3.0, 2.5, 2.0, 1.5, 1.25, 1.0, 0.75, 0.5, 0.3, 0.2, 0.1, 0.03])
_LOG_LEFT_OVER = np.log([5.8e-5, 3.8e-4, 0.00204, 0.009, 0.0335, 0.0647, 0.126, 0.254, 0.532, 1.156, 1.97, 4.44, 16.1])
# Chance and the model's own error, as shares of the mean wait. The first is divided by the root of the batches seen.
_CHANCE_ERROR, _MODEL_ERROR = 0.7, 0.005
# A wait for the running batch is uniform, so its mean is this many standard deviations. More than that is a set delay.
_UNIFORM_MEAN_DEVIATIONS = 1.75
# The constants below were fitted to simulated servers with known tails.
# A batch inherits at most this share of the last one's extra time, since the limit cuts long runs short.
_MOST_FEEDBACK = 0.65
# Waits behind left-over requests are this much longer than the random walk has them, and more so with feedback.
_OVERFLOW_SCALE, _FEEDBACK_POWER = 1.15, 0.7
# Without batching, they are at most this multiple of the mean wait of those who wait.
_LONGEST_OVER_MEAN = 1.6
# Feedback ties successive batches together, so the spread between samples overstates that of one batch.
_SPREAD_POWER = 1.15
# Several instances are taken to run in step for this share of the time.
_IN_STEP_SHARE = 0.3
# The overflow that the batch limit predicts weighs as much as this many measured batches.
_PRIOR_BATCHES = 60
# A limit that leaves no trace in the waits is taken to be this much further off than any that would.
_HIDDEN_LIMIT_RATIO = 1.3
# Below this many requests a batch, the server may not batch at all.
LEAST_BATCHING = 1.02
# The more that batch times vary, the less is known of their tail. Times are taken to be longer by these factors, at
# these standard deviations over the mean.
_DEVIATIONS, _CAUTIONS = (0.15, 0.35), (1.0, 1.1)
_POINTS = 160
_Z = np.linspace(-6, 6, 241)
_NORMAL_CDF = np.array([math.erfc(-z / math.sqrt(2)) / 2 for z in _Z])
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


class Batcher(NamedTuple):
    """What is known of a replica at all loads. Sizes are in items."""

    alpha_s: float = 0.0
    instances: int = 1
    # The variance over the mean of the requests that reach a pod: 1 for Poisson arrivals, more for bursts.
    burstiness: float = 1.0
    # The batch limit, if it has been declared or reached.
    max_batch: float | None = None
    # What the balancer adds to the wait for the running batch, in cycles.
    balancer_wait: float = 0.0


class Queue(NamedTuple):
    """One replica's steady state at one load."""

    # An instance's time from one batch to the next, with any idle time between them, and the part that it computes.
    cycle_s: float
    compute_s: float
    # The standard deviation of a batch's time: from its size, and from all else, such as the size of its inputs.
    size_deviation_s: float
    other_deviation_s: float
    # The share of a change in one batch's time that the next batch inherits, as more requests gather for it.
    feedback: float
    wait_share: float
    # The mean wait behind left-over requests, over all requests; and over those that have such a wait.
    overflow_s: float
    overflow_scale_s: float
    # The batcher's delay, and time outside the queue and the model.
    fixed_s: float
    batch: float
    # Three estimates of the batch limit: the one that explains the overflow; the lowest that noise could have hidden;
    # and the one if as much of the overflow as possible is noise.
    limit: float
    least_limit: float
    likely_limit: float


def read_queue(means: Means, batcher: Batcher) -> Queue:
    instances, compute_s, wait_s = batcher.instances, means.mean_compute_s, means.mean_queue_s
    size = max(1.0, means.items / means.requests)
    rate, batch, item_s = means.requests / means.duration_s, means.items_per_batch / size, batcher.alpha_s * size
    delay_s = 0.0
    if means.busy_instances < 0.8 * instances and means.samples >= 8:
        delay_s = max(
            0.0, wait_s - _UNIFORM_MEAN_DEVIATIONS * math.sqrt(means.queue_variance) * (1 + 2 / means.samples**0.5)
        )
        # A delay gathers the requests that arrive meanwhile. Regular bursts give steady waits too, but no batches.
        delay_s = min(delay_s, 1.5 * (max(0.0, batch - 1) + 2 / means.batches) / rate)
    wait_s -= delay_s
    feedback = min(_MOST_FEEDBACK, rate * item_s / instances)
    other_s = math.sqrt(means.compute_spread) * compute_s * (1 - feedback) ** _SPREAD_POWER
    burst = requests_a_burst(means, batcher.burstiness)
    gathered = burst * _gathered(max(1.0, (batch - rate * delay_s) / burst))
    size_variance = max(batcher.burstiness, 0.3) * gathered * -math.expm1(-gathered / burst) / (1 - feedback**2)
    # A server charges a batch's time to each request in it, so its mean leans toward the large batches.
    mean_compute_s = max(compute_s / 2, compute_s - item_s * size_variance / batch)
    # Once batches fill, the arrivals that they gather give the cycle itself.
    shortest_s = compute_s / 2 if gathered > 1 else mean_compute_s
    cycle_s = max(shortest_s, min(instances * gathered / rate, mean_compute_s + 2 * wait_s))
    size_s, other_s = item_s * math.sqrt(size_variance), other_s / math.sqrt(1 - feedback**2)

    wait_share = all_busy_share(instances, min(0.999, rate * cycle_s / batch / instances))
    running_s = (cycle_s + (size_s**2 + other_s**2) / cycle_s) / (instances + 1)
    running_s += batcher.balancer_wait * cycle_s
    overflow_s = max(0.0, wait_s - wait_share * running_s)
    error_s = (
        wait_s * (_MODEL_ERROR + _CHANCE_ERROR / math.sqrt(means.batches)) + running_s * wait_share / means.batches
    )
    arrivals = rate * cycle_s
    step = math.sqrt(max(batcher.burstiness, 0.3) * arrivals + (rate * other_s) ** 2)
    expected_s = 0.0
    if batch < LEAST_BATCHING:
        # The textbook wait of a server that does not batch.
        utilisation = min(0.9, rate * cycle_s / instances)
        expected_s = running_s * wait_share * utilisation / (1 - utilisation) * min(1.0, batcher.burstiness)
    measured_s, trust = overflow_s, means.batches / (means.batches + _PRIOR_BATCHES)
    overflow_s = trust * measured_s + (1 - trust) * expected_s
    # Instances tend to start their batches together, so a request waits longer for one to end, as if there were fewer.
    sure_s = overflow_s - 2 * error_s - _IN_STEP_SHARE * running_s * wait_share * (instances - 1) / 2 * (batch > 2)
    overflows_s = np.array([overflow_s, max(measured_s, overflow_s) + error_s, sure_s])
    rooms = np.interp(np.log(np.maximum(rate * overflows_s / step, 1e-9)), _LOG_LEFT_OVER, _SPARE_ROOM).tolist()
    # Even arrivals probe no batch much larger than the usual one, so they show less of what the server can do.
    probed = math.sqrt(max(batcher.burstiness, 0.1) / max(batcher.burstiness, 0.3))
    spare = rooms[0] * step, rooms[1] * step * probed, rooms[2] * step / math.sqrt(1 - feedback**2)
    limit, least_limit, likely_limit = (max(batch, (arrivals + each) / instances) * size for each in spare)
    if sure_s <= 0:
        likely_limit *= _HIDDEN_LIMIT_RATIO
    scale_s = _OVERFLOW_SCALE * step / (2 * rooms[0] * (1 - feedback) ** _FEEDBACK_POWER) / rate
    if batch < LEAST_BATCHING:
        # At a light load, requests that come one by one seldom pile up as far as a random walk would.
        slack = -math.log(min(0.99, max(1e-3, arrivals / instances)))
        lightness = min(1.0, -2 * math.expm1(-slack) / (slack + math.log1p(slack)) + means.compute_spread)
        scale_s = min(scale_s, _LONGEST_OVER_MEAN * lightness * (running_s + overflow_s / max(wait_share, 1e-3)))
    return Queue(
        cycle_s=cycle_s,
        compute_s=compute_s,
        size_deviation_s=size_s,
        other_deviation_s=other_s,
        feedback=feedback,
        wait_share=min(wait_share, wait_s / running_s + 1 - trust),
        overflow_s=overflow_s,
        overflow_scale_s=max(overflow_s, scale_s, 1e-9),
        fixed_s=delay_s + means.overhead_s / means.requests,
        batch=batch * size,
        limit=min(limit, batcher.max_batch or limit),
        least_limit=least_limit,
        likely_limit=likely_limit,
    )


def filling_cycle_s(means: Means, batcher: Batcher) -> float:
    """The time in which a batch's requests arrive."""
    burst = requests_a_burst(means, batcher.burstiness)
    gathered = burst * _gathered(max(1.0, means.requests / means.batches / burst))
    return batcher.instances * gathered * means.duration_s / means.requests


def requests_a_burst(means: Means, burstiness: float) -> float:
    """How many requests arrive together and share a batch. A burstiness near 1 is treated as random arrivals."""
    return max(1.0, min(burstiness, means.requests / means.batches)) if burstiness > 1.75 else 1.0


def shares_above(queue: Queue, batcher: Batcher, times_s: Floats, is_cautious: bool = True) -> Floats:
    """The share of requests that take longer than each of these rising times."""
    longest_s = 5 * (queue.cycle_s + queue.compute_s) + 12 * (queue.overflow_scale_s + queue.other_deviation_s)
    grid_s = np.linspace(0.0, min(times_s[-1], longest_s), _POINTS)
    to_full_s = batcher.alpha_s * max(0.0, queue.limit - queue.batch)
    deviation_s = math.hypot(queue.size_deviation_s, queue.other_deviation_s)
    overflow_share = queue.overflow_s / queue.overflow_scale_s
    # The running batch. A request is likelier to arrive during a long one.
    sigma = math.sqrt(math.log1p((deviation_s / queue.cycle_s) ** 2))
    running_s = queue.cycle_s * np.exp(sigma * _NODES + sigma**2 / 2)
    left = _WEIGHTS @ np.maximum(0.0, 1 - grid_s / running_s[:, None]) ** batcher.instances
    left = left ** (1 / (1 + 8 * batcher.balancer_wait))
    waits = max(0.0, queue.wait_share - overflow_share) * left
    # A long wait means a long batch before, and so a large batch of one's own.
    own_s = math.hypot(queue.size_deviation_s * math.sqrt(1 + queue.feedback), queue.other_deviation_s)
    full_s = (queue.cycle_s + 2 * queue.other_deviation_s**2 / queue.cycle_s + to_full_s) * 2 / (batcher.instances + 1)
    scale_s = queue.overflow_scale_s
    within = np.minimum(grid_s, full_s)
    behind = 1 - within / full_s + scale_s / full_s * np.exp((within - grid_s) / scale_s) * -np.expm1(-within / scale_s)
    above = _after_compute((1 - overflow_share), waits, queue.compute_s, own_s, grid_s) + _after_compute(
        overflow_share, overflow_share * behind, queue.compute_s + to_full_s, queue.other_deviation_s, grid_s
    )
    caution = float(np.interp(deviation_s / queue.compute_s, _DEVIATIONS, _CAUTIONS)) if is_cautious else 1.0
    shares: Floats = np.exp(np.interp(times_s / caution - queue.fixed_s, grid_s, np.log(np.clip(above, 1e-9, 1.0))))
    return shares


def _after_compute(share: float, waits: Floats, mean_s: float, deviation_s: float, grid_s: Floats) -> Floats:
    """Adds a log-normal compute time to the waits of this share of the requests. Both are shares above each time."""
    sigma = math.sqrt(math.log1p((max(deviation_s, grid_s[1] / 2) / mean_s) ** 2))
    done = np.interp((np.log((grid_s + grid_s[1] / 2) / mean_s) + sigma**2 / 2) / sigma, _Z, _NORMAL_CDF)
    ending = done.copy()
    ending[1:] -= done[:-1]
    above: Floats = share * (1 - done) + np.convolve(ending, waits)[:_POINTS]
    return above


def _gathered(mean_batch: float) -> float:
    """The arrivals during one batch. A batch has those, or one that came later: mean = arrivals + exp(-arrivals)."""
    arrivals = min(mean_batch, math.sqrt(2 * (mean_batch - 1)) + mean_batch - 1)
    for _ in range(3 if arrivals > 1e-4 else 0):
        arrivals -= (arrivals + math.exp(-arrivals) - mean_batch) / -math.expm1(-arrivals)
    return arrivals


def all_busy_share(instances: int, busy_share: float) -> float:
    """Erlang's C formula."""
    blocked = 1.0
    for count in range(1, instances + 1):
        blocked = instances * busy_share * blocked / (count + instances * busy_share * blocked)
    return blocked / (1 - busy_share * (1 - blocked))
