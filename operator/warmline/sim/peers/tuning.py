"""Tunes a peer in hindsight: the cheapest target that reaches the SLO on this very run."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from warmline.sim.peers.roster import BasePeer, ScenarioT
from warmline.sim.replay import AnyScenario, Result, replay

# Each step halves the range of targets, to about 1% of a target.
TUNING_STEPS = 8


@dataclass(frozen=True, slots=True)
class Tuned:
    target: float
    result: Result


def tune(peer: BasePeer[ScenarioT], scenario: ScenarioT, steps: int = TUNING_STEPS) -> Tuned:
    """If no target reaches the SLO, the most generous one."""
    low, high = peer.target_range(scenario)
    reached = []
    for _ in range(steps):
        target = float(f"{math.sqrt(low * high):.4g}")
        if result := _reach(peer, scenario, target):
            reached.append(Tuned(target, result))
            low = target
        else:
            high = target
    if reached:
        return min(reached, key=lambda tuned: tuned.result.gpu_hours)
    return Tuned(low, replay(scenario, peer.build(scenario, low)))


def search(peer: BasePeer[ScenarioT], scenario: ScenarioT, coarse: int, fine: int) -> Tuned:
    """As `tune`, for a noisy signal, where a lower target need not cost more nor miss less.

    It goes on to try `coarse` targets a doubling over the whole range, and `fine` a doubling near the best.
    """
    low, high = peer.target_range(scenario)
    best = tune(peer, scenario, TUNING_STEPS + 2)
    if peer.is_monotonic:
        return best
    best = _scan(peer, scenario, high / 2 ** np.arange(0, math.log2(high / low), 1 / coarse), best)
    return _scan(peer, scenario, best.target * 2 ** (np.arange(fine // 2, -fine // 3, -1) / fine), best)


def _scan(peer: BasePeer[ScenarioT], scenario: ScenarioT, targets: Iterable[float], best: Tuned) -> Tuned:
    for target in (float(f"{each:.4g}") for each in targets):
        to_beat = best.result.gpu_hours if best.result.attainment >= scenario.percentile / 100 else math.inf
        if target != best.target and (result := _reach(peer, scenario, target, to_beat)):
            best = Tuned(target, result)
    return best


def _reach(
    peer: BasePeer[ScenarioT], scenario: ScenarioT, target: float, below_gpu_hours: float = math.inf
) -> Result | None:
    hopeless_misses = _hopeless_misses(scenario)
    contestant = peer.build(scenario, target)
    result = replay(scenario, contestant, give_up_at_misses=hopeless_misses, give_up_at_gpu_hours=below_gpu_hours)
    is_whole = result.misses <= hopeless_misses and result.gpu_hours < below_gpu_hours
    return result if is_whole and result.attainment >= scenario.percentile / 100 else None


def _hopeless_misses(scenario: AnyScenario) -> float:
    ends = scenario.trace.requests_before(np.array([scenario.scored_from_s, scenario.trace.duration_s]))
    return 1.1 * (1 - scenario.percentile / 100) * float(ends[1] - ends[0]) + 100
