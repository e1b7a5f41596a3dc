"""Two simple ways to split an SLO among the stages, which a plan is compared with."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from warmline.sim.trace import Floats
from warmline.tools.plan.floor import nexus_floor
from warmline.tools.plan.pipeline.simulation import Question


def even_split(parents: Sequence[int | None], total_s: float) -> list[float]:
    """Each stage shares what is left equally with the stages on the longest path below it."""
    depths = [1] * len(parents)
    for stage, parent in reversed(list(enumerate(parents))):
        if parent is not None:
            depths[parent] = max(depths[parent], 1 + depths[stage])
    taken_s: list[float] = []
    for stage, parent in enumerate(parents):
        taken_s.append((total_s if parent is None else taken_s[parent] * (depths[parent] - 1)) / depths[stage])
    return taken_s


def least_floor_gpus(question: Question) -> float | None:
    """By the Nexus rule, at the split that suits it best. None if it has no answer at any."""
    # From 100 to 1,000 round steps.
    step_s = 10.0 ** math.floor(math.log10(question.slo.latency_s / 100) + 1e-9)
    steps, costs = math.floor(question.slo.latency_s / step_s + 1e-6) + 1, []
    for index, stage in enumerate(question.pipeline.stages):
        gpus, server = np.full(steps, math.inf), stage.server
        for step in reversed(range(steps)):
            if (floor := nexus_floor(server, step * step_s - stage.host.least_s, question.calls_per_s(index))) is None:
                break
            # A shorter budget has no use for a larger batch, so the next search starts at this one.
            gpus[step], server = floor.replicas * server.gpus, replace(server, max_batch=floor.batch_size)
        costs.append(np.minimum.accumulate(gpus))
    least = least_cost(question.pipeline.parents, costs)
    return round(least, 6) if least < math.inf else None


def least_cost(parents: Sequence[int | None], costs: Sequence[Floats]) -> float:
    """`costs[stage][steps]` is its cost with so many steps of time. No path may take more steps than there are."""
    steps = np.arange(len(costs[0]))
    left = steps[:, None] - steps
    # By the steps that are left at a stage: the least that the stages below it cost. The last row is for the whole.
    below = np.zeros((len(costs) + 1, len(steps)))
    for stage, parent in reversed(list(enumerate(parents))):
        totals = np.where(left >= 0, costs[stage] + below[stage][left], np.inf)
        below[-1 if parent is None else parent] += totals.min(axis=1)
    return float(below[-1, -1])
