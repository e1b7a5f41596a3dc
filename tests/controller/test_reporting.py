from tests.core.builders import Story
from warmline.api.reasons import ConditionType, Reason
from warmline.api.status import Status
from warmline.controller.outcome import Decided, Fault
from warmline.controller.policy import Policy
from warmline.controller.report.events import events_for
from warmline.controller.report.status import build_status, needs_write
from warmline.core.observation import SignalProblem
from warmline.kube.client import PolicyRef

DOWN = SignalProblem(Reason.PROMETHEUS_UNAVAILABLE, "cannot reach Prometheus")


class Report:
    def __init__(self, replicas=4, **fields):
        self.story = Story(replicas, **fields)
        self.status = Status()

    def of(self, outcome):
        """Returns the events, as (warning, reason)."""
        last, spec = self.status, self.story.spec
        self.status = build_status(
            Policy(PolicyRef("ml", "p", "u"), 7, spec, Status()), outcome, last, self.story.now_s
        )
        return [event[:2] for event in events_for(spec, outcome, self.status, last)]

    def tick(self, requests_per_s=52, signal_problem=None, **fields):
        decision = self.story.see(self.story.pods(requests_per_s, **fields), signal_problem)
        changed = decision.desired_replicas != decision.current_replicas
        return self.of(Decided(decision, scaled=changed and self.story.spec.mode == "Active"))

    def condition(self, kind):
        return next(condition for condition in self.status.conditions if condition.type == kind)


def test_status_holds_the_arithmetic_the_capacity_and_the_cold_start():
    report = Report()
    report.tick()
    status = report.status.model_dump(mode="json")
    assert (status["observedGeneration"], status["readyReplicas"], status["desiredReplicas"]) == (7, 4, 4)
    assert status["lastDecision"]["demandItemsPerSecond"] == 52
    assert status["lastDecision"]["message"].startswith(
        "Holding at 4: 52.0 req/s at 15.4 req/s per replica needs 3.4 replicas, plus 0.4 of headroom"
    )
    assert (status["capacity"]["alpha"], status["capacity"]["beta"]) == ("25ms", "400ms")
    assert status["coldStart"]["stages"] == {"node": "1s", "image": "9s", "modelLoad": "1m50s"}
    assert {ConditionType.READY, ConditionType.STUCK} < {condition["type"] for condition in status["conditions"]}


def test_a_scale_is_one_event_and_a_quiet_tick_is_none():
    report = Report()
    assert [report.tick(), report.tick(), report.tick(75)] == [[], [], [(False, "Demand")]]
    assert report.status.last_scale_time == "1970-01-01T00:00:45Z"


def test_a_change_of_condition_is_one_event_and_moves_its_time():
    report = Report()
    report.tick()
    assert [report.tick(signal_problem=DOWN), report.tick(signal_problem=DOWN)] == [
        [(True, "PrometheusUnavailable")],
        [],
    ]
    assert (report.condition("Ready").status, report.condition("Ready").reason) == ("False", "PrometheusUnavailable")
    assert report.condition("ScalingActive").last_transition_time == "1970-01-01T00:00:30Z"
    assert report.condition("AbleToScale").last_transition_time == "1970-01-01T00:00:15Z"
    assert report.tick() == [(False, "ValidMetricFound")]


def test_a_shadow_announces_each_new_count_once():
    report = Report(mode="Shadow")
    assert [report.tick(75), report.tick(75)] == [[(False, "Demand")], []]
    assert report.status.last_decision.message.startswith("Would scale 4 -> 6")
    assert report.status.last_scale_time is None


def test_a_paused_policy_is_ready_and_not_active():
    report = Report(mode="Paused")
    assert report.tick() == []
    assert (report.condition("Ready").status, report.condition("ScalingActive").status) == ("True", "False")


def test_a_fault_is_one_warning_and_leaves_no_stale_figures():
    report = Report()
    report.tick()
    assert report.of(Fault(Reason.TARGET_NOT_FOUND, "it is gone")) == [(True, "TargetNotFound")]
    assert (report.status.desired_replicas, report.condition("Ready").reason) == (None, "TargetNotFound")


def test_a_refused_write_is_not_called_a_scale():
    report = Report()
    assert report.of(Decided(report.story.run(1, 75)[0], write_error="forbidden")) == [(True, "FailedUpdateScale")]
    assert report.status.last_decision.message.startswith("Could not scale 4 -> 6")


def test_an_slo_that_cannot_be_met_says_what_to_do():
    report = Report(latency="300ms")
    assert (True, "ModelTooSlow") in report.tick()
    assert "425ms" in report.condition("SLOAttainable").message


def test_figures_alone_are_no_news():
    report = Report()
    report.tick(52)
    written = report.status
    report.tick(53)
    assert report.status != written
    assert not needs_write(report.status, written)
    report.tick(signal_problem=DOWN)
    assert needs_write(report.status, written)
