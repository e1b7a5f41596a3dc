"""Reads between a server's few latency quantiles. Tails are close to straight in the logarithm of the miss share."""

import math
from itertools import pairwise

Quantiles = tuple[tuple[float, float], ...]


def latency_at_s(quantiles: Quantiles, miss_share: float) -> float | None:
    """The latency that this share of requests exceeds. None if the quantiles do not reach that far."""
    for (low_quantile, low_s), (high_quantile, high_s) in pairwise(quantiles):
        low_share, high_share = 1 - low_quantile, 1 - high_quantile
        if high_share * (1 - 1e-6) <= miss_share <= low_share * (1 + 1e-6):
            return low_s + (high_s - low_s) * math.log(low_share / miss_share) / math.log(low_share / high_share)
    return None


def miss_share_at(quantiles: Quantiles, latency_s: float) -> float:
    """The share of requests that took longer than this."""
    first_quantile, first_s = quantiles[0]
    if latency_s < first_s:
        return 1 - first_quantile * (latency_s / first_s) ** 2
    for (low_quantile, low_s), (high_quantile, high_s) in pairwise(quantiles):
        if latency_s < high_s:
            along = (latency_s - low_s) / (high_s - low_s)
            return (1 - low_quantile) * math.pow((1 - high_quantile) / (1 - low_quantile), along)
    return 0.0
