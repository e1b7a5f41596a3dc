"""Triton's counters, and what they show that one model did."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from warmline.servers.reading.server import (
    Scrape,
    Values,
)

SUCCESS = "nv_inference_request_success"
FAILURE = "nv_inference_request_failure"
# The one reason of a failure that more replicas cannot cure. REJECTED is a queue timeout, and CANCELED a client that
# left. OTHER is what an ensemble reports for any failure of a step, including a timeout or a full queue.
ERROR_REASON = "BACKEND"
# The key under which failures with that reason are filed. The others stay under FAILURE.
ERRORS = f"{FAILURE}:{ERROR_REASON}"
ITEMS = "nv_inference_count"
BATCHES = "nv_inference_exec_count"
CACHE_HITS = "nv_cache_num_hits_per_model"
REQUEST_US = "nv_inference_request_duration_us"
QUEUE_US = "nv_inference_queue_duration_us"
COMPUTE_US = tuple(f"nv_inference_compute_{stage}_duration_us" for stage in ("input", "infer", "output"))
COUNTERS = (SUCCESS, FAILURE, ITEMS, BATCHES, CACHE_HITS, REQUEST_US, QUEUE_US, *COMPUTE_US)
# Without any one of these, a loaded pod would look idle.
NEEDED = (ITEMS, BATCHES, REQUEST_US, QUEUE_US, COMPUTE_US[1])
PENDING = "nv_inference_pending_request_count"
SUMMARY_US = "nv_inference_request_summary_us"
_NO_GROWTH = dict.fromkeys((*COUNTERS, ERRORS, PENDING), 0.0)
# Handing a request to an idle instance takes longer than this.
LEAST_REAL_QUEUE_S = 10e-6


class Work(NamedTuple):
    """One model's counters between two scrapes or since it was loaded, over all of its versions."""

    growth: Mapping[str, float]
    pending: float | None
    computed: float
    mean_compute_s: float
    # Whether both scrapes have all of `NEEDED`.
    is_whole: bool

    @property
    def busy_s(self) -> float:
        return self.growth[BATCHES] * self.mean_compute_s

    @property
    def failures(self) -> float:
        return self.growth[FAILURE] + self.growth[ERRORS]

    @property
    def compute_s(self) -> float:
        return self.computed * self.mean_compute_s

    @property
    def never_waits(self) -> bool:
        """An ensemble has no queue, but a thread that is preempted can add milliseconds to its queue time."""
        queued_us = self.growth[QUEUE_US]
        # The time that it waited at its steps. Any other model's requests are either queued or computed.
        elsewhere_us = max(0.0, self.growth[REQUEST_US] - queued_us - 1e6 * self.compute_s)
        return queued_us <= 1e6 * LEAST_REAL_QUEUE_S * self.growth[SUCCESS] + 0.01 * elsewhere_us

    @property
    def is_ensemble(self) -> bool:
        # A scrape can fall between a request's being counted and its batch's.
        is_unbatched = abs(self.growth[BATCHES] - self.computed) <= 0.01 * self.computed
        return self.computed > 0 and is_unbatched and self.never_waits

    def mean_s(self, metric: str) -> float:
        return mean_time_s(self.growth[metric], self.computed)


def busy_models(scrapes: Mapping[str, Sequence[Scrape]]) -> dict[str, Work]:
    """What each model that served any request did, over all pods."""
    growths: dict[str, dict[str, float]] = {}
    for before, after in (pair for own in scrapes.values() for pair in pairwise(own)):
        for model in before.models.keys() & after.models.keys():
            if work := work_between(before.models[model], after.models[model]):
                growth = growths.setdefault(model, _NO_GROWTH.copy())
                for metric, value in work.growth.items():
                    growth[metric] += value
    totals = {model: _work_of(growth, None, True) for model, growth in sorted(growths.items())}
    return {model: work for model, work in totals.items() if work.computed > 0}


def work_between(before: Values, after: Values) -> Work | None:
    growth, compared = _NO_GROWTH.copy(), set()
    pending: float | None = None
    for key, value in after.items():
        metric = key[0]
        if metric == PENDING:
            pending = (pending or 0.0) + value
        # A version that has just appeared has no start to count from.
        if metric in growth and (start := before.get(key)) is not None:
            if value < start and metric != PENDING:
                return None
            growth[metric] += value - start
            compared.add(metric)
    if SUCCESS not in compared:
        return None
    is_whole = compared.issuperset(NEEDED) or all(has_metric(each, name) for each in (before, after) for name in NEEDED)
    return _work_of(growth, pending, is_whole)


def _work_of(growth: Mapping[str, float], pending: float | None, is_whole: bool) -> Work:
    # A cache hit succeeds without any compute.
    computed = max(0.0, growth[SUCCESS] - growth[CACHE_HITS])
    return Work(growth, pending, computed, mean_time_s(sum(map(growth.__getitem__, COMPUTE_US)), computed), is_whole)


def has_metric(values: Values, metric: str) -> bool:
    return any(name == metric for name, _ in values)


def mean_time_s(total_us: float, requests: float) -> float:
    return total_us / requests / 1e6 if requests > 0 else 0.0


def totals_of(values: Values) -> defaultdict[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for (metric, _), value in values.items():
        totals[metric] += value
    return totals


def lifetime(values: Values) -> Work:
    return _work_of(totals_of(values), None, True)


def latency_quantiles(values: Values) -> tuple[tuple[float, float], ...]:
    quantiles: list[tuple[float, float]] = []
    try:
        found = sorted((float(label), value / 1e6) for (name, label), value in values.items() if name == SUMMARY_US)
    except ValueError:
        return ()
    for quantile, latency_s in found:
        if 0 < quantile < 1 and (not quantiles or quantile > quantiles[-1][0]):
            # Each quantile is approximated by itself, so they can come out of order.
            quantiles.append((quantile, max(latency_s, quantiles[-1][1] if quantiles else 0.0)))
    return tuple(quantiles)
