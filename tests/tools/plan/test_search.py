import itertools

import pytest

from warmline.tools.plan.search import highest_rate, least_confirmed, least_count


def test_the_least_count_is_found_from_any_guess_and_nothing_out_of_bounds_is_tried():
    for least, guess, fewest in itertools.product(range(1, 70, 3), (1, 2, 9, 64, 500), (1, 5, 60, 61)):

        def holds(count, least=least, fewest=fewest):
            assert fewest <= count <= 60
            return count >= least

        expected = max(least, fewest) if max(least, fewest) <= 60 else None
        assert least_count(holds, guess, 60, fewest=fewest) == expected


@pytest.mark.parametrize("quick_least", [20, 30, 45])
def test_the_long_runs_decide(quick_least):
    assert least_confirmed(lambda count: count >= quick_least, lambda count: count >= 30, 10, 1000, 0.005) == 30


@pytest.mark.parametrize("rate", [100, 73.2, 0.004])
def test_the_highest_rate_holds_and_is_within_the_resolution(rate):
    assert 0.985 * rate <= highest_rate(lambda tried: tried <= rate, 100, 0.01) <= rate


def test_no_rate_holds():
    assert highest_rate(lambda _: False, 100, 0.01) == 0
