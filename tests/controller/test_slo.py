"""The condition SLOMet: when it turns, which cause it names, and how it shows."""

from dataclasses import replace

import pytest

from tests.controller.reported import Reported
from tests.core.builders import TICK_S
from warmline.api.reasons import ConditionType, Reason
from warmline.api.spec import Mode
from warmline.api.status import Status
from warmline.controller.report.slo import SloWatch
from warmline.core.attainment import Attainment, Tally
from warmline.core.limits.supply import Shortage

REQUESTS_A_TICK = 150


class Watched(Reported):
    """With `requests` already served within the SLO."""

    def __init__(self, requests=1e6, **fields):
        super().__init__(**fields)
        self.watch, self.requests, self.misses, self.range = SloWatch(), requests, 0.0, 0.0
        self.serve(20, 0)

    def serve(self, ticks, miss_share, *, needed=4, errors=False, **fields):
        """Returns the events of the SLO."""
        events = []
        for _ in range(ticks):
            now_s, missed = self.now_s + TICK_S, miss_share * REQUESTS_A_TICK
            self.requests, self.misses = self.requests + REQUESTS_A_TICK, self.misses + missed
            kinds = {"failures": missed, "errors": missed} if errors else {"late": missed}
            share, new = 1 - self.misses / self.requests, Tally(now_s, REQUESTS_A_TICK, **kinds)
            attainment = Attainment(share, share - self.range, share, bool(self.range), self.requests, new)
            changed = {"attainment": attainment, "need": replace(self.steady.need, required=needed), **fields}
            finding = self.watch.note(self.policy.spec, replace(self.steady, **changed), now_s)
            self.tick({ConditionType.SLO_MET: finding}, **changed)
            events += [each for each in self.events if each["message"].startswith("SLOMet")]
            self.events.clear()
        return [(each["warning"], each["reason"]) for each in events]


@pytest.mark.parametrize(
    ("policy", "state", "cause", "words"),
    [
        ({"maxReplicas": 4}, {"needed": 7}, "AtMaximum", "needed 7 replicas, and maxReplicas is 4"),
        ({}, {"needed": 7, "ready_replicas": 3}, "SpikeInColdStart", "faster than new replicas could start"),
        ({}, {"slowed_by": 2.1}, "SlowModel", "2.1 times slower"),
        ({}, {"errors": True, "needed": 7}, "ModelErrors", "more replicas cannot fix"),
        ({"mode": Mode.SHADOW}, {"needed": 7}, "NotScaling", "mode: Active"),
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


def test_a_lack_of_nodes_is_named_before_the_maximum():
    shortage = Shortage("PodsUnschedulable", 2, 2, None, 0)
    assert Watched(maxReplicas=4).serve(4, 1, needed=9, ready_replicas=2, shortage=shortage) == [(True, "NoNodes")]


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
