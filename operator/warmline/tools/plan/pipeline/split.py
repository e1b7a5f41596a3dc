"""Splits a latency budget among a tree of stages at the least cost, by dynamic programming, as Nexus does."""

from collections.abc import Sequence

import numpy as np

from warmline.sim.trace import Floats


def cheapest_split(parents: Sequence[int | None], costs: Sequence[Floats]) -> list[int] | None:
    """The steps of time for each stage, such that no path from the first stage has more than there are.

    `costs[stage][steps]` never rises with the steps, and is infinite where they are too few. A parent comes before its
    children. None if every split is infinite.
    """
    steps = np.arange(len(costs[0]))
    # By the steps that are left at a stage: the least that all of the stages below it cost.
    below = [np.zeros(len(steps)) for _ in costs]
    rest = steps[:, None] - steps
    for stage in reversed(range(1, len(costs))):
        parent = parents[stage]
        assert parent is not None
        below[parent] += np.where(rest >= 0, costs[stage] + below[stage][rest], np.inf).min(axis=1)

    taken: list[int] = []
    left: list[int] = []
    for stage, parent in enumerate(parents):
        have = len(steps) - 1 if parent is None else left[parent]
        totals = costs[stage][: have + 1] + below[stage][have::-1]
        if totals.min() == np.inf:
            return None
        # The middle of equally cheap splits leaves slack on both sides. A last stage has nobody to leave it to.
        cheapest = np.flatnonzero(totals <= totals.min() * (1 + 1e-12))
        taken.append(int(cheapest[len(cheapest) // 2]) if stage in parents else have)
        left.append(have - taken[-1])
    return taken


def longest_below(parents: Sequence[int | None], weights: Sequence[float]) -> list[float]:
    """For each stage, the heaviest path that starts with it."""
    longest = list(weights)
    for stage, parent in reversed(list(enumerate(parents))):
        if parent is not None:
            longest[parent] = max(longest[parent], weights[parent] + longest[stage])
    return longest


def in_proportion(parents: Sequence[int | None], weights: Sequence[float], total: float) -> list[float]:
    """Each stage takes its weight's share of what is left, along the heaviest path from it."""
    longest = longest_below(parents, weights)
    taken: list[float] = []
    left: list[float] = []
    for stage, parent in enumerate(parents):
        have = total if parent is None else left[parent]
        taken.append(have * weights[stage] / longest[stage])
        left.append(have - taken[-1])
    return taken
