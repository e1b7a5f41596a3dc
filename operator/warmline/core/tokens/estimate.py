"""Turns what was learned into the tokens a second that one replica holds, and names what it runs out of first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warmline.api.spec import Slo
from warmline.core.capacity.estimate import CURVE_LOADS, MissCurve, miss_curve
from warmline.core.headroom.forecasts import Floats
from warmline.core.tokens.levels import Level
from warmline.core.tokens.objectives import targets_s
from warmline.core.tokens.report import Limit, ObjectiveName
from warmline.core.tokens.shape import Shape
from warmline.core.tokens.speed import Speed
from warmline.core.tokens.tails import miss_shares, typical_s

_WORK_SHARES = np.linspace(0.04, 0.92, 45)
# An objective that holds only below this is out of reach. It stays so until it would hold at the second.
_LEAST_WORK_SHARE = (0.05, 0.15)
# For an objective that has not been timed, or is out of reach.
_CAUTIOUS_WORK_SHARE = 0.5
# Before it is called out of reach, an objective must have been missed at so light a load. The way there is in steps.
_LIGHT_WORK_SHARE, _LIGHTEST_TRIED_WORK_SHARE, _STEP_DOWN = 0.2, 0.16, 0.6
# A level is proof once it has had the requests for this many misses.
_PROVING_MISSES = 3
# The idle share of a replica may be divided by this past what is proven; by the second to give up one replica.
_REACH, _LONGEST_REACH = 1.4, 2.0
_ALWAYS_REACHED_WORK_SHARE = 0.4
_CACHE_DEVIATIONS = 1.3
_SHARE_OF_SATURATION = 0.9
# Another limit must be this much lower to be named in place of the last.
_BINDING_MARGIN = 0.97


class ObjectiveCapacity(NamedTuple):
    items_per_s: float
    is_attainable: bool


@dataclass(frozen=True, slots=True)
class TokenCapacity:
    speed: Speed
    shape: Shape
    # Work shares: the one that holds the SLO, and the highest that has been seen at length.
    work_share: float
    proven_work_share: float
    binding: Limit
    objectives: Mapping[ObjectiveName, ObjectiveCapacity]
    curve: MissCurve

    @property
    def likely_items_per_s(self) -> float:
        return self.work_share / self.speed.item_s(self.shape)

    @property
    def is_attainable(self) -> bool:
        return all(each.is_attainable for each in self.objectives.values())

    def working_items_per_s(self, demand_items_per_s: float, noise_share: float) -> float:
        """The rate to size by: a bounded step past what is proven, since a limit on running requests gives no sign."""
        item_s, proven = self.speed.item_s(self.shape), self.proven_work_share
        replicas = demand_items_per_s * item_s / max(proven, 1e-9)
        one_fewer = 1.05 * (1 + noise_share) * proven * replicas / max(replicas - 1, 1e-9)
        reached = min(max(1 - (1 - proven) / _REACH, one_fewer), 1 - (1 - proven) / _LONGEST_REACH)
        return min(self.work_share, max(reached, _ALWAYS_REACHED_WORK_SHARE)) / item_s


def estimate_capacity(
    speed: Speed,
    shape: Shape,
    levels: Sequence[Level],
    saturated_work_share: float | None,
    slo: Slo,
    wait_s: float,
    last: TokenCapacity | None,
) -> TokenCapacity:
    item_s, budget, targets = speed.item_s(shape), slo.miss_budget, targets_s(slo)
    proven = [level.work_share(speed) for level in levels if level.requests * budget >= _PROVING_MISSES]
    is_tried = min(proven, default=1.0) <= _LIGHT_WORK_SHARE
    lightest = min((level.work_share(speed) for level in levels), default=1.0)
    next_tried = max(_LIGHTEST_TRIED_WORK_SHARE, _STEP_DOWN * min(lightest, _CAUTIOUS_WORK_SHARE))
    limits: dict[Limit, float] = {}
    objectives, curves = {}, []
    for name, target_s in targets.items():
        before = last.objectives.get(name) if last else None
        shares = miss_shares(name, target_s, levels, speed, shape, _WORK_SHARES)
        held = _CAUTIOUS_WORK_SHARE if shares is None else _highest_within(shares, budget)
        # A usual request that outlasts the target on an idle replica needs no trial.
        is_hopeless = typical_s(name, speed, shape, 0.0) > target_s
        least = _LEAST_WORK_SHARE[before is not None and not before.is_attainable]
        is_attainable = held > least or not (is_hopeless or is_tried)
        if is_attainable and shares is not None:
            curves.append(shares)
        limits[name] = (held if held > least else next_tried) if is_attainable else _CAUTIOUS_WORK_SHARE
        objectives[name] = ObjectiveCapacity(limits[name] / item_s, is_attainable)
    limits["kvCache"] = _within_cache(speed, shape)
    most = min(1.0, saturated_work_share or 1.0)
    limits["throughput"] = _SHARE_OF_SATURATION * most

    binding = min(limits, key=limits.__getitem__)
    work_share = limits[binding]
    if last is not None and work_share > _BINDING_MARGIN * limits.get(last.binding, np.inf):
        binding = last.binding
    worst = np.log(np.max(curves, axis=0)) if curves else np.full(len(_WORK_SHARES), -20.0)
    loads = [load for load in CURVE_LOADS if load * work_share < most]
    shares_at_loads = np.exp(np.interp(np.array(loads) * work_share, _WORK_SHARES, worst)).tolist()
    curve = miss_curve(work_share / item_s, loads, shares_at_loads, most / work_share, wait_s, budget)
    return TokenCapacity(speed, shape, work_share, min(max(proven, default=0.0), 0.9), binding, objectives, curve)


def _highest_within(shares: Floats, budget: float) -> float:
    """The shares rise with the work share."""
    return float(np.interp(np.log(budget), np.log(shares) + 1e-9 * _WORK_SHARES, _WORK_SHARES))


def _within_cache(speed: Speed, shape: Shape) -> float:
    """Slower steps keep more requests running, and their number swings by chance."""
    if speed.cache_tokens is None:
        return 1.0
    requests_per_s = _WORK_SHARES / speed.item_s(shape) / shape.tokens
    run_s = shape.output_tokens * speed.step_s / (1 - _WORK_SHARES) + speed.prompt_token_s * shape.prompt_tokens
    running = requests_per_s * run_s
    needed_tokens = (running + _CACHE_DEVIATIONS * np.sqrt(running * shape.spread)) * shape.context_tokens
    return float(np.interp(speed.cache_tokens, needed_tokens, _WORK_SHARES, right=1.0))
