"""The lengths of a language model's replayed requests. Prometheus has their means over time, and a coarse histogram."""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from warmline.prometheus.window.record import Record
from warmline.sim.trace import Floats, Sizes

_DRAWS = 2048
# Fewer would add their own chance to that of the draws.
_REQUESTS_A_MEAN = 200
_RAREST_SHARE = 1e-5
_LEAST_OWN_VARIANCE = 0.25


class Lengths(NamedTuple):
    # With the whole window's means.
    sizes: Sizes
    # By step: the mean prompt and the mean output, over those of `sizes`.
    stretches: Floats
    is_spread_guessed: bool


def lengths_of(record: Record) -> Lengths:
    assert record.tokens
    served = record.served
    rates = (record.tokens.prompt_tokens_per_s, record.tokens.output_tokens_per_s)
    drawn, stretches = [], []
    for seed, (rate, within) in enumerate(zip(rates, record.tokens.lengths, strict=True)):
        tokens = rate * record.step_s * record.is_known
        means = np.maximum(1, _recent_means(tokens, served))
        logs = np.random.default_rng(seed).permutation(_log_quantiles(within))
        if within:
            # The histogram's spread has the drift of the mean in it, which the stretches add again.
            drift = float(np.cov(np.log(means), aweights=served + 1e-9, ddof=0))
            logs *= math.sqrt(max(_LEAST_OWN_VARIANCE, 1 - drift / max(1e-9, logs.var())))
        shape = np.exp(logs) / np.exp(logs).mean()
        drawn.append(np.maximum(1, np.round(shape * tokens.sum() / max(1, served.sum()))).astype(np.int64))
        stretches.append(means / drawn[-1].mean())
    return Lengths(Sizes(*drawn), np.transpose(stretches), not all(record.tokens.lengths))


def _log_quantiles(within: Mapping[float, float]) -> Floats:
    """Between two bounds, lengths follow the log-normal curve that goes through both."""
    deviations: Floats = np.array([NormalDist().inv_cdf((rank + 0.5) / _DRAWS) for rank in range(_DRAWS)])
    if not within:
        # A guess, which puts the p99 at six times the mean.
        return deviations
    bounds = np.array(list(within))
    bounds[-1] = 2 * bounds[-2]
    shares = np.maximum.accumulate(np.array(list(within.values())) / within[math.inf])
    at_bounds = [NormalDist().inv_cdf(share) for share in np.clip(shares, _RAREST_SHARE, 1 - _RAREST_SHARE)]
    return np.asarray(np.interp(deviations, at_bounds, np.log(bounds)))


def _recent_means(tokens: Floats, requests: Floats) -> Floats:
    """Of each step's requests, and if they are few of those before it. Later ones would give notice of a change."""
    tokens, requests = (np.append(0, each.cumsum()) for each in (tokens, requests))
    # The first steps have too few before them, and share the mean of the first that are enough.
    ends = np.maximum(np.arange(1, len(requests)), min(len(requests) - 1, int(requests.searchsorted(_REQUESTS_A_MEAN))))
    firsts = np.maximum(0, requests.searchsorted(requests[ends] - _REQUESTS_A_MEAN, side="right") - 1)
    return (tokens[ends] - tokens[firsts]) / np.maximum(1, requests[ends] - requests[firsts])
