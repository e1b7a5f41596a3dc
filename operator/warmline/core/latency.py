"""The times that an SLO may name, and how many of a sample's requests took longer than each of some bounds."""

import math
from bisect import bisect_left
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from warmline.api.spec import Slo
from warmline.core.observation import PodLoad
from warmline.core.quantiles import miss_shares_at
from warmline.core.token_load import Histogram

# As the policy's `slo` names them.
ObjectiveName = Literal["timeToFirstToken", "timePerOutputToken", "latency"]
# What a replica runs out of first.
Limit = ObjectiveName | Literal["kvCache", "throughput"]

OBJECTIVES: tuple[ObjectiveName, ...] = ("timeToFirstToken", "timePerOutputToken", "latency")
WORDING: dict[str, str] = {
    "timeToFirstToken": "time to first token",
    "timePerOutputToken": "time per output token",
    "latency": "end-to-end latency",
    "kvCache": "the KV cache",
    "throughput": "throughput",
}
# A batch server's summaries cover about this long.
SUMMARY_WINDOW_S = 60.0
# For a server without histograms, in multiples of the target. Closest together near it, where they matter most.
_BOUNDS = (0.02, 0.04, 0.07, 0.11, 0.17, 0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.84, 0.92, 1.0, 1.1, 1.3, 1.7, 2.2, 3.0)
# With only a mean, times are taken to be log-normal with this deviation, which puts the p99 at 3.4 times the mean.
_GUESSED_LOG_DEVIATION = 0.6
# A request's time per token is itself a mean. On real vLLM servers its p99 was under twice its mean, as this has it.
_PER_TOKEN_LOG_DEVIATION = 0.3
# An empty bucket shows only that such times are rare. It is counted as this share of the bucket before it, and as half
# a request at most.
_UNSEEN_SHARE, _MOST_UNSEEN = 1 / 30, 0.5


class Times(NamedTuple):
    """How many requests took longer than each bound."""

    requests: float
    bounds_s: tuple[float, ...]
    above: tuple[float, ...]
    # Made from means or by a model, and not counted.
    is_estimate: bool

    def scaled(self, weight: float) -> "Times":
        return Times(self.requests * weight, self.bounds_s, tuple([n * weight for n in self.above]), self.is_estimate)

    def plus(self, newer: "Times") -> "Times":
        """Counts with different bucket bounds cannot be added, so the newer ones replace the older."""
        if newer.bounds_s != self.bounds_s:
            return newer
        above = tuple([own + other for own, other in zip(self.above, newer.above, strict=True)])
        return Times(self.requests + newer.requests, self.bounds_s, above, newer.is_estimate)

    def shares_above(self, times_s: NDArray[np.float64]) -> NDArray[np.float64]:
        """The share of requests above each time, interpolated in the logarithm, where tails are nearly linear."""
        counts, last = [self.requests], self.requests
        for count in self.above:
            last = count if _MOST_UNSEEN <= count <= last else min(last, max(_with_unseen(count, last), 1e-12))
            counts.append(last)
        logs, bounds_s = np.log(counts), (0.0, *self.bounds_s)
        # Beyond the last bound the tail goes on as it ended.
        beyond = np.maximum(0.0, times_s - bounds_s[-1]) * (logs[-1] - logs[-2]) / (bounds_s[-1] - bounds_s[-2])
        shares: NDArray[np.float64] = np.exp(np.interp(times_s, bounds_s, logs) + np.maximum(beyond, -20.0))
        return shares / self.requests


class Bracket(NamedTuple):
    """The requests above the two bounds around a target, and how far the target lies from the lower to the upper."""

    above_lower: float
    above_upper: float
    position: float

    @property
    def above(self) -> float:
        """The requests above the target. Use it only on summed counts, as small ones give too low a result."""
        upper = _with_unseen(self.above_upper, self.above_lower)
        return float(self.above_lower ** (1 - self.position) * upper**self.position)

    @property
    def late_share(self) -> float:
        """The share of the requests between the two bounds that were above the target."""
        between = self.above_lower - self.above_upper
        return min(1.0, max(0.0, (self.above - self.above_upper) / between)) if between > 1e-9 else 0.0


