"""What Triton's counters say under load: each batch's time, the time between batches, and the throughput."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from warmline.tools.profile.format import Batching, Point
from warmline.tools.profile.live.ramp import Window
from warmline.tools.serving.statistics import Counters

# Neighbouring sizes share a point of the table until its mean is known to about this share.
_PRECISION = 0.025
_FEWEST_BATCHES, _ENOUGH_BATCHES = 5, 60
# With a mean batch of this size, the queue is hardly ever empty when a batch ends.
_BUSY_BATCH = 3.0

# The load's clock, and the counters then.
Reading = tuple[float, Counters]
# For each batch size: how many such batches ran between two readings, and their mean time.
_Times = dict[int, list[tuple[int, float]]]


class Throughput(NamedTuple):
    items_per_s: float
    batches_per_s: float
    # How many instances ran a batch, on average.
    busy: float

    @property
    def batch_size(self) -> float | None:
        return self.items_per_s / self.batches_per_s if self.batches_per_s else None


def throughput_in(readings: Sequence[Reading], window: Window) -> Throughput:
    """Slopes through all the readings, since the first and the last alone would be up to a batch off."""
    inside = [(at_s, each) for at_s, each in readings if window.from_s <= at_s <= window.to_s]
    totals = [
        (sum(size * count for size, count in each.batches.items()), each.batches.total(), each.batch_ns.total() / 1e9)
        for _, each in inside
    ]
    if len(set(totals)) < 2:
        return Throughput(0.0, 0.0, 0.0)
    return Throughput(*np.polyfit([at_s for at_s, _ in inside], totals, 1)[0].tolist())


def gaps_in(readings: Sequence[Reading], windows: Sequence[Window], batching: Batching) -> tuple[float, float]:
    """The idle time after a batch: a fixed part, and a share of the batch's time. The last window is an overload."""
    instances, (*lighter, full) = batching.instances or 1, (throughput_in(readings, each) for each in windows)
    full_s, full_gap_s = full.busy / full.batches_per_s, max(0.0, instances - full.busy) / full.batches_per_s
    # Sending the answers takes longer for a larger batch. A lighter load shows that, if its one instance never waited.
    light = next((each for each in lighter if (each.batch_size or 0) >= _BUSY_BATCH), None)
    if light is None or instances > 1:
        return full_gap_s, 0.0
    light_s = light.busy / light.batches_per_s
    if light_s > 0.8 * full_s or (batching.max_queue_delay_s or 0) > light_s / 2:
        return full_gap_s, 0.0
    # With random arrivals, the queue is empty after this share of the batches, and the next request is waited for.
    empty_s = math.exp(-(light.batch_size or 0)) / light.items_per_s
    light_gap_s = (1 - light.busy) / light.batches_per_s - empty_s
    share = min(max(0.0, (full_gap_s - light_gap_s) / (full_s - light_s)), full_gap_s / full_s)
    return max(0.0, full_gap_s - share * full_s), share


def table_under_load(readings: Sequence[Reading], idle: Sequence[Point]) -> list[Point]:
    """Sizes that the load did not form keep their idle times, brought in line with the nearest size that it did."""
    times: _Times = defaultdict(list)
    for (_, earlier), (_, later) in pairwise(readings):
        gained = later.since(earlier)
        for size, count in gained.batches.items():
            times[max(size, 1)].append((count, max(gained.batch_ns[size] / count / 1e9, 1e-9)))
    enough = min(max(_FEWEST_BATCHES, (_spread(times, list(times)) / _PRECISION) ** 2), _ENOUGH_BATCHES)
    groups: list[list[int]] = [[]]
    for size in sorted(times, reverse=True):
        if _count(times, groups[-1]) >= enough:
            groups.append([])
        groups[-1].append(size)
    points = [_point(times, sizes) for sizes in reversed(groups)]
    first, last = points[0], points[-1]
    idle_s = np.interp(last.batch_size, [each.batch_size for each in idle], [each.latency_s for each in idle])
    stretch = max(1.0, last.latency_s / float(idle_s))
    below = [(each, min(each.latency_s, first.latency_s)) for each in idle if each.batch_size < first.batch_size - 0.5]
    above = [(each, stretch * each.latency_s) for each in idle if each.batch_size > last.batch_size + 0.5]
    return points + [Point(batch_size=each.batch_size, latency_s=time_s) for each, time_s in below + above]


def _count(times: _Times, sizes: Sequence[int]) -> int:
    return sum(count for size in sizes for count, _ in times[size])


def _mean_s(times: _Times, sizes: Sequence[int]) -> float:
    return sum(count * time_s for size in sizes for count, time_s in times[size]) / _count(times, sizes)


def _spread(times: _Times, sizes: Sequence[int]) -> float:
    """Of one batch's time, as a share of its size's mean. A mean of n batches has an nth of their variance."""
    means_s = {size: _mean_s(times, [size]) for size in sizes}
    squares = sum(count * (time_s / means_s[size] - 1) ** 2 for size in sizes for count, time_s in times[size])
    return math.sqrt(squares / max(1, sum(len(times[size]) - 1 for size in sizes)))


def _point(times: _Times, sizes: Sequence[int]) -> Point:
    size = sum(size * _count(times, [size]) for size in sizes) / _count(times, sizes)
    time_s, spread = _mean_s(times, sizes), _spread(times, sizes)
    return Point(batch_size=round(size, 2), latency_s=time_s, spread_s=spread * time_s or None)
