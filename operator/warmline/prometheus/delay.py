"""Measures how late the store's samples become readable, so that queries can ask for a time that is complete.

Remote write delivers samples late, and one scrape's series at different times. Counters from different scrapes would
give wrong rates. A Prometheus that scrapes for itself stores each scrape at once, and has no delay.
"""

import math
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from warmline.prometheus.client import Prometheus, PrometheusError
from warmline.prometheus.promql import labelled
from warmline.prometheus.scope import Scope, selector
from warmline.prometheus.settings import SignalSettings
from warmline.servers.reading.gateways import FRAMEWORKS

# A scrape may take this long, and its samples bear the time at which it began.
_LONGEST_SCRAPE_S = 10.0
# For a sample that is later than any that was measured.
_MARGIN_SHARE, _MARGIN_S = 0.1, 2.0
# Samples that are later than this are too old to scale on, and go stale.
_LONGEST_DELAY_S = 150.0
_REMEMBERED_READINGS = 40
# A longer delay counts only while it is recent. A slow store shows it at every reading, and a stall soon ends.
_LONGEST_REMEMBERED_S, _RECENT_READINGS = 30.0, 4
# Other pods are scraped at other moments, and their series take other routes.
_PODS, _METRICS_A_POD, _READINGS_OF_A_CHOICE = 3, 10, 4
_METRIC = "warmline_metric"


class Delay(NamedTuple):
    duration_s: float = 0.0
    # The store's clock, less ours.
    clock_offset_s: float = 0.0

    def complete_at_s(self, now_s: float) -> float | None:
        """On the store's clock. None for the present."""
        return now_s + self.clock_offset_s - self.duration_s if self.duration_s else None


class PodMetrics(NamedTuple):
    namespace: str
    pod: str
    metrics: Collection[str]


class _DelayBounds(NamedTuple):
    """Bounds on a sample's delay: its age when last missing (0 if on time), and, if very late, its age when found."""

    least_s: float
    most_s: float


class _Reading(NamedTuple):
    at_s: float
    # By the series' scrape target, and then its labels: the time of its newest sample.
    stamps_s: Mapping[tuple[str, ...], Mapping[frozenset[tuple[str, str]], float]]


class DelayMeter:
    """Any thread may look at `delay`."""

    def __init__(
        self, settings: SignalSettings, prometheus: Prometheus, clock: Callable[[], float] = time.time
    ) -> None:
        self._settings = settings
        self._prometheus = prometheus
        self._clock = clock
        self._measuring = threading.Lock()
        self._query, self._readings_left = "", 0
        self._last: _Reading | None = None
        self._lateness: deque[_DelayBounds] = deque(maxlen=_REMEMBERED_READINGS)
        self.delay = Delay()

    def measure(self, choose: Callable[[int], Sequence[PodMetrics]]) -> None:
        """One query, unless the last is still running. `choose` gives up to that many pods that have series."""
        if self._measuring.acquire(blocking=False):
            try:
                self._measure(choose)
            finally:
                self._measuring.release()

    def _measure(self, choose: Callable[[int], Sequence[PodMetrics]]) -> None:
        if self._readings_left <= 0 or not self._query:
            self._query, self._readings_left = self._query_for(choose(_PODS)), _READINGS_OF_A_CHOICE
        self._readings_left -= 1
        asked_s = self._clock()
        try:
            answer = self._prometheus.query(self._query) if self._query else []
        except PrometheusError:
            return
        if not answer:
            return
        stamps_s: dict[tuple[str, ...], dict[frozenset[tuple[str, str]], float]] = {}
        for labels, stamp_s, _ in answer:
            target = tuple(labels.get(label, "") for label in (self._settings.pod_label, "job", "instance"))
            target = target if any(target) else (labels.get(_METRIC, ""),)
            stamps_s.setdefault(target, {})[frozenset(labels.items())] = stamp_s
        last, self._last = self._last, _Reading(answer[0].evaluated_at_s, stamps_s)
        if last is not None and (bounds := _lateness(last, self._last)):
            self._lateness.append(max(bounds))
            readings = list(self._lateness)
            older = [each for each in readings[:-_RECENT_READINGS] if each.least_s <= _LONGEST_REMEMBERED_S]
            late = [each for each in older + readings[-_RECENT_READINGS:] if each.least_s]
            # With several scrapes per reading, the lower bounds underestimate the delay. The smallest upper bound does
            # not.
            late_s = max(max(late).least_s, min(each.most_s for each in late)) if late else 0.0
            duration_s = math.ceil(min(_LONGEST_DELAY_S, late_s * (1 + _MARGIN_SHARE) + _MARGIN_S)) if late_s else 0
            self.delay = Delay(duration_s, self._last.at_s - asked_s)

    def _query_for(self, pods: Sequence[PodMetrics]) -> str:
        if not pods:
            # The gateways' series are there even while every target is at zero.
            matchers, sources = self._settings.prometheus_matchers, self._settings.gateways
            return " or ".join(
                labelled(f"max(timestamp({selector(*source.heartbeat(matchers))}))", _METRIC, name)
                for name, source in sources.items()
                if name not in FRAMEWORKS
            )
        parts = []
        for namespace, pod, metrics in pods:
            scope = Scope.of(namespace, self._settings).where(self._settings.pod_label, "=", pod)
            for metric in random.sample(sorted(metrics), min(len(metrics), _METRICS_A_POD)):
                parts.append(labelled(f"timestamp({scope.select(metric)})", _METRIC, metric))
        return " or ".join(parts)


def _lateness(before: _Reading, after: _Reading) -> list[_DelayBounds]:
    """The delay's bounds for each series that has a new sample."""
    bounds = []
    for target, stamps_s in after.stamps_s.items():
        old_s = before.stamps_s.get(target, {})
        newest_s = max(old_s.values(), default=-math.inf)
        for series, stamp_s in stamps_s.items():
            if stamp_s > old_s.get(series, math.inf):
                is_partial = old_s[series] < newest_s
                least_s = before.at_s - (min(stamp_s, newest_s) if is_partial else stamp_s)
                if least_s > _LONGEST_SCRAPE_S:
                    bounds.append(_DelayBounds(least_s, after.at_s - stamp_s))
                else:
                    bounds.append(_DelayBounds(max(0.0, least_s) if is_partial else 0.0, 0.0))
    return bounds
