import pickle

import numpy as np
import pytest

from tests.core.builders import Story, counts
from tests.core.plain_fleet import Model, PlainFleet
from warmline.core.headroom.forecasts import Forecaster
from warmline.core.headroom.history import History


def headroom_on_a_ramp(**fields):
    story = Story(10, mode="Shadow", **fields)
    return np.mean([story.run(1, 50 + tick)[0].need.headroom.items_per_s for tick in range(200)][60:])


def test_on_a_ramp_it_covers_what_demand_adds_within_one_lead_time():
    shorter, longer = (headroom_on_a_ramp(coldStart={"fixed": cold_start}) for cold_start in ("270s", "570s"))
    assert 300 / 15 <= shorter < longer
    assert 600 / 15 <= longer <= 2 * 600 / 15


@pytest.mark.parametrize(
    ("spike", "items_per_s"),
    [
        ({"percent": 50}, 30),
        ({"itemsPerSecond": 80}, 80),
        ({"percent": 100, "riseTime": "10m"}, 60 * 150 / 600),
        ({"percent": 100, "riseTime": "1m"}, 60),
    ],
)
def test_a_declared_spike_counts_by_the_share_that_lands_within_one_lead_time(spike, items_per_s):
    headroom = Story(4, mode="Shadow", spike=spike).run(3, 60)[-1].need.headroom
    assert (headroom.source, headroom.items_per_s) == ("DeclaredSpike", pytest.approx(items_per_s))


def test_a_declared_spike_is_a_floor_and_not_an_addition():
    fields = {"coldStart": {"fixed": "570s"}}
    assert headroom_on_a_ramp(spike={"percent": 1}, **fields) == headroom_on_a_ramp(**fields)


def test_caution_about_a_short_history_fades():
    first, *_, last = (decision.need.headroom for decision in Story(4, mode="Shadow").run(300, 50))
    assert (first.source, first.items_per_s) == ("ShortHistory", pytest.approx(5.5, abs=0.5))
    assert last.items_per_s < 2.5


def test_a_fleet_that_spends_its_error_budget_gets_more_headroom():
    def planned(failures):
        headroom = Story(4).run(200, 50, count=4, failures=failures)[-1].need.headroom
        return (headroom.base_items_per_s + headroom.items_per_s) / (50 + 4 * failures / 15)

    assert planned(failures=4) > 1.05 * planned(failures=0)


def test_a_steady_load_does_not_reverse():
    steady = counts(PlainFleet(Model(), 6).run(7200, 61))
    assert steady == sorted(steady, reverse=True) and steady[-1] in (4, 5)


def test_one_bad_sample_leaves_little_headroom_behind():
    story = Story(4, mode="Shadow")
    story.run(100, 50)
    story.run(1, 5000)
    assert story.run(20, 50)[-1].need.headroom.items_per_s <= 10


def test_a_difference_across_a_gap_is_no_trend():
    story = Story(8, mode="Shadow")
    story.run(200, 20)
    story.now_s += 3600
    assert story.run(5, 100)[-1].need.headroom.items_per_s < 5


def history_of(minutes, rate):
    return History(np.array([rate(minute) for minute in range(minutes)], np.float32), minutes, rate(minutes), 1)


def test_yesterdays_step_shows_one_lead_time_early_and_no_sooner():
    def rate(minute):
        return 30 if minute % 1440 >= 540 else 10

    assert [history_of(1440 + minute, rate).rise_days_ago(1, 600) for minute in (520, 530, 539, 545)] == [0, 20, 20, 0]


def test_the_end_of_a_gap_is_not_remembered_as_a_rise():
    assert history_of(1440 + 535, lambda minute: np.nan if 100 < minute < 540 else 30).rise_days_ago(1, 600) == 0


def test_history_keeps_two_weeks_in_bounded_space_and_marks_gaps():
    history = History()
    for hour in range(20 * 24):
        history = history.with_sample(hour, 3600.0 * hour)
    assert len(history.items_per_s) == 14 * 1440 + 60
    assert np.count_nonzero(~np.isnan(history.items_per_s)) == 14 * 24 + 1
    assert len(pickle.dumps(history)) < 100 * 1024


def test_a_level_that_has_all_but_faded_to_zero_does_not_overflow():
    assert Forecaster(slow_items_per_s=1e-200, seen_s=600).denoised(0.0, 0.1) == 1e-200
