"""The figures in a decision's message add up as they are printed."""

import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.builders import Story
from tests.core.test_any_input import seeded

ARITHMETIC = re.compile(r"([\d.]+) req/s at ([\d.]+) per replica needs ([\d.]+) replicas(?:, plus ([\d.]+) of head)?")


@seeded(150)
@given(st.floats(0.01, 900), st.integers(1, 100))
def test_the_printed_figures_give_the_count_that_is_needed(requests_per_s, spike_percent):
    story = Story(math.ceil(requests_per_s / 14), spike={"percent": spike_percent})
    decision = story.run(1, requests_per_s)[0]
    load, rate, replicas, headroom = ARITHMETIC.search(decision.explain()).groups("0")
    last_digit = 10.0 ** -len(replicas.partition(".")[2])
    assert float(load) / float(rate) == pytest.approx(float(replicas), abs=0.501 * last_digit)
    assert math.ceil(float(replicas) + float(headroom) - 1e-9) == decision.need.required
