import itertools

import numpy as np
import pytest

from warmline.sim.server import ServerModel
from warmline.tools.plan.pipeline.model import Pipeline, Stage
from warmline.tools.plan.pipeline.split import cheapest_split, in_proportion
from warmline.tools.plan.search import least_count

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
    found = cheapest_split(parents, costs)
    if least == np.inf:
        assert found is None
    else:
        assert (cost(found), longest_path(parents, found)) == (least, 6)


def test_slack_is_shared_between_stages():
    costs = np.array([np.inf, np.inf, *[1.0] * 9])
    assert cheapest_split([None, 0], [costs, costs]) == [5, 5]


def test_an_even_split_gives_a_short_branch_all_that_is_left():
    assert in_proportion([None, 0, 1, 0], [1] * 4, 300) == [100, 100, 100, 200]


@pytest.mark.parametrize(
    ("fan_outs", "percentile", "expected"),
    [((), 99.15, 99.15), ((1,), 99, 99.5), ((9,), 99, 99.9), ((2, 3), 99, 99.89), ((0.1,), 50, 55)],
)
def test_the_stages_percentiles_compose(fan_outs, percentile, expected):
    below = (Stage(f"s{index}", SERVER, index, fan_out) for index, fan_out in enumerate(fan_outs))
    assert Pipeline((Stage("first", SERVER), *below)).call_percentile(percentile) == expected


def test_the_least_count_is_found_from_any_guess():
    for least, guess in itertools.product(range(1, 70, 3), (1, 2, 9, 64, 500)):
        assert least_count(lambda count, least=least: count >= least, guess, 60) == (least if least <= 60 else None)
