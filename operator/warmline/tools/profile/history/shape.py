"""How a fleet batches, and so which batch a counter's mean time belongs to."""

import math
from dataclasses import dataclass

from warmline.core.models.queueing import size_biased_batch
from warmline.core.observation import PodLoad
from warmline.prometheus.window.totals import total_of
from warmline.tools.profile.format import Batching
from warmline.tools.profile.history.arrivals import Loads, by_scrape_round, measure_burstiness
from warmline.tools.profile.history.line import fit_line
from warmline.tools.profile.history.peak import peak_totals
from warmline.tools.profile.history.replica_range import (
    FEWEST_FULL_BATCHES,
    NEVER_BATCHES,
    ReplicaRange,
    range_from_backlog,
    range_from_peak,
)

# Behind a queue of so many batches' time, batches are surely full.
_DEEP_QUEUE = 3.0


@dataclass(frozen=True, slots=True)
class Shape:
    instances: int = 1
    # None unless it was given, or full batches show it.
    max_batch: int | None = None
    # Variance over mean of a pod's arrivals, which is 1 for Poisson's.
    burstiness: float = 1.0
    requests_per_burst: float = 1.0
    replica_range: ReplicaRange | None = None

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


def read_shape(loads: Loads, sample_s: float, batching: Batching) -> Shape:
    """What `batching` gives is taken as it is, and the rest is read from the counters."""
    rounds = by_scrape_round(loads, sample_s)
    burstiness = measure_burstiness(rounds, sample_s)
    served = [load for own in loads.values() for load in own if load.tokens is None and has_served(load)]
    backlog = total_of(
        load for load in served if load.is_backlogged and load.mean_queue_s > _DEEP_QUEUE * load.mean_compute_s
    )
    line = fit_line([Shape().own_batch(load) for load in served], [load.mean_compute_s for load in served])
    found: ReplicaRange | None
    if line and (peak := peak_totals(rounds)):
        # A scrape can fall between a batch's items being counted and the batch itself.
        largest_batch = max(1.0, *(load.items / (load.batches + 1) for load in served))
        found = range_from_peak(line, peak, backlog, largest_batch, burstiness, batching)
    elif (found := range_from_backlog(backlog)) is None:
        return Shape(batching.instances or 1, batching.max_batch_size, burstiness)
    # The range also guesses a limit from the queue time, to which a long tail adds as well.
    is_limit_seen = backlog.batches >= FEWEST_FULL_BATCHES or total_of(served).requests_per_batch < NEVER_BATCHES
    return Shape(
        instances=batching.instances or found.weakest.instances,
        max_batch=batching.max_batch_size or (found.max_batch if is_limit_seen else None),
        burstiness=burstiness,
        requests_per_burst=found.requests_per_burst,
        replica_range=found,
    )
