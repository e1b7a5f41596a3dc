"""One pod's scrapes as the work that it did for one model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from warmline.api.spec import Server
from warmline.core.means import Means, added
from warmline.core.observation import PodLoad
from warmline.servers.reading.scrapes import pairs_of
from warmline.servers.reading.server import Scrape

# A model's first requests are slow, while kernels are compiled and memory is claimed.
_WARM_AFTER_REQUESTS = 5


class Work(NamedTuple):
    load: PodLoad
    # The parts of the load's mean compute time that went to input and to output. None if the server does not say.
    input_output_s: tuple[float, float] | None = None


@dataclass(frozen=True, slots=True)
class ModelPast:
    # In order, without the warm-up.
    work: tuple[Work, ...]
    # How often its counters began again.
    restarts: int
    counts_failures: bool

    @property
    def loads(self) -> list[PodLoad]:
        return [each.load for each in self.work]


def read_past(server: Server, scrapes: Sequence[Scrape], ready_s: float | None = None) -> ModelPast:
    """`scrapes` have the model, and are in order. What came before `ready_s` may be another pod's, of the same name."""
    kind, model, work = server.kind, server.model, []
    scrapes = [each for each in scrapes if ready_s is None or each.at_s >= ready_s]
    finished = [kind.count_finished(each.models[model]) for each in scrapes]
    for before, after in pairs_of(scrapes):
        load = kind.load_between(server, before, after)
        if load is None or not load.is_plausible or (load.tokens is not None and not load.tokens.is_plausible):
            continue
        is_warm = kind.count_finished(before.models[model]) >= _WARM_AFTER_REQUESTS
        if is_warm or not load.requests or not _has(after, model, kind.finished):
            work.append(Work(load, kind.stages_between(model, before, after)))
    restarts = sum(after < before for before, after in pairwise(finished))
    return ModelPast(tuple(work), restarts, bool(scrapes) and _has(scrapes[-1], model, kind.failures))


def _has(scrape: Scrape, model: str, metrics: tuple[str, ...]) -> bool:
    return any(metric in metrics for metric, _ in scrape.models[model])


def total_of(loads: Iterable[PodLoad]) -> Means:
    """Only the counts and the requests' times. Unlike `means_of`, it keeps the samples in which no batch ended."""

    def sums(load: PodLoad) -> Means:
        times_s = load.mean_queue_s, load.mean_compute_s, load.mean_latency_s - load.mean_queue_s - load.mean_compute_s
        return Means(load.duration_s, load.requests, load.items, load.batches, *(load.requests * s for s in times_s))

    return added(map(sums, loads))
