"""Finds a fixed number of clients that each wait for an answer before they ask again.

More replicas serve them faster, so their demand rises with every scale-up. What gives them away is that the requests in
flight stay the same. Replicas beyond that number would have nothing to do.
"""

from typing import NamedTuple

from warmline.core.pods.fleet import Fleet

# Pods are scraped at different moments, so even a fixed number in flight is measured only to within this share, and
# only once it is smoothed with this weight.
_SAME_SHARE, _SMOOTHING = 0.12, 0.4
_EXACT_SHARE = 0.03
# A scale-up of pods that held this many requests each must have raised the rate by this ratio.
_QUEUED_A_POD, _FASTER_RATIO, _FEWEST_SAMPLES = 2.0, 1.4, 4


class ClosedLoop(NamedTuple):
    """The latest samples that all had the same number in flight."""

    smoothed: float = 0.0
    mean: float = 0.0
    samples: int = 0
    # The Ready pods and their request rate at the first of those samples.
    ready: int = 0
    requests_per_s: float = 0.0
    first: float = 0.0
    clients: int | None = None

    @property
    def explains_cap(self) -> bool:
        """A capped queue keeps about the same number in flight too, but not exactly."""
        return self.clients is not None and abs(self.mean / self.first - 1) < _EXACT_SHARE


def find_closed_loop(last: ClosedLoop, fleet: Fleet) -> ClosedLoop:
    loads = [sample.load for sample in fleet.samples]
    if len(loads) < fleet.ready or fleet.joins_s or not any(sample.is_new for sample in fleet.samples):
        return last
    rate = sum(load.requests / load.duration_s for load in loads)
    in_flight = sum(load.requests / load.duration_s * load.mean_latency_s for load in loads)
    smoothed = last.smoothed + _SMOOTHING * (in_flight - last.smoothed)
    if in_flight < 1 or abs(smoothed - last.mean) > _SAME_SHARE * last.mean:
        return ClosedLoop(in_flight, in_flight, 1, fleet.ready, rate, in_flight)
    mean = last.mean + (in_flight - last.mean) / (last.samples + 1)
    has_grown = fleet.ready > last.ready and mean >= _QUEUED_A_POD * last.ready
    is_proven = has_grown and last.samples >= _FEWEST_SAMPLES and rate > _FASTER_RATIO * last.requests_per_s
    clients = round(mean) if is_proven or last.clients else None
    return last._replace(smoothed=smoothed, mean=mean, samples=last.samples + 1, clients=clients)
