"""Each change of a reason or a condition is an API write, so noise alone must cause next to none."""

from itertools import groupby, pairwise

import pytest

from tests.core.builders import TICK_S, Story, counts, policy
from tests.core.faulty_fleet import reasons
from tests.core.plain_fleet import Model, PlainFleet
from warmline.api.reasons import Reason
from warmline.core.headroom import planner
from warmline.core.headroom.forecasts import METHODS, Method
from warmline.core.headroom.trials import MARGINS


def changes(decisions):
    return sum(a.reason is not b.reason for a, b in pairwise(decisions))


@pytest.mark.parametrize(
    ("requests_per_s", "bounds"), [(58, {}), (60, {}), (62, {"maxReplicas": 4}), (45, {"minWarmReplicas": 4})]
)
def test_an_hour_of_steady_load_on_the_edge_of_a_count_has_no_reversal_and_keeps_its_reason(requests_per_s, bounds):
    fleet = PlainFleet(Model(), 4, policy(**bounds))
    fleet.run(1800, requests_per_s)
    decisions = fleet.run(3600, requests_per_s)
    assert len(list(groupby(counts(decisions)))) <= 2
    assert changes(decisions) <= 6
    assert len(reasons(decisions, "ScalingLimited")) <= 3


@pytest.mark.parametrize(
    ("rates", "fields", "reason"),
    [
        ((48, 36), {"scaleDown": {"delay": "5m"}}, Reason.STEADY),
        ((75, 50), {"maxReplicas": 4}, Reason.MAX_REPLICAS),
        ((36, 48), {"minWarmReplicas": 4}, Reason.WARM_MINIMUM),
    ],
)
def test_a_load_that_wavers_across_a_limit_keeps_one_reason(rates, fields, reason):
    story = Story(4, **fields)
    decisions = [decision for rate in rates * 3 for decision in story.run(4, rate)]
    assert {(d.desired_replicas, d.reason) for d in decisions} == {(4, reason)}


def test_a_limit_that_has_stopped_holding_is_dropped():
    story = Story(4, maxReplicas=4)
    story.run(4, 75)
    assert story.run(40, 50)[-1].reason is Reason.STEADY


@pytest.mark.parametrize("cold_start", ["15s", "10m"])
@pytest.mark.parametrize("method", [Method(is_slow=True, has_trend=True, hold_leads=1), Method(hold_leads=4)])
def test_when_load_stops_the_replicas_go_within_the_stated_time_and_the_status_says_what_holds_them(
    cold_start, method, monkeypatch
):
    # The forecasts that let go last, at the widest margin.
    monkeypatch.setattr(planner, "choose", lambda *_: (METHODS.index(method), len(MARGINS) - 1))
    story = Story(100, coldStart={"fixed": cold_start})
    before = story.run(150, 800)[-1]
    assert before.desired_replicas == 100
    decisions = story.run(max(100, int(15 * before.lead_s / TICK_S)), 0)
    assert decisions[-1].desired_replicas == 1
    # The quick level takes a few samples to fall, and the maximum sets the count until it has.
    for decision in (d for d in decisions if 1 < d.desired_replicas == d.current_replicas < 100):
        assert "the next scale-down will be in" in decision.note or "returns to its recent level" in decision.explain()
