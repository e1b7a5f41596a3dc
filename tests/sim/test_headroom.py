"""Warmline in the simulator, on the shapes of load that averages over days would hide."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.contest.cases import DAY_S, HOUR_S, SERVER, policy
from warmline.sim.replay import Scenario, replay
from warmline.sim.server import ClusterModel
from warmline.sim.trace import RateTrace
from warmline.sim.warmline_contestant import Warmline


def play(duration_s, rate, cold_start_s=600, *, scored_from_s=0.0, server=SERVER, burst=1, seed=0, warmline=None):
    edges_s = np.arange(0, duration_s + 1, 60.0)
    rates = np.array([float(rate(time_s)) for time_s in edges_s[:-1]])
    cluster = ClusterModel(cold_start_s)
    scenario = Scenario(
        RateTrace(edges_s, rates, burst),
        server,
        cluster,
        1.6,
        int(rates[0] / 12) + 1,
        scored_from_s=scored_from_s,
        seed=seed,
    )
    return replay(scenario, warmline or Warmline(policy()), keep_timeline=True)


def counts(result, from_s=0.0):
    return [tick.desired_replicas for tick in result.timeline if tick.time_s >= from_s]


@pytest.mark.parametrize("cold_start_s", [120, 600])
@pytest.mark.parametrize("replicas_worth", [3.97, 4.0, 4.1, 9.8, 10.0, 10.2])
def test_a_steady_load_near_a_whole_number_of_replicas_settles(replicas_worth, cold_start_s):
    result = play(6 * HOUR_S, lambda _: 15.5 * replicas_worth, cold_start_s, scored_from_s=2 * HOUR_S)
    # The last replica may come and go with the error budget, but less than once an hour.
    assert result.replica_changes <= 3
    assert max(counts(result, 2 * HOUR_S)) <= round(replicas_worth) + 1
    assert result.attainment >= 0.99


@pytest.mark.parametrize("cold_start_s", [120, 600])
def test_one_step_is_not_extended_as_a_trend(cold_start_s):
    result = play(6 * HOUR_S, lambda time_s: 50 if time_s < 2 * HOUR_S else 150, cold_start_s)
    # Ten replicas hold the new load.
    assert max(counts(result)) <= 15
    assert counts(result)[-1] <= 12


@pytest.mark.parametrize("trough", [0, 60])
def test_spikes_that_recur_are_covered_once_seen_twice(trough):
    result = play(7 * HOUR_S, lambda time_s: 150 if time_s % HOUR_S >= 3000 else trough, scored_from_s=2.5 * HOUR_S)
    assert result.attainment >= 0.99


def test_a_daily_step_is_met_on_time_and_not_paid_for_all_day():
    result = play(
        3 * DAY_S, lambda time_s: 120 if 9 * HOUR_S <= time_s % DAY_S < 12 * HOUR_S else 40, scored_from_s=2 * DAY_S
    )
    assert result.attainment >= 0.99
    assert result.gpu_hours < 0.6 * 8 * 24


def test_bursts_hold_the_slo_with_summaries_on():
    result = play(8 * HOUR_S, lambda _: 100, 120, server=replace(SERVER, summaries=True), burst=8, scored_from_s=HOUR_S)
    assert result.attainment >= 0.99


def test_what_comes_later_in_a_trace_changes_no_earlier_decision():
    calm, stormy = (
        play(2 * HOUR_S, lambda time_s, later=later: 50 if time_s < HOUR_S else later) for later in (50, 300)
    )
    until = int(HOUR_S / 15) + 1
    assert counts(calm)[:until] == counts(stormy)[:until]
    assert counts(calm) != counts(stormy)


def test_it_learns_the_profile_and_the_cold_start_from_scrapes_alone():
    warmline = Warmline(policy())
    play(3 * HOUR_S, lambda time_s: 100 + time_s / 200, 240, warmline=warmline)
    decision = warmline.last_decision
    assert decision.cold_start.duration_s == 240
    assert decision.capacity.likely_items_per_s == pytest.approx(15.5, rel=0.03)
