"""Plans a pipeline: the split of its SLO that takes the fewest GPUs, and the even one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from warmline.sim.trace import Floats
from warmline.tools.plan.counts import least_count
from warmline.tools.plan.pipeline.fleet import Split, floor_at, sized
from warmline.tools.plan.pipeline.split import cheapest_split, in_proportion, longest_below
from warmline.tools.plan.pipeline.stages import Stages

# Latencies by the count of replicas.
Curve = Sequence[tuple[int, float]]


@dataclass(frozen=True, slots=True)
class PipelinePlan:
    stages: Stages
    # Along the slowest path, with idle replicas.
    least_s: float
    # The rest is None or empty if no split holds the SLO.
    best: Split | None = None
    even: Split | None = None
    # At the split that is best by the Nexus rule alone. None if that rule finds none.
    floor_gpus: float | None = None
    curves: Sequence[Curve] = ()


def plan_pipeline(stages: Stages) -> PipelinePlan:
    parents, slo_s = stages.pipeline.parents, stages.slo.latency_s
    least_s = longest_below(parents, stages.least_s)[0]
    if least_s > slo_s * (1 + 1e-9):
        return PipelinePlan(stages, least_s)
    # This split holds if any does. It bounds the search, and its fleets shape the calls that each curve is drawn for.
    safe_s = in_proportion(parents, stages.least_s, slo_s)
    safe = sized(stages, safe_s, rough=True)
    if safe.gpus == math.inf and (safe := sized(stages, safe_s)).gpus == math.inf:
        return PipelinePlan(stages, least_s)

    # From 100 to 1,000 round steps.
    step_s = 10.0 ** math.floor(math.log10(slo_s / 100) + 1e-9)
    grid_s: Floats = np.arange(math.floor(slo_s / step_s + 1e-6) + 1, dtype=np.float64) * step_s
    curves = _curves(stages, safe)
    even = sized(stages, in_proportion(parents, [1.0] * len(parents), slo_s), safe.counts)
    best = _cheapest(_by_curves(stages, curves, grid_s), even)
    if best.gpus > safe.gpus:
        best = _cheapest(best, sized(stages, safe_s, safe.counts))
    if best.gpus == math.inf:
        return PipelinePlan(stages, least_s)
    # Those curves are rough. The next are from full runs, near this split and behind its own fleets.
    near = [stages.curve_near(index, best.counts) for index in range(len(parents))]
    best = _cheapest(best, _by_curves(stages, near, grid_s))
    best = _cheapest(best, _trimmed(stages, best.counts, grid_s))
    return PipelinePlan(stages, least_s, best, even, _least_floor_gpus(stages, grid_s), curves)


def _cheapest(*splits: Split | None) -> Split:
    return min(filter(None, splits), key=lambda split: split.gpus)


def _by_curves(stages: Stages, curves: Sequence[Curve], grid_s: Floats) -> Split | None:
    counts = [_counts_by_budget(curve, grid_s, least) for curve, least in zip(curves, stages.least_s, strict=True)]
    costs = [each * stage.server.gpus for each, stage in zip(counts, stages.pipeline.stages, strict=True)]
    if (steps := cheapest_split(stages.pipeline.parents, costs)) is None:
        return None
    return sized(stages, grid_s[steps].tolist(), [round(each[step]) for each, step in zip(counts, steps, strict=True)])


def _trimmed(stages: Stages, counts: list[int], grid_s: Floats) -> Split:
    """Spends the slack that is left. Fewer replicas change the calls below them too, which no curve shows."""
    pipeline, slo_s = stages.pipeline, stages.slo.latency_s
    indexes = range(len(counts))

    def latencies_s(counts: list[int]) -> list[float]:
        return [max(stages.least_s[index], stages.latency_s(index, counts, counts[index])) for index in indexes]

    def fits(index: int, replicas: int) -> bool:
        # The stage alone first, as those below it take longer to tell.
        alone_s = latencies_s(counts)
        alone_s[index] = stages.latency_s(index, counts, replicas)
        return longest_below(pipeline.parents, alone_s)[0] <= slo_s and (
            longest_below(pipeline.parents, latencies_s([*counts[:index], replicas, *counts[index + 1 :]]))[0] <= slo_s
        )

    counts = list(counts)
    for index in sorted(indexes, key=lambda index: -pipeline.stages[index].server.gpus):
        counts[index] = least_count(partial(fits, index), counts[index], counts[index]) or counts[index]
    needed_s = latencies_s(counts)
    on_grid = _by_curves(stages, [[point] for point in zip(counts, needed_s, strict=True)], grid_s)
    return on_grid or sized(stages, in_proportion(pipeline.parents, needed_s, slo_s), counts)


def _curves(stages: Stages, safe: Split) -> list[Curve]:
    """Over the counts that a split cheaper than `safe` could have."""
    pipeline, counts = stages.pipeline, safe.counts
    longest_s = longest_below(pipeline.parents, stages.least_s)
    fewest = []
    for index, count in enumerate(counts):
        others_s = sum(stages.least_s[each] for each in pipeline.path_to(index)[:-1])
        most_s = stages.slo.latency_s - others_s - (longest_s[index] - stages.least_s[index])
        outcome = stages.fewest(index, counts, most_s, count, rough=True)
        fewest.append(min(count, round(outcome.replicas)) if outcome else count)
    spare = safe.gpus - sum(count * stage.server.gpus for count, stage in zip(fewest, pipeline.stages, strict=True))
    return [
        stages.curve(index, counts, count, count + math.floor(spare / stage.server.gpus + 1e-6) + 1)
        for index, (count, stage) in enumerate(zip(fewest, pipeline.stages, strict=True))
    ]


def _counts_by_budget(curve: Curve, grid_s: Floats, least_s: float) -> Floats:
    """The fewest replicas for each budget. Between two simulated counts it is read off a straight line."""
    counts, latencies_s = np.array([point for point in curve if point[1] < math.inf] or [(1, math.inf)]).T
    is_quicker = latencies_s < np.minimum.accumulate(np.concatenate(([math.inf], latencies_s[:-1])))
    if not is_quicker.any():
        return np.full(len(grid_s), math.inf)
    found = np.interp(grid_s * (1 + 1e-6), latencies_s[is_quicker][::-1], counts[is_quicker][::-1], left=math.inf)
    return np.where(grid_s >= least_s * (1 - 1e-9), np.ceil(found), math.inf)


def _least_floor_gpus(stages: Stages, grid_s: Floats) -> float | None:
    costs = [np.full(len(grid_s), math.inf) for _ in stages.pipeline.stages]
    for index, stage in enumerate(stages.pipeline.stages):
        for step in reversed(range(len(grid_s))):
            if (floor := floor_at(stages, index, stage, float(grid_s[step]))) is None:
                break
            costs[index][step] = floor.replicas * stage.server.gpus
            # A shorter budget has no use for a larger batch, so the next search starts here.
            stage = replace(stage, server=replace(stage.server, max_batch=floor.batch_size))
    costs = [np.minimum.accumulate(each) for each in costs]
    steps = cheapest_split(stages.pipeline.parents, costs)
    return round(float(sum(each[step] for each, step in zip(costs, steps, strict=True))), 6) if steps else None
