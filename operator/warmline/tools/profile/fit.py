"""From measured batches to a profile: the line, how well it fits, and the time of any batch."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warmline.errors import InputError
from warmline.tools.profile.format import BatchProfile, Point

# A line that is further off than either of these gives way to the table.
MAX_MEAN_ERROR = 0.05
MAX_WORST_ERROR = 0.15
# Between sizes closer than this ratio, noise would decide the slope.
_MIN_SPAN = 1.2

Floats = NDArray[np.float64]


def fit_line(sizes: Floats, times_s: Floats) -> tuple[float, float]:
    """The time for each unit of size, and the fixed time, neither negative.

    Least squares of the relative errors, or else the longest times would decide it alone.
    """
    each_s, fixed_s = np.polyfit(sizes, times_s, 1, w=1 / times_s).tolist()
    if each_s < 0:
        return 0.0, float(np.average(times_s, weights=times_s**-2))
    if fixed_s < 0:
        return float(np.average(times_s / sizes, weights=(sizes / times_s) ** 2)), 0.0
    return each_s, fixed_s


def fit_profile(points: Iterable[Point], *, source: str, notes: Sequence[str] = (), **fields: Any) -> BatchProfile:
    """Points of one size are repeats. `fields` are the profile's own, such as model, batching and breakdowns."""
    table = _merge_repeats(points)
    if not table:
        raise InputError(f"{source}: there is no measured batch to fit")
    sizes, times_s = np.array([(point.batch_size, point.latency_s) for point in table]).T
    errors = None
    if is_one_size := bool(sizes[-1] < _MIN_SPAN * sizes[0]):
        alpha_s, beta_s = float(np.mean(times_s / sizes)), 0.0
        caveats = [
            f"Only batch size {sizes.mean():.3g} was measured, so alpha and beta cannot be told apart. A larger batch "
            "is taken to gain nothing, and a smaller one to be no quicker. Measure a second size."
        ]
    else:
        alpha_s, beta_s = fit_line(sizes, times_s)
        if len(table) > 2 or min(alpha_s, beta_s) == 0:
            errors = np.abs((alpha_s * sizes + beta_s) / times_s - 1)
        caveats = [] if errors is not None else ["A line through two batch sizes cannot be checked. Measure a third."]
    fits_badly = errors is not None and bool(errors.mean() > MAX_MEAN_ERROR or errors.max() > MAX_WORST_ERROR)
    spreads = [point.spread_s / point.latency_s for point in table if point.spread_s is not None]
    fitted = {
        "alpha_s": _tidy(alpha_s),
        "beta_s": _tidy(beta_s),
        "fit_error": None if errors is None else round(float(errors.mean()), 6),
        "worst_fit_error": None if errors is None else round(float(errors.max()), 6),
        "uses_table": is_one_size or fits_badly,
        "service_spread": min(round(fmean(spreads), 6), 100) if spreads else None,
    }
    return BatchProfile(source=source, notes=(*notes, *caveats), table=table, **(fitted | fields))


def batch_times_s(profile: BatchProfile, max_batch: int) -> tuple[float, ...]:
    """The time of a batch of each size from 1 to `max_batch`."""
    wanted = np.arange(1.0, max_batch + 1)
    if not profile.uses_table:
        return tuple((profile.alpha_s * wanted + profile.beta_s).tolist())
    sizes, times_s = np.array([(point.batch_size, point.latency_s) for point in profile.table]).T
    # A table that ends steeper than its line, as when the GPU fills, is not expected to flatten again.
    middle = max(sizes[0], sizes[-1] / 2)
    rise_s = times_s[-1] - np.interp(middle, sizes, times_s)
    slope_s = max(profile.alpha_s, rise_s / (sizes[-1] - middle) if sizes[-1] >= _MIN_SPAN * middle else 0.0)
    return tuple((np.interp(wanted, sizes, times_s) + slope_s * np.maximum(wanted - sizes[-1], 0)).tolist())


def extrapolation_note(profile: BatchProfile, max_batch: int | None) -> str | None:
    """What to tell a user who relies on batches of up to `max_batch`, if they were not measured."""
    if not profile.table or max_batch is None or max_batch <= round(largest := profile.table[-1].batch_size):
        return None
    return f"Batches were measured up to {largest:.5g}. Times from there to {max_batch} are extrapolated."


def _merge_repeats(points: Iterable[Point]) -> tuple[Point, ...]:
    repeats = defaultdict(list)
    for point in points:
        repeats[point.batch_size].append(point)
    table = []
    for size, same in sorted(repeats.items()):
        times_s = [point.latency_s for point in same]
        within = [point.spread_s**2 for point in same if point.spread_s is not None]
        variance = (fmean(within) if within else 0.0) + (float(np.var(times_s, ddof=1)) if len(same) > 1 else 0.0)
        spread_s = min(_tidy(variance**0.5), 86_400) if within or len(same) > 1 else None
        table.append(Point(batch_size=size, latency_s=_tidy(fmean(times_s)) or 1e-12, spread_s=spread_s))
    return tuple(table)


def _tidy(seconds: float) -> float:
    """Without the arithmetic's noise, so that 3.125ms stays 3.125ms."""
    return round(float(f"{seconds:.7g}"), 12)


def notes_of(profile: BatchProfile) -> list[str]:
    beyond = extrapolation_note(profile, profile.batching.max_batch_size)
    return list(dict.fromkeys(filter(None, [*profile.notes, beyond])))
