"""How a fleet batches, read from its counters with the operator's own model."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import fmean
from typing import NamedTuple

from warmline.api.spec import Profile
from warmline.core.means import Means, added, means_of
from warmline.core.models.batch import BatchModel, fit_batches
from warmline.core.models.batch_tail import requests_a_burst
from warmline.core.models.batch_timings import pooled
from warmline.core.models.queueing import size_biased_batch
from warmline.core.observation import PodLoad
from warmline.tools.profile.format import Batching

# Behind a queue of so many batches' time, batches are surely full. So many of those show the batch limit.
_DEEP_QUEUE, _FEWEST_FULL_BATCHES = 3.0, 20
# Loads within this ratio are one level.
LOAD_RATIO = 1.1
_BATCHES_FOR_A_RATE = 50
# A shorter time between batches, as a share of a batch's time, cannot be told from none.
_LEAST_GAP = 0.05
# Poisson arrivals are assumed, with the weight of this many samples.
_ASSUMED_SAMPLES = 8.0
# One round counts for at most this many standard errors, so that an incident or a change of the count does not set it.
_OUTLIER_ERRORS = 3.5
# With more requests in a sample, a change of load outweighs the noise, and one pod cannot tell the two apart.
_MOST_REQUESTS_OF_ONE_POD = 100

# By pod, each in order.
Loads = Mapping[str, Sequence[PodLoad]]


class _Sample(NamedTuple):
    load: PodLoad
    # The same pod's sample just before it. None after a gap, and while the pod starts or drains.
    previous: PodLoad | None


@dataclass(frozen=True, slots=True)
class Shape:
    instances: int = 1
    # None unless it was given, or full batches show it.
    max_batch: int | None = None
    # Variance over mean of a pod's arrivals, which is 1 for Poisson's.
    burstiness: float = 1.0
    requests_per_burst: float = 1.0

    def own_batch(self, load: PodLoad) -> float:
        """The batch that the average request was in, which is above the mean batch. Mean times belong to it."""
        if load.tokens is not None:
            # By Little's law, the requests in an engine's step.
            generating_s = (load.tokens.output_tokens or 0.0) * (load.tokens.mean_token_gap_s or 0.0)
            return max(1.0, generating_s / load.duration_s / load.tokens.engines)
        mean = max(1.0, load.items / load.batches)
        arrival = min(mean, max(1.0, self.requests_per_burst * load.items / load.requests))
        excess = arrival * size_biased_batch(mean / arrival, self.instances) - mean
        # Batches vary less as they near the limit, and not at all at it.
        if self.max_batch is not None:
            room = max(0.0, self.max_batch - mean)
            return mean + min(room, excess * min(1.0, room / (1.5 * math.sqrt(mean * arrival))))
        return mean if load.is_backlogged else mean + excess


def has_served(load: PodLoad) -> bool:
    if load.tokens is not None:
        return bool(load.tokens.mean_token_gap_s and load.tokens.output_tokens)
    return min(load.requests, load.items, load.batches) >= 1 and load.mean_compute_s >= 1e-6


class Levels(NamedTuple):
    """Pods' samples, added up by the load on a pod."""

    # By rising load.
    steady: Sequence[Means]
    # Of pods that had more than they could serve.
    backlog: Means
    burstiness: float

    def fit(self, batching: Batching) -> tuple[Shape, BatchModel | None]:
        """What `batching` gives is taken as it is. There is no model if nothing was served."""
        backlog = self.backlog if self.backlog.batches >= _FEWEST_FULL_BATCHES else None
        if not (levels := self.steady or [self.backlog] * self.backlog.has_served):
            return Shape(batching.instances or 1, batching.max_batch_size, self.burstiness), None
        known = Profile.model_construct(max_batch_size=batching.max_batch_size, instances=batching.instances)
        model = fit_batches(levels, backlog, 1, known, self.burstiness, miss_budget=0.01)
        limit = None if model.max_batch is None else math.ceil(model.max_batch - 0.05)
        burst = requests_a_burst(pooled(levels)[-1], self.burstiness)
        return Shape(model.seen_instances, limit, self.burstiness, burst), model

    def gap_s(self, model: BatchModel) -> float:
        """The idle time after each batch. It shows once batches fill, as they then hold what arrives in a cycle."""
        heaviest = (
            self.backlog if self.backlog.batches >= _FEWEST_FULL_BATCHES else pooled(self.steady or [self.backlog])[-1]
        )
        batch = heaviest.items_per_batch
        batch_s = model.alpha_s * batch + model.beta_s
        gap_s = model.item_s * batch + model.base_s - batch_s
        return gap_s if gap_s > _LEAST_GAP * batch_s else 0.0


def read_levels(loads: Loads, sample_s: float) -> Levels:
    rounds, steady, backlog = _by_scrape_round(loads, sample_s), Means(), Means()
    levels: defaultdict[int, list[Means]] = defaultdict(list)
    for samples in rounds:
        for load, _ in samples:
            if load.is_backlogged and load.mean_queue_s > _DEEP_QUEUE * load.mean_compute_s:
                backlog = added((backlog, means_of(load)))
            else:
                steady = added((steady, means_of(load)))
        # Bucket by the fleet's mean rate, over enough batches; one pod's rate is mostly chance.
        if steady.has_served and (steady.batches >= _BATCHES_FOR_A_RATE or samples is rounds[-1]):
            levels[round(math.log(steady.items_per_s, LOAD_RATIO))].append(steady)
            steady = Means()
    return Levels([added(levels[level]) for level in sorted(levels)], backlog, _measure_burstiness(rounds, sample_s))


def read_shape(loads: Loads, sample_s: float, batching: Batching) -> Shape:
    return read_levels(loads, sample_s).fit(batching)[0]


def _by_scrape_round(loads: Loads, sample_s: float) -> list[list[_Sample]]:
    """The samples that cover about the same time, oldest first."""
    samples = [
        _Sample(load, own[index - 1] if 1 < index < len(own) - 2 and own[index - 1].end_s == load.start_s else None)
        for own in loads.values()
        for index, load in enumerate(own)
    ]
    # Rounds are cut in the longest pause between the pods' scrapes. Elsewhere a round's samples would overlap less,
    # and a change in the whole fleet's load would look like bursts.
    phases_s = sorted(sample.load.end_s % sample_s for sample in samples) or [0.0]
    origin_s = sum(max(pairwise([*phases_s, phases_s[0] + sample_s]), key=lambda pause: pause[1] - pause[0])) / 2

    def round_of(sample: _Sample) -> int:
        return int((sample.load.end_s - origin_s) // sample_s)

    return [list(group) for _, group in groupby(sorted(samples, key=round_of), round_of)]


def _measure_burstiness(rounds: Sequence[Sequence[_Sample]], sample_s: float) -> float:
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
        most = max(1.0, burstiness) * (1 + _OUTLIER_ERRORS * math.sqrt(2 / count))
        burstiness += (min(variance, most) - burstiness) * count / weight
    return burstiness


def _change_in_deviations(sample: _Sample) -> float | None:
    """How far a pod's arrival rate moved since its last sample, in standard deviations of Poisson noise."""
    load, previous = sample
    if previous is None or (rate := (load.arrivals_per_s + previous.arrivals_per_s) / 2) <= 0:
        return None
    noise = math.sqrt(rate * (1 / load.duration_s + 1 / previous.duration_s))
    return (load.arrivals_per_s - previous.arrivals_per_s) / noise
