"""A fixed fleet's steady state, against queueing theory and against whole fleets."""

import heapq
import math

import numpy as np
import pytest

from warmline.sim.fleet import Fleet
from warmline.sim.server import ClusterModel, ServerModel
from warmline.sim.trace import RateTrace, RequestTrace
from warmline.tools.plan.host import Host
from warmline.tools.plan.steady import Load, Service, Slo, fewest_replicas, rate_held, simulate

BATCHING = ServerModel(0.003125, 0.05, 64)
ONE_SECOND = ServerModel(0.0, 1.0, 1)
INSTANT = ServerModel(0.0, 1e-6, 1, instances=64)


def erlang_share(utilisation, latency):
    """Erlang's formula for M/D/1: the share of requests within this many service times."""
    wait = latency - 1
    terms = (
        (utilisation * (k - wait)) ** k / math.factorial(k) * math.exp(-utilisation * (k - wait))
        for k in range(math.floor(wait) + 1)
    )
    return (1 - utilisation) * sum(terms)


def whole_fleet_share(trace, replicas, slo_s):
    fleet = Fleet(trace, BATCHING, ClusterModel(0.0), slo_s=slo_s, replicas=replicas, seed=5)
    fleet.advance(trace.duration_s)
    requests, misses = fleet.scored()
    return 1 - misses / requests


def test_the_stated_error_covers_the_true_attainment_and_is_not_much_wider():
    outcomes = [simulate(Service(ONE_SECOND, Slo(8.0), seed=seed), Load(0.75), 1, 100_000) for seed in range(40)]
    errors = np.array([outcome.attainment - erlang_share(0.75, 8.0) for outcome in outcomes])
    stated = np.array([outcome.attainment_error for outcome in outcomes])
    assert np.count_nonzero(abs(errors) > stated) <= 2
    assert stated.mean() < 5 * errors.std()


@pytest.mark.parametrize(("rate", "percentile"), [(0.01, 99), (5, 50), (5, 99), (5, 99.9), (1e6, 99)])
def test_the_count_is_erlangs(rate, percentile):
    low, high = math.floor(rate), math.ceil(100 * rate)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if erlang_share(rate / middle, 4.0) >= percentile / 100 else (middle, high)
    count = fewest_replicas(Service(ONE_SECOND, Slo(4.0, percentile)), Load(rate))
    assert count.least <= high <= count.sure
    assert count.sure - count.least <= max(1, 0.04 * high)
    assert count.answer.holds
    assert count.fewer is None or not count.fewer.holds


def test_the_rate_of_one_replica_is_erlangs():
    assert erlang_share(rate_held(Service(ONE_SECOND, Slo(4.0))), 4.0) == pytest.approx(0.99, abs=0.002)
    assert rate_held(Service(ONE_SECOND, Slo(0.9))) == 0


def test_a_count_on_the_edge_is_too_close_to_call():
    count = fewest_replicas(Service(ONE_SECOND, Slo(4.0, 100 * erlang_share(0.5, 4.0))), Load(5.0))
    assert (count.least, count.sure) == (10, 11)


def test_the_seed_does_not_change_a_clear_count():
    counts = [fewest_replicas(Service(BATCHING, Slo(0.2), seed=seed), Load(1600.0)) for seed in range(3)]
    assert {(count.least, count.answer.replicas, count.sure) for count in counts} == {(13, 13, 13)}


def test_a_queue_that_has_not_settled_is_not_approved():
    # By Kingman's bound a third of the requests wait over 5,000 s, which a run would take far too long to reach.
    outcome = simulate(Service(ONE_SECOND, Slo(5000.0)), Load(0.9999), 1)
    assert outcome.attainment == 1
    assert not outcome.holds


def test_a_delay_that_only_a_busy_batcher_can_afford():
    server = ServerModel(0.0, 0.01, 8, max_queue_delay_s=1.0)
    assert fewest_replicas(Service(server, Slo(0.1)), Load(1000.0)).answer.replicas == 2
    assert fewest_replicas(Service(server, Slo(0.1)), Load(10.0)) is None


def test_one_replica_stands_for_a_whole_fleet():
    expected = whole_fleet_share(RateTrace(np.array([0.0, 500.0]), np.array([1600.0])), 10, 0.2)
    assert simulate(Service(BATCHING, Slo(0.2)), Load(1600.0), 10).attainment == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("sources", "replicas"), [(200, 7), (40, 2), (20, 1)])
def test_one_replica_stands_for_a_fleet_with_sources_in_step(sources, replicas):
    frames = RequestTrace(np.repeat(0.2 * np.arange(3000), sources))
    outcome = simulate(Service(BATCHING, Slo(0.16)), Load(sources * 5.0, sources_in_step=sources), replicas, 200_000)
    assert outcome.attainment == pytest.approx(whole_fleet_share(frames, replicas, 0.16), abs=0.015)


def test_groups_wait_as_the_formula_for_batch_arrivals_says():
    groups = simulate(Service(ONE_SECOND, Slo(50.0)), Load(1.0, burst=4), 2)
    wait_s, within_group_s = 0.5 * 4 / (2 * (1 - 0.5)), 2.5
    assert groups.mean_latency_s == pytest.approx(wait_s + within_group_s, rel=0.02)


@pytest.mark.parametrize(
    ("host", "rate", "replicas"),
    [(Host(1.0, cores_per_replica=1), 2.1, 3), (Host(1.0, total_cores=1), 0.7, 3), (Host(serial_s=1.0), 0.7, 1)],
)
def test_a_queue_outside_the_gpu_is_erlangs(host, rate, replicas):
    outcome = simulate(Service(INSTANT, Slo(3.5), host), Load(rate), replicas, 300_000)
    assert outcome.attainment == pytest.approx(erlang_share(0.7, 3.5), abs=0.01)


@pytest.mark.parametrize("cores", [1, 3, 7, 500])
def test_cores_take_requests_as_they_fall_free(cores):
    arrivals_s = np.random.default_rng(cores).exponential(1.1 / cores, 400).cumsum()
    free_s, expected = [0.0] * cores, []
    for arrival_s in arrivals_s:
        expected.append(max(arrival_s, free_s[0]) + 1)
        heapq.heapreplace(free_s, expected[-1])
    assert Host(1.0, cores).through_own_cores(arrivals_s).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("host", [Host(1.0, total_cores=7, serial_s=0.01), Host(1.0, total_cores=7, serial_s=0.5)])
def test_the_formula_for_a_group_at_the_shared_stages(host):
    assert host.shared_delays_s(np.arange(100.0)) == pytest.approx(host.through_shared(np.zeros(100)))


@pytest.mark.parametrize("sources", [100, 10**7])
def test_a_serial_stage_spreads_a_frame_evenly_however_many_sources_it_has(sources):
    service = Service(INSTANT, Slo(0.3), Host(serial_s=0.5 / sources))
    outcome = simulate(service, Load(float(sources), sources_in_step=sources), 1000, 50_000)
    assert outcome.attainment == pytest.approx(0.3 / 0.5, abs=0.02)
