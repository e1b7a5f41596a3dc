"""How bursty a trace is, as far as its resolution can tell."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warmline.sim.trace import Floats, RateTrace, Trace, rates_by_minute

_WINDOWS_S = (1.0, 10.0, 60.0)
# Fewer windows than this tell little of their spread.
_FEWEST_WINDOWS = 20
_MOST_WINDOWS = 3_000_000


class Dispersion(NamedTuple):
    window_s: float
    # The variance of the windows' counts over their mean: 1 for Poisson arrivals.
    ratio: float


@dataclass(frozen=True, slots=True)
class Shape:
    duration_s: float
    requests: float
    # The rate of the busiest minute.
    peak_rps: float
    # Nothing shorter shows in the trace.
    resolution_s: float
    # Of the trace as recorded, since scaling it would scale these too.
    dispersions: tuple[Dispersion, ...]

    @property
    def mean_rps(self) -> float:
        return self.requests / self.duration_s

    @property
    def peak_to_mean(self) -> float:
        return self.peak_rps / self.mean_rps


def shape_of(trace: Trace, recorded: Trace) -> Shape:
    """`trace` is `recorded` after any scaling."""
    finest_s = resolution_s(recorded)
    # A window that cut a step in two would smooth it.
    windows_s = sorted({_whole_steps_s(window_s, finest_s) for window_s in _WINDOWS_S})
    return Shape(
        trace.duration_s,
        float(trace.requests_before(np.array([trace.duration_s]))[0]),
        float(rates_by_minute(trace).max()),
        resolution_s(trace),
        tuple(filter(None, (_dispersion(recorded, window_s) for window_s in windows_s))),
    )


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


def window_for(trace: Trace, wanted_s: float) -> float:
    return _whole_steps_s(wanted_s, resolution_s(trace))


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
