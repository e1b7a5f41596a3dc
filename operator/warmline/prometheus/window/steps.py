"""Cuts a window into range queries, so that each stays small however long it is and however many pods it had."""

import math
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
# A scrape here is one model's series on one pod, some twelve samples.
MOST_SCRAPES = 60_000
_MOST_SCRAPES_A_QUERY = 8000
# Prometheus refuses more than 11,000, and in older releases `timestamp()` takes time by the square of the steps.
_MOST_STEPS_A_QUERY = 250
_MOST_SLICES, _FEWEST_STEPS_A_SLICE = 48, 12
_GOLDEN = (math.sqrt(5) - 1) / 2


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


def whole(start_s: int, end_s: int, step_s: int, width: int) -> list[tuple[int, int]]:
    """Spans whose steps together are every step back from `end_s`. `width` is the scrapes at one step."""
    length_s = step_s * max(1, min(_MOST_STEPS_A_QUERY, _MOST_SCRAPES_A_QUERY // width))
    first_s = end_s - (end_s - start_s) // step_s * step_s
    return [(at_s, min(end_s, at_s + length_s - step_s)) for at_s in range(first_s, end_s + 1, length_s)]


def slices(
    start_s: int, end_s: int, step_s: int, width: int, most_scrapes: int = MOST_SCRAPES
) -> list[tuple[int, int]]:
    """The whole window if it is small enough, or else samples of it. A longer step would average out the loads."""
    steps = max(_FEWEST_STEPS_A_SLICE, most_scrapes // width)
    if (end_s - start_s) // step_s <= steps:
        return whole(start_s, end_s, step_s, width)
    count = min(_MOST_SLICES, steps // _FEWEST_STEPS_A_SLICE)
    length_s, room_s = (steps // count - 1) * step_s, (end_s - start_s) // count
    # Evenly spaced, they could all fall at one time of day. The last one ends with the window.
    ends_s = (end_s - n * room_s - int(n * _GOLDEN % 1 * max(0, room_s - length_s - step_s)) for n in range(count))
    return [span for at_s in sorted(ends_s) for span in whole(at_s - length_s, at_s, step_s, width)]
