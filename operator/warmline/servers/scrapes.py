"""Pairs a pod's scrapes, and turns each pair into its load. The operator and `Autoscaler` both go through this."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from warmline.api.reasons import Reason
from warmline.api.spec import Server
from warmline.core.observation import Doubt, Pod, PodLoad
from warmline.servers.server import LONGEST_INTERVAL_S, SHORTEST_INTERVAL_S, Labels, Scrape, ServerType
from warmline.servers.types import SERVER_TYPES

# A metric's name, its labels and its value.
RawSample = tuple[str, Labels, float]


@dataclass(frozen=True, slots=True)
class ScrapePair:
    """A pod's latest two scrapes."""

    before: Scrape | None
    latest: Scrape
    # The latest scrape's time on the scraper's clock.
    stamp_s: float


def scrape_of(server_type: ServerType, at_s: float, samples: Iterable[RawSample]) -> Scrape:
    """Joins a pod's own series as the server's `query` does: quantiles by the highest, and all else by the sum."""
    models: dict[str, dict[tuple[str, str], float]] = {}
    metrics, file_under = server_type.METRICS, server_type.file_under
    for metric, labels, value in samples:
        # The difference is NaN for an infinity, and for the NaN of an idle summary.
        if metric in metrics and value - value == 0:
            model, key = file_under(metric, labels)
            values = models.setdefault(model, {})
            if "quantile" not in labels:
                values[key] = values.get(key, 0.0) + value
            elif value > values.get(key, 0.0):
                values[key] = value
    return Scrape(at_s, models)


def paired(last: ScrapePair | None, scrape: Scrape, stamp_s: float) -> ScrapePair:
    if last is None or abs(stamp_s - last.stamp_s) > LONGEST_INTERVAL_S:
        return ScrapePair(None, scrape, stamp_s)
    if stamp_s - last.stamp_s < SHORTEST_INTERVAL_S:
        return last
    # The interval's length comes from the scraper's clock alone, and only its age from ours.
    return ScrapePair(Scrape(scrape.at_s - (stamp_s - last.stamp_s), last.latest.models), scrape, stamp_s)


def read_loads(
    server: Server, pods: Sequence[Pod], pairs: Sequence[ScrapePair | None], watched_since_s: float
) -> tuple[list[PodLoad | None], Doubt | None]:
    """Each pod's load, and why the loads cannot be trusted if they cannot."""
    server_type = SERVER_TYPES[server.type]
    loads: list[PodLoad | None] = [None] * len(pods)
    scrapes, unpaired = [], []
    for index, (pod, pair) in enumerate(zip(pods, pairs, strict=True)):
        # A StatefulSet reuses names, so a scrape from before the pod's creation is its predecessor's.
        if pair is None or not pod.is_ready or pair.latest.at_s < pod.start.created_s:
            continue
        scrapes.append(pair.latest)
        if pair.before is None or pair.before.at_s < pod.start.created_s:
            unpaired.append(pod)
        else:
            loads[index] = server_type.load_between(server, pair.before, pair.latest)
    doubt = server_type.find_fault(server, scrapes) if scrapes else None
    is_first_look = len(unpaired) == len(scrapes) or any((pod.start.ready_s or 0) < watched_since_s for pod in unpaired)
    if doubt is None and unpaired and is_first_look:
        doubt = Doubt(Reason.LEARNING, "waiting for a second scrape of the pods")
    return loads, doubt
