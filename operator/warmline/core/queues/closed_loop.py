"""Finds a fixed number of clients that each wait for an answer before they ask again.

More replicas serve them faster, so their demand rises with every scale-up. What gives them away is that the requests in
flight stay the same. Replicas beyond that number would have nothing to do.
"""

from typing import NamedTuple

from warmline.core.demand import is_settled
from warmline.core.pods.fleet import Fleet

# Chance moves an open stream's requests in flight by more than this from sample to sample.
_SAME_SHARE = 0.04
# A scale-up must have raised the rate by this much, over at least this many samples.
_FASTER_RATIO, _FEWEST_SAMPLES = 1.2, 4


class ClosedLoop(NamedTuple):
    """The latest samples that all had the same number in flight, and the fleet and its rate at the first of them."""

    in_flight: float = 0.0
    samples: int = 0
    ready: int = 0
    requests_per_s: float = 0.0
    clients: int | None = None


def find_closed_loop(last: ClosedLoop, fleet: Fleet) -> ClosedLoop:
    loads = [sample.load for sample in fleet.samples]
    if len(loads) < fleet.ready or not is_settled(fleet) or not any(sample.is_new for sample in fleet.samples):
        return last
    rate = sum(load.requests / load.duration_s for load in loads)
    in_flight = sum(load.requests / load.duration_s * load.mean_latency_s for load in loads)
    if in_flight < 1 or abs(in_flight - last.in_flight) > _SAME_SHARE * last.in_flight:
        return ClosedLoop(in_flight, 1, fleet.ready, rate)
    is_proven = (
        last.samples >= _FEWEST_SAMPLES and fleet.ready > last.ready and rate > _FASTER_RATIO * last.requests_per_s
    )
    return last._replace(samples=last.samples + 1, clients=last.clients or (round(in_flight) if is_proven else None))
