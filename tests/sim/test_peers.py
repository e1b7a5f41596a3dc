from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np
import pytest

from benchmarks.contest.cases import SERVER
from warmline.sim.peers.concurrency import Knative, RayServe
from warmline.sim.peers.hpa import Hpa
from warmline.sim.peers.planners import Clairvoyant, ForecastPlanner
from warmline.sim.peers.roster import PEERS
from warmline.sim.peers.tuning import tune
from warmline.sim.replay import Scenario, replay
from warmline.sim.server import ClusterModel
from warmline.sim.trace import RateTrace


def scenario(replicas, *stretches):
    """Each stretch is (seconds, requests a second)."""
    spans_s, rates = np.array(stretches, float).T
    return Scenario(RateTrace(np.append(0, spans_s.cumsum()), rates), SERVER, ClusterModel(120), 1.6, replicas)


def changes(played, contestant):
    """(time, count) at the start and at each change."""
    timeline = replay(played, contestant, keep_timeline=True).timeline
    return [(next(ticks).time_s, count) for count, ticks in groupby(timeline, lambda tick: tick.desired_replicas)]


def test_hpa_ignores_a_tenth():
    assert changes(scenario(40, (900, 416)), Hpa("requests_per_s", 10)) == [(0, 40)]


def test_hpa_rises_by_four_or_doubles_and_falls_after_five_minutes():
    steps = changes(scenario(1, (600, 300), (600, 10)), Hpa("requests_per_s", 10))
    assert [count for _, count in steps[:4]] == [1, 5, 10, 20]
    assert 885 <= next(time_s for (_, before), (time_s, after) in pairwise(steps) if after < before / 1.2) <= 945


def test_hpa_counts_starting_pods_as_zero_so_it_does_not_order_them_again():
    assert [count for _, count in changes(scenario(4, (110, 40)), Hpa("busy_share", 0.51))] == [4, 8]


def test_knative_panics_and_does_not_shrink_for_a_minute():
    timeline = replay(scenario(5, (200, 30), (10, 200), (300, 3)), Knative(6), keep_timeline=True).timeline
    panic = [tick for tick in timeline if tick.reason == "Panic" and tick.time_s > 150]
    assert 200 < panic[0].time_s <= 206
    assert panic[-1].time_s - panic[0].time_s >= 60
    assert all(later.desired_replicas >= earlier.desired_replicas for earlier, later in pairwise(panic))
    assert timeline[-1].desired_replicas == 1


def test_ray_waits_half_a_minute_to_rise_and_ten_minutes_to_fall():
    assert changes(scenario(1, (60, 15)), RayServe(3))[1][0] == 35
    assert changes(scenario(9, (700, 5)), RayServe(10))[1] == (605, 1)


def test_the_forecast_planner_leads_a_ramp_by_its_interval():
    time_s, count = changes(scenario(9, *((60, 100 + 4 * minute) for minute in range(61))), ForecastPlanner(10))[-1]
    assert count == pytest.approx((100 + 4 * (time_s + 120) / 60) / 10, abs=1.6)


def test_the_clairvoyants_pods_are_ready_just_as_the_load_comes():
    played = scenario(2, (600, 20), (300, 100), (300, 20))
    assert changes(played, Clairvoyant(played.trace, 10)) == [(0, 2), (480, 10), (900, 2)]


@pytest.mark.parametrize("peer", PEERS, ids=lambda peer: peer.key)
def test_tuning_finds_a_target_that_reaches_the_slo(peer):
    tuned = tune(peer, scenario(12, (3600, 150)))
    assert tuned.result.attainment >= 0.99
    assert tuned.result.gpu_hours >= 9.6


def test_tuning_finds_the_fewest_fixed_replicas():
    static = next(peer for peer in PEERS if peer.key == "static")
    assert tune(static, scenario(12, (3600, 150))).result.gpu_hours == pytest.approx(10, abs=0.01)


def test_only_the_scored_time_counts():
    played = replace(scenario(1, (3600, 100), (200, 0), (3400, 5)), scored_from_s=3600)
    result = replay(played, Hpa("requests_per_s", 1000))
    assert (result.attainment, result.gpu_hours) == (1, 1)
    assert result.requests == pytest.approx(17_000, rel=0.03)
