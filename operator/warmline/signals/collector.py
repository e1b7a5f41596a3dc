"""Reads every policy's signals at once: one query for each type of server in use, and one for the GPUs.

It reads raw counters and subtracts the previous scrape's, rather than asking for `rate()`. That needs no window, so it
works at any scrape interval, lags by one scrape at most, and does not under-read young pods.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from warmline.api.reasons import Reason
from warmline.api.spec import Server
from warmline.core.observation import Doubt, Pod
from warmline.signals import dcgm, triton
from warmline.signals.prometheus import Prometheus, PrometheusError, Series
from warmline.signals.promql import Scope
from warmline.signals.server import Scrape, ServerType
from warmline.signals.settings import SignalSettings

SERVER_TYPES: Mapping[str, ServerType] = {"triton": triton}
# Prometheus itself forgets a series after this long.
_LONGEST_INTERVAL_S = 300.0
# Two copies of one scrape, as an HA pair makes, can be so close that their difference is all noise.
_SHORTEST_INTERVAL_S = 0.5

PodKey = tuple[str, str]


@dataclass(frozen=True, slots=True)
class _Track:
    """A pod's latest two scrapes."""

    before: Scrape | None
    latest: Scrape
    # The latest scrape's time on Prometheus's clock.
    stamp_s: float


@dataclass(frozen=True, slots=True)
class Signals:
    """What one tick read. It never changes, so policies can be decided from it side by side."""

    tracks: Mapping[str, Mapping[PodKey, _Track]] = field(default_factory=dict)
    engine_activity: Mapping[PodKey, float] = field(default_factory=dict)
    # When each namespace was first read.
    watched_since_s: Mapping[str, float] = field(default_factory=dict)
    error: str | None = None

    def observe(self, namespace: str, server: Server, pods: Sequence[Pod]) -> tuple[tuple[Pod, ...], Doubt | None]:
        """The pods with their load and engine activity filled in, and why those cannot be trusted if they cannot."""
        server_type, tracks = SERVER_TYPES[server.type], self.tracks.get(server.type, {})
        observed, scrapes, unmeasured = [], [], []
        for pod in pods:
            track = tracks.get((namespace, pod.name))
            # A StatefulSet reuses names, so a scrape from before the pod's creation is its predecessor's.
            if track is None or not pod.is_ready or track.latest.at_s < pod.start.created_s:
                observed.append(pod)
                continue
            scrapes.append(track.latest)
            load = None
            if track.before is None or track.before.at_s < pod.start.created_s:
                unmeasured.append(pod)
            else:
                load = server_type.load_between(server, track.before, track.latest)
            observed.append(replace(pod, load=load, engine_activity=self.engine_activity.get((namespace, pod.name))))

        doubt = None
        if self.error is not None:
            doubt = Doubt(Reason.PROMETHEUS_UNAVAILABLE, self.error)
        elif scrapes:
            doubt = server_type.find_fault(server, scrapes)
        since_s = self.watched_since_s.get(namespace, math.inf)
        is_first_look = len(unmeasured) == len(scrapes) or any((pod.start.ready_s or 0) < since_s for pod in unmeasured)
        if doubt is None and unmeasured and is_first_look:
            doubt = Doubt(Reason.LEARNING, "waiting for a second scrape of the pods")
        return tuple(observed), doubt


class Collector:
    def __init__(
        self, settings: SignalSettings, prometheus: Prometheus, clock: Callable[[], float] = time.time
    ) -> None:
        self._settings = settings
        self._prometheus = prometheus
        self._clock = clock
        self._tracks: dict[str, Mapping[PodKey, _Track]] = {}
        self._watched_since_s: Mapping[str, float] = {}

    def collect(self, namespaces: Collection[str], server_types: Collection[str]) -> Signals:
        settings = self._settings
        scope = Scope(frozenset(namespaces), settings.namespace_label, settings.pod_label, settings.prometheus_matchers)
        try:
            self._tracks = {name: self._read_servers(name, scope) for name in server_types}
        except PrometheusError as error:
            return Signals(error=str(error))
        now_s = self._clock()
        self._watched_since_s = {namespace: self._watched_since_s.get(namespace, now_s) for namespace in namespaces}
        pairs = dcgm.labellings(settings)
        try:
            activity = dcgm.activity_by_pod(self._prometheus.query(dcgm.query(scope, pairs)), pairs)
        except PrometheusError as error:
            # The load is still known, so the count may rise. A veto may have been missed, so it may not fall.
            return Signals(self._tracks, {}, self._watched_since_s, f"no engine activity: {error}")
        return Signals(self._tracks, activity, self._watched_since_s)

    def _read_servers(self, name: str, scope: Scope) -> Mapping[PodKey, _Track]:
        server_type = SERVER_TYPES[name]
        # In the same query, so that the times belong to the very scrapes that the counters came from.
        heartbeat = scope.select(server_type.HEARTBEAT_METRIC)
        stamps = f"max by({scope.namespace_label},{scope.pod_label})(timestamp({heartbeat}))"
        asked_at_s = self._clock()
        answer = self._prometheus.query(f"{server_type.query(scope)} or {stamps}")

        stamp_series: dict[PodKey, Series] = {}
        values: defaultdict[PodKey, dict[str, dict[tuple[str, str], float]]] = defaultdict(dict)
        for series in answer:
            pod = (series.labels.get(scope.namespace_label, ""), series.labels.get(scope.pod_label, ""))
            if "__name__" not in series.labels:
                stamp_series[pod] = series
            elif math.isfinite(series.value):
                model, key = server_type.file_under(series)
                values[pod].setdefault(model, {})[key] = series.value
        old = self._tracks.get(name, {})
        return {
            pod: _advance(
                old.get(pod), Scrape(asked_at_s - (stamp.evaluated_at_s - stamp.value), values[pod]), stamp.value
            )
            for pod, stamp in stamp_series.items()
            if pod[0] in scope.namespaces
        }


def _advance(track: _Track | None, scrape: Scrape, stamp_s: float) -> _Track:
    if track is None or abs(stamp_s - track.stamp_s) > _LONGEST_INTERVAL_S:
        return _Track(None, scrape, stamp_s)
    if stamp_s - track.stamp_s < _SHORTEST_INTERVAL_S:
        return track
    # The interval's length comes from Prometheus's clock alone, and only its age from ours.
    return _Track(replace(track.latest, at_s=scrape.at_s - (stamp_s - track.stamp_s)), scrape, stamp_s)
