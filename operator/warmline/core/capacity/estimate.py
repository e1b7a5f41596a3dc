"""Turns a reading into a range of rates, corrected by the queue time and the latency tail that were really seen."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from warmline.api.spec import Slo
from warmline.core.capacity.levels import Levels
from warmline.core.capacity.queueing import Replica, capacity_items_per_s, miss_share, operating_point
from warmline.core.capacity.reading import ENOUGH_BATCHES, Reading, queue_error_share

# Where the SLO cannot be met, replicas are sized for this multiple of the least latency.
_RELAXED_LATENCY = 3.0
# Loads far above the capacity say little about the latency at it.
_RELEVANT_LOAD = 1.15
# A tail that load does not cause would otherwise shrink capacity without end.
_LEAST_CORRECTED_SHARE = 0.4
# How far past the cautious rate a fleet is run to learn more: one replica's worth, within these bounds.
_SHORTEST_REACH, _LONGEST_REACH = 1.1, 1.25

Source = Literal["Learned", "Policy", "PreviousFit"]


@dataclass(frozen=True, slots=True)
class Capacity:
    low_items_per_s: float
    high_items_per_s: float
    source: Source
    reading: Reading
    items_per_request: float
    least_latency_s: float
    # The SLO's latency, unless no count of replicas can meet it.
    sized_for_latency_s: float

    def working_items_per_s(self, demand_items_per_s: float) -> float:
        """The rate to size by. Running a bounded step past what is proven is what narrows the range."""
        replicas = demand_items_per_s / self.low_items_per_s
        reach = min(_LONGEST_REACH, max(_SHORTEST_REACH, replicas / max(replicas - 1, 1e-9)))
        return min(self.low_items_per_s * reach, math.sqrt(self.low_items_per_s * self.high_items_per_s))

    def miss_share(self, items_per_s: float, latency_s: float) -> float:
        weak, strong = (
            miss_share(replace(replica, items_per_request=self.items_per_request), items_per_s, latency_s)
            for replica in (self.reading.weakest, self.reading.strongest)
        )
        return (weak + strong) / 2


def miss_budget(slo: Slo) -> float:
    return 1 - slo.percentile / 100


def estimate_capacity(reading: Reading, source: Source, levels: Levels, slo: Slo, items_per_request: float) -> Capacity:
    weakest, strongest = (
        replace(replica, items_per_request=items_per_request) for replica in (reading.weakest, reading.strongest)
    )
    least_latency_s = reading.alpha_s * items_per_request + reading.beta_s + weakest.extra_s
    latency_s = slo.latency_s if least_latency_s < slo.latency_s else _RELAXED_LATENCY * least_latency_s
    low = _corrected_rate(weakest, levels, latency_s, miss_budget(slo))
    high = low if strongest == weakest else _corrected_rate(strongest, levels, latency_s, miss_budget(slo))
    low = max(min(low, high), _proven_rate(levels, latency_s, miss_budget(slo), items_per_request))
    return Capacity(low, max(low, high), source, reading, items_per_request, least_latency_s, latency_s)


def _corrected_rate(replica: Replica, levels: Levels, latency_s: float, budget: float) -> float:
    modelled = capacity_items_per_s(replica, latency_s, budget)
    ceiling = _RELEVANT_LOAD * modelled
    with_tail = levels.highest(ENOUGH_BATCHES, up_to_items_per_s=ceiling, tails=True)
    level = with_tail or levels.highest(ENOUGH_BATCHES, up_to_items_per_s=ceiling)
    if level is None:
        return modelled
    point = operating_point(replace(replica, items_per_request=level.items_per_request), level.items_per_s)
    if point is None:
        return modelled
    if with_tail:
        corrected_s = latency_s * point.latency_at_s(budget) / level.tail_s
    else:
        added_s = level.mean_queue_s - point.mean_queue_s * (1 + queue_error_share(level, replica.instances))
        if added_s <= 0 or level.batches * level.mean_compute_s < 0.8 * replica.instances * level.duration_s:
            return modelled
        # The mean hides how the waiting is spread. The tail gets about twice as much.
        corrected_s = latency_s - 2 * added_s
    return max(_LEAST_CORRECTED_SHARE * modelled, capacity_items_per_s(replica, corrected_s, budget))


def _proven_rate(levels: Levels, latency_s: float, budget: float, items_per_request: float) -> float:
    """The heaviest load seen, if its means leave so much room that no model is needed to approve it."""
    level = levels.highest(ENOUGH_BATCHES)
    if level is None or not 0.8 <= level.items_per_request / items_per_request <= 1.25:
        return 0.0
    worst_s = level.mean_overhead_s + 2 * level.mean_compute_s - 1.1 * math.log(budget) * level.mean_queue_s
    if level.tail_batches > 0:
        worst_s = max(worst_s, level.tail_s)
    return level.items_per_s if worst_s <= latency_s else 0.0
