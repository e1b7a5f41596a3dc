"""A fleet's whole record over a window, step by step: its demand, its latency and its pods."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from warmline.api.spec import Slo
from warmline.core.latency import ObjectiveName, targets_s
from warmline.prometheus.client import Prometheus
from warmline.prometheus.gateway import GatewayPast
from warmline.prometheus.history.kube_state import ready_pods_query
from warmline.prometheus.rates import ScopeRates
from warmline.prometheus.scope import Scope
from warmline.prometheus.window.misses import SUMMARY_S, Late, read_histogram, read_summaries
from warmline.prometheus.window.read import Fronted, Window
from warmline.prometheus.window.steps import Floats, Steps
from warmline.prometheus.window.survey import WindowError
from warmline.servers.reading.http import http_record_queries
from warmline.servers.reading.server import RecordQueries, Timed

_LENGTH_READINGS, _LONGEST_READING_S = 168, 600
_MOST_STEPS = 20_160
_SHORTEST_RECORD_S = 30


@dataclass(frozen=True, slots=True, eq=False)
class TokenRecord:
    """Each array has a value for each step of the record."""

    # Without those that a cache made free.
    prompt_tokens_per_s: Floats
    output_tokens_per_s: Floats
    mean_first_token_s: Floats
    # The most requests that ran at once on a pod, and on a pod where others waited.
    most_running: Floats
    most_running_with_queue: Floats
    # Of prompts and of answers: how many were at most each length. Empty if Prometheus does not have them.
    lengths: tuple[Mapping[float, float], ...]


class Life(NamedTuple):
    """The steps in which one pod served without a break: from `first`, up to but not including `end`."""

    pod: str
    first: int
    end: int


@dataclass(frozen=True, slots=True, eq=False)
class Record:
    """Each array has a value for each step, and the first step begins at `start_s`."""

    start_s: int
    step_s: int
    scrape_interval_s: float
    # False in a gap, where demand and pods hold their last known values.
    is_known: NDArray[np.bool_]
    # Demand: those that ended, but for the model's own errors, and the growth of the queues.
    requests_per_s: Floats
    # Served or failed.
    ended_per_s: Floats
    failures_per_s: Floats
    # NaN where nothing was served.
    mean_latency_s: Floats
    mean_queue_s: Floats
    lives: Sequence[Life]
    serving: Floats
    # With the pods that were starting. NaN without kube-state-metrics.
    replicas: Floats
    restarts: int
    tokens: TokenRecord | None = None
    # For each objective that a histogram or summaries time. A gateway's come first.
    late: Mapping[ObjectiveName, Late] = field(default_factory=dict)
    # The time that a gateway usually adds to the pods' own. None unless both have series.
    gateway_s: float | None = None

    @property
    def length_s(self) -> int:
        return self.step_s * len(self.is_known)

    @property
    def edges_s(self) -> Floats:
        return self.step_s * np.arange(len(self.is_known) + 1.0)

    @property
    def requests(self) -> Floats:
        """Those that ended. None in a gap."""
        return self.ended_per_s * self.step_s * self.is_known

    @property
    def served(self) -> Floats:
        return (self.ended_per_s - self.failures_per_s) * self.step_s * self.is_known

    def count(self, lives: Iterable[Life]) -> Floats:
        """How many of these pods served in each step."""
        return _count(lives, len(self.is_known))[_last_known(self.is_known)]


def read_record(
    prometheus: Prometheus,
    scope: Scope,
    window: Window,
    slo: Slo,
    *,
    replicas_query: str,
    gateway: GatewayPast | None,
    now_s: int,
    on_progress: Callable[[float], object],
) -> Record:
    """`scope` reaches the workload's pods. `gateway` is one in front of pods that have series of their own."""
    scrape_s = _scrape_interval_s(prometheus, scope, window, now_s)
    length_s = window.end_s - window.start_s
    step_s = math.ceil(max(scrape_s, min(60, 2 * scrape_s), length_s / _MOST_STEPS))
    steps = Steps(prometheus, window.end_s - length_s // step_s * step_s, step_s, length_s // step_s)
    # A rate spans one scrape interval less than its range.
    range_s = step_s + math.ceil(1.1 * scrape_s)
    queries = _queries(scope, window, range_s)
    rows, lives = _read_rows(steps, scope, window, queries, replicas_query, on_progress)
    record = record_of(rows, lives, steps.start_s, step_s, scrape_s)
    first = (record.start_s - steps.start_s) // step_s
    steps = steps._replace(start_s=record.start_s, length=len(record.is_known))
    if window.server.generates_tokens:
        kept = {part: np.where(record.is_known, rows[part][first:][: steps.length], np.nan) for part in queries._fields}
        # Lengths come from short readings that are spread over the window.
        reading_s = max(range_s, min(length_s // _LENGTH_READINGS, _LONGEST_READING_S))
        lengths = tuple(_read_lengths(prometheus, window, each) for each in _queries(scope, window, reading_s).lengths)
        every, output, running, with_queue = (
            np.nan_to_num(kept[part]) for part in ("tokens", "output_tokens", "running", "running_with_queue")
        )
        prompt = np.maximum(0, every - output)
        tokens = TokenRecord(prompt, output, kept["first_token_s"], running, with_queue, lengths or ({}, {}))
        record = replace(record, tokens=tokens)
    late = _read_histograms(steps, queries, slo, record)
    if slo.latency_s and queries.quantile_s and "latency" not in late:
        rates = _queries(scope, window, max(SUMMARY_S, math.ceil(2.1 * scrape_s))).serving
        pods = float(record.serving.mean())
        if summaries := read_summaries(steps, queries.quantile_s, rates, scope.pod_label, pods, slo.latency_s):
            late["latency"] = summaries
    record = replace(record, late=late)
    if gateway is None:
        return record
    # It may be scraped less often than the pods.
    range_s = max(range_s, math.ceil(2.1 * _median_interval_s(prometheus, _selectors(gateway), now_s - window.end_s)))
    return _with_gateway(record, steps, http_record_queries(gateway.gateway, gateway.rates(range_s)), slo)


def _queries(scope: Scope, window: Window, range_s: int) -> RecordQueries:
    if isinstance(source := window.source, Fronted):
        return http_record_queries(source.gateway.gateway, source.gateway.rates(range_s))
    kind = window.server.kind
    return kind.record_queries(window.server, ScopeRates.of(scope, kind, range_s), source)


def _read_rows(
    steps: Steps,
    scope: Scope,
    window: Window,
    queries: RecordQueries,
    replicas_query: str,
    on_progress: Callable[[float], object],
) -> tuple[defaultdict[str, Floats], list[Life]]:
    parts = {name: query for name, query in queries._asdict().items() if isinstance(query, str)}
    parts |= {"resets": f"count({queries.resets})", "replicas": replicas_query, "quantile_s": ""}
    pod_label, assumed = scope.pod_label, tuple[str, ...]()
    if isinstance(window.source, Fronted):
        pod_label, assumed = "pod", window.source.assumed_pods
        parts["serving"] = f"{'vector(1)' if assumed else ready_pods_query(scope)} and on() {queries.serving}"
    rows, served_in = steps.empty_rows(), defaultdict[str, list[NDArray[np.int64]]](list)
    for answer in steps.read(parts, on_progress):
        for each in answer:
            if each.part == "serving":
                for pod in assumed or [each.labels.get(pod_label, "")]:
                    served_in[pod].append(each.steps)
            else:
                is_possible = (each.values >= 0) | (each.part == "queued")
                rows[each.part][each.steps[is_possible]] = each.values[is_possible]
    lives = []
    for pod, chunks in sorted(served_in.items()):
        own = np.unique(np.concatenate(chunks))
        runs = np.split(own, np.flatnonzero(np.diff(own) > 1) + 1)
        lives += [Life(pod, int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]
    return rows, lives


def _read_lengths(prometheus: Prometheus, window: Window, histogram: Timed) -> dict[float, float]:
    step_s = max(histogram.rates.range_s, (window.end_s - window.start_s) // _LENGTH_READINGS)
    query = histogram.rates.total(f"{histogram.metric}_bucket", "le")
    first_s = window.end_s - (window.end_s - window.start_s) // step_s * step_s
    counts: Counter[float] = Counter()
    for labels, _, rates in prometheus.query_range(query, first_s, window.end_s, step_s):
        with suppress(ValueError):
            if (bound := float(labels.get("le", ""))) >= 1:
                counts.update({bound: float(rates[np.isfinite(rates)].sum())})
    return dict(sorted(counts.items())) if counts[math.inf] > 0 and len(counts) > 1 else {}


def _read_histograms(steps: Steps, queries: RecordQueries, slo: Slo, record: Record) -> dict[ObjectiveName, Late]:
    timed = ((name, queries.histograms.get(name), target_s) for name, target_s in targets_s(slo).items())
    return {
        name: late
        for name, histogram, target_s in timed
        if histogram and (late := read_histogram(steps, histogram, target_s, record.served))
    }


def _with_gateway(record: Record, steps: Steps, queries: RecordQueries, slo: Slo) -> Record:
    """A gateway sees what clients do: the whole time of a request, and those that never reached a pod."""
    rows = steps.read_rows({name: getattr(queries, name) for name in ("served", "failed", "errors", "latency_s")})
    served, failed, errors = (np.nan_to_num(rows[name]) for name in ("served", "failed", "errors"))
    if not served.any():
        return record
    turned_away = np.clip(served + failed - record.ended_per_s, 0, np.maximum(0, failed - record.failures_per_s))
    late = dict(record.late)
    for name, own in _read_histograms(steps, queries, slo, record).items():
        # Where the gateway has no series, the pods' own still count.
        shares, unseen, _ = late.get(name, own)
        is_missing = np.isnan(own.shares)
        late[name] = Late(np.where(is_missing, shares, own.shares), np.where(is_missing, unseen, 0.0), "gateway")
    added_s = rows["latency_s"] - record.mean_latency_s
    return replace(
        record,
        requests_per_s=record.requests_per_s + np.minimum(turned_away, failed - errors) * record.is_known,
        ended_per_s=record.ended_per_s + turned_away,
        failures_per_s=np.clip(failed, record.failures_per_s, record.ended_per_s + turned_away),
        late=late,
        gateway_s=max(0.0, median(added_s[np.isfinite(added_s)].tolist() or [0.0])),
    )


def _scrape_interval_s(prometheus: Prometheus, scope: Scope, window: Window, now_s: int) -> float:
    pod, past = max(window.pods.items(), key=lambda each: each[1].last_scrape_s - each[1].first_scrape_s)
    if isinstance(window.source, Fronted):
        selectors = _selectors(window.source.gateway)
    else:
        selectors = list(map(scope.where(scope.pod_label, "=", pod).select, window.server.kind.heartbeats))
    return max(1.0, _median_interval_s(prometheus, selectors, now_s - past.last_scrape_s) or window.sample_s)


def _selectors(gateway: GatewayPast) -> list[str]:
    return [scope.select(gateway.gateway.metric) for scope in gateway.rates(1).scopes]


def _median_interval_s(prometheus: Prometheus, selectors: Sequence[str], ago_s: float) -> float:
    """Between the scrapes of the first selector that had any then, or else 0."""
    latest = (f"{selector}[15m] offset {max(1, int(ago_s))}s" for selector in selectors)
    answer = next(filter(None, map(prometheus.query_samples, latest)), [])
    intervals_s: list[float] = [interval_s for each in answer for interval_s in np.diff(each.times_s).tolist()]
    return round(median(intervals_s or [0.0]), 1)


def record_of(
    found: defaultdict[str, Floats], lives: Sequence[Life], start_s: int, step_s: int, scrape_s: float
) -> Record:
    """`found` has the answers by part, with NaN for no value."""
    found["serving"] = _count(lives, len(found["served"]))
    has_series = found["serving"] > 0
    is_at_zero = ~has_series & (found["replicas"] == 0)
    # A wake: the pods that follow a spell at zero have no series until they are Ready.
    last_sign = np.maximum.accumulate(np.where(is_at_zero | has_series, np.arange(len(is_at_zero)), 0))
    is_at_zero = is_at_zero[last_sign] & ~np.isnan(found["replicas"])
    is_missing = ~has_series & ~is_at_zero
    # Beside a gap the range is partly empty, and a rate reads too low.
    is_known = ~(is_missing | np.append(False, is_missing[:-1]) | np.append(is_missing[1:], False))
    known = np.flatnonzero(is_known)
    if len(known) * step_s < _SHORTEST_RECORD_S:
        raise WindowError("Prometheus has under a minute of these pods' history; try again once they have run longer")
    first, end = int(known[0]), int(known[-1]) + 1
    kept, last_known = slice(first, end), _last_known(is_known)[first:end]

    def held(part: str) -> Floats:
        return np.nan_to_num(found[part])[last_known]

    ended, is_timed = held("served") + held("failed"), is_known & (found["served"] > 0)
    inside = (Life(life.pod, max(first, life.first) - first, min(end, life.end) - first) for life in lives)
    return Record(
        start_s + first * step_s,
        step_s,
        scrape_s,
        is_known[kept],
        requests_per_s=np.maximum(0, ended - held("errors") + held("queued")),
        ended_per_s=ended,
        failures_per_s=held("failed"),
        mean_latency_s=np.where(is_timed, found["latency_s"], np.nan)[kept],
        mean_queue_s=np.where(is_timed, found["queue_s"], np.nan)[kept],
        lives=[life for life in inside if life.first < life.end],
        serving=held("serving"),
        replicas=found["replicas"][kept],
        # Ranges overlap, so one restart can show in two steps.
        restarts=int(np.maximum(0, np.diff(np.nan_to_num(found["resets"]), prepend=0)).sum()),
    )


def _last_known(is_known: NDArray[np.bool_]) -> NDArray[np.int64]:
    """For each step, the last step with known values. A later one would leak the future into the replay."""
    return np.maximum.accumulate(np.where(is_known, np.arange(len(is_known)), 0))


def _count(lives: Iterable[Life], steps: int) -> Floats:
    counts = np.zeros(steps)
    for life in lives:
        counts[life.first : life.end] += 1
    return counts
