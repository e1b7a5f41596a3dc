"""A least-squares fit of compute time = alpha x batch + beta to pods' samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_FEWEST_POINTS = 8


@dataclass(frozen=True, slots=True)
class Line:
    """The fit's centre, which is well known, and its slope, which is known as far as batch sizes have varied."""

    batch: float
    compute_s: float
    alpha_s: float
    least_alpha_s: float
    greatest_alpha_s: float
    residual_s: float

    def compute_range_s(self, batch: float) -> tuple[float, float]:
        flat_s = self.compute_s + self.least_alpha_s * (batch - self.batch)
        steep_s = self.compute_s + self.greatest_alpha_s * (batch - self.batch)
        return (flat_s, steep_s) if flat_s < steep_s else (steep_s, flat_s)


def fit_line(batches: Sequence[float], times_s: Sequence[float]) -> Line | None:
    """None with too few points."""
    if len(batches) < _FEWEST_POINTS or (compute_s := float(np.mean(times_s))) <= 0:
        return None
    batch = float(np.mean(batches))
    (batch_variance, covariance), (_, time_variance) = np.cov(batches, times_s, bias=True).tolist()
    if batch_variance < (0.01 * batch) ** 2:
        return line_of_unknown_slope(batch, compute_s, math.sqrt(time_variance))
    alpha_s = covariance / batch_variance
    residual_s = math.sqrt(max(0.0, time_variance - alpha_s * covariance))
    error_s = 2 * residual_s / math.sqrt(batch_variance * (len(batches) - 2))
    # Neither alpha nor beta can be negative.
    steepest_s = compute_s / batch
    alpha_s, least_s, greatest_s = (min(steepest_s, max(0.0, alpha_s + off_s)) for off_s in (0, -error_s, error_s))
    return Line(batch, compute_s, alpha_s, least_s, greatest_s, residual_s)


def line_of_unknown_slope(batch: float, compute_s: float, residual_s: float) -> Line:
    return Line(batch, compute_s, compute_s / batch / 2, 0.0, compute_s / batch, residual_s)
