"""The observations that the last ticks would have had, from the very query that a tick makes."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

from warmline.api.spec import Server
from warmline.core.observation import Observation, Pod, PodLoad
from warmline.prometheus.promql import any_of
from warmline.servers.server import LONGEST_INTERVAL_S, SHORTEST_INTERVAL_S, Scrape
from warmline.servers.types import SERVER_TYPES
from warmline.signals.history.scope import NarrowScope
from warmline.signals.history.scrapes import Scrapes, read_scrapes
from warmline.signals.history.servers import SERVER_PASTS
from warmline.signals.prometheus import Prometheus

_STEPS = 32
# Twice what a fit takes.
_ENOUGH_SCRAPES = 16
_MOST_PODS = 6
_LONGEST_SCRAPE_INTERVAL_S = 60


def read_recent(
    prometheus: Prometheus, scope: NarrowScope, server: Server, pods: Sequence[Pod], tick_s: float, now_s: float
) -> list[tuple[float, Observation]]:
    """Of the longest-Ready pods of the commonest template, so that it is all one template's speed."""
    ready = sorted((pod for pod in pods if pod.is_ready), key=lambda pod: pod.start.ready_s or 0.0)
    if not ready:
        return []
    template = Counter(pod.template for pod in ready).most_common(1)[0][0]
    ready = [pod for pod in ready if pod.template == template][:_MOST_PODS]
    scope = scope.where(scope.pod_label, "=~", any_of([pod.name for pod in ready]))
    scope = SERVER_PASTS[server.type].own_models(scope, server)

    step_s = math.ceil(tick_s)
    scrapes = _read_scrapes(prometheus, scope, server, step_s, now_s)
    stamps_s = max((sorted({each.at_s for each in steps.values()}) for steps in scrapes.values()), key=len, default=[])
    interval_s = median([end - start for start, end in pairwise(stamps_s)] or [_LONGEST_SCRAPE_INTERVAL_S])
    if 0 < len(stamps_s) < _ENOUGH_SCRAPES and interval_s > 1.5 * step_s:
        step_s = min(_LONGEST_SCRAPE_INTERVAL_S, math.ceil(interval_s))
        scrapes = _read_scrapes(prometheus, scope, server, step_s, now_s)

    observed: defaultdict[float, list[Pod]] = defaultdict(list)
    for pod in ready:
        for at_s, load in _loads(server, pod, scrapes.get(pod.name, {})).items():
            observed[at_s].append(replace(pod, load=load, engine_activity=None))
    return [(at_s, Observation(len(seen), tuple(seen), step_s)) for at_s, seen in sorted(observed.items())]


def _read_scrapes(prometheus: Prometheus, scope: NarrowScope, server: Server, step_s: int, now_s: float) -> Scrapes:
    end_s = math.floor(now_s)
    return read_scrapes(prometheus, scope, server.type, end_s - _STEPS * step_s, end_s, step_s)


def _loads(server: Server, pod: Pod, scrapes: Mapping[float, Scrape]) -> dict[float, PodLoad]:
    loads: dict[float, PodLoad] = {}
    before, load = None, None
    for at_s, scrape in sorted(scrapes.items()):
        # A StatefulSet reuses names, so an earlier scrape may be another pod's.
        if scrape.at_s < (pod.start.ready_s or 0.0):
            continue
        if before is None or scrape.at_s - before.at_s > LONGEST_INTERVAL_S:
            before, load = scrape, None
        elif scrape.at_s - before.at_s >= SHORTEST_INTERVAL_S:
            before, load = scrape, SERVER_TYPES[server.type].load_between(server, before, scrape)
        if load is not None:
            loads[at_s] = load
    return loads
