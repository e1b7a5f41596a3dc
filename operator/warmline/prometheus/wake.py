"""Reads a wake source: one query for all the services of the namespaces that use it.

`increase()` would miss the request that matters most, since a gateway creates a counter at 1. So each series is
compared with itself a little earlier, and one that is new or was reset counts too. Prometheus does that, so that the
answer has one row a service however many pods and labels the gateway has.
"""

import math
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

from warmline.core.limits.zero import FORGOTTEN_AFTER_S
from warmline.prometheus.client import Prometheus, PrometheusError, Series
from warmline.prometheus.delay import Delay
from warmline.prometheus.gateway import scopes_of
from warmline.prometheus.promql import labelled
from warmline.prometheus.scope import selector
from warmline.servers.reading.gateways import Gateway

# Windows overlap, so that a sample that reaches Prometheus late is still seen.
_WINDOW_TICKS = 4
# A series that misses its scrapes for less than this is not taken for a new one.
_LOOKBACK = "10m"
# A label that tells the parts of one answer apart.
_PART = "warmline_part"


@dataclass(frozen=True, slots=True)
class Calls:
    """Those for one service."""

    last_s: float | None = None
    per_s: float = 0.0


@dataclass(frozen=True, slots=True)
class SourceView:
    """What is known of a source. It never changes."""

    # By namespace, then by service. A namespace is here once it has been read.
    calls: Mapping[str, Mapping[str, Calls]] = field(default_factory=dict)
    read_at_s: float = -math.inf
    error: str | None = None
    # The error is only that the counter has no series, as after an idle gateway's restart.
    may_be_idle: bool = False


class WakeReader:
    """One thread at a time may read, and any may look at `view`."""

    def __init__(
        self,
        source: Gateway,
        matchers: Mapping[str, str],
        tick_s: float,
        prometheus: Prometheus,
        clock: Callable[[], float] = time.time,
        delay: Callable[[], Delay] = Delay,
    ) -> None:
        self._delay = delay
        self._source = source
        self._matchers = matchers
        self._window_s = 2 * math.ceil(_WINDOW_TICKS * tick_s / 2)
        self._prometheus = prometheus
        self._clock = clock
        self._read_until_s = -math.inf
        self.view = SourceView()

    def read(self, services: Mapping[str, Collection[str]]) -> None:
        """Given the services that policies name, by namespace."""
        last, now_s, delay = self.view, self._clock(), self._delay()
        has_gap = not 0 <= now_s - delay.duration_s - self._read_until_s <= 0.6 * self._window_s
        behind = [namespace for namespace in services if has_gap or namespace not in last.calls]
        try:
            answer = self._prometheus.query(self._query(services, behind), delay.complete_at_s(now_s))
        except PrometheusError as error:
            self.view = replace(last, error=str(error), may_be_idle=False)
            return
        self._read_until_s = now_s - delay.duration_s
        # Keep known services, since a gateway that restarts loses its counters.
        calls = {
            namespace: {name: Calls(each.last_s) for name, each in last.calls.get(namespace, {}).items() if name in own}
            for namespace, own in services.items()
        }
        for series in answer:
            self._take_in(series, calls, last, now_s)
        # A first request that is held shows in a gauge before the counter has a series.
        is_scraped = any(each.labels.get(_PART) == "scraped" or self._is_held(each) for each in answer)
        may_be_idle = not is_scraped and self._source.heartbeat_metric is None
        self.view = SourceView(calls, now_s, None if is_scraped else self._why_silent(), may_be_idle)

    def _is_held(self, series: Series) -> bool:
        return self._source.heartbeat_metric is None and series.labels.get(_PART) == "requests" and series.value > 0

    def _take_in(self, series: Series, calls: dict[str, dict[str, Calls]], last: SourceView, now_s: float) -> None:
        for namespace, name in self._source.owners(series.labels, calls) if math.isfinite(series.value) else ():
            known = calls[namespace].get(name) or Calls(last.calls.get(namespace, {}).get(name, Calls()).last_s)
            if series.labels.get(_PART) == "age":
                known = replace(known, last_s=max(now_s - series.value, known.last_s or -math.inf))
            elif series.value > 0:
                known = Calls(now_s, known.per_s + series.value / self._window_s)
            calls[namespace][name] = known

    def _query(self, namespaces: Collection[str], behind: Collection[str]) -> str:
        heartbeat = selector(*self._source.heartbeat(self._matchers))
        parts = {"requests": self._requests(namespaces), "scraped": f"count({heartbeat})"}
        if behind:
            # Finds the last request in the time that this reader did not cover.
            steps = f"[{FORGOTTEN_AFTER_S:.0f}s:{self._window_s // 2}s]"
            parts["age"] = f"time() - max_over_time(timestamp({self._requests(behind)} > 0){steps})"
        return " or ".join(labelled(part, _PART, name) for name, part in parts.items())

    def _requests(self, namespaces: Collection[str]) -> str:
        source = self._source
        counts = [
            self._growth(scope.select(source.wake_metric or source.metric))
            for scope in scopes_of(source, self._matchers, namespaces)
        ]
        # A gateway that holds a request counts it only when it ends.
        for gauge in filter(None, (source.waiting_metric, source.in_flight_metric)):
            held = (scope.select(gauge) for scope in scopes_of(source, self._matchers, namespaces))
            counts += (labelled(each, _PART, gauge) for each in held)
        return f"sum by({','.join(source.owner_labels)})({' or '.join(counts)})"

    def _growth(self, counter: str) -> str:
        window = f"{self._window_s}s"
        # Not the plain selector, which loses a gateway's pod that counted a request and then went.
        latest = f"last_over_time({counter}[{_LOOKBACK}])"
        grown = f"{latest} - last_over_time({counter}[{_LOOKBACK}] offset {window}) >= 0"
        # A first value may be years of requests that Prometheus has only now been shown, so it counts as one.
        begun = f"{latest} - min_over_time({counter}[{window}]) + ({latest} > bool 0)"
        return f"({grown}) or ({begun})"

    def _why_silent(self) -> str:
        source = self._source
        problem = f"Prometheus has no {source.heartbeat_metric or source.metric}; check that it scrapes the gateway"
        if source.heartbeat_metric:
            return problem
        return f"{problem}. If the gateway has had no request yet, give it a heartbeatMetric in the chart's wakeSources"