def targets_s(slo: Slo) -> dict[ObjectiveName, float]:
    declared = (slo.time_to_first_token_s, slo.time_per_output_token_s, slo.latency_s)
    return {name: target_s for name, target_s in zip(OBJECTIVES, declared, strict=True) if target_s is not None}


@lru_cache(maxsize=256)
def bounds_around(target_s: float) -> tuple[float, ...]:
    return tuple(target_s * multiple for multiple in _BOUNDS)


def counted_times(load: PodLoad, name: ObjectiveName) -> Times | None:
    """From the server's histogram, if it has one."""
    histogram = _histogram(load, name)
    if histogram is None or not histogram.bounds_s:
        return None
    above = tuple([max(0.0, histogram.requests - within) for within in histogram.within])
    return Times(histogram.requests, histogram.bounds_s, above, is_estimate=False)


def read_times(load: PodLoad, name: ObjectiveName, target_s: float) -> Times | None:
    """From the best that the server gives: a histogram, summaries, or a mean. None if it gives nothing."""
    if counted := counted_times(load, name):
        return counted
    bounds_s, histogram = bounds_around(target_s), _histogram(load, name)
    if name == "latency" and load.latency_quantiles:
        shares = miss_shares_at(load.latency_quantiles, bounds_s, summarised_requests(load))
        above = [load.requests * share for share in shares]
        return Times(load.requests, bounds_s, tuple(above), is_estimate=False)
    if histogram is None and name == "latency":
        histogram = Histogram(load.requests, load.requests * load.mean_latency_s)
    if histogram is None and name == "timePerOutputToken" and load.tokens and load.tokens.mean_token_gap_s is not None:
        histogram = Histogram(load.requests, load.requests * load.tokens.mean_token_gap_s)
    deviation = _PER_TOKEN_LOG_DEVIATION if name == "timePerOutputToken" else _GUESSED_LOG_DEVIATION
    return None if histogram is None else _around_mean(histogram, bounds_s, deviation)


def summarised_requests(load: PodLoad) -> float:
    return max(1.0, load.requests * SUMMARY_WINDOW_S / load.duration_s)


def bracket(times: Times, target_s: float) -> Bracket:
    bounds_s = times.bounds_s
    upper = bisect_left(bounds_s, target_s * (1 - 1e-9))
    if upper == len(bounds_s):
        # Nothing is known of the last bucket's far end, so all in it count as misses.
        return Bracket(times.above[-1], 0.0, 0.0)
    if math.isclose(bounds_s[upper], target_s):
        return Bracket(times.above[upper], times.above[upper], 0.0)
    lower_s, above_lower = (bounds_s[upper - 1], times.above[upper - 1]) if upper else (0.0, times.requests)
    return Bracket(above_lower, times.above[upper], (target_s - lower_s) / (bounds_s[upper] - lower_s))


def _histogram(load: PodLoad, name: ObjectiveName) -> Histogram | None:
    if name == "latency":
        return load.end_to_end
    if load.tokens is None:
        return None
    return load.tokens.first_token if name == "timeToFirstToken" else load.tokens.per_output_token


def _with_unseen(above: float, above_bound_before: float) -> float:
    return max(above, min(_UNSEEN_SHARE * above_bound_before, _MOST_UNSEEN))


def _around_mean(histogram: Histogram, bounds_s: tuple[float, ...], deviation: float) -> Times:
    if histogram.requests < 1e-6 or histogram.total_s < 1e-9:
        return Times(0.0, bounds_s, (0.0,) * len(bounds_s), is_estimate=True)
    log_median = math.log(histogram.total_s / histogram.requests) - deviation**2 / 2
    above = tuple(
        histogram.requests * math.erfc((math.log(bound_s) - log_median) / deviation / math.sqrt(2)) / 2
        for bound_s in bounds_s
    )
    return Times(histogram.requests, bounds_s, above, is_estimate=True)
