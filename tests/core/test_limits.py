from dataclasses import replace
from itertools import groupby

import pytest

from tests.core.builders import Story, counts, load, pod
from warmline.api.reasons import Reason
from warmline.core.decide import decide
from warmline.core.observation import Observation, SignalProblem

DOWN = SignalProblem(Reason.PROMETHEUS_UNAVAILABLE, "cannot reach Prometheus")


def steps(decisions):
    return [(count, len(list(run))) for count, run in groupby(counts(decisions))]


def test_a_scale_shows_its_arithmetic():
    decision = Story(6, spike={"percent": 25}).run(1, 100)[0]
    assert decision.reason is Reason.DEMAND
    assert decision.explain() == (
        "Scaled 6 -> 9: 100 req/s at 15.4 req/s per replica needs 6.5 replicas, "
        "plus 1.6 of headroom for the spike in spec.spike, with a 2m cold start"
    )


def test_it_scales_down_after_one_lead_time_and_in_steps():
    decisions = Story(12).run(50, 10)
    assert steps(decisions)[:4] == [(12, 10), (9, 4), (7, 4), (6, 4)]
    assert decisions[-1].desired_replicas == 1
    assert decisions[4].reason is Reason.SCALE_DOWN_DELAYED
    assert (
        "1 replica would be enough, and the count falls toward that in steps; the next scale-down will be in 1m30s"
        in decisions[4].explain()
    )


def test_the_policy_can_set_the_pace_down():
    assert steps(Story(12, scaleDown={"delay": "30s", "maxStep": 6}).run(10, 10)) == [(12, 4), (6, 4), (1, 2)]


def test_a_moment_of_need_restarts_the_wait():
    story = Story(4, scaleDown={"delay": "150s"})
    decisions = story.run(8, 10) + story.run(1, 68) + story.run(12, 10)
    assert steps(decisions)[0] == (4, 18)


def test_a_step_whose_write_failed_is_tried_again_at_once():
    story = Story(12)
    assert story.run(11, 10)[-1].desired_replicas == 9
    story.replicas = 12
    assert story.run(1, 10)[0].desired_replicas == 9


def test_the_warm_minimum_holds_at_no_load_and_is_risen_to_without_signals():
    decision = Story(6, minWarmReplicas=3).run(40, 0)[-1]
    assert (decision.desired_replicas, decision.reason) == (3, Reason.WARM_MINIMUM)
    assert Story(1, minWarmReplicas=3).see([], DOWN).desired_replicas == 3


def test_the_maximum_limits_the_count_even_with_bad_signals():
    decision = Story(4, maxReplicas=5).run(3, 200)[-1]
    assert (decision.desired_replicas, decision.reason) == (5, Reason.MAX_REPLICAS)
    assert Story(9, maxReplicas=5).see([], DOWN).desired_replicas == 5


def test_paused_is_stronger_than_the_bounds():
    for replicas in (1, 9):
        decision = Story(replicas, mode="Paused", minWarmReplicas=2, maxReplicas=5).run(1, 200)[0]
        assert (decision.desired_replicas, decision.reason) == (replicas, Reason.PAUSED)


def test_a_target_that_someone_set_to_zero_stays_there():
    story = Story(0, minWarmReplicas=2, fallbackReplicas=3)
    assert {(d.desired_replicas, d.reason) for d in (story.see([]) for _ in range(60))} == {
        (0, Reason.SCALING_DISABLED)
    }


def test_shadow_reports_where_the_steps_would_lead():
    assert Story(12, mode="Shadow").run(12, 10)[-1].explain("Would scale").startswith("Would scale 12 -> 1:")


def test_one_bad_sample_does_not_order_the_maximum_but_two_that_agree_do():
    story = Story(3)
    story.run(3, 40)
    assert counts(story.run(1, 1e5, count=3) + story.run(1, 40, count=3)) == [7, 7]
    assert counts(story.run(2, 1e5, count=3)) == [14, 100]


def test_a_bad_sample_seen_on_several_ticks_does_not_confirm_itself():
    story = Story(3)
    pods = story.pods(1e5)
    assert set(counts([story.see(pods) for _ in range(8)])) == {7}


def test_the_policy_can_bound_how_many_start_at_once():
    decisions = Story(2, scaleUp={"maxStarting": 2}).run(3, 100, count=2)
    assert counts(decisions) == [4, 4, 4]
    assert decisions[-1].reason is Reason.SCALE_UP_LIMIT


@pytest.mark.parametrize(
    ("reason", "spoil", "signal_problem"),
    [
        (Reason.PROMETHEUS_UNAVAILABLE, lambda pods: pods, DOWN),
        (Reason.NO_METRICS, lambda pods: [replace(each, load=None) for each in pods], None),
        (Reason.NO_METRICS, lambda pods: [replace(p, load=replace(p.load, start_s=0, end_s=15)) for p in pods], None),
        (
            Reason.REQUESTS_FAILING,
            lambda pods: [replace(p, load=replace(p.load, requests=0, failures=9)) for p in pods],
            None,
        ),
        (Reason.PARTIAL_METRICS, lambda pods: [replace(pods[0], load=None), *pods[1:]], None),
        (Reason.PODS_NOT_READY, lambda pods: [pod(number, ready=False) for number in range(8)], None),
        (Reason.PODS_NOT_READY, lambda pods: [pod(number, ready=False) for number in range(4)] + pods[4:], None),
        (
            Reason.REQUESTS_STALLED,
            lambda pods: [replace(p, load=replace(p.load, requests=0, pending=9)) for p in pods],
            None,
        ),
    ],
)
def test_bad_signals_block_a_scale_down_and_restart_its_delay(reason, spoil, signal_problem):
    story = Story(8)
    story.run(5, 10)
    decisions = [story.see(spoil(story.pods(10)), signal_problem) for _ in range(40)]
    assert set(counts(decisions)) == {8}
    assert decisions[-1].reason is reason
    assert steps(story.run(11, 10))[0] == (8, 9)


