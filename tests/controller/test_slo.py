"""The condition SLOMet: when it turns, which cause it names, and how it shows."""

from dataclasses import replace

import pytest

from tests.controller.reported import Reported
from tests.core.builders import TICK_S
from warmline.api.reasons import ConditionType, Reason
from warmline.api.spec import Mode
from warmline.api.status import Status
from warmline.controller.outcome import Finding
from warmline.controller.report.slo import Cause, SloWatch
from warmline.core.attainment import Attainment, Tally
from warmline.core.limits.supply import Shortage

REQUESTS_A_TICK = 150
SLO_REASONS = {*Cause, "Met", "Uncertain", "TooFewRequests", "NoRequests"}


class Watched(Reported):
    """With `requests` already served within the SLO."""

    def __init__(self, requests=1e6, **fields):
        super().__init__(**fields)
        self.watch, self.requests, self.misses, self.range = SloWatch(), requests, 0.0, 0.0
        self.serve(20, 0)

    def serve(self, ticks, miss_share, *, needed=4, errors=False, obstacle=None, **fields):
        """Returns the events of the SLO."""
        events = []
        for _ in range(ticks):
            now_s, missed = self.now_s + TICK_S, miss_share * REQUESTS_A_TICK
            self.requests, self.misses = self.requests + REQUESTS_A_TICK, self.misses + missed
            kinds = {"failures": missed, "errors": missed} if errors else {"late": missed}
            share, new = 1 - self.misses / self.requests, Tally(now_s, REQUESTS_A_TICK, **kinds)
            attainment = Attainment(share, share - self.range, share, bool(self.range), self.requests, new)
            changed = {"attainment": attainment, "need": replace(self.steady.need, required=needed), **fields}
            finding = self.watch.note(self.policy.spec, replace(self.steady, **changed), now_s, obstacle)
            self.tick({ConditionType.SLO_MET: finding}, **changed)
            events += [each for each in self.events if each["reason"] in SLO_REASONS]
            self.events.clear()
        return [(each["warning"], each["reason"]) for each in events]


@pytest.mark.parametrize(
    ("policy", "state", "cause", "words"),
    [
        ({"maxReplicas": 4}, {"needed": 7}, "AtMaximum", "needed 7 replicas, and maxReplicas is 4"),
        ({}, {"needed": 7, "ready_replicas": 3}, "SpikeInColdStart", "faster than new replicas could start"),
        ({}, {"slowed_by": 2.1}, "SlowModel", "2.1 times slower"),
        ({}, {"errors": True, "needed": 7}, "ModelErrors", "more replicas cannot fix"),
        ({"mode": Mode.SHADOW}, {"needed": 7, "desired_replicas": 7}, "NotScaling", "Active, and Warmline scales to 7"),
        ({"mode": Mode.SHADOW, "maxReplicas": 4}, {"needed": 7}, "NotScaling", "Raise maxReplicas to 7 or more, and"),
        ({"mode": Mode.SHADOW}, {"ready_replicas": 3}, "SpikeInColdStart", "keep more running yourself"),
        ({}, {"needed": 7, "obstacle": "the scale write failed"}, "NotScaling", "the scale write failed"),
        ({}, {"reason": Reason.SCALING_DISABLED}, "NotScaling", "scaled the target to zero"),
        ({}, {"needed": 7, "reason": Reason.STANDING_DOWN, "note": "an HPA sets it"}, "NotScaling", "an HPA sets it"),
        ({}, {}, "CauseUnknown", "not known"),
    ],
)
def test_misses_are_told_within_a_minute_with_their_cause(policy, state, cause, words):
    watched = Watched(**policy)
    assert watched.condition("SLOMet") == ("True", "Met")
    assert watched.serve(4, 0.3, **state) == [(True, cause)]
    assert watched.status["sloState"] == f"Missed:{cause}"
    assert watched.status["atAGlance"][0].startswith("SLO missed: ")
    assert words in watched.message("SLOMet")


