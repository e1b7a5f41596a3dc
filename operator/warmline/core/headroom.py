"""Step 4: what demand may add within one lead time, since nothing ordered now arrives sooner."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from warmline.api.spec import Spike
from warmline.core.demand import Demand
from warmline.core.timing import Timing

_HISTORY_S = 86_400.0
_HISTORY_POINTS = 4096
_STEPS_PER_LEAD = 6
_RISE_QUANTILE = 0.95
# The difference of two noisy readings, at its worst over a few lead times, stays under this many deviations of one.
_NOISE_DEVIATIONS = 5.0
# Until this many lead times have been seen, a fading share of demand stands in for the rises not seen yet.
_ENOUGH_LEADS = 6
_SHORT_HISTORY_SHARE = 0.1

Series = NDArray[np.float64]
Source = Literal["History", "DeclaredSpike", "ShortHistory"]


@dataclass(frozen=True, slots=True, eq=False)
class DemandHistory:
    """Never changed in place. NaN marks a gap."""

    times_s: Series = field(default_factory=lambda: np.empty(0))
    items_per_s: Series = field(default_factory=lambda: np.empty(0))
    noise_items_per_s: Series = field(default_factory=lambda: np.empty(0))
    # The high quantile of the rises within one lead time: as a rate, and as a share of where they began.
    rise_items_per_s: float = 0.0
    rise_share: float = 0.0
    latest_rise_items_per_s: float = 0.0
    peak_items_per_s: float = 0.0
    leads_seen: float = 0.0


@dataclass(frozen=True, slots=True)
class Headroom:
    items_per_s: float
    source: Source


def record_demand(history: DemandHistory, demand: Demand, timing: Timing, now_s: float) -> DemandHistory:
    step_s = max(timing.sample_s, timing.lead_s / _STEPS_PER_LEAD)
    points = [(now_s, demand.items_per_s, demand.noise_items_per_s)]
    if len(history.times_s):
        last_s = float(history.times_s[-1])
        if now_s - last_s < step_s - timing.tick_s / 2:
            return history
        if now_s - last_s > timing.lead_s + step_s:
            points.insert(0, ((last_s + now_s) / 2, np.nan, np.nan))
    first = max(int(np.searchsorted(history.times_s, now_s - _HISTORY_S)), len(history.times_s) - _HISTORY_POINTS + 2)
    times_s, items_per_s, noise = (
        np.concatenate((old[first:], new))
        for old, new in zip(
            (history.times_s, history.items_per_s, history.noise_items_per_s), zip(*points, strict=True), strict=True
        )
    )
    return DemandHistory(
        times_s, items_per_s, noise, *_high_rise(times_s, items_per_s, noise, timing.lead_s + demand.lag_s)
    )


def choose_headroom(history: DemandHistory, demand: Demand, spike: Spike | None, timing: Timing) -> Headroom:
    # A rise seen at the peak would be too large a rate for the trough, and one seen in the trough too large a share.
    rise = min(history.rise_items_per_s, history.rise_share * demand.items_per_s)
    # Only a load that is still rising gives cause to expect more than has ever come.
    room = max(history.peak_items_per_s - demand.items_per_s, history.latest_rise_items_per_s)
    seen = Headroom(min(rise, room), "History")
    unseen_share = _SHORT_HISTORY_SHARE * max(0.0, 1 - history.leads_seen / _ENOUGH_LEADS)
    candidates = [seen, Headroom(unseen_share * demand.items_per_s, "ShortHistory")]
    if spike is not None:
        size = spike.items_per_second or demand.items_per_s * (spike.percent or 0.0) / 100
        share_within_lead = timing.lead_s / max(spike.rise_time_s, timing.lead_s)
        candidates.append(Headroom(size * share_within_lead, "DeclaredSpike"))
    return max(candidates, key=lambda headroom: headroom.items_per_s)


def _high_rise(times_s: Series, items_per_s: Series, noise: Series, horizon_s: float) -> tuple[float, ...]:
    if len(times_s) < 3:
        return ()
    # The median of each three points, so that one bad sample is no rise.
    before, middle, after = items_per_s[:-2], items_per_s[1:-1], items_per_s[2:]
    cleaned = np.concatenate(
        (items_per_s[:1], np.maximum(np.minimum(before, middle), np.minimum(np.maximum(before, middle), after)))
    )
    step_s = horizon_s / _STEPS_PER_LEAD
    steps = min(_HISTORY_POINTS, int((times_s[-2] - times_s[0]) / step_s) + 1)
    grid_s = times_s[-2] - step_s * np.arange(steps - 1, -1, -1)
    level = np.interp(grid_s, times_s[:-1], cleaned)
    lowest = level.copy()
    for shift in range(1, min(_STEPS_PER_LEAD + 1, steps)):
        np.fmin(lowest[shift:], level[:-shift], out=lowest[shift:])
    # A gentle ramp is lost in the noise of one lead time, but not in that of three.
    lowest_of_three = lowest.copy()
    for shift in (_STEPS_PER_LEAD, 2 * _STEPS_PER_LEAD):
        np.fmin(lowest_of_three[shift:], lowest[:-shift], out=lowest_of_three[shift:])
    is_rising = level - lowest_of_three > _NOISE_DEVIATIONS * np.interp(grid_s, times_s, noise)
    known = ~np.isnan(level)
    rises, lowest = np.where(is_rising, level - lowest, 0.0)[known], lowest[known]
    if not len(rises):
        return ()
    shares = rises / np.maximum(lowest, 1e-3)
    rank = int(_RISE_QUANTILE * len(rises))
    high_rise, high_share = (float(np.partition(values, rank)[rank]) for values in (rises, shares))
    return high_rise, high_share, float(rises[-3:].max()), float(np.nanmax(level)), len(rises) / _STEPS_PER_LEAD
