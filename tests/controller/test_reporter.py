import logging
from dataclasses import replace

import pytest

from tests.controller.reported import Reported
from warmline.api.reasons import ConditionType, Reason
from warmline.controller.index import Index
from warmline.controller.outcome import Fault, Finding
from warmline.controller.report.reporter import Reporter
from warmline.core.grant import Claim, Grant
from warmline.core.observation import SignalProblem

GONE = Fault(Reason.TARGET_NOT_FOUND, "it is gone")
NO_PODS = {"ready_replicas": 0, "need": None, "signal_problem": SignalProblem(Reason.PODS_NOT_READY, "no pod is Ready")}
OPTIONAL = (ConditionType.GPUS_HEALTHY, ConditionType.WITHIN_BUDGET, ConditionType.ABLE_TO_WAKE)


def at(current, desired, reason):
    return NO_PODS | {"current_replicas": current, "desired_replicas": desired, "reason": reason}


def test_quiet_ticks_write_nothing_until_a_refresh_with_the_latest_figures():
    reported = Reported()
    for pending in range(20):
        reported.tick(pending_requests=pending)
    assert (reported.writes, reported.metric("pending_requests")) == (1, 19)
    reported.tick(pending_requests=20)
    last = reported.status["lastDecision"]
    assert (reported.writes, last["pendingRequests"], last["time"]) == (2, 20, "1970-01-01T00:05:15Z")
    assert {each["lastTransitionTime"] for each in reported.status["conditions"]} == {"1970-01-01T00:00:15Z"}


def test_a_new_leader_refreshes_the_status_when_the_last_one_would_have():
    reported = Reported()
    for _ in range(15):
        reported.tick()
    policy = replace(reported.policy, status=reported.reporter.status)
    reported.reporter = Reporter(policy, reported, Index(lambda: reported.now_s), 15)
    for _ in range(10):
        reported.tick()
    assert reported.writes == 2
    assert reported.status["lastDecision"]["time"] <= "1970-01-01T00:05:15Z"


def test_the_same_scale_twice_running_is_told_twice():
    reported = Reported()
    assert [reported.tick(desired_replicas=6, reason=Reason.DEMAND) for _ in range(2)] == [[(False, "Demand")]] * 2
    reported.tick()
    assert reported.status["lastScaleTime"] == "1970-01-01T00:00:30Z"


def test_status_events_logs_and_metrics_count_gpus(caplog):
    reported = Reported()
    with caplog.at_level(logging.INFO, "warmline"):
        reported.tick(desired_replicas=6, gpus_per_replica=8, held_gpus=40)
    assert reported.status["gpus"] == {"perReplica": 8, "current": 32, "desired": 48}
    assert reported.events[0]["message"].endswith("; 32 -> 48 GPUs, at 8 per replica")
    assert (caplog.records[0].current_gpus, caplog.records[0].desired_gpus) == (32, 48)
    names = ("gpus_per_replica", "current_gpus", "desired_gpus", "held_gpus")
    assert [reported.metric(name) for name in names] == [8, 32, 48, 40]


def test_unknown_gpus_are_absent_and_a_change_of_them_is_news():
    reported = Reported()
    reported.tick(held_gpus=0)
    assert [reported.status["gpus"], reported.metric("held_gpus"), reported.metric("gpu_seconds_total")] == [None] * 3
    reported.tick(gpus_per_replica=1 / 7)
    assert reported.status["gpus"] == {"perReplica": 0.143, "current": 0.571, "desired": 0.571}


def test_gpu_seconds_add_up_what_was_held_and_stand_still_while_that_is_unknown():
    reported = Reported()
    for held in (8, 8, 2):
        reported.tick(gpus_per_replica=2, held_gpus=held)
    assert reported.metric("gpu_seconds_total") == 16 * 15
    reported.of(GONE)
    reported.of(GONE)
    assert reported.metric("gpu_seconds_total") == 18 * 15


def test_going_to_zero_and_waking_is_healthy_and_one_event_each():
    reported = Reported()
    reported.tick()
    steps = (at(1, 0, Reason.IDLE), at(0, 0, Reason.IDLE), at(0, 1, Reason.WOKEN), at(1, 1, Reason.WOKEN))
    seen = [(reported.tick(**step), reported.condition("Ready")) for step in steps]
    assert seen == [
        ([(False, "Idle")], ("True", "Idle")),
        ([], ("True", "Idle")),
        ([(False, "Woken")], ("True", "Woken")),
        ([], ("True", "Woken")),
    ]


