"""What a policy sends while its queries fail on some ticks and not on others."""

import random

import pytest

from tests.controller.reported import Reported
from warmline.api.reasons import ConditionType, Reason
from warmline.controller.outcome import Finding
from warmline.core.observation import SignalProblem

DOWN = {
    "reason": Reason.PROMETHEUS_UNAVAILABLE,
    "signal_problem": SignalProblem(Reason.PROMETHEUS_UNAVAILABLE, "too slow"),
}
LOST, BACK = [(True, "PrometheusUnavailable")], [(False, "ValidMetricFound")]
BAD_GPU = {ConditionType.GPUS_HEALTHY: Finding("False", "DeviceError", "XID 79")}
GOOD_GPU = {ConditionType.GPUS_HEALTHY: Finding("True", "NoFaults", "")}
WAITING = {ConditionType.WITHIN_BUDGET: Finding("False", "WaitingForGPUs", "")}


def flapping():
    reported = Reported()
    told = [reported.tick(**step) for step in ({}, DOWN) * 3]
    assert told == [[], LOST, BACK, LOST, BACK, LOST]
    return reported


def test_a_fault_that_came_three_times_stands_until_it_has_been_away_for_eight_ticks():
    reported = flapping()
    writes = reported.writes
    assert [reported.tick(**step) for step in ({}, DOWN, {}, {}, DOWN, *[{}] * 8)] == [[]] * 13
    assert (reported.writes, reported.condition("Ready")) == (writes, ("False", "PrometheusUnavailable"))
    assert reported.tick() == BACK
    assert (reported.writes, reported.condition("Ready")) == (writes + 1, ("True", "ValidMetricFound"))


def test_metrics_stay_current_meanwhile():
    reported = flapping()
    reported.tick()
    assert reported.metric("condition", type="Ready", status="True", reason="ValidMetricFound") == 1


def test_a_scale_is_told_at_once_and_so_is_the_next_fault():
    reported = flapping()
    assert reported.tick(desired_replicas=6, reason=Reason.DEMAND) == [(False, "Demand"), *BACK]
    assert reported.status["desiredReplicas"] == 6
    assert reported.tick(**DOWN) == LOST
    assert reported.condition("Ready") == ("False", "PrometheusUnavailable")


def test_another_warning_is_told_at_once():
    reported = flapping()
    assert (True, "DeviceError") in reported.tick(findings=BAD_GPU)
    assert reported.condition("GPUsHealthy") == ("False", "DeviceError")


def test_a_change_that_is_no_warning_and_does_not_recur_is_told_at_once():
    reported = flapping()
    assert (False, "WaitingForGPUs") in reported.tick(findings=WAITING)
    assert reported.condition("WithinBudget") == ("False", "WaitingForGPUs")


def test_two_warnings_that_come_and_go_never_hide_each_other():
    reported, draws = Reported(), random.Random(1)
    for _ in range(400):
        has_failed, has_bad_gpu = draws.random() < 0.36, draws.random() < 0.3
        reported.tick(findings=BAD_GPU if has_bad_gpu else GOOD_GPU, **DOWN if has_failed else {})
        assert not has_failed or reported.condition("Ready")[0] == "False"
        assert not has_bad_gpu or reported.condition("GPUsHealthy")[0] == "False"


def test_faults_that_are_far_apart_are_each_told_in_full():
    reported = Reported()
    reported.tick()
    for _ in range(5):
        assert [reported.tick(**step) for step in (DOWN, *[{}] * 20)] == [LOST, BACK, *[[]] * 19]


def test_any_warning_that_comes_and_goes_is_treated_so():
    reported = Reported()
    for findings in (GOOD_GPU, BAD_GPU) * 9:
        reported.tick(findings=findings)
    assert (reported.writes, len(reported.events)) == (6, 5)


@pytest.mark.parametrize("failing_share", [0.1, 0.36, 0.75])
def test_however_many_queries_fail_little_is_sent_and_no_fault_is_hidden(failing_share):
    reported, draws, ticks = Reported(), random.Random(1), 400
    for _ in range(ticks):
        has_failed = draws.random() < failing_share
        reported.tick(**DOWN if has_failed else {})
        assert not has_failed or reported.condition("Ready") == ("False", "PrometheusUnavailable")
    assert reported.writes + len(reported.events) < ticks / 3
