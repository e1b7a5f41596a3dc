"""The compute times that were measured at each batch size, against which a pod's speed is judged."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from warmline.core.means import Means, added
from warmline.core.observation import PodLoad

# Fewer batches than this say too little of a load's queue time, so lighter loads are pooled with it.
ENOUGH_BATCHES = 200
# Two sizes this ratio apart give a slope.
_DISTINCT_BATCH = 1.15
# A batch smaller than any that was seen takes at least this share of the smallest one's time.
_LEAST_TIME_SHARE = 0.6


class Timings(NamedTuple):
    # (items a batch, a sample's mean compute time at slowness 1) in rising order, and the range of their loads.
    times_s: tuple[tuple[float, float], ...]
    loads: tuple[float, float]
    # Of the pods that they were measured on.
    own_slowness: float = 1.0

    def slowness(self, load: PodLoad, known: float | None, alpha_s: float, item_s: float) -> tuple[float, float] | None:
        """The slowness that a sample shows, and how many timings it is worth. None if it says nothing."""
        if min(load.requests, load.batches) < 1 or load.mean_compute_s < 1e-6:
            return None
        batch, times_s = max(1.0, load.items / load.batches), self.times_s
        index = bisect_left(times_s, (batch, 0.0))
        if 0 < index < len(times_s):
            (low, low_s), (high, high_s) = times_s[index - 1], times_s[index]
            return load.mean_compute_s / (low_s + (high_s - low_s) * (batch - low) / (high - low)), load.batches
        edge, edge_s = times_s[min(index, len(times_s) - 1)]
        # Beyond the batches that were seen, the time lies between a flat one and one in proportion to the batch.
        shortest_s, longest_s = sorted((edge_s, edge_s * batch / edge))
        # A new batch size can come from a new load. At a known load, it can come only from a change of speed. Small
        # batches are not put down to the load on a pod of another speed, since an underestimated speed also makes them
        # look small.
        if known and (batch > edge or known == self.own_slowness):
            is_new_load = not self.loads[0] / 1.05 <= load.items / load.duration_s * known <= self.loads[1] * 1.05
            if is_new_load and longest_s > 1.1 * shortest_s and shortest_s <= load.mean_compute_s / known <= longest_s:
                return None
        if batch > edge:
            expected_s = edge_s + max(alpha_s, item_s) * (batch - edge)
        else:
            slopes_s = ((time_s - edge_s) / (size - edge) for size, time_s in times_s if size > _DISTINCT_BATCH * edge)
            slope_s = min(alpha_s, next(slopes_s, alpha_s))
            expected_s = max(_LEAST_TIME_SHARE * edge_s, edge_s - slope_s * (edge - batch))
        # The further the line is extended, the less a timing says.
        weight = load.batches / (1 + (2 * math.log(batch / edge)) ** 2)
        return load.mean_compute_s / min(longest_s, max(shortest_s, expected_s)), weight


def timings_of(levels: Sequence[Means], own_slowness: float = 1.0) -> Timings:
    """`levels` are by rising load."""
    pools = pooled(levels)
    times_s = {round(pool.items_per_batch, 2): pool.time / pool.batches for pool in pools}
    return Timings(tuple(sorted(times_s.items())), (levels[0].items_per_s, pools[-1].items_per_s), own_slowness)


def pooled(levels: Sequence[Means]) -> list[Means]:
    """Neighbours are joined, from the heaviest down, until each pool has enough batches."""
    pools: list[Means] = []
    for means in reversed(levels):
        if pools and pools[-1].batches < ENOUGH_BATCHES:
            pools[-1] = added((pools[-1], means))
        else:
            pools.append(means)
    if len(pools) > 1 and pools[-1].batches < ENOUGH_BATCHES / 10:
        pools.pop()
    return pools[::-1]