def test_bad_signals_still_allow_a_scale_up():
    story = Story(4)
    assert story.see([*story.pods(100)[:3], pod(3)]).desired_replicas > 4


def test_ticks_that_were_missed_restart_the_wait():
    story = Story(8)
    story.run(9, 10)
    story.now_s += 3600
    assert steps(story.run(11, 10))[0] == (8, 10)


def test_a_pod_that_never_starts_does_not_block_a_scale_down():
    story = Story(4)
    decisions = [story.see([*story.pods(10, count=3), pod("pending", ready=False)]) for _ in range(11)]
    assert decisions[-1].desired_replicas == 3


def test_it_rises_to_the_fallback_after_a_lead_time_and_never_falls_to_it():
    for replicas, expected in ((2, [(2, 10), (5, 10)]), (8, [(8, 20)])):
        story = Story(replicas, fallbackReplicas=5)
        assert steps([story.see([pod(0)], DOWN) for _ in range(20)]) == expected


def test_without_a_capacity_it_holds_a_busy_fleet_and_shrinks_an_idle_one():
    first = Story(2, latency="1m", profile=None).run(1, 2 / 15, mean_compute_s=10, mean_latency_s=10)[0]
    assert (first.reason, first.desired_replicas) == (Reason.LEARNING, 2)
    assert Story(4, profile=None).run(30, 0)[-1].desired_replicas == 1


def test_the_same_inputs_give_the_same_decision_and_leave_the_state_alone():
    story = Story(4, profile=None)
    story.run(20, 40)
    before = repr(story.state)
    arguments = (story.spec, story.state, Observation(4, tuple(story.pods(70)), 15), story.now_s + 15)
    assert decide(*arguments)[0] == decide(*arguments)[0]
    assert repr(story.state) == before


def test_a_shadow_that_is_far_short_stays_at_one_count():
    assert counts(Story(2, mode="Shadow").run(6, 200)) == [6] + [15] * 5


def test_a_trickle_of_requests_does_not_flip_the_reason():
    story = Story(1)
    assert {story.run(1, rate)[0].reason for rate in [0, 0, 0, 0.07] * 5} == {Reason.STEADY}


@pytest.mark.parametrize(("replicas", "requests_per_s"), [(1, 200), (4, 1), (9, 1)])
def test_another_writer_stops_scaling_whatever_the_load_and_the_bounds(replicas, requests_per_s):
    story = Story(replicas, minWarmReplicas=2, maxReplicas=5)
    story.told = {"other_writer": "the HPA detector also scales it"}
    assert {(d.desired_replicas, d.reason, d.note) for d in story.run(30, requests_per_s)} == {
        (replicas, Reason.STANDING_DOWN, "the HPA detector also scales it")
    }


def test_another_writers_misses_are_not_the_planners_and_the_delay_restarts_after_it():
    story = Story(8)
    story.told = {"other_writer": "an HPA"}
    story.run(30, 10, failures=1)
    assert story.state.planner.replayed_s > 0
    assert story.state.planner.really_missed == 0
    story.told = {}
    assert steps(story.run(11, 10, failures=1))[0] == (8, 9)
    assert story.state.planner.really_missed > 0


def test_a_shadow_policy_reports_beside_another_writer():
    story = Story(12, mode="Shadow")
    story.told = {"other_writer": "an HPA"}
    assert story.run(12, 10)[-1].desired_replicas == 1


def test_while_history_loads_it_scales_up_and_holds_scale_downs_but_for_the_maximum():
    story = Story(12, maxReplicas=10)
    story.told = {"awaits_history": True}
    decisions = story.run(30, 10)
    assert set(counts(decisions)) == {10}
    assert (decisions[-1].reason, decisions[-1].signal_problem) == (Reason.LOADING_HISTORY, None)
    story.told = {}
    assert story.run(1, 10)[0].desired_replicas == 8
    story.told = {"awaits_history": True}
    assert story.run(1, 200)[0].desired_replicas == 10


def test_no_declared_delay_allows_a_scale_down_right_after_bad_signals():
    story = Story(8, scaleDown={"delay": "0s"})
    story.see(story.pods(10), SignalProblem(Reason.PROMETHEUS_UNAVAILABLE, "away"))
    assert counts(story.run(4, 10)) == [8, 8, 8, 6]


@pytest.mark.parametrize("delay_s", [45, 130])
def test_samples_that_are_as_late_as_the_store_is_known_to_be_are_scaled_on_and_lengthen_the_lead_time(delay_s):
    prompt, late = Story(4).run(1, 48)[0], Story(4)
    late.told = {"delay_s": delay_s}

    def run(ticks, requests_per_s):
        for _ in range(ticks):
            each = load(requests_per_s / late.replicas, late.now_s - delay_s)
            decision = late.see([pod(number, each) for number in range(late.replicas)])
        return decision

    assert run(4, 48).lead_s == prompt.lead_s + delay_s
    assert run(4, 100).desired_replicas >= 7 and run(200, 20).desired_replicas <= 3
