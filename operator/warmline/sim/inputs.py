"""The sizes of the requests' inputs, as factors on the time of their batch."""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from warmline.sim.trace import Floats


@dataclass(frozen=True, slots=True)
class Inputs:
    # Sizes are lognormal, with a mean of 1 and this standard deviation.
    spread: float = 0.0
    # This share of the inputs is then made `long_factor` times as large.
    long_share: float = 0.0
    long_factor: float = 1.0
    # A padded batch takes the time of its largest input. Any other takes that of their mean.
    padded: bool = False

    @property
    def vary(self) -> bool:
        return self.spread > 0 or self.long_share > 0

    def draw(self, random: np.random.Generator, count: int) -> Floats:
        # A row for each input, so that the sizes do not depend on how many are drawn at a time.
        size, kind = random.standard_normal((count, 2)).T
        is_long = kind < NormalDist().inv_cdf(self.long_share) if 0 < self.long_share < 1 else self.long_share >= 1
        return lognormal(size, self.spread) * np.where(is_long, self.long_factor, 1.0)

    def mean_time_factor(self, batch_size: int) -> float:
        if not self.vary:
            return 1.0
        sizes, shares_within = _distribution(self)
        return float(sizes @ np.diff(shares_within ** (max(1, batch_size) if self.padded else 1), prepend=0.0))


def lognormal(normal: Floats, spread: float) -> Floats:
    """Standard normal values as lognormal ones, with a mean of 1 and a standard deviation of `spread`."""
    sigma = math.sqrt(math.log1p(spread**2))
    return np.exp(sigma * normal - sigma**2 / 2)


@lru_cache(maxsize=64)
def _distribution(inputs: Inputs) -> tuple[Floats, Floats]:
    """Sizes in rising order, and the share of inputs that is no larger than each."""
    normal = np.linspace(-9, 9, 1801)
    usual, weights = lognormal(normal, inputs.spread), np.exp(-(normal**2) / 2)
    sizes = np.concatenate((usual, usual * inputs.long_factor))
    shares = np.outer((1 - inputs.long_share, inputs.long_share), weights / weights.sum()).ravel()
    order = sizes.argsort()
    return sizes[order], shares[order].cumsum()
