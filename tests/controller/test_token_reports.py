"""What status, conditions and metrics say of a language model."""

from dataclasses import replace

import pytest

from tests.controller.reported import Reported
from tests.core.tokens.story import TokenStory
from warmline.api.reasons import Reason
from warmline.controller.outcome import Fault
from warmline.core.token_report import ObjectiveReport, SpeedReport, TokenReport

FIRST = ObjectiveReport("timeToFirstToken", 0.8, 0.985, 0.97, 0.995, True, 5200.4, is_attainable=True)
LATER = ObjectiveReport("timePerOutputToken", 0.05, 0.999, 0.999, 0.999, False, 7100.0, is_attainable=True)
SPEED = SpeedReport(21_004.0, 1800.0, 0.012)
TOKENS = TokenReport((FIRST, LATER), "timeToFirstToken", SPEED, 1024.0, 128.5, 0.42, 0.002)


CAPACITY = replace(
    TokenStory(4).run(3, 8)[-1].capacity, likely_items_per_s=5200.4, proven_items_per_s=5200.4, high_items_per_s=6000
)


def tick(reported, capacity=CAPACITY, **fields):
    return reported.tick(tokens=replace(TOKENS, **fields), capacity=capacity, need=None, attainment=None)


def test_each_objective_is_reported_by_itself_with_what_is_sure_of_it():
    reported = Reported()
    tick(reported)
    slo = reported.status["slo"]
    assert slo["binding"] == "timeToFirstToken"
    assert slo["objectives"][0] == {
        "name": "timeToFirstToken",
        "target": "800ms",
        "attainmentPercent": 98.5,
        "lowAttainmentPercent": 97,
        "highAttainmentPercent": 99.5,
        "estimated": True,
        "capacityItemsPerSecond": 5200,
    }
    assert (slo["objectives"][1]["attainmentPercent"], slo["objectives"][1]["estimated"]) == (99.9, False)
    assert reported.metric("objective_attainment_ratio", objective="timeToFirstToken", estimate="low") == 0.97
    assert reported.metric("binding_info", limit="timeToFirstToken") == 1
    assert reported.condition("SLOAttainable") == ("True", "ModelFastEnough")


def test_capacity_is_told_by_phase_with_the_shape_of_the_requests():
    reported = Reported()
    tick(reported)
    capacity, last = reported.status["capacity"], reported.status["lastDecision"]
    assert {field: value for field, value in capacity.items() if value is not None} == {
        "itemsPerSecond": 5200,
        "lowItemsPerSecond": 5200,
        "highItemsPerSecond": 6000,
        "source": "Learned",
        "prefillTokensPerSecond": 21_000,
        "decodeTokensPerSecond": 1800,
        "leastTimePerOutputToken": "12ms",
    }
    assert (last["promptTokensPerRequest"], last["outputTokensPerRequest"]) == (1024, 128.5)
    assert (last["kvCacheShare"], last["preemptionsPerSecond"]) == (0.42, 0.002)
    assert reported.metric("capacity_tokens_per_second", phase="decode") == 1800
    assert reported.metric("request_tokens", kind="prompt") == 1024


def test_what_is_not_known_yet_is_absent():
    reported = Reported()
    untimed = replace(FIRST, share=None, least_share=None, most_share=None, replica_items_per_s=None)
    tick(reported, objectives=(untimed,), binding=None, speed=None, capacity=None)
    assert (reported.status["capacity"], reported.status["slo"]["objectives"][0]["estimated"]) == (None, None)
    assert reported.metric("objective_attainment_estimated", objective="timeToFirstToken") is None
    assert reported.condition("SLOAttainable") == ("Unknown", "CapacityUnknown")


def test_an_objective_out_of_reach_is_named():
    reported = Reported()
    assert tick(reported, objectives=(FIRST, replace(LATER, is_attainable=False))) == [(True, "ModelTooSlow")]
    assert "slo.timePerOutputToken of 50ms" in reported.message("SLOAttainable")
    assert "FirstToken" not in reported.message("SLOAttainable")


def test_an_objective_that_nothing_times_is_not_called_attainable():
    reported = Reported()
    assert tick(reported, objectives=(FIRST, replace(LATER, is_measured=False))) == [(True, "ObjectiveNotMeasured")]
    assert "slo.timePerOutputToken" in reported.message("SignalsComplete")
    assert reported.condition("SLOAttainable") == ("Unknown", "ObjectiveNotMeasured")


def test_a_binding_is_written_when_first_known_and_when_a_change_has_settled():
    reported, written = Reported(), []
    for binding in (None, "latency", *["kvCache"] * 4):
        tick(reported, binding=binding)
        written.append(reported.status["slo"]["binding"])
    assert written == [None, *["latency"] * 4, "kvCache"]


@pytest.mark.parametrize("period", [1, 3, 4, 7])
def test_a_binding_that_flaps_costs_at_most_one_more_write_a_refresh(period):
    reported = Reported()
    for number in range(100):
        tick(reported, binding=("latency", "kvCache")[number // period % 2])
    assert 5 <= reported.writes <= (5 if period < 4 else 10)


def test_a_binding_that_a_fault_has_hidden_calls_for_no_more_writes():
    reported = Reported()
    tick(reported)
    for _ in range(10):
        reported.of(Fault(Reason.TARGET_NOT_FOUND, "it is gone"))
    assert (reported.writes, reported.status["slo"]) == (2, None)
