import pytest

from tests.core.builders import Story, counts
from tests.core.plain_fleet import Model, PlainFleet


def headroom_on_a_ramp(**fields):
    story = Story(10, mode="Shadow", **fields)
    return [story.run(1, 50 + 0.5 * tick)[0] for tick in range(300)][-1].need.headroom


@pytest.mark.parametrize(("cold_start", "lead_s"), [("270s", 300), ("570s", 600)])
def test_on_a_ramp_it_is_what_demand_adds_within_one_lead_time(cold_start, lead_s):
    headroom = headroom_on_a_ramp(coldStart={"fixed": cold_start})
    assert headroom.source == "History"
    assert headroom.items_per_s == pytest.approx(0.5 * lead_s / 15, rel=0.1)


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
    decisions = Story(4, mode="Shadow").run(80, 50)
    assert decisions[0].need.headroom.items_per_s == pytest.approx(5)
    assert decisions[-1].need.headroom.items_per_s == 0


def test_counting_noise_is_no_rise_and_a_steady_load_does_not_reverse():
    decisions = PlainFleet(Model(), 6).run(5400, 61)
    assert decisions[-1].need.headroom.items_per_s == 0
    assert len(set(counts(decisions[-240:]))) == 1


def test_one_bad_sample_is_no_rise():
    story = Story(4, mode="Shadow")
    story.run(9, 50)
    story.run(1, 5000)
    assert story.run(6, 50)[-1].need.headroom.items_per_s <= 5


def test_a_difference_across_a_gap_is_no_rise():
    story = Story(8, mode="Shadow")
    story.run(70, 20)
    story.now_s += 3600
    assert story.run(30, 100)[-1].need.headroom.items_per_s == 0


def test_history_is_kept_for_a_day():
    story = Story(1, mode="Shadow")
    for _ in range(60):
        story.now_s += 3600
        story.run(1, 10)
    assert 80_000 < story.now_s - story.state.history.times_s[0] <= 86_400


def test_a_step_that_has_ended_is_not_expected_again_on_top_of_itself():
    story = Story(10, mode="Shadow")
    story.run(70, 20)
    assert story.run(30, 100)[-1].need.headroom.items_per_s == pytest.approx(0)
