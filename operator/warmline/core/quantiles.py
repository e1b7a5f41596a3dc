"""Reads between a server's few latency quantiles. Tails are close to straight in the logarithm of the miss share."""

import math

Quantiles = tuple[tuple[float, float], ...]


def miss_share_at(quantiles: Quantiles, latency_s: float, requests: float = math.inf) -> float:
    """The share that took longer than this, of the `requests` that the quantiles were taken over."""
    low, low_s = 1 - quantiles[0][0], quantiles[0][1]
    if latency_s < low_s:
        return 1 - (1 - low) * (latency_s / low_s) ** 2
    # Without a second quantile to give it, the tail falls as an exponential one would.
    decay_per_s = -math.log(low) / low_s
    for quantile, high_s in quantiles[1:]:
        # A quantile is one request's time, and that request counts in full.
        high = min(low, max(1 - quantile, 1 / requests))
        if latency_s < high_s:
            return low * math.pow(high / low, (latency_s - low_s) / (high_s - low_s))
        if high_s > low_s and high < low:
            decay_per_s = math.log(low / high) / (high_s - low_s)
        low, low_s = high, high_s
    has_more = (1 - quantiles[-1][0]) * requests >= 1
    return low * math.exp(-decay_per_s * (latency_s - low_s)) if has_more else 0.0
