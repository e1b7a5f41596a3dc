"""The language model's replica to simulate, with its speed fitted as the operator fits it."""

import math
from collections.abc import Mapping, Sequence
from statistics import median

import numpy as np

from warmline.api.spec import Slo
from warmline.core.models.token_speed import Speed, SpeedFit
from warmline.core.observation import Pod, PodLoad, PodStart
from warmline.core.pods.fleet import Sample
from warmline.core.shape import Shape
from warmline.prometheus.window.read import Window
from warmline.prometheus.window.record import Record
from warmline.prometheus.window.survey import WindowError
from warmline.prometheus.window.tokens import TokenRecord
from warmline.sim.llm.model import EngineModel, Objectives, Timings
from warmline.sim.trace import Sizes
from warmline.tools.backtest.lengths import lengths_of
from warmline.tools.backtest.replica import End, Replicas, distinct, without_overhead
from warmline.tools.plan.tokens import UNLIMITED_CACHE, TokenService, replica_rps
from warmline.tools.profile.history.arrivals import Loads
from warmline.tools.profile.history.choice import of_newest_template

_FEWEST_REQUESTS = 100
# With no limit in sight, the strongest replica runs vLLM's usual number of requests, or twice the most that ran.
_USUAL_RUNNING, _MOST_RUNNING = 256, 4096
_FEWEST_STEPS_AT_LIMIT = 3
_USUAL_STEP_TOKENS = 2048


def learn_engines(
    window: Window,
    templates: Mapping[str, str],
    record: Record,
    slo: Slo,
    max_running: int | None,
    step_tokens: int | None,
) -> Replicas:
    assert record.tokens
    if not record.tokens.output_tokens_per_s.any():
        raise WindowError("these pods' series count no tokens, which a replay needs; run the policy in Shadow mode")
    everything = {pod: past.models[window.server.model].loads for pod, past in window.pods.items()}
    newest, lengths = of_newest_template(everything, templates, window.sample_s), lengths_of(record)
    speed, notes = _fit(newest.loads, lengths.sizes), list(newest.notes)
    if speed.cache_tokens is None:
        notes.append("The KV cache's use is not recorded, so the simulated cache never fills.")
    # The fit is of a whole pod.
    engines = max((load.tokens.engines for own in newest.loads.values() for load in own if load.tokens), default=1)
    prompt_token_s, output_token_s = engines * speed.prompt_token_s, engines * speed.output_token_s
    cache_tokens = max(2, round(min(UNLIMITED_CACHE, (speed.cache_tokens or math.inf) / engines)))
    # The gap between a lone request's tokens has that request's own cost in it.
    step_s = max(speed.step_s / 2, speed.step_s - output_token_s)
    timings = Timings.linear(step_s, prompt_token_s, output_token_s)
    overhead_s = _overhead_s([load for own in newest.loads.values() for load in own])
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
    return Replicas(distinct(ends), 1.0, overhead_s, 1, True, tuple(notes), lengths)


def _fit(loads: Loads, sizes: Sizes) -> Speed:
    pod = Pod("", "", "", PodStart(0.0))
    samples = [
        Sample(pod, load, True, True, previous)
        for own in loads.values()
        for previous, load in zip([None, *own], own, strict=False)
    ]
    # A long answer holds the cache for longer, so the running ones are longer than the mean.
    shape = Shape(float(sizes.prompts.mean()), float(np.average(sizes.outputs, weights=sizes.outputs)))
    speed = SpeedFit().with_samples(samples, shape).speed()
    if speed is None or sum(each.load.requests for each in samples) < _FEWEST_REQUESTS:
        raise WindowError(
            f"a replica's speed cannot be learned from under {_FEWEST_REQUESTS} requests that generated tokens; "
            "lengthen --since"
        )
    return speed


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
