import numpy as np
import pytest

from warmline.errors import InputError
from warmline.tools.profile.fit import batch_times_s, extrapolation_note, fit_line, fit_profile
from warmline.tools.profile.format import Batching, Point
from warmline.tools.profile.policy import exact_duration
from warmline.tools.profile.replica import patch_of


def fitted(*pairs, **fields):
    return fit_profile([Point(batch_size=size, latency_s=ms / 1000) for size, ms in pairs], source="test", **fields)


def times_ms(profile, most):
    return pytest.approx([1000 * time_s for time_s in batch_times_s(profile, most)])


def test_points_on_a_line_give_it_exactly():
    profile = fitted((16, 100), (1, 53.125), (4, 62.5))
    assert (profile.alpha_s, profile.beta_s, profile.fit_error, profile.uses_table) == (0.003125, 0.05, 0, False)
    assert patch_of(profile)[0] == {"alpha": "3.676471ms", "beta": "58.823529ms"}
    assert times_ms(profile, 2) == [53.125, 56.25]


@pytest.mark.parametrize("seed", range(20))
def test_no_line_without_negatives_on_a_grid_fits_better(seed):
    sizes = np.array([1.0, 2, 4, 8, 16])
    times_s = np.random.default_rng(seed).uniform(0.5, 1.5, 5) * sizes ** (seed % 4 - 1)
    alphas, betas = np.meshgrid(np.linspace(0, 8, 300), np.linspace(0, 3, 300))

    def error(alpha, beta):
        return sum(((alpha * size + beta) / time_s - 1) ** 2 for size, time_s in zip(sizes, times_s, strict=True))

    line = fit_line(sizes, times_s)
    assert min(line) >= 0
    assert error(*line) <= error(alphas, betas).min() + 1e-12


def test_a_staircase_keeps_its_table_and_goes_on_at_its_last_slope():
    profile = fitted((2, 10), (4, 10), (5, 30), (8, 50))
    assert profile.uses_table
    assert times_ms(profile, 10) == [10, 10, 10, 10, 30, 110 / 3, 130 / 3, 50, 60, 70]
    assert extrapolation_note(profile, 8) is None
    assert "up to 8. Times from there to 10 are extrapolated" in extrapolation_note(profile, 10)


def test_one_size_promises_no_gain_from_batching_either_way():
    profile = fitted((4, 20))
    assert times_ms(profile, 8) == [20, 20, 20, 20, 25, 30, 35, 40]
    assert profile.fit_error is None
    assert "Only batch size 4 was measured" in profile.notes[0]


def test_sizes_that_are_nearly_the_same_give_no_slope():
    assert fitted((1, 10), (1.02, 9)).beta_s == 0


def test_two_sizes_claim_no_error_unless_the_line_misses_them():
    assert fitted((1, 10), (2, 12)).fit_error is None
    assert fitted((1, 10), (2, 40)).uses_table


def test_repeats_give_the_mean_and_the_spread():
    profile = fitted((1, 9), (1, 10), (1, 11), (2, 20))
    assert [(point.latency_s, point.spread_s) for point in profile.table] == [(0.01, 0.001), (0.02, None)]
    assert profile.service_spread == 0.1


def test_a_policys_line_is_fitted_to_the_batches_that_can_form():
    profile = fitted((1, 11), (2, 12), (4, 14), (8, 90), batching=Batching(max_batch_size=4), under_load=True)
    assert patch_of(profile)[0] == {"alpha": "1ms", "beta": "10ms", "maxBatchSize": 4}


def test_what_a_policy_cannot_hold_is_refused():
    with pytest.raises(InputError, match=r"spec\.profile\.alpha"):
        patch_of(fitted((1, 4e6)))


@pytest.mark.parametrize(("seconds", "text"), [(0, "0s"), (1e-9, "0.000001ms"), (0.1, "100ms"), (100.25, "100.25s")])
def test_durations_are_not_rounded(seconds, text):
    assert exact_duration(seconds) == text
