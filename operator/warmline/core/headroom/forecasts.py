"""The methods that forecast the demand one lead time ahead. The replay chooses among them."""

import math
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from warmline.core.headroom.history import History

Floats = NDArray[np.float64]

# In lead times.
_QUICK_SMOOTHING, _SLOW_SMOOTHING, _ERROR_MEMORY = 1 / 8, 2.0, 12.0
# The slow level is at least this share of the quick one, so that it cannot miss a step in the demand.
_LEAST_SLOW_SHARE = 0.9
_ERROR_DEVIATIONS = 1.5
_LARGEST_ALLOWANCE = 0.4
_NOISE_DEVIATIONS = 2.0
# A ramp is steep if it adds this share within one lead time.
_STEEP_SHARE = 0.15
# And each third of it must rise by this many standard deviations of the noise.
_THIRD_DEVIATIONS = 0.7
# For this many lead times after the start, two rises in a row also count as a ramp if they are within the second ratio
# of each other.
_FIRST_LEADS, _SIMILAR_RISE_RATIO = 3.0, 2.0
# Unless they multiply the demand by more than this, which only a step does.
_STEP_RATIO = 3.5
# No ramp is taken to add more than this share of the demand; or the second within a long lead time, by whose end most
# rises are over.
_MOST_RAMP_SHARE, _MOST_LONG_RAMP_SHARE = 0.7, 0.4
LONG_LEAD_S = 420.0
_PEAK_WINDOWS_S = (3600.0, 6 * 3600.0, 24 * 3600.0)
_SHAPE_DAYS = {"none": (), "yesterday": (1,), "weeks": (1, 7, 14)}
SHORTEST_HOLD_LEADS = 0.25


class Method(NamedTuple):
    """A level, plus perhaps a trend and a daily shape; or else the peak of a past window."""

    is_slow: bool = False
    has_trend: bool = False
    shape: Literal["none", "yesterday", "weeks"] = "none"
    peak_window_s: float = 0.0
    # How long a replica is kept after the forecast last called for it, in lead times.
    hold_leads: float = SHORTEST_HOLD_LEADS

    @property
    def name(self) -> str:
        if self.peak_window_s:
            return "RecentPeak"
        return "DailyShape" if self.shape != "none" else "Trend" if self.has_trend else "Level"


_SHAPES: tuple[Literal["none", "yesterday", "weeks"], ...] = ("none", "yesterday", "weeks")
METHODS = (
    *(
        Method(is_slow, has_trend, shape, hold_leads=hold_leads)
        for shape, is_slow, has_trend, hold_leads in product(
            _SHAPES, (False, True), (False, True), (SHORTEST_HOLD_LEADS, 1)
        )
    ),
    Method(hold_leads=4),
    *(Method(peak_window_s=window_s) for window_s in _PEAK_WINDOWS_S),
)
_IS_PEAK = np.array([method.peak_window_s > 0 for method in METHODS])
# Each forecast is a sum of some of these parts: two levels, two trends, two shapes, three peaks.
_PARTS = np.array(
    [
        [
            not method.is_slow and not method.peak_window_s,
            method.is_slow,
            method.has_trend and not method.is_slow,
            method.has_trend and method.is_slow,
            method.shape == "yesterday",
            method.shape == "weeks",
            *(method.peak_window_s == window_s for window_s in _PEAK_WINDOWS_S),
        ]
        for method in METHODS
    ],
    dtype=float,
)


