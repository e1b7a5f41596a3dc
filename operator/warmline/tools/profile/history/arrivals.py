"""Lines up the pods' samples in time, and measures how bursty their arrivals are."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise
from statistics import fmean
from typing import NamedTuple

from warmline.core.observation import PodLoad

# Poisson arrivals are assumed, with the weight of this many samples.
_ASSUMED_SAMPLES = 8.0
# One round counts for at most this multiple of the estimate so far, so that a single incident does not set it.
_OUTLIER_RATIO = 8.0
# With more requests in a sample, a change of load outweighs the noise, and one pod cannot tell the two apart.
_MOST_REQUESTS_OF_ONE_POD = 100

# By pod, each in order.
Loads = Mapping[str, Sequence[PodLoad]]


class Sample(NamedTuple):
    load: PodLoad
    # The same pod's sample just before it. None after a gap.
    previous: PodLoad | None


def by_scrape_round(loads: Loads, sample_s: float) -> list[list[Sample]]:
    """The samples that cover about the same time, oldest first."""
    samples = [
        Sample(load, own[index - 1] if index and own[index - 1].end_s == load.start_s else None)
        for own in loads.values()
        for index, load in enumerate(own)
    ]
    # Rounds are cut in the longest pause between the pods' scrapes. Elsewhere a round's samples would overlap less,
    # and a change in the whole fleet's load would look like bursts.
    phases_s = sorted(sample.load.end_s % sample_s for sample in samples) or [0.0]
    origin_s = sum(max(pairwise([*phases_s, phases_s[0] + sample_s]), key=lambda pause: pause[1] - pause[0])) / 2

    def round_of(sample: Sample) -> int:
        return int((sample.load.end_s - origin_s) // sample_s)

    return [list(group) for _, group in groupby(sorted(samples, key=round_of), round_of)]


def measure_burstiness(rounds: Sequence[Sequence[Sample]], sample_s: float) -> float:
    """Variance over mean of a pod's arrivals, which is 1 for Poisson arrivals."""
    burstiness, weight = 1.0, _ASSUMED_SAMPLES
    for samples in rounds:
        changes = [change for sample in samples if (change := _change_in_deviations(sample)) is not None]
        requests = sample_s * sum(sample.load.arrivals_per_s for sample in samples)
        if not changes or (len(changes) == 1 and requests > _MOST_REQUESTS_OF_ONE_POD):
            continue
        # What all pods share is a change of load, not a burst.
        shared = fmean(changes) if len(changes) > 1 else 0.0
        count = max(1, len(changes) - 1)
        variance = sum((change - shared) ** 2 for change in changes) / count
        weight += count
        burstiness += (min(variance, _OUTLIER_RATIO * max(1.0, burstiness)) - burstiness) * count / weight
    return burstiness


def _change_in_deviations(sample: Sample) -> float | None:
    """How far a pod's arrival rate moved since its last sample, in standard deviations of Poisson noise."""
    load, previous = sample
    if previous is None or (rate := (load.arrivals_per_s + previous.arrivals_per_s) / 2) <= 0:
        return None
    noise = math.sqrt(rate * (1 / load.duration_s + 1 / previous.duration_s))
    return (load.arrivals_per_s - previous.arrivals_per_s) / noise
