"""A trace's spikes, against the time that a new replica takes to arrive."""

import math
from bisect import bisect_left, insort
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warmline.core.timing import Timing
from warmline.sim.trace import Floats, Trace
from warmline.tools.plan.traffic import rates_in, window_for

# A spike is this far above the usual load, as a share of it, and past what chance would give.
SPIKE_SHARE = 0.25
_STANDARD_DEVIATIONS = 4.5
# The usual load is the median over this long on either side, so a rise that lasts longer is a new level.
_LEAST_REACH_S = 1800.0
_REACH_LEADS = 3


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
    rates: Floats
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
    window_s = window_for(trace, max(15.0, timing.sample_s))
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
    return Spikes(spikes, timing.lead_s, window_s, rates, usual, _steepest_rise(rates, timing.lead_s / window_s))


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