@dataclass(frozen=True, slots=True, eq=False)
class Forecaster:
    history: History = field(default_factory=History)
    quick_items_per_s: float = 0.0
    slow_items_per_s: float = 0.0
    # The slow level smoothed once more. It trails that level by the trend times the smoothing time.
    slower_items_per_s: float = 0.0
    # For each method, the mean square of the shares by which demand came out above its forecast.
    forecast_error: Floats = field(default_factory=lambda: np.zeros(len(METHODS)))
    # From the history, updated each minute: the rise expected by each of the two daily shapes, and the three peaks.
    remembered: tuple[float, ...] = (0.0,) * 5
    seen_s: float = 0.0
    # (time, quick level, its noise) over the last lead time, and what a steep ramp in them adds within the next.
    levels: tuple[tuple[float, float, float], ...] = ()
    ramp_items_per_s: float = 0.0

    def denoised(self, items_per_s: float, noise_items_per_s: float) -> float:
        """The capacity already allows for random arrivals, so their noise must not count as demand's own."""
        off = items_per_s - self.slow_items_per_s
        if self.seen_s == 0:
            return items_per_s
        if abs(off) <= _NOISE_DEVIATIONS * noise_items_per_s:
            return self.slow_items_per_s
        return self.slow_items_per_s + off * (1 - (_NOISE_DEVIATIONS * noise_items_per_s / off) ** 2)

    def with_sample(
        self,
        items_per_s: float,
        noise_items_per_s: float,
        forecast_for_now: Floats | None,
        lead_s: float,
        elapsed_s: float,
        now_s: float,
    ) -> "Forecaster":
        """`forecast_for_now` holds the plain forecasts of one lead time ago."""
        seen_s = self.seen_s + elapsed_s

        def weight(leads: float, prior_leads: float = 0.0) -> float:
            # A plain mean at first, so that the first sample does not count for more than the others.
            return max(-math.expm1(-elapsed_s / (leads * lead_s)), elapsed_s / (seen_s + prior_leads * lead_s))

        history, remembered = self.history.with_sample(items_per_s, now_s), self.remembered
        if history.minute != self.history.minute:
            rises = {days: history.rise_days_ago(days, lead_s) for days in _SHAPE_DAYS["weeks"]}
            remembered = (rises[1], max(rises.values()), *map(history.peak, _PEAK_WINDOWS_S))
        forecast_error = self.forecast_error
        # A steep ramp has its own forecast, so it is not counted as forecast error.
        if forecast_for_now is not None and not self.ramp_items_per_s:
            real = self.denoised(items_per_s, noise_items_per_s)
            above = np.minimum(np.maximum(real / np.maximum(forecast_for_now, 1e-9) - 1, 0.0), _LARGEST_ALLOWANCE)
            forecast_error = forecast_error + weight(_ERROR_MEMORY, 3) * (above * above - forecast_error)
        slow = self.slow_items_per_s + weight(_SLOW_SMOOTHING) * (items_per_s - self.slow_items_per_s)
        quick = self.quick_items_per_s + weight(_QUICK_SMOOTHING) * (items_per_s - self.quick_items_per_s)
        levels = self.levels
        if not levels or now_s - levels[-1][0] >= lead_s / 8:
            levels = (
                *(level for level in levels if now_s - level[0] <= 1.25 * lead_s),
                (now_s, quick, noise_items_per_s),
            )
        ramp = _steep_ramp(levels, quick, noise_items_per_s, lead_s, now_s)
        if seen_s < _FIRST_LEADS * lead_s:
            ramp = max(ramp, _early_ramp(levels, lead_s))
        return Forecaster(
            history,
            quick,
            slow,
            self.slower_items_per_s + weight(_SLOW_SMOOTHING) * (slow - self.slower_items_per_s),
            forecast_error,
            remembered,
            seen_s,
            levels,
            min(ramp, (_MOST_RAMP_SHARE if lead_s < LONG_LEAD_S else _MOST_LONG_RAMP_SHARE) * quick),
        )

    def level_items_per_s(self, method: Method) -> float:
        quick = self.quick_items_per_s
        return max(self.slow_items_per_s, _LEAST_SLOW_SHARE * quick) if method.is_slow else quick

    def plain_forecasts(self) -> Floats:
        quick = self.quick_items_per_s
        # A step leaves at most a fifth of itself as trend. The cap ends a trend when demand collapses.
        rise_a_lead = max(0.0, self.slow_items_per_s - self.slower_items_per_s) / _SLOW_SMOOTHING
        rise_a_lead = min(rise_a_lead, quick / 2)
        yesterday, weeks, *peaks = self.remembered
        parts = (
            quick,
            self.level_items_per_s(Method(is_slow=True)),
            rise_a_lead,
            2 * rise_a_lead,
            yesterday,
            weeks,
            *(max(peak, quick) for peak in peaks),
        )
        forecasts: Floats = _PARTS @ parts
        # Every method covers a steep ramp, even on a workload that has never had one.
        return np.maximum(forecasts, quick + self.ramp_items_per_s) if self.ramp_items_per_s else forecasts

    def with_error_margins(self, plain: Floats) -> Floats:
        """Each forecast plus an allowance for how far demand has recently come out above it."""
        allowance = np.minimum(_ERROR_DEVIATIONS * np.sqrt(self.forecast_error), _LARGEST_ALLOWANCE)
        # The ramp's own forecast already covers the error that the ramp caused.
        return np.where(_IS_PEAK, plain, np.maximum(plain, (plain - self.ramp_items_per_s) * (1 + allowance)))


def _early_ramp(levels: tuple[tuple[float, float, float], ...], lead_s: float) -> float:
    """A step that falls within a sample looks the same, so this is extended only twice as far as it was seen."""
    if len(levels) < 3:
        return 0.0
    (first_s, first, _), (_, middle, noise), (last_s, last, _) = levels[-3:]
    least, most = sorted((middle - first, last - middle))
    if least < max(_STEEP_SHARE * middle, 3 * noise, most / _SIMILAR_RISE_RATIO) or last > _STEP_RATIO * first:
        return 0.0
    return 2 * least * min(lead_s / (last_s - first_s), 2.0)


def _steep_ramp(
    levels: tuple[tuple[float, float, float], ...],
    quick: float,
    noise_items_per_s: float,
    lead_s: float,
    now_s: float,
) -> float:
    """A ramp rises in each third of the last lead time. A step does not, and so is not extended."""
    first_s, first, first_noise = levels[0]
    if len(levels) < 4 or quick - first < max(_STEEP_SHARE * first, 3 * max(first_noise, noise_items_per_s)):
        return 0.0
    points = (*(levels[len(levels) * third // 3][:2] for third in range(3)), (now_s, quick))
    if any(
        high - low < _THIRD_DEVIATIONS * max(first_noise, noise_items_per_s) for (_, low), (_, high) in pairwise(points)
    ):
        return 0.0
    slowest = min((high - low) / (end_s - start_s) for (start_s, low), (end_s, high) in pairwise(points))
    slope = min((quick - first) / (now_s - first_s), 1.5 * slowest)
    # A ramp is extended no further than it was seen. The level itself trails the demand, by its smoothing.
    ahead_s = min(lead_s, now_s - first_s)
    return 1.4 * slope * ahead_s if slope * lead_s > _STEEP_SHARE * first else 0.0
