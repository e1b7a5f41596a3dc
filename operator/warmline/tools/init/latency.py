"""How long requests take now, and an objective that would leave them room."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from warmline.core.capacity.priors import FEWEST_SUMMARISED
from warmline.core.latency import summarised_requests
from warmline.core.observation import PodLoad
from warmline.core.quantiles import miss_share_at
from warmline.core.token_load import Histogram

# Batches grow with the load, so an objective at today's latency would allow no more load than today's.
_ROOM = 1.5
# A batching server's p99 is up to about twice its mean, while it keeps up.
_TAIL_OVER_MEAN = 2.0
_ROUND_STEPS = (1, 1.5, 2, 3, 4, 5, 6, 8, 10)
_SHORTEST_S, _LONGEST_S = 0.001, 3600.0
_MOST_SUMMARIES = 2000


@dataclass(frozen=True, slots=True)
class Latency:
    mean_s: float
    # At the SLO's percentile. None if the series do not show it.
    tail_s: float | None = None
    tail_percentile: float | None = None
    # A histogram's. Attainment is exact for an objective that is one of them.
    bounds_s: tuple[float, ...] = ()
    # The two between which the percentile lies.
    bucket_s: tuple[float, float] | None = None

    @property
    def least_s(self) -> float:
        """An objective under this is missed."""
        return self.bucket_s[0] if self.bucket_s else self.tail_s or self.mean_s

    @property
    def guess_s(self) -> float:
        wanted_s = max(_SHORTEST_S, _ROOM * (self.tail_s or _TAIL_OVER_MEAN * self.mean_s))
        decade_s = 10.0 ** math.floor(math.log10(wanted_s))
        round_s = (round(step * decade_s, 6) for step in _ROUND_STEPS)
        near_bounds_s = (bound_s for bound_s in self.bounds_s if bound_s <= 2 * wanted_s)
        return min(_LONGEST_S, next(each for each in (*near_bounds_s, *round_s) if each >= wanted_s * (1 - 1e-9)))


def present_latency(loads: Sequence[PodLoad], percentile: float) -> dict[str, Latency]:
    """By the names of a policy's objectives. One that no request has timed is left out."""
    tokens = [load.tokens for load in loads if load.tokens is not None]
    found = {
        "latency": _of_histograms([each.end_to_end for each in loads], percentile) or _of_loads(loads, percentile),
        "timeToFirstToken": _of_histograms([each.first_token for each in tokens], percentile),
        "timePerOutputToken": _of_histograms([each.per_output_token for each in tokens], percentile),
    }
    return {name: latency for name, latency in found.items() if latency is not None}


def _of_loads(loads: Sequence[PodLoad], percentile: float) -> Latency | None:
    loads = [load for load in loads if load.requests > 0]
    if not (requests := sum(load.requests for load in loads)):
        return None
    mean_s = sum(load.requests * load.mean_latency_s for load in loads) / requests
    summarised, budget = [load for load in loads if load.latency_quantiles], 1 - percentile / 100
    # A summary leaves out the slowest requests of its minute. Among few, those are the very ones that count.
    fewest = max(FEWEST_SUMMARISED, 1 / budget)
    shown = [
        load
        for load in summarised
        if summarised_requests(load) >= fewest and load.latency_quantiles[-1][0] >= 1 - budget - 1e-9
    ]
    if sum(load.requests for load in shown) <= 0.9 * sum(load.requests for load in summarised):
        return Latency(mean_s)
    # Quantiles cannot be added up, but the requests above a time can.
    shown = shown[:: math.ceil(len(shown) / _MOST_SUMMARIES)]
    low_s, high_s = 0.0, max(load.latency_quantiles[-1][1] for load in shown)
    for _ in range(20):
        middle_s = (low_s + high_s) / 2
        excess = sum(load.requests * (miss_share_at(load.latency_quantiles, middle_s) - budget) for load in shown)
        low_s, high_s = (middle_s, high_s) if excess > 0 else (low_s, middle_s)
    # Then the summaries have missed requests that the counters have, such as those of another pod.
    is_contradicted = percentile >= 90 and high_s < mean_s
    return Latency(mean_s) if is_contradicted else Latency(mean_s, high_s, percentile)


def _of_histograms(histograms: Sequence[Histogram | None], percentile: float) -> Latency | None:
    if not (timed := [each for each in histograms if each is not None and each.requests > 0]):
        return None
    mean_s = sum(each.total_s for each in timed) / sum(each.requests for each in timed)
    # Two releases may have different buckets.
    bounds_s = Counter(each.bounds_s for each in timed).most_common(1)[0][0]
    alike = [each for each in timed if each.bounds_s == bounds_s]
    rank, low_s, below = sum(each.requests for each in alike) * percentile / 100, 0.0, 0.0
    for index, high_s in enumerate(bounds_s):
        if (within := sum(each.within[index] for each in alike)) >= rank:
            tail_s = low_s + (high_s - low_s) * (rank - below) / (within - below)
            # A bucket's requests may all lie near its upper end, which the mean then shows.
            tail_s = max(tail_s, min(mean_s, high_s)) if percentile >= 90 else tail_s
            return Latency(mean_s, tail_s, percentile, bounds_s, (low_s, high_s))
        low_s, below = high_s, within
    return Latency(mean_s)
