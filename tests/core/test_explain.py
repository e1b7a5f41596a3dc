"""The figures in a decision's message add up as they are printed."""

import math
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.builders import Story
from tests.core.test_any_input import seeded
from warmline.api.reasons import Reason

ARITHMETIC = re.compile(
    r"([\d.]+) req/s at ([\d.]+) req/s per replica needs ([\d.]+) replicas"
    r"(?:, plus ([\d.]+) of head)?(?:, minus ([\d.]+))?"
)


@seeded(150)
@given(st.floats(0.01, 900), st.integers(1, 100))
def test_the_printed_figures_give_the_count_that_is_needed(requests_per_s, spike_percent):
    story = Story(math.ceil(requests_per_s / 14), spike={"percent": spike_percent})
    decision = story.run(1, requests_per_s)[0]
    load, rate, replicas, headroom, allowed = ARITHMETIC.search(decision.explain()).groups("0")
    last_digit = 10.0 ** -len(replicas.partition(".")[2])
    assert float(load) / float(rate) == pytest.approx(float(replicas), abs=0.501 * last_digit)
    assert math.ceil(float(replicas) + float(headroom) - float(allowed) - 1e-9) == decision.need.required


def test_a_plan_for_less_than_the_demand_still_shows_one_demand():
    decision = Story(4).run(1, 62)[0]
    need = replace(decision.need, headroom=replace(decision.need.headroom, base_items_per_s=59.0, items_per_s=0.0))
    assert ARITHMETIC.search(replace(decision, need=need).explain()).groups() == ("62.0", "15.4", "4.0", None, "0.2")


def test_a_load_that_has_ended_is_shown_without_tiny_figures():
    story = Story(4)
    story.run(20, 50)
    assert not [text for each in story.run(480, 0) if re.search(r"\.\d{7}", text := each.explain())]


def test_a_queue_shows_one_demand_and_one_count():
    decision = Story(4).run(1, 100, mean_queue_s=3.0, mean_latency_s=3.8, pending=60)[0]
    assert decision.reason is Reason.QUEUE_PRESSURE
    assert len(ARITHMETIC.findall(decision.explain())) == 1


def test_a_policy_that_is_learning_says_what_it_waits_for():
    decision = Story(1, profile=None).run(3, 0)[-1]
    assert decision.reason is Reason.LEARNING
    assert decision.note.endswith("waiting for 4 batches of requests to be served at a steady load (0 so far)")


def test_the_maximum_is_to_be_raised_only_if_more_replicas_are_needed():
    assert "raise it" in Story(4, maxReplicas=4).run(1, 70)[0].note
    assert Story(6, maxReplicas=4).run(1, 10)[0].note == "maxReplicas is 4, so no more replicas may run"
