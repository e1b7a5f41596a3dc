"""The times that an SLO may name, and how each is read from a pod's sample."""

import math
from bisect import bisect_left
from typing import NamedTuple

from warmline.api.spec import Slo
from warmline.core.observation import PodLoad
from warmline.core.quantiles import miss_share_at
from warmline.core.tokens.load import Histogram, TokenLoad
from warmline.core.tokens.report import ObjectiveName

OBJECTIVES: tuple[ObjectiveName, ...] = ("timeToFirstToken", "timePerOutputToken", "latency")
WORDING: dict[str, str] = {
    "timeToFirstToken": "time to first token",
    "timePerOutputToken": "time per output token",
    "latency": "end-to-end latency",
    "kvCache": "the KV cache",
    "throughput": "throughput",
}
# For a server without histograms: from 4 ms to over an hour.
_MADE_UP_BOUNDS_S = tuple(2.0 ** (step / 2) for step in range(-16, 25))
# Around a mean, times are taken to be log-normal with this deviation, which puts the p99 at 3.4 times the mean.
_GUESSED_LOG_DEVIATION = 0.6
# Where no time was above a bound, this many are taken to be: a share of those above the bound before, or half of one.
_UNSEEN_SHARE, _MOST_UNSEEN = 1 / 30, 0.5


class Times(NamedTuple):
    """How many of a sample's times were above each bound."""

    requests: float
    bounds_s: tuple[float, ...]
    above: tuple[float, ...]
    # Made from a mean or from quantiles.
    is_estimate: bool


class Bracket(NamedTuple):
    """The requests above the two bounds around a target, and how far the target lies from the lower to the upper."""

    above_lower: float
    above_upper: float
    position: float

    @property
    def above(self) -> float:
        """Tails are close to straight in the logarithm. For pooled counts only: small ones would read too low."""
        upper = with_unseen(self.above_upper, self.above_lower)
        return float(self.above_lower ** (1 - self.position) * upper**self.position)


def with_unseen(above: float, above_bound_before: float) -> float:
    """A count of zero has no logarithm, and proves only that such times are rare."""
    return max(above, min(_UNSEEN_SHARE * above_bound_before, _MOST_UNSEEN))


def targets_s(slo: Slo) -> dict[ObjectiveName, float]:
    declared = (slo.time_to_first_token_s, slo.time_per_output_token_s, slo.latency_s)
    return {name: target_s for name, target_s in zip(OBJECTIVES, declared, strict=True) if target_s is not None}


def read_times(load: PodLoad, name: ObjectiveName) -> Times | None:
    """None if the server gives nothing to go by."""
    tokens = load.tokens or TokenLoad()
    histogram = (tokens.first_token, tokens.per_output_token, tokens.end_to_end)[OBJECTIVES.index(name)]
    if histogram is not None and histogram.bounds_s:
        above = tuple(max(0.0, histogram.requests - within) for within in histogram.within)
        return Times(histogram.requests, histogram.bounds_s, above, is_estimate=False)
    if name == "latency" and load.latency_quantiles:
        above = tuple(load.requests * miss_share_at(load.latency_quantiles, each_s) for each_s in _MADE_UP_BOUNDS_S)
        return Times(load.requests, _MADE_UP_BOUNDS_S, above, is_estimate=True)
    if histogram is None and name == "latency":
        histogram = Histogram(load.requests, load.requests * load.mean_latency_s)
    if histogram is None and name == "timePerOutputToken" and tokens.mean_token_gap_s is not None:
        histogram = Histogram(load.requests, load.requests * tokens.mean_token_gap_s)
    return None if histogram is None else _around_mean(histogram)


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


def _around_mean(histogram: Histogram) -> Times:
    if histogram.requests < 1e-6 or histogram.total_s < 1e-9:
        return Times(0.0, _MADE_UP_BOUNDS_S, (0.0,) * len(_MADE_UP_BOUNDS_S), is_estimate=True)
    log_median = math.log(histogram.total_s / histogram.requests) - _GUESSED_LOG_DEVIATION**2 / 2
    above = tuple(
        histogram.requests * math.erfc((math.log(bound_s) - log_median) / _GUESSED_LOG_DEVIATION / math.sqrt(2)) / 2
        for bound_s in _MADE_UP_BOUNDS_S
    )
    return Times(histogram.requests, _MADE_UP_BOUNDS_S, above, is_estimate=True)
