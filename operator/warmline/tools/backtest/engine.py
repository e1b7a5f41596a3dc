"""The language model's replica to simulate, with its speed fitted as the operator fits it, and its requests."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist, median

import numpy as np

from warmline.api.spec import Slo
from warmline.core.models.token_speed import Speed, SpeedFit, rates_of
from warmline.core.observation import Pod, PodLoad, PodStart
from warmline.core.pods.fleet import Sample
from warmline.core.shape import Shape
from warmline.errors import InputError
from warmline.prometheus.window.record import Record, TokenRecord
from warmline.sim.llm.model import EngineModel, Objectives, Timings
from warmline.sim.trace import Floats, Sizes
from warmline.tools.backtest.replica import End, Lengths, Replicas, distinct, without_overhead
from warmline.tools.plan.tokens import UNLIMITED_CACHE, TokenService, replica_rps
from warmline.tools.profile.history.shape import Loads

_FEWEST_REQUESTS = 100
# With no limit in sight, the strongest replica runs vLLM's usual number of requests, or twice the most that ran.
_USUAL_RUNNING, _MOST_RUNNING = 256, 4096
_FEWEST_STEPS_AT_LIMIT = 3
_USUAL_STEP_TOKENS = 2048
_DRAWS = 2048
# Fewer would add their own chance to that of the draws.
_REQUESTS_A_MEAN = 200
_RAREST_SHARE = 1e-5
_LEAST_OWN_VARIANCE = 0.25


def learn_engines(
    samples: Mapping[str, Loads],
    record: Record,
    slo: Slo,
    max_running: int | None,
    step_tokens: int | None,
) -> Replicas:
    """`samples` are by template, the newest last."""
    assert record.tokens
    if not record.tokens.output_tokens_per_s.any():
        raise InputError("these pods' series count no tokens, which a replay needs; run the policy in Shadow mode")
    lengths, notes = lengths_of(record), []
    speed, factors = _fit(samples, lengths.sizes)
    loads = [load for name in factors for own in samples[name].values() for load in own]
    if speed.cache_tokens is None:
        notes.append("The KV cache's use is not recorded, so the simulated cache never fills.")
    # The fit is of a whole pod.
    engines = max((load.tokens.engines for load in loads if load.tokens), default=1)
    prompt_token_s, output_token_s = engines * speed.prompt_token_s, engines * speed.output_token_s
    cache_tokens = max(2, round(min(UNLIMITED_CACHE, (speed.cache_tokens or math.inf) / engines)))
    # The gap between a lone request's tokens has that request's own cost in it.
    step_s = max(speed.step_s / 2, speed.step_s - output_token_s)
    timings = Timings.linear(step_s, prompt_token_s, output_token_s)
    overhead_s = _overhead_s(loads)
    objectives, ends = Objectives.of(without_overhead(slo, overhead_s)), []
    for limit in [max_running] if max_running else [math.ceil(each / engines) for each in _limits(record.tokens)]:
        model = EngineModel(
            timings,
            cache_tokens,
            max(step_tokens or _USUAL_STEP_TOKENS, limit),
            limit,
            max(300, 2 * slo.longest_s),
            engines=engines,
        )
        # The capacity is only shown, and a higher percentile would take long.
        ends.append(End(model, replica_rps(TokenService(model, lengths.sizes, objectives, min(99.5, slo.percentile)))))
    return Replicas(distinct(ends), factors, overhead_s=overhead_s, notes=notes, lengths=lengths)


def _fit(samples: Mapping[str, Loads], sizes: Sizes) -> tuple[Speed, dict[str, float]]:
    """The newest template's speed, and each template's time over that one's."""
    pod, by_template = Pod("", "", "", PodStart(0.0)), {}
    for name, loads in samples.items():
        pairs = (pair for own in loads.values() for pair in zip([None, *own], own, strict=False))
        own = [Sample(pod, load, True, True, previous) for previous, load in pairs]
        if sum(each.load.requests for each in own) >= _FEWEST_REQUESTS and any(map(rates_of, own)):
            by_template[name] = own
    # A long answer holds the cache for longer, so the running ones are longer than the mean.
    shape = Shape(float(sizes.prompts.mean()), float(np.average(sizes.outputs, weights=sizes.outputs)))
    fullest = max(by_template, key=lambda name: len(by_template[name]), default="")
    if (speed := SpeedFit().with_samples(by_template.get(fullest, []), shape).speed()) is None:
        raise InputError(
            f"a replica's speed cannot be learned from under {_FEWEST_REQUESTS} requests that generated tokens; "
            "lengthen --since"
        )
    # Steps and tokens fill each second. At those costs, the work of a slower template fills only a part of it.
    costs_s = np.array([speed.step_s, speed.prompt_token_s, speed.output_token_s])
    filled = {name: np.median(list(filter(None, map(rates_of, own))) @ costs_s) for name, own in by_template.items()}
    *_, newest = filled.values()
    factors = {name: float(newest / share) for name, share in filled.items()}
    step_s, prompt_s, output_s = (costs_s / factors[fullest]).tolist()
    return Speed(step_s, prompt_s, output_s, speed.cache_tokens), factors


def _overhead_s(loads: Sequence[PodLoad]) -> float:
    """The time to first token that is neither queue nor prefill, such as tokenising. To 10 ms, as it is noisy."""
    rests_s = [
        first.total_s / first.requests - load.mean_queue_s - load.tokens.mean_prefill_s
        for load in loads
        if load.tokens and load.tokens.mean_prefill_s and (first := load.tokens.first_token) and first.requests
    ]
    return max(0.0, round(median(rests_s or [0.0]), 2))


def _limits(tokens: TokenRecord) -> list[int]:
    """Of the running requests. A limit shows as a count that is never passed, at which others are often waiting."""
    most = min(_MOST_RUNNING, max(1, round(tokens.most_running.max())))
    at_most, just_under = (int((tokens.most_running_with_queue == count).sum()) for count in (most, most - 1))
    if at_most >= _FEWEST_STEPS_AT_LIMIT and (most == 1 or at_most > 2 * just_under):
        return [most]
    return [most, min(_MOST_RUNNING, max(_USUAL_RUNNING, 2 * most))]


def lengths_of(record: Record) -> Lengths:
    """Prometheus has only their means over time, and a coarse histogram."""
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
