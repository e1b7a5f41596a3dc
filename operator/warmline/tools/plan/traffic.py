"""How bursty a trace is, and its spikes against the time that a new replica takes to arrive."""

import math
from bisect import bisect_left, insort
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warmline.core.timing import Timing
from warmline.sim.trace import Floats, RateTrace, Trace, rates_by_minute

_WINDOWS_S = (1.0, 10.0, 60.0)
# Fewer windows than this tell little of their spread.
_FEWEST_WINDOWS = 20
_MOST_WINDOWS = 3_000_000
# A spike is this far above the usual load, as a share of it, and past what chance would give.
SPIKE_SHARE = 0.25
_STANDARD_DEVIATIONS = 4.5
# The usual load is the median over this long on either side, so a rise that lasts longer is a new level.
_LEAST_REACH_S = 1800.0
_REACH_LEADS = 3


class Dispersion(NamedTuple):
    window_s: float
    # The variance of the windows' counts over their mean: 1 for Poisson arrivals.
    ratio: float


class Shape(NamedTuple):
    duration_s: float
    requests: float
    mean_rps: float
    # The rate of the busiest minute.
    peak_rps: float
    peak_to_mean: float
    # Nothing shorter shows in the trace.
    resolution_s: float
    # Of the trace as recorded, since scaling it would scale these too.
    dispersion: tuple[Dispersion, ...]


def shape_of(trace: Trace, recorded: Trace) -> Shape:
    """`trace` is `recorded` after any scaling."""
    finest_s = resolution_s(recorded)
    # A window that cut a step in two would smooth it.
    windows_s = sorted({_whole_steps_s(window_s, finest_s) for window_s in _WINDOWS_S})
    dispersion = tuple(filter(None, (_dispersion(recorded, window_s) for window_s in windows_s)))
    requests = float(trace.requests_before(np.array([trace.duration_s]))[0])
    mean_rps, peak_rps = requests / trace.duration_s, float(rates_by_minute(trace).max())
    return Shape(trace.duration_s, requests, mean_rps, peak_rps, peak_rps / mean_rps, resolution_s(trace), dispersion)


def resolution_s(trace: Trace) -> float:
    """A rate's shorter steps, or what requests' times were rounded to: 0 if they were not."""
    if isinstance(trace, RateTrace):
        return _least_usual(np.diff(trace.edges_s))
    gaps_s = np.diff(trace.arrivals_s)
    apart_s = gaps_s[gaps_s > 0]
    # Times that are rounded coarsely enough to matter are often equal.
    return _least_usual(apart_s) if 0 < len(apart_s) < 0.9 * len(gaps_s) else 0.0


def rates_in(trace: Trace, window_s: float) -> Floats:
    """In each whole window from the start. A trace that is shorter than one is taken to fill it."""
    count = max(1, math.floor(trace.duration_s / window_s + 1e-9))
    return np.diff(trace.requests_before(window_s * np.arange(count + 1.0))) / window_s


def _least_usual(values: Floats) -> float:
    return float(np.quantile(values, 0.05, method="lower"))


def _whole_steps_s(window_s: float, step_s: float) -> float:
    return step_s * max(1, round(window_s / step_s)) if step_s > window_s / 100 else window_s


def _dispersion(trace: Trace, window_s: float) -> Dispersion | None:
    if not _FEWEST_WINDOWS <= trace.duration_s / window_s <= _MOST_WINDOWS:
        return None
    counts = rates_in(trace, window_s) * window_s
    # Second differences take out the day's slow swing, and have six times the variance of independent counts.
    variance = float(np.mean(np.diff(counts, 2) ** 2)) / 6
    return Dispersion(window_s, variance / float(counts.mean())) if counts.any() else None


class Spike(NamedTuple):
    start_s: float
    duration_s: float
    peak_rps: float
    # At its highest above the usual load.
    rise_rps: float


@dataclass(frozen=True, slots=True)
class Spikes:
    each: tuple[Spike, ...]
    lead_s: float
    window_s: float
    # By window.
    usual_rates: Floats
    # The most that the load gained within one lead time, in a spike or for good.
    steepest_rise_rps: float

    @property
    def short(self) -> list[Spike]:
        """Those that are over before a replica ordered for them is Ready."""
        return [spike for spike in self.each if spike.duration_s <= self.lead_s]

    @property
    def highest_rps(self) -> float:
        return max((spike.peak_rps for spike in self.each), default=0.0)

    @property
    def largest_rise_rps(self) -> float:
        return max((spike.rise_rps for spike in self.each), default=0.0)


def spikes_in(trace: Trace, timing: Timing) -> Spikes:
    window_s = _whole_steps_s(max(15.0, timing.sample_s), resolution_s(trace))
    rates = rates_in(trace, window_s)
    usual = _running_median(rates, math.ceil(max(_LEAST_REACH_S, _REACH_LEADS * timing.lead_s) / window_s))
    # The square root of a Poisson count has a standard deviation of a half, whatever its mean.
    is_unlikely = 2 * (np.sqrt(rates * window_s + 3 / 8) - np.sqrt(usual * window_s + 3 / 8)) > _STANDARD_DEVIATIONS
    edges = np.flatnonzero(np.diff(rates > usual * (1 + SPIKE_SHARE), prepend=False, append=False))
    spikes = tuple(
        Spike(
            first * window_s,
            (last - first) * window_s,
            float(rates[first:last].max()),
            float((rates[first:last] - usual[first:last]).max()),
        )
        for first, last in edges.reshape(-1, 2).tolist()
        if is_unlikely[first:last].any()
    )
    return Spikes(spikes, timing.lead_s, window_s, usual, _steepest_rise(rates, timing.lead_s / window_s))


def _running_median(values: Floats, reach: int) -> Floats:
    padded = np.pad(values, reach, mode="reflect").tolist()
    window, medians = sorted(padded[: 2 * reach]), []
    for leaving, coming in zip(padded, padded[2 * reach :], strict=False):
        insort(window, coming)
        medians.append(window[reach])
        del window[bisect_left(window, leaving)]
    return np.array(medians)


def _steepest_rise(rates: Floats, lead_windows: float) -> float:
    lags = range(1, min(math.ceil(lead_windows), len(rates) - 1) + 1)
    return max([0.0, *(float((rates[lag:] - rates[:-lag]).max()) for lag in lags)])
