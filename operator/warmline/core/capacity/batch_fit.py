"""A running least-squares fit of compute time = alpha x batch + beta."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_FEWEST_SAMPLES = 8
_MOST_SAMPLES = 5000


@dataclass(frozen=True, slots=True)
class Line:
    """The fit's centre, which is well known, and its slope, which is known as far as batch sizes have varied."""

    batch: float
    compute_s: float
    alpha_s: float
    least_alpha_s: float
    greatest_alpha_s: float
    residual_s: float

    @property
    def slopes_s(self) -> tuple[float, float, float]:
        """From the one that promises least at larger batches to the one that promises most."""
        return self.greatest_alpha_s, self.alpha_s, self.least_alpha_s

    def compute_range_s(self, batch: float) -> tuple[float, float]:
        flat_s = self.compute_s + self.least_alpha_s * (batch - self.batch)
        steep_s = self.compute_s + self.greatest_alpha_s * (batch - self.batch)
        return (flat_s, steep_s) if flat_s < steep_s else (steep_s, flat_s)


@dataclass(frozen=True, slots=True)
class BatchFit:
    samples: float = 0.0
    mean_batch: float = 0.0
    mean_compute_s: float = 0.0
    batch_variance: float = 0.0
    compute_variance: float = 0.0
    covariance: float = 0.0

    def with_points(self, points: Sequence[tuple[float, float]]) -> "BatchFit":
        """Adds (batch, compute seconds) points. Past a fixed number of samples, old ones fade."""
        samples, batch, compute_s = self.samples, self.mean_batch, self.mean_compute_s
        batch_variance, compute_variance, covariance = self.batch_variance, self.compute_variance, self.covariance
        for point_batch, point_s in points:
            samples = min(samples + 1, _MOST_SAMPLES)
            weight, batch_off, compute_off_s = 1 / samples, point_batch - batch, point_s - compute_s
            batch += weight * batch_off
            compute_s += weight * compute_off_s
            batch_variance = (1 - weight) * (batch_variance + weight * batch_off**2)
            compute_variance = (1 - weight) * (compute_variance + weight * compute_off_s**2)
            covariance = (1 - weight) * (covariance + weight * batch_off * compute_off_s)
        return BatchFit(samples, batch, compute_s, batch_variance, compute_variance, covariance)

    def line(self) -> Line | None:
        if self.samples < _FEWEST_SAMPLES or self.mean_compute_s <= 0:
            return None
        # Neither alpha nor beta can be negative.
        steepest_s = self.mean_compute_s / self.mean_batch
        if self.batch_variance < (0.01 * self.mean_batch) ** 2:
            residual_s = math.sqrt(self.compute_variance)
            return Line(self.mean_batch, self.mean_compute_s, steepest_s / 2, 0.0, steepest_s, residual_s)
        alpha_s = self.covariance / self.batch_variance
        residual_s = math.sqrt(max(0.0, self.compute_variance - alpha_s * self.covariance))
        error_s = 2 * residual_s / math.sqrt(self.batch_variance * (self.samples - 2))
        alpha_s, least_s, greatest_s = (min(steepest_s, max(0.0, alpha_s + off_s)) for off_s in (0, -error_s, error_s))
        return Line(self.mean_batch, self.mean_compute_s, alpha_s, least_s, greatest_s, residual_s)
