"""What a greedy batcher's counters show at each load, tabulated once by playing requests through one."""

from functools import cache
from typing import NamedTuple

import numpy as np

ALPHA_S = 0.003125
BETA_S = 0.05
MAX_BATCH = 16
FULL_BATCH_S = ALPHA_S * MAX_BATCH + BETA_S
MAX_REQUESTS_PER_S = MAX_BATCH / FULL_BATCH_S
QUANTILES = (0.5, 0.9, 0.95, 0.99, 0.999)
_LOADS = (2, 10, 20, 35, 50, 65, 80, 90, 100, 110, 120, 130, 140, 150)
_REQUESTS = 60_000


class Service(NamedTuple):
    """Each has a value for each pod; `quantiles_s` has a row of them for each quantile."""

    mean_batch: np.ndarray
    compute_s: np.ndarray
    queue_s: np.ndarray
    quantiles_s: np.ndarray


def service_at(requests_per_s: np.ndarray) -> Service:
    mean_batch, compute_s, queue_s, *quantiles_s = (np.interp(requests_per_s, _LOADS, row) for row in table())
    return Service(mean_batch, compute_s, queue_s, np.array(quantiles_s))


@cache
def table() -> np.ndarray:
    return np.array([_play(load) for load in _LOADS]).T


def _play(requests_per_s: float) -> list[float]:
    arrivals_s = np.cumsum(np.random.default_rng(0).exponential(1 / requests_per_s, _REQUESTS))
    times_s, starts_s, sizes = arrivals_s.tolist(), [], []
    first, free_s = 0, 0.0
    while first < _REQUESTS:
        start_s, end = max(free_s, times_s[first]), first + 1
        while end < min(_REQUESTS, first + MAX_BATCH) and times_s[end] <= start_s:
            end += 1
        starts_s.append(start_s)
        sizes.append(end - first)
        first, free_s = end, start_s + ALPHA_S * (end - first) + BETA_S
    queue_s = np.repeat(starts_s, sizes) - arrivals_s
    compute_s = ALPHA_S * np.repeat(sizes, sizes) + BETA_S
    return [np.mean(sizes), compute_s.mean(), queue_s.mean(), *np.quantile(queue_s + compute_s, QUANTILES)]
