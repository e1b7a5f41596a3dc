import pytest

from warmline.prometheus.window.steps import MOST_SCRAPES, slices, whole

DAY_S = 86_400


def steps_of(spans, step_s):
    return [at_s for first_s, last_s in spans for at_s in range(first_s, last_s + 1, step_s)]


@pytest.mark.parametrize(("length_s", "step_s", "width"), [(600, 5, 3), (601, 7, 5000), (4 * DAY_S, 30, 1), (1, 1, 1)])
def test_the_whole_has_each_step_once_and_ends_with_the_window(length_s, step_s, width):
    spans = whole(0, length_s, step_s, width)
    assert steps_of(spans, step_s) == list(range(length_s % step_s, length_s + 1, step_s))
    assert max((last_s - first_s) / step_s for first_s, last_s in spans) < 11_000


@pytest.mark.parametrize("width", [3, 50, 1000])
def test_slices_bound_the_work_and_take_in_every_time_of_day(width):
    steps = steps_of(slices(0, 48 * DAY_S, 30, width), 30)
    assert steps == sorted(set(steps))
    assert 0 <= steps[0] < steps[-1] == 48 * DAY_S
    assert 0.8 * MOST_SCRAPES <= len(steps) * width <= MOST_SCRAPES
    assert len({at_s % DAY_S // (6 * 3600) for at_s in steps}) >= (4 if width < 1000 else 3)
