"""Fits the model for the policy's type of server, and fills in with it what the measurements lack."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from warmline.api.spec import Profile, Slo, Spec
from warmline.core.capacity.backlog import Saturation
from warmline.core.capacity.evidence import Evidence
from warmline.core.capacity.levels import Level
from warmline.core.latency import SUMMARY_WINDOW_S, Times, bounds_around
from warmline.core.means import Means
from warmline.core.models.batch import BatchModel, fit_batches, slope_near
from warmline.core.models.batch_tail import Batcher, read_queue, shares_above
from warmline.core.models.batch_timings import Timings, timings_of
from warmline.core.models.model import Model
from warmline.core.models.prior import at_capacity, replica_of
from warmline.core.models.tokens import TokenModel
from warmline.core.models.workers import FEWEST_REQUESTS, fit_workers
from warmline.core.shape import Shape

_NO_PROFILE = Profile()
_FEWEST_BATCHES, _FEWEST_TOKEN_REQUESTS = 4, 20
_SETTLED_ROWS = 25
_RATE_REQUESTS = 30
# A declared profile weighs as much as this many requests.
_PROFILE_REQUESTS = 2000.0
# Unless the profile is fixed, measurements replace it after this many batches.
_BATCHES_OVER_PROFILE = 200
# A server's summaries leave out the slowest request of their window. Among fewer than this many, that is a large loss.
FEWEST_SUMMARISED = 50


class Fitted(NamedTuple):
    model: Model
    # The evidence's levels with their estimates up to date, and the levels to work the capacity out from.
    levels: tuple[Level, ...]
    used: Sequence[Level]
    is_declared: bool = False


def fit_model(
    evidence: Evidence, full: Saturation | None, policy: Spec, shape: Shape, slowness: float, burstiness: float
) -> Fitted | None:
    """None until enough has been measured. `missing_for_fit` says what is missing."""
    if policy.server.generates_tokens:
        speed, levels = evidence.token_fit.speed(), evidence.levels
        if speed is None or max(evidence.requests, sum(level.weight for level in levels)) < _FEWEST_TOKEN_REQUESTS:
            return None
        return Fitted(TokenModel(speed, evidence.token_fit.rows >= _SETTLED_ROWS), levels, levels)

    if policy.server.kind.tells == "latency":
        levels = evidence.levels
        served = [level for level in levels if level.means.has_served]
        workers = fit_workers([_scaled(level) for level in served])
        return Fitted(workers, levels, served) if workers else None

    profile, slo, levels = policy.profile or _NO_PROFILE, policy.slo, evidence.levels
    means = sorted((_scaled(level) for level in levels if level.means.has_served), key=lambda each: each.items_per_s)
    backlog = full.means if full and full.means.has_served else None
    # A fleet that has only ever been overloaded still shows its throughput.
    seen = means if sum(each.batches for each in means) >= _FEWEST_BATCHES else [backlog] if backlog else []
    measured = Profile.model_construct(max_batch_size=profile.max_batch_size, instances=profile.instances)
    model = fit_batches(seen, backlog, evidence.instances, measured, burstiness, slo.miss_budget) if seen else None
    if model is not None and seen is means and len({level.slowness for level in levels}) > 1:
        model = replace(model, timings=_timings_of_one_speed([level for level in levels if level.means.has_served]))
    is_outweighed = profile.alpha_s is None or sum(each.batches for each in means) >= _BATCHES_OVER_PROFILE
    if model is not None and seen is means and is_outweighed and not profile.fixed:
        levels = tuple(_with_estimate(level, model, means, slo, burstiness) for level in levels)
        return Fitted(model, levels, [level for level in levels if level.means.has_served])

    learned = model.as_replica(slowness) if model else None
    declared = replica_of(profile, learned)
    replica = declared or learned
    if replica is None:
        return None
    made_up, times = at_capacity(replace(replica, items_per_arrival=shape.tokens), slo, _PROFILE_REQUESTS)
    prior = Level(made_up.items_per_s, shape, slowness, made_up, {"latency": times})
    told = measured.model_copy(update={"max_batch_size": replica.max_batch, "instances": replica.instances})
    fitted = fit_batches([_scaled(prior)], None, 1, told, 1.0, slo.miss_budget)
    alpha_s, beta_s = replica.alpha_s / slowness, max(1e-9, replica.beta_s / slowness)
    fitted = replace(fitted, alpha_s=alpha_s, beta_s=beta_s, item_s=alpha_s, base_s=beta_s, fixed_s=replica.delay_s)
    # Pods are still compared with what was measured, and counted times still correct the profile.
    fitted = replace(fitted, least_limit=fitted.limit, timings=(model or fitted).timings)
    counted = [replace(level, estimate=None) for level in levels if level.times and level.means.has_served]
    return Fitted(fitted, levels, [prior, *counted], is_declared=declared is not None)


def missing_for_fit(evidence: Evidence, policy: Spec) -> str:
    """In words, what `fit_model` still needs before it gives a model."""
    served = [level.means for level in evidence.levels if level.means.has_served]
    if policy.server.generates_tokens:
        seen = max(evidence.requests, sum(level.weight for level in evidence.levels))
        needed, what = _FEWEST_TOKEN_REQUESTS, "requests"
    elif policy.server.kind.tells == "latency":
        seen, needed, what = sum(each.requests for each in served), FEWEST_REQUESTS, "requests"
    else:
        seen, needed, what = sum(each.batches for each in served), _FEWEST_BATCHES, "batches of requests"
    if seen >= needed:
        return "a scrape that times requests at a steady load"
    return f"{needed} {what} to be served at a steady load ({int(seen)} so far)"


def _timings_of_one_speed(levels: Sequence[Level]) -> Timings:
    """The batch times of the pod speed with the most requests.

    Other speeds add only larger batches, or a wrong speed would reinforce itself.
    """
    weights: defaultdict[float, float] = defaultdict(float)
    for level in levels:
        weights[level.slowness] += level.weight
    slowness = max(weights, key=weights.__getitem__)
    largest = max(level.means.items_per_batch for level in levels if level.slowness == slowness)
    kept = [level for level in levels if level.slowness == slowness or level.means.items_per_batch > largest]
    return timings_of(sorted(map(_scaled, kept), key=lambda each: each.items_per_s), slowness)


def _scaled(level: Level) -> Means:
    return level.means if level.slowness == 1 else level.means.slowed(1 / level.slowness)


def _with_estimate(level: Level, model: BatchModel, all_means: Sequence[Means], slo: Slo, burstiness: float) -> Level:
    means, counted, old = level.means, level.times.get("latency"), level.estimate
    if not means.has_served:
        return level
    has_enough = counted is not None and counted.requests >= min(means.requests / 4, 1000)
    is_summarised = means.requests / means.duration_s * SUMMARY_WINDOW_S >= FEWEST_SUMMARISED
    if counted and has_enough and (is_summarised or counted.is_estimate):
        return level if old is None else replace(level, estimate=None)
    bounds_s = bounds_around(slo.longest_s)
    if old is not None and old.bounds_s == bounds_s and level.freshness < 0.99:
        return level
    alpha_s = slope_near(_scaled(level), all_means, burstiness) * level.slowness
    batcher = Batcher(alpha_s, model.seen_instances, burstiness, model.max_batch, model.balancer_wait)
    # A few requests give a noisy rate, so it is blended with the level's load, which is smoothed over more.
    items = _RATE_REQUESTS * level.shape.tokens
    duration_s = means.items * (means.duration_s + items / level.items_per_s) / (means.items + items)
    shares = shares_above(
        read_queue(means._replace(duration_s=duration_s), batcher),
        batcher,
        np.array(bounds_s),
        is_cautious=not has_enough,
    )
    return replace(level, estimate=Times(means.requests, bounds_s, tuple((shares * means.requests).tolist()), True))
