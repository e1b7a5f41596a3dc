"""A policy that starts from history, against one that lived it. The demand is synthetic."""

import math
from dataclasses import replace

import numpy as np
import pytest

from tests.core.builders import TICK_S, Story, load, pod, policy
from warmline.core.cold_start import Start, StartLog
from warmline.core.decide import State
from warmline.core.headroom.history import PAST_MINUTES
from warmline.core.headroom.planner import Measured, Planner, plan_headroom, update_planner
from warmline.core.observation import Observation
from warmline.core.past import (
    Past,
    curve_of,
    learn_from,
    past_from,
    replay_planner,
    with_learner,
    with_past,
    with_replay,
)
from warmline.core.timing import Timing

HOUR_S, DAY_S = 3600, 86_400
START_S = 20_000 * DAY_S


def office_hours(at_s):
    return 300.0 if 9 <= at_s % DAY_S / HOUR_S < 17 else 100.0


def minutes_of(rate, end_s, minutes):
    return np.array([rate(end_s - 60 * ago + 30) for ago in range(minutes, 0, -1)])


def past_of(items_per_s, end_s, pods=()):
    return past_from(np.asarray(items_per_s, float), int(end_s // 60) - len(items_per_s), pods, end_s)


def newcomer(now_s, items_per_s, past, **fields):
    """Two ticks old when its past arrives."""
    story = Story(10, **{"coldStart": {"fixed": "4m"}} | fields)
    story.now_s = now_s - 2 * TICK_S
    story.run(2, items_per_s)
    story.state = with_past(story.state, past)
    story.state = with_replay(story.state, replay_planner(story.spec, story.state, TICK_S, now_s, lambda: None))
    return story


def plans(planner, story, from_s, to_s, rate):
    timing, found = Timing(240, TICK_S, TICK_S), []
    for at_s in np.arange(from_s + TICK_S, to_s + 1, TICK_S).tolist():
        measured = Measured(rate(at_s), 1.0, 0.0, 0.0)
        planner = update_planner(planner, measured, curve_of(story.state), story.spec, timing, at_s)
        found.append(plan_headroom(planner, rate(at_s), None, timing))
    return planner, found


def test_two_days_of_history_choose_like_two_days_lived():
    now_s = START_S + 2 * DAY_S + 8.75 * HOUR_S
    past = past_of(minutes_of(office_hours, now_s, 2 * 1440), now_s)
    story, blank = newcomer(now_s, 100, past, mode="Shadow"), newcomer(now_s, 100, Past(), mode="Shadow")
    lived, _ = plans(Planner(), story, now_s - 2 * DAY_S, now_s, office_hours)

    # Up to one cold start before the morning's step.
    by_life, by_history, by_nothing = (
        plans(planner, story, now_s, now_s + 11 * 60, office_hours)[1]
        for planner in (lived, story.state.planner, blank.state.planner)
    )
    assert {plan.source for plan in by_history} == {plan.source for plan in by_life} == {"DailyShape"}
    for at in (0, -1):
        sized_for = [each[at].base_items_per_s + each[at].items_per_s for each in (by_history, by_life)]
        assert sized_for[0] == pytest.approx(sized_for[1], rel=0.1)
    assert by_history[-1].items_per_s > 150 > 5 * by_nothing[-1].items_per_s
    assert by_nothing[0].source == "ShortHistory"


@pytest.mark.parametrize("cold_start", ["10s", "4m", "1h"])
def test_the_replay_scores_at_any_cold_start_and_no_longer_than_the_planner_remembers(cold_start):
    past = past_of(minutes_of(office_hours, START_S, PAST_MINUTES), START_S)
    planner = newcomer(START_S, 100, past, coldStart={"fixed": cold_start}).state.planner
    assert 0.9 * DAY_S < planner.replayed_s < 1.1 * DAY_S
    assert len(planner.forecaster.history.items_per_s) == PAST_MINUTES


@pytest.mark.parametrize(
    "spoilt",
    [[math.nan] * 90, [math.inf], [-math.inf], [-500.0], [1e300], [1e6], [4e5, 1e6, 6e5]],
    ids=["NaN", "infinite", "minus infinite", "negative", "overflow", "one huge", "one huge, smeared"],
)
def test_absurd_minutes_change_no_count(spoilt):
    clean = np.full(2 * 1440, 100.0)
    dirty = clean.copy()
    # Where yesterday's shape is read, and within the stretch that is scored.
    dirty[1442 : 1442 + len(spoilt)] = spoilt
    stories = [newcomer(START_S, 100, past_of(each, START_S)) for each in (clean, dirty)]
    assert stories[1].state.planner.forecaster.history.peak(2 * DAY_S) == 100
    wanted, got = ([decision.need.required for decision in story.run(40, 100)] for story in stories)
    assert got == wanted


def test_a_short_spike_that_recurs_is_believed_and_so_is_a_lone_one_that_lasts():
    hourly, lasting = np.full(300, 10.0), np.full(300, 10.0)
    hourly[30::60], lasting[100:110] = 500, 500
    assert [past_of(each, START_S).items_per_s.max() for each in (hourly, lasting)] == [500, 500]


def test_the_future_is_not_history():
    started = [pod(1, created_s=START_S - 60, start_s=3000), pod(2, created_s=START_S - 600, start_s=100)]
    past = past_from(np.array([100.0] * 60 + [900.0] * 60), START_S // 60 - 60, started, START_S)
    assert (past.end_minute, past.items_per_s.max()) == (START_S // 60, 100)
    assert [start.total_s for start in past.starts] == [100]


def test_a_past_from_before_the_clock_was_set_back_is_left_out():
    past = past_of([900.0] * 60, START_S + DAY_S)
    assert newcomer(START_S, 100, past).state.planner.forecaster.history.peak(DAY_S) == pytest.approx(100)


def test_minutes_seen_live_win_and_a_second_merge_changes_nothing():
    story = Story(10)
    story.now_s = START_S
    story.run(12, 100)
    past = past_of([50.0] * 10, START_S + 120, [pod(1, created_s=START_S - 600)])
    once = with_past(story.state, past)
    twice = with_past(once, past)
    for state in (once, twice):
        assert state.planner.forecaster.history.items_per_s == pytest.approx([50] * 8 + [100] * 3)
    assert twice.starts == once.starts
    assert once.planner.forecaster.quick_items_per_s == story.state.planner.forecaster.quick_items_per_s


def test_a_past_that_comes_before_any_live_sample_outlives_the_first():
    story = Story(10)
    story.now_s, story.state = START_S, with_past(State(), past_of([50.0] * 100, START_S - 180))
    story.run(1, 100)
    assert np.count_nonzero(story.state.planner.forecaster.history.items_per_s == 50) == 100


def test_known_starts_win_and_none_is_counted_twice():
    def start(ended_s, took_s, kind="witnessed"):
        return Start("first", ended_s, 0, 0, took_s, kind)

    own = (start(1900, 1000, "inherited"), start(1500, 50, "inherited"), start(5000, 120))
    past = Past(starts=(start(500, 90), start(1000, 100), start(5000.5, 121)))
    joined = with_past(State(starts=StartLog(own)), past).starts.starts
    assert sorted(each.total_s for each in joined) == [50, 90, 100, 120]


def learner_after(ticks, template="first"):
    seen = [
        (at_s, Observation(1, (pod(0, load(10, at_s), template=template),), TICK_S))
        for at_s in np.arange(ticks) * TICK_S
    ]
    return learn_from(policy(), seen, lambda: None)


def test_the_fuller_learner_is_kept_and_never_another_templates():
    little, much, other = learner_after(2), learner_after(30), learner_after(30, "second")
    assert little.evidence.requests < much.evidence.requests and much.capacity.source == "Learned"
    assert with_learner(State(learner=little), much).learner.evidence is much.evidence
    assert with_learner(State(learner=much), little).learner is much
    assert with_learner(State(learner=little), other).learner is little


def test_a_planner_that_has_lived_longer_keeps_its_own_scores():
    state = State(planner=Planner(replayed_s=DAY_S))
    assert with_replay(state, replace(Planner(), replayed_s=HOUR_S, choice=(0, 0))) is state
