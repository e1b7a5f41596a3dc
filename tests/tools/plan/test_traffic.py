"""A trace's shape and spikes, against traffic that was made with known ones."""

import numpy as np
import pytest

from warmline.core.timing import Timing
from warmline.sim.trace import RateTrace, RequestTrace
from warmline.tools.plan.traffic import shape_of, spikes_in

FIVE_MINUTES = Timing(cold_start_s=300, sample_s=15, tick_s=15)


def by_minute(rates):
    return RateTrace(60.0 * np.arange(len(rates) + 1), np.array(rates, float))


def poisson(rate, duration_s):
    times_s = np.random.default_rng(0).exponential(1 / rate, round(rate * duration_s)).cumsum()
    return times_s - times_s[0]


def dispersions(trace):
    return dict(shape_of(trace, trace).dispersion)


def test_the_peak_is_set_against_the_mean():
    trace = by_minute([10] * 9 + [110])
    shape = shape_of(trace, trace)
    assert (shape.requests, shape.mean_rps, shape.peak_rps, shape.peak_to_mean) == (12_000, 20, 110, 5.5)


@pytest.mark.parametrize("group", [1, 8])
def test_poisson_groups_have_the_dispersion_of_their_size(group):
    times_s = poisson(3, 40_000)
    trace = RequestTrace(np.sort((times_s[:, None] + 1e-5 * np.arange(group)).ravel()))
    assert dispersions(trace) == pytest.approx({1: group, 10: group, 60: group}, rel=0.15)


def test_even_arrivals_have_no_dispersion():
    assert max(dispersions(RequestTrace(np.arange(50_000) / 8)).values()) < 0.01


def test_a_days_swing_is_not_taken_for_bursts():
    rates = 100 + 80 * np.sin(np.linspace(0, 2 * np.pi, 1440))
    assert dispersions(by_minute(np.random.default_rng(0).poisson(60 * rates) / 60)) == pytest.approx({60: 1}, rel=0.15)


def test_nothing_is_said_of_times_shorter_than_the_resolution():
    trace = RequestTrace(np.floor(poisson(5, 20_000) / 3) * 3)
    assert shape_of(trace, trace).resolution_s == 3
    assert dispersions(trace) == pytest.approx({3: 1, 9: 1, 60: 1}, rel=0.25)
    assert dispersions(by_minute([5] * 10)) == {}


def test_scaling_a_trace_leaves_its_dispersion():
    rates = np.random.default_rng(0).poisson(600, 1440) / 60
    assert shape_of(by_minute(100 * rates), by_minute(rates)).dispersion[0].ratio == pytest.approx(1, rel=0.15)


def test_spikes_are_timed_against_the_lead_time():
    rates = np.full(300, 100.0)
    rates[50:52], rates[120:125], rates[200:212] = 400, 150, 300
    spikes = spikes_in(by_minute(rates), FIVE_MINUTES)
    assert spikes.each == ((3000, 120, 400, 300), (7200, 300, 150, 50), (12_000, 720, 300, 200))
    assert (spikes.lead_s, spikes.short) == (330, list(spikes.each[:2]))
    assert (spikes.highest_rps, spikes.largest_rise_rps, spikes.steepest_rise_rps) == (400, 300, 300)


def test_a_short_step_among_long_ones_is_seen():
    trace = RateTrace(np.array([0, 3600, 3630, 7200.0]), np.array([100, 500, 100.0]))
    assert spikes_in(trace, FIVE_MINUTES).each == ((3600, 30, 500, 400),)


@pytest.mark.parametrize(
    ("trace", "steepest_rps"),
    [
        (by_minute([100] * 100 + [500] * 100), 400),
        (by_minute([100] * 60 + list(range(100, 700, 10)) + [700] * 60), 60),
        (by_minute([7]), 0),
    ],
    ids=["a step", "a ramp", "one row"],
)
def test_a_rise_that_lasts_is_no_spike(trace, steepest_rps):
    spikes = spikes_in(trace, FIVE_MINUTES)
    assert (spikes.each, spikes.steepest_rise_rps) == ((), steepest_rps)


@pytest.mark.parametrize("rate", [0.01, 0.5, 20])
def test_chance_alone_makes_no_spike(rate):
    assert spikes_in(RequestTrace(poisson(rate, 20_000)), FIVE_MINUTES).each == ()
