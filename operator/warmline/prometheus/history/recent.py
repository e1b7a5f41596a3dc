"""The observations that the last ticks would have had, from the very query that a tick makes."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

from warmline.api.spec import Server
from warmline.core.observation import Observation, Pod
from warmline.prometheus.client import Prometheus
from warmline.prometheus.gateway import GatewayPast
from warmline.prometheus.scope import Scope
from warmline.prometheus.scrapes import PastScrapes, read_past_scrapes
from warmline.servers.reading.scrapes import ScrapePairs
from warmline.servers.reading.server import Scrape

_STEPS = 32
# Twice the scrapes needed to estimate a capacity.
_ENOUGH_SCRAPES = 16
_MOST_PODS = 6
_LONGEST_SCRAPE_INTERVAL_S = 60


def read_recent(
    prometheus: Prometheus,
    scope: Scope,
    server: Server,
    pods: Sequence[Pod],
    tick_s: float,
    now_s: float,
    gateway: GatewayPast | None = None,
) -> list[tuple[float, Observation]]:
    """Reads the longest-Ready pods of the most common template, so that all samples show one version's speed."""
    ready = sorted((pod for pod in pods if pod.is_ready), key=lambda pod: pod.start.ready_s or 0.0)
    if not ready:
        return []
    if gateway:
        return _read_with_gateway(prometheus, scope, server, ready, gateway, math.ceil(tick_s), math.floor(now_s))
    template = Counter(pod.template for pod in ready).most_common(1)[0][0]
    ready = [pod for pod in ready if pod.template == template][:_MOST_PODS]
    scope = _narrowed(scope, server, ready)

    step_s = math.ceil(tick_s)
    scrapes = _read_scrapes(prometheus, scope, server, step_s, now_s)
    stamps_s = max((sorted({each.at_s for each in steps.values()}) for steps in scrapes.values()), key=len, default=[])
    interval_s = median([end - start for start, end in pairwise(stamps_s)] or [_LONGEST_SCRAPE_INTERVAL_S])
    if 0 < len(stamps_s) < _ENOUGH_SCRAPES and interval_s > 1.5 * step_s:
        step_s = min(_LONGEST_SCRAPE_INTERVAL_S, math.ceil(interval_s))
        scrapes = _read_scrapes(prometheus, scope, server, step_s, now_s)

    pairs, observations = ScrapePairs(), []
    for at_s in sorted({at_s for steps in scrapes.values() for at_s in steps}):
        found = [_own(pod, scrapes.get(pod.name, {}).get(at_s)) for pod in ready]
        loads = zip(ready, pairs.read(server, ready, found, at_s)[0], strict=True)
        if seen := tuple(replace(pod, load=load, engine_activity=None) for pod, load in loads if load):
            observations.append((at_s, Observation(len(seen), seen, step_s)))
    return observations


def _read_with_gateway(
    prometheus: Prometheus,
    scope: Scope,
    server: Server,
    ready: Sequence[Pod],
    past: GatewayPast,
    step_s: int,
    end_s: int,
) -> list[tuple[float, Observation]]:
    """A gateway counts for all pods together, so only the time since the newest became Ready gives a per-pod rate."""
    start_s = max(end_s - _STEPS * step_s, math.ceil(ready[-1].start.ready_s or end_s))
    if start_s >= end_s or len({pod.template for pod in ready}) > 1:
        return []
    scrapes: PastScrapes = {}
    if server.kind.tells != "latency":
        sampled = _narrowed(scope, server, ready[:_MOST_PODS])
        scrapes = read_past_scrapes(prometheus, sampled, server.type, start_s, end_s, step_s)
    pairs, observations = ScrapePairs(), []
    for at_s, front in past.read(prometheus, start_s, end_s, step_s).items():
        found = [_own(pod, scrapes.get(pod.name, {}).get(at_s)) for pod in ready]
        loads = zip(ready, pairs.read(server, ready, found, at_s, front).loads, strict=True)
        if seen := tuple(replace(pod, load=load, engine_activity=None) for pod, load in loads if load):
            observations.append((at_s, Observation(len(seen), seen, step_s)))
    return observations


def _narrowed(scope: Scope, server: Server, pods: Sequence[Pod]) -> Scope:
    scope, models = scope.among(scope.pod_label, *(pod.name for pod in pods)), server.kind.models_read(server)
    return scope.among(server.kind.model_label, *models) if models and server.kind.model_label else scope


def _read_scrapes(prometheus: Prometheus, scope: Scope, server: Server, step_s: int, now_s: float) -> PastScrapes:
    end_s = math.floor(now_s)
    return read_past_scrapes(prometheus, scope, server.type, end_s - _STEPS * step_s, end_s, step_s)


def _own(pod: Pod, scrape: Scrape | None) -> Scrape | None:
    """A StatefulSet reuses names, so an earlier scrape may be another pod's."""
    return scrape if scrape and scrape.at_s >= (pod.start.ready_s or 0.0) else None