def test_a_shadow_that_would_go_to_zero_still_says_that_it_is_a_shadow():
    reported = Reported(mode="Shadow")
    reported.tick(**at(0, 0, Reason.IDLE))
    assert reported.condition("ScalingActive") == ("True", "Shadow")


def test_waking_does_not_hide_that_prometheus_is_away():
    reported = Reported()
    reported.tick(**at(1, 1, Reason.WOKEN) | {"signal_problem": SignalProblem(Reason.PROMETHEUS_UNAVAILABLE, "away")})
    assert reported.condition("Ready") == ("False", "PrometheusUnavailable")


@pytest.mark.parametrize("reason", [Reason.NO_WAKE_SIGNAL, Reason.GPU_BUDGET])
def test_a_target_that_is_kept_at_zero_is_not_ready(reason):
    reported = Reported()
    reported.tick(**at(0, 0, reason))
    assert reported.condition("Ready") == ("False", reason)


@pytest.mark.parametrize(
    ("reason", "limit", "is_warning"),
    [
        (Reason.SCHEDULE, "TooFewReplicas", False),
        (Reason.NO_WAKE_SIGNAL, "NoWakeSignal", True),
    ],
)
def test_a_limit_leaves_the_policy_ready_and_is_a_warning_unless_it_was_asked_for(reason, limit, is_warning):
    reported = Reported()
    reported.tick()
    assert reported.tick(reason=reason) == [(is_warning, limit)]
    assert (reported.condition("ScalingLimited"), reported.condition("Ready")[0]) == (("True", limit), "True")


@pytest.mark.parametrize(("reason", "ready"), [("UnknownSource", "False"), ("SourceUnreadable", "True")])
def test_a_policy_that_names_no_real_wake_source_is_not_ready(reason, ready):
    reported = Reported()
    reported.tick({ConditionType.ABLE_TO_WAKE: Finding("False", reason, "")})
    assert reported.condition("Ready")[0] == ready


@pytest.mark.parametrize("kind", OPTIONAL)
def test_an_optional_condition_warns_when_false_and_is_carried_only_where_it_applies(kind):
    reported = Reported()
    findings = [Finding("True", "Fine", ""), Finding("False", "Bad", ""), Finding("True", "Fine", "")]
    assert [reported.tick({kind: each}) for each in findings] == [[], [(True, "Bad")], [(False, "Fine")]]
    for _ in range(25):
        reported.of(GONE)
    assert {each for each in OPTIONAL if reported.condition(each)} == {kind}
    assert reported.condition(kind) == ("Unknown", "NoDecision")
    reported.tick()
    assert reported.condition(kind) is None


def test_every_cut_by_a_budget_is_told_and_only_a_cut_of_what_is_needed_warns():
    reported = Reported()
    steps = ("Granted", "HeadroomCut", "HeadroomCut", "Granted", "DemandCut")
    seen = [reported.tick({OPTIONAL[1]: Finding(str(step == "Granted"), step, "")}) for step in steps]
    assert seen == [[], [(False, "HeadroomCut")], [], [(False, "Granted")], [(True, "DemandCut")]]


def test_a_cut_of_headroom_is_no_warning_as_a_limit_either():
    reported = Reported()
    events = reported.tick({OPTIONAL[1]: Finding("False", "HeadroomCut", "")}, reason=Reason.GPU_BUDGET)
    assert (events, reported.condition("ScalingLimited")) == ([(False, "HeadroomCut")], ("True", "GPUBudget"))


def test_a_members_wish_and_grant_are_served_under_its_budget():
    reported = Reported()
    reported.tick(claim=Claim(7), grant=Grant("shared", 4))
    assert [reported.metric(f"budget_{name}_replicas", budget="shared") for name in ("wanted", "granted")] == [7, 4]


def test_any_text_in_a_label_is_read_back_as_it_was():
    reported, odd = Reported(), 'a"} 1\n\\n\u00e9'
    reported.tick(grant=Grant(odd, 4))
    assert reported.metric("budget_granted_replicas", budget=odd) == 4
