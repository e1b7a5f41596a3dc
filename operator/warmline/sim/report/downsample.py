"""Thins a long series for drawing."""

import math

import numpy as np

from warmline.sim.trace import Floats


def keep_extremes(times: Floats, values: Floats, buckets: int) -> tuple[Floats, Floats]:
    """Keeps both ends, and each bucket's lowest and highest point where it was, so that no peak or dip is lost."""
    if len(values) <= 2 * buckets:
        return times, values
    size = math.ceil(len(values) / buckets)
    rows = np.pad(values, (0, -len(values) % size), constant_values=math.nan).reshape(-1, size)
    # A bucket of nothing but NaN keeps one, which breaks the line there.
    lowest = np.where(np.isnan(rows), math.inf, rows).argmin(axis=1)
    highest = np.where(np.isnan(rows), -math.inf, rows).argmax(axis=1)
    starts = size * np.arange(len(rows))
    kept = np.unique(np.concatenate(([0, len(values) - 1], starts + lowest, starts + highest)))
    return times[kept], values[kept]
