"""What real GPUs add to a straight line, against hand arithmetic and queueing theory."""

import math
from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest

from benchmarks.contest.servers import LINE, NAMED, draw_service, true_capacity
from tests.sim.test_fleet import fleet_of, mean_latency_s, played, poisson
from tests.sim.test_server_models import ends_of
from tests.sim.watch import steady, traffic, watch
from warmline.sim.fleet import serve_on_one_replica
from warmline.sim.inputs import Inputs
from warmline.sim.server import Balancer, ClusterModel, ServerModel, SpeedChange

ONE_SECOND = ServerModel(0.0, 1.0, 1)
TWO_SIZES = Inputs(long_share=0.1, long_factor=13)


def compute_times_s(fleet, until_s):
    """Each pod's mean from now until then, by its number."""
    before = fleet.states.copy()
    fleet.advance(until_s)
    took_s, requests = (fleet.states[name] - before[name] for name in ("compute_s", "requests"))
    return pytest.approx({pod.number: took_s[pod.slot] / requests[pod.slot] for pod in fleet.pods}, rel=0.02)


def test_an_instance_is_idle_after_each_batch():
    assert ends_of([0, 0.1, 2.7, 10], replace(ONE_SECOND, gap_s=0.5)) == [1, 2.5, 4, 11]
    assert ends_of([0, 0.4, 1.1, 1.2], replace(ONE_SECOND, gap_s=0.5, instances=2)) == [1, 1.4, 2.5, 2.9]


def test_a_gap_counts_as_queue_time_and_not_as_compute_time():
    state = played(poisson(0.5, 400_000), replace(ONE_SECOND, gap_s=0.2), step_s=10_000).states[0]
    assert state["compute_s"] / state["requests"] == pytest.approx(1)
    assert state["queue_s"] / state["requests"] == pytest.approx(1.2 * 0.6 / (2 * 0.4), rel=0.03)


@pytest.mark.parametrize(
    ("inputs", "size", "factor"),
    [
        (TWO_SIZES, 8, 2.2),
        (replace(TWO_SIZES, padded=True), 8, 13 - 12 * 0.9**8),
        (Inputs(spread=0.5), 8, 1),
        # The mean of the larger of two lognormals.
        (Inputs(spread=0.5, padded=True), 2, 2 * NormalDist().cdf(math.sqrt(math.log(1.25) / 2))),
    ],
)
def test_a_full_batch_takes_the_time_of_its_mean_input_or_if_padded_its_largest(inputs, size, factor):
    server = ServerModel(0.0, 1.0, size, inputs=inputs, gap_s=0.25)
    ends_s, _ = serve_on_one_replica(server, np.zeros(200_000), deadline_s=1.0, seed=0)
    assert server.max_requests_per_s == pytest.approx(size / (factor + 0.25), rel=1e-3)
    assert len(ends_s) / ends_s.max() == pytest.approx(size / (factor + 0.25), rel=0.015)


def test_inputs_of_two_sizes_wait_as_pollaczek_and_khinchine_say():
    fleet = played(poisson(200, 5000), ServerModel(0.0, 0.001, 1, inputs=TWO_SIZES))
    wait_s = 200 * 1e-6 * (0.9 + 0.1 * 169) / (2 * (1 - 0.44))
    assert mean_latency_s(fleet) == pytest.approx(0.0022 + wait_s, rel=0.02)


def test_a_pod_is_slow_only_while_it_is_new():
    server = ServerModel(0.0, 0.01, 1, new_pod_time_factor=3, new_pod_s=100)
    fleet = fleet_of(poisson(20, 1000), server, ClusterModel(50))
    fleet.scale_to(2)
    assert compute_times_s(fleet, 150) == {0: 0.01, 1: 0.03}
    assert compute_times_s(fleet, 300) == {0: 0.01, 1: 0.01}


def test_mixed_gpus_keep_their_ratio_when_the_speed_changes_in_place():
    server = ServerModel(0.0, 0.01, 1, gpu_time_factors=(1, 2))
    fleet = fleet_of(poisson(20, 1000), server, ClusterModel(0), 3, changes=[SpeedChange(100, 1.5)])
    assert compute_times_s(fleet, 100) == {0: 0.01, 1: 0.02, 2: 0.01}
    fleet.scale_to(4)
    assert compute_times_s(fleet, 200) == {0: 0.015, 1: 0.03, 2: 0.015, 3: 0.03}


def test_a_rollout_replaces_a_quarter_of_the_pods_at_a_time_and_keeps_the_count_ready():
    changes = [SpeedChange(30, 2, is_rollout=True)]
    fleet, seen = fleet_of(poisson(40, 600), ServerModel(0.0, 0.01, 1), ClusterModel(60), 8, changes=changes), []
    for time_s in (20, 60, 120, 180, 240, 300):
        fleet.advance(time_s)
        seen.append((fleet.replicas, fleet.ready, len(fleet.pods), sum(pod.template for pod in fleet.pods)))
    assert seen == [(8, 8, 8, 0), (8, 8, 10, 2), (8, 8, 10, 4), (8, 8, 10, 6), (8, 8, 10, 8), (8, 8, 8, 8)]
    assert compute_times_s(fleet, 600) == dict.fromkeys(range(8, 16), 0.02)
    assert fleet.replica_seconds == pytest.approx(8 * 600 + 2 * 240, abs=1)


@pytest.mark.parametrize("replicas", [0, 1, 20])
def test_a_rollout_ends_on_the_count_that_was_asked_for_during_it(replicas):
    fleet = fleet_of(poisson(1, 900), ONE_SECOND, ClusterModel(60), 8, changes=[SpeedChange(0, 2, is_rollout=True)])
    fleet.advance(100)
    fleet.scale_to(replicas)
    assert fleet.ready == min(8, replicas)
    fleet.advance(900)
    assert [pod.template for pod in fleet.pods] == [1] * replicas


def test_the_true_capacity_is_where_99_percent_are_within_the_slo():
    # tests/sim/test_fleet.py has 99.4% at 15 requests a second, and 98.2% at 16.
    assert 15 < true_capacity(LINE) < 16
    assert true_capacity(replace(LINE, balancer=Balancer("least-requests"))) > 17


def test_every_named_and_drawn_service_can_hold_its_slo_at_a_useful_load():
    drawn = [draw_service(seed) for seed in range(60)]
    assert len(set(drawn)) == 60 and drawn[7] == draw_service(7)
    for service in (*NAMED.values(), *drawn):
        assert true_capacity(service, requests=8000) > 0.15 * service.server.max_requests_per_s, service


def test_a_watched_run_has_the_true_misses_of_each_tick():
    fixed = {"minWarmReplicas": 2, "maxReplicas": 2}
    ticks = watch(LINE, traffic((0, 10), (600, 10), (600, 80), (900, 80)), 2, **fixed)
    assert ticks.replicas == [2] * 60
    assert ticks.between(0, 601).attainment == 1 and ticks.between(660).attainment == 0
    assert sum(tick.arrived for tick in watch(LINE, steady(10, 615), 2)) == pytest.approx(6000, rel=0.05)
