"""Interpolates between a server's few latency quantiles, in the logarithm of the share above each."""

import math
from collections.abc import Sequence

Quantiles = tuple[tuple[float, float], ...]


def miss_share_at(quantiles: Quantiles, latency_s: float, requests: float = math.inf) -> float:
    return miss_shares_at(quantiles, (latency_s,), requests)[0]


def miss_shares_at(quantiles: Quantiles, latencies_s: Sequence[float], requests: float) -> list[float]:
    """The shares that took longer than these rising times, of the `requests` that the quantiles were taken over."""
    low, low_s = 1 - quantiles[0][0], quantiles[0][1]
    shares = [1 - (1 - low) * (each_s / low_s) ** 2 for each_s in latencies_s if each_s < low_s]
    # Without a second quantile to give it, the tail falls as an exponential one would.
    decay_per_s, index = -math.log(low) / low_s, len(shares)
    for quantile, high_s in quantiles[1:]:
        # A quantile is one request's time, and that request counts in full.
        high = min(low, max(1 - quantile, 1 / requests))
        if high_s > low_s:
            decay_per_s = math.log(low / high) / (high_s - low_s)
        while index < len(latencies_s) and latencies_s[index] < high_s:
            shares.append(low * math.exp(-decay_per_s * (latencies_s[index] - low_s)))
            index += 1
        low, low_s = high, high_s
    beyond = low if (1 - quantiles[-1][0]) * requests >= 1 else 0.0
    return shares + [beyond * math.exp(-decay_per_s * (each_s - low_s)) for each_s in latencies_s[index:]]
