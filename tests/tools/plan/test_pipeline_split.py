import itertools

import numpy as np
import pytest

from warmline.sim.server import ServerModel
from warmline.tools.plan.pipeline.model import Pipeline, Stage
from warmline.tools.plan.pipeline.split import even_split, least_cost

SERVER = ServerModel(0.001, 0.01, 8)


def longest_path(parents, taken):
    totals = []
    for parent, own in zip(parents, taken, strict=True):
        totals.append(own + (0 if parent is None else totals[parent]))
    return max(totals)


@pytest.mark.parametrize("seed", range(40))
def test_no_split_of_a_random_tree_is_cheaper(seed):
    random = np.random.default_rng(seed)
    parents = [None, *(int(random.integers(stage)) for stage in range(1, random.integers(1, 5)))]
    costs = [np.sort(random.integers(1, 30, 7))[::-1] / 2 for _ in parents]
    for each in costs:
        each[: random.integers(4)] = np.inf

    def cost(taken):
        return sum(each[steps] for each, steps in zip(costs, taken, strict=True))

    splits = itertools.product(range(7), repeat=len(parents))
    least = min(cost(taken) for taken in splits if longest_path(parents, taken) <= 6)
    assert least_cost(parents, costs) == least


def test_an_even_split_gives_a_short_branch_all_that_is_left():
    assert even_split([None, 0, 1, 0], 300) == [100, 100, 100, 200]


@pytest.mark.parametrize(
    ("fan_outs", "percentile", "expected"),
    [
        ((), 99.15, 99.15),
        ((1,), 99, 99.5),
        ((9,), 99, 99.9),
        ((2, 3), 99, 99.89),
        ((0.1,), 50, 55),
        ((999,), 99, 99.99),
    ],
)
def test_the_stages_percentiles_compose(fan_outs, percentile, expected):
    below = (Stage(f"s{index}", SERVER, index, fan_out) for index, fan_out in enumerate(fan_outs))
    assert Pipeline((Stage("first", SERVER), *below)).stage_percentile(percentile) == expected
