"""Asks Prometheus for a value at each of many even steps, in queries that stay small."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from warmline.prometheus.client import Prometheus, PrometheusError
from warmline.prometheus.promql import joined_to_fit, labelled

Floats = NDArray[np.float64]

# Prometheus gives at most 11,000 points a series. Fewer keep each query well within its timeout.
_LONGEST_CHUNK, _SHORTEST_CHUNK = 1440, 45
_PART = "warmline_part"


class Points(NamedTuple):
    """One series' finite values, and the steps that have them."""

    part: str
    labels: Mapping[str, str]
    steps: NDArray[np.int64]
    values: Floats


class Steps(NamedTuple):
    """The first begins at `start_s`. Each is read at its end."""

    prometheus: Prometheus
    start_s: int
    step_s: int
    length: int

    def read(self, parts: Mapping[str, str], on_progress: Callable[[float], object] = float) -> Iterator[list[Points]]:
        """The answers to these named queries, a span of steps at a time. Empty queries are left out."""
        queries = joined_to_fit(labelled(query, _PART, name) for name, query in parts.items() if query)
        done, size = 0, _LONGEST_CHUNK
        while done < self.length:
            end = min(self.length, done + size)
            span = self.start_s + (done + 1) * self.step_s, self.start_s + end * self.step_s, self.step_s
            try:
                answer = [each for query in queries for each in self.prometheus.query_range(query, *span)]
            except PrometheusError:
                # It may have been too much at once.
                if (size := min(size, end - done) // 2) < _SHORTEST_CHUNK:
                    raise
                continue
            found = []
            for labels, times_s, values in answer:
                steps = np.round((times_s - self.start_s) / self.step_s).astype(int) - 1
                fits = (steps >= done) & (steps < end) & np.isfinite(values)
                # Prometheus adds in any order, so the last digits would differ from one run to the next.
                rounded = np.clip(values[fits], -1e30, 1e30).astype(np.float32).astype(float)
                found.append(Points(labels.get(_PART, ""), labels, steps[fits], rounded))
            yield found
            done = end
            on_progress(done / self.length)

    def empty_rows(self) -> defaultdict[str, Floats]:
        return defaultdict(lambda: np.full(self.length, np.nan))

    def read_rows(self, parts: Mapping[str, str]) -> defaultdict[str, Floats]:
        """For queries of one series each: its value at each step, or NaN."""
        rows = self.empty_rows()
        for answer in self.read(parts):
            for each in answer:
                rows[each.part][each.steps] = each.values
        return rows
