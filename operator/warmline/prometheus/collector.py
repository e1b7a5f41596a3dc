"""Reads the servers' and the GPUs' latest series for many policies at once."""

import random
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

from warmline.api.reasons import Reason
from warmline.api.spec import Server, Spec
from warmline.core.observation import Pod, SignalProblem
from warmline.prometheus import dcgm, gateway, gpus, scrapes
from warmline.prometheus.client import Prometheus, PrometheusError
from warmline.prometheus.delay import Delay, PodMetrics
from warmline.prometheus.gateway import Routed
from warmline.prometheus.gpus import GpuSignals
from warmline.prometheus.promql import joined_to_fit
from warmline.prometheus.scope import Scope
from warmline.prometheus.scrapes import PodKey
from warmline.prometheus.settings import SignalSettings
from warmline.servers.reading.front import Front
from warmline.servers.reading.scrapes import ScrapePairs
from warmline.servers.reading.server import Scrape
from warmline.servers.types import SERVER_TYPES

_REMEMBERED_PODS = 10


class Observed(NamedTuple):
    # With their load and their GPUs filled in.
    pods: tuple[Pod, ...]
    # Set if the pods' metrics cannot be trusted, with the reason.
    signal_problem: SignalProblem | None
    unserved: float = 0.0


@dataclass(frozen=True, slots=True)
class Signals:
    """What one tick read. It never changes, so policies can be decided from it side by side."""

    # By type of server.
    scrapes: Mapping[str, Mapping[PodKey, Scrape]] = field(default_factory=dict)
    gpus: GpuSignals = field(default_factory=GpuSignals)
    error: str | None = None
    # The query was evaluated this far in the past, so that late samples had arrived.
    delay_s: float = 0.0
    read_at_s: float = 0.0
    fronts: Mapping[Routed, Front] = field(default_factory=dict)

    def front_of(self, namespace: str, spec: Spec) -> Front | None:
        return self.fronts.get(Routed.of(spec.gateway, namespace)) if spec.gateway else None

    def scrapes_of(self, namespace: str, server: Server, pods: Sequence[str]) -> list[Scrape | None]:
        own = self.scrapes.get(server.type, {})
        return [own.get((namespace, name)) for name in pods]

    def observe(
        self, pairs: ScrapePairs, namespace: str, server: Server, pods: Sequence[Pod], front: Front | None = None
    ) -> Observed:
        found, observed = self.scrapes_of(namespace, server, [pod.name for pod in pods]), []
        if self.error is None:
            loads, signal_problem, unserved = pairs.read(server, pods, found, self.read_at_s, front)
        else:
            loads, signal_problem, unserved = (
                [None] * len(pods),
                SignalProblem(Reason.PROMETHEUS_UNAVAILABLE, self.error),
                0.0,
            )
        for pod, scrape, load in zip(pods, found, loads, strict=True):
            activity, readings = self.gpus.of_replica(namespace, pod)
            if load is None and (scrape is None or not pod.is_ready or scrape.at_s < pod.start.created_s):
                activity = pod.engine_activity
            # Not `replace`, which takes three times as long, for each pod on each tick.
            observed.append(
                Pod(
                    pod.uid, pod.name, pod.template, pod.start, load, activity, readings, pod.workers, pod.lacks_workers
                )
            )
        return Observed(tuple(observed), signal_problem, unserved)


class Collector:
    """Several threads may collect at once."""

    def __init__(
        self,
        settings: SignalSettings,
        prometheus: Prometheus,
        clock: Callable[[], float] = time.time,
        delay: Callable[[], Delay] = Delay,
    ) -> None:
        self._delay = delay
        self._settings = settings
        self._prometheus = prometheus
        self._clock = clock
        self._seen: deque[PodMetrics] = deque(maxlen=_REMEMBERED_PODS)

    def choose_pods(self, count: int) -> list[PodMetrics]:
        """Some of those that were lately seen, at random."""
        seen = list({each[:2]: each for each in self._seen.copy()}.values())
        return random.sample(seen, min(count, len(seen)))

    def collect(
        self,
        namespaces_by_type: Mapping[str, Collection[str]],
        pod_prefixes: Collection[str] = (),
        avoided: Collection[str] = (),
        routed: Collection[Routed] = (),
    ) -> Signals:
        """One query if it is short enough, and at most one for each type of server, each gateway, and the GPUs."""
        settings, labellings = self._settings, dcgm.labellings(self._settings)
        namespaces = frozenset(chain.from_iterable(namespaces_by_type.values()))
        labels = settings.namespace_label, settings.pod_label
        scope = Scope(namespaces, *labels, settings.prometheus_matchers, frozenset(pod_prefixes), frozenset(avoided))
        parts = [
            scrapes.query(replace(scope, namespaces=frozenset(own)), name)
            for name, own in sorted(namespaces_by_type.items())
        ]
        known = settings.gateways
        parts += (
            gateway.query(preset, known[preset], scope.matchers, [each for each in routed if each.preset == preset])
            for preset in sorted(known.keys() & {each.preset for each in routed})
        )
        found: dict[str, dict[PodKey, Scrape]] = {}
        in_front: dict[Routed, dict[str, Scrape]] = {}
        delay = self._delay()
        try:
            for query in joined_to_fit([*parts, gpus.query(scope, labellings)]):
                asked_at_s = self._clock()
                answer = self._prometheus.query(query, delay.complete_at_s(asked_at_s))
                found |= scrapes.by_pod(answer, scope, asked_at_s - delay.duration_s)
                in_front |= gateway.by_service(answer, known, routed, asked_at_s - delay.duration_s) if routed else {}
        except PrometheusError as error:
            return Signals(error=str(error), delay_s=delay.duration_s)
        for name, own in found.items():
            key, scrape = random.choice(list(own.items()))
            metrics = {metric for values in scrape.models.values() for metric, _ in values}
            self._seen.append(PodMetrics(*key, SERVER_TYPES[name].metrics & metrics))
        fronts = {
            each: Front(each.preset, each.service, known.get(each.preset), in_front.get(each, {})) for each in routed
        }
        # The GPUs' series are in the last answer.
        return Signals(found, gpus.by_pod(answer, labellings), None, delay.duration_s, self._clock(), fronts)