def test_advice_ends_when_the_policy_is_edited():
    watched = Watched(requests=10_000, maxReplicas=4)
    watched.serve(4, 1, needed=7)
    assert watched.message("SLOMet").endswith("Raise maxReplicas")
    watched.policy = replace(watched.policy, spec=watched.policy.spec.model_copy(update={"max_replicas": 9}))
    watched.serve(80, 0)
    assert watched.message("SLOMet").endswith(
        "Recent requests meet it again. Likely cause: the load needed more replicas than maxReplicas allowed"
    )


def test_the_first_misses_of_a_new_policy_count_once_under_their_own_cause():
    reported = Reported(maxReplicas=4)
    attainment = Attainment(0.95, 0.95, 0.95, False, 200, Tally(15.0, 200, late=10))
    decision = replace(reported.steady, attainment=attainment, need=replace(reported.steady.need, required=7))
    assert SloWatch().note(reported.policy.spec, decision, 15.0).reason == "AtMaximum"


def test_a_small_share_of_misses_does_not_read_as_zero():
    watched = Reported(slo={"latency": "400ms", "percentile": 99.99})
    attainment = Attainment(1, 1, 1, False, 1e9, Tally(15.0, 10_000, late=30))
    finding = SloWatch().note(watched.policy.spec, replace(watched.steady, attainment=attainment), 15.0)
    assert finding.message.startswith("0.3% of recent requests missed the SLO, which allows 0.01%.")


@pytest.mark.parametrize("policy", [{"maxReplicas": 4}, {"mode": Mode.SHADOW}])
def test_a_lack_of_nodes_is_named_before_the_maximum_and_the_mode(policy):
    shortage = Shortage("PodsUnschedulable", 2, 2, None, 0)
    assert Watched(**policy).serve(4, 1, needed=9, ready_replicas=2, shortage=shortage) == [(True, "NoNodes")]


def test_misses_within_the_budget_are_no_news_and_a_burst_ends_with_one_event():
    watched = Watched()
    assert watched.serve(100, 0.03) == []
    assert watched.serve(4, 1) + watched.serve(60, 0) == [(True, "CauseUnknown"), (False, "Met")]
    assert watched.watch.misses == pytest.approx(watched.misses)


def test_a_spent_budget_stays_missed_with_its_cause_and_across_a_restart():
    watched = Watched(requests=10_000, maxReplicas=4)
    assert watched.serve(4, 1, needed=7) + watched.serve(60, 0) == [(True, "AtMaximum")]
    assert watched.message("SLOMet").startswith("only 97.")
    assert watched.status["slo"]["errorBudgetLeftPercent"] < 0
    watched.watch = SloWatch(Status.model_validate(watched.status).conditions)
    assert watched.serve(30, 0.001) == []
    assert watched.condition("SLOMet") == ("False", "AtMaximum")


def test_met_needs_the_low_end_of_an_estimate():
    watched = Watched()
    watched.range = 0.02
    assert watched.serve(1, 0) == []
    assert watched.condition("SLOMet") == ("Unknown", "Uncertain")


def test_the_event_is_the_conditions_message_as_a_sentence():
    watched = Watched(requests=10_000)
    watched.tick({ConditionType.SOLE_WRITER: Finding("False", "OtherPolicy", "the policy a scales it")})
    watched.tick({ConditionType.SOLE_WRITER: Finding("False", "ReplicasReset", "kustomize-controller resets it")})
    assert [each["message"] for each in watched.events] == ["The policy a scales it", "kustomize-controller resets it"]


def test_a_known_cause_of_a_third_of_the_misses_is_named():
    watched = Watched(requests=10_000, maxReplicas=4)
    watched.serve(4, 1)
    watched.serve(2, 1, needed=7)
    watched.serve(60, 0)
    assert watched.condition("SLOMet") == ("False", "AtMaximum")
