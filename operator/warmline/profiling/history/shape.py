"""How a fleet batches, and so which batch a counter's mean time belongs to."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from warmline.api.spec import Profile
from warmline.core.capacity.batch_fit import BatchFit
from warmline.core.capacity.evidence import Evidence
from warmline.core.capacity.levels import Level, Levels, level_of, merge
from warmline.core.models.queueing import size_biased_batch
from warmline.core.capacity.reading import Reading, read_backlog, read_evidence
from warmline.core.demand import Demand, measure_demand
from warmline.core.observation import Pod, PodLoad, PodStart
from warmline.core.pods.fleet import Fleet, Sample
from warmline.core.timing import Timing
from warmline.profiling.format import Batching

# Behind a queue of so many batches' time, batches are surely full.
_DEEP_QUEUE = 3.0
_FEWEST_FULL_BATCHES = 20
_NEVER_BATCHES = 1.005

# By pod, each in order.
Loads = Mapping[str, Sequence[PodLoad]]


@dataclass(frozen=True, slots=True)
class Shape:
    instances: int = 1
    # None unless it was given, or full batches show it.
    max_batch: int | None = None
    # Variance over mean of a pod's arrivals, which is 1 for Poisson's.
    burstiness: float = 1.0
    requests_per_burst: float = 1.0
    # The weakest and the strongest replica that the counters allow.
    reading: Reading | None = None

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


def total_of(loads: Sequence[PodLoad]) -> Level:
    return merge([Level(), *(level_of(load, None) for load in loads)])


def read_shape(loads: Loads, sample_s: float, batching: Batching) -> Shape:
    """As the operator reads it, but for what `batching` gives."""
    demand: Demand | None = None
    levels = Levels({}, 0.0)
    for fleet in _ticks(loads, sample_s):
        demand = measure_demand(demand, fleet, Timing(0.0, sample_s, sample_s), fleet.samples[0].load.end_s)
        steady = total_of([each.load for each in fleet.samples if not each.load.is_backlogged])
        if steady.batches and steady.requests and steady.total_compute_s > 0:
            levels = levels.with_level(steady.items_per_s, steady, 0.0)
    shape = Shape(batching.instances or 1, batching.max_batch_size, demand.burstiness if demand else 1.0)
    served = [load for own in loads.values() for load in own if load.tokens is None and has_served(load)]
    if demand is None or not served:
        return shape
    full = (load for load in served if load.is_backlogged and load.mean_queue_s > _DEEP_QUEUE * load.mean_compute_s)
    backlog = total_of(list(full))
    evidence = Evidence(
        fit=BatchFit().with_points([(Shape().own_batch(load), load.mean_compute_s) for load in served]),
        levels=levels,
        largest_batch=max(1.0, *(load.items / (load.batches + 1) for load in served)),
        backlog=backlog,
    )
    known = Profile.model_construct(max_batch_size=batching.max_batch_size, instances=batching.instances)
    if (reading := read_evidence(evidence, known, demand) or read_backlog(backlog)) is None:
        return shape
    # The reading also guesses a limit from the queue time, to which a long tail adds as well.
    is_limit_seen = backlog.batches >= _FEWEST_FULL_BATCHES or total_of(served).requests_per_batch < _NEVER_BATCHES
    return replace(
        shape,
        instances=batching.instances or reading.likely.instances,
        max_batch=batching.max_batch_size or (reading.max_batch if is_limit_seen else None),
        requests_per_burst=reading.requests_per_burst,
        reading=reading,
    )


def _ticks(loads: Loads, sample_s: float) -> Iterator[Fleet]:
    """The samples, as a tick after each scrape would have had them."""
    samples = []
    for name, own in loads.items():
        pod = Pod(name, name, "", PodStart(0.0, ready_s=0.0))
        for index, load in enumerate(own):
            previous = own[index - 1] if index and own[index - 1].end_s == load.start_s else None
            samples.append(Sample(pod, load, True, True, previous))

    # Ticks fall in the longest pause between the pods' scrapes. Elsewhere a tick's samples would overlap less, and a
    # change in the whole fleet's load would pass for bursts.
    phases_s = sorted(sample.load.end_s % sample_s for sample in samples) or [0.0]
    origin_s = sum(max(pairwise([*phases_s, phases_s[0] + sample_s]), key=lambda pause: pause[1] - pause[0])) / 2

    def tick(sample: Sample) -> int:
        return int((sample.load.end_s - origin_s) // sample_s)

    for _, group in groupby(sorted(samples, key=tick), tick):
        at_once = tuple(group)
        yield Fleet(len(at_once), at_once, sample_s, (), (), None)
