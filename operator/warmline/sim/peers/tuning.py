"""Tunes a peer in hindsight: the cheapest target that reaches the SLO on this very run."""

import math
from dataclasses import dataclass

import numpy as np

from warmline.sim.peers.roster import Peer
from warmline.sim.replay import Result, Scenario, replay

# Each step halves the range of targets, to about 1% of a target.
TUNING_STEPS = 8


@dataclass(frozen=True, slots=True)
class Tuned:
    target: float
    result: Result


def tune(peer: Peer, scenario: Scenario, steps: int = TUNING_STEPS) -> Tuned:
    """If no target reaches the SLO, the most generous one."""
    wanted = scenario.percentile / 100
    ends = scenario.trace.requests_before(np.array([scenario.scored_from_s, scenario.trace.duration_s]))
    hopeless_misses = 1.1 * (1 - wanted) * float(ends[1] - ends[0]) + 100
    low, high = peer.target_range(scenario)
    reached = []
    for _ in range(steps):
        target = float(f"{math.sqrt(low * high):.4g}")
        result = replay(scenario, peer.build(scenario, target), give_up_at_misses=hopeless_misses)
        if result.misses <= hopeless_misses and result.attainment >= wanted:
            reached.append(Tuned(target, result))
            low = target
        else:
            high = target
    if reached:
        return min(reached, key=lambda tuned: tuned.result.gpu_hours)
    return Tuned(low, replay(scenario, peer.build(scenario, low)))
