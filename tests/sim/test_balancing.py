"""Balancers, gateways and clients, against queueing theory and a plain reference."""

import math
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from tests.sim.test_fleet import SERVER, fleet_of, mean_latency_s, played, poisson
from warmline.sim.inputs import Inputs
from warmline.sim.server import Balancer, Clients, ClusterModel, ServerModel, SpeedChange
from warmline.sim.trace import RequestTrace

ONE_SECOND = ServerModel(0.0, 1.0, 1)
LEAST = Balancer("least-requests")
ARRIVALS_S = np.random.default_rng(0).exponential(1 / 3.4, 20_000).cumsum()


def plain_latency_s(choose):
    """The mean on four pods that take a second a request. `choose` gets the times at which each pod's requests end."""
    pods, total_s = [[] for _ in range(4)], 0.0
    for index, at_s in enumerate(ARRIVALS_S):
        pods = [[end_s for end_s in ends_s if end_s > at_s] for ends_s in pods]
        ends_s = choose(index, pods)
        ends_s.append(max(ends_s, default=at_s) + 1)
        total_s += ends_s[-1] - at_s
    return total_s / len(ARRIVALS_S)


@pytest.mark.parametrize(
    ("balancer", "choose", "error"),
    [
        (Balancer("round-robin"), lambda index, pods: pods[index % 4], 1e-9),
        # Both break ties at random.
        (LEAST, lambda index, pods: min(Random(index).sample(pods, 4), key=len), 0.02),
        # One queue for all, so a request goes to the pod that is free first.
        (Balancer(max_in_flight=1), lambda _, pods: min(pods, key=lambda ends_s: max(ends_s, default=0)), 1e-9),
    ],
)
def test_a_balancer_agrees_with_a_plain_one(balancer, choose, error):
    fleet = played(RequestTrace(ARRIVALS_S), ONE_SECOND, replicas=4, balancer=balancer)
    assert mean_latency_s(fleet) == pytest.approx(plain_latency_s(choose), rel=error)


def test_least_requests_gives_a_slow_pod_less():
    server = replace(ONE_SECOND, gpu_time_factors=(1, 3))
    fleet = played(poisson(1.3, 20_000), server, replicas=2, balancer=LEAST)
    assert fleet.states["requests"][0] / fleet.states["requests"][1] == pytest.approx(3, rel=0.05)


def test_both_loops_give_one_pod_the_same_run():
    server = replace(SERVER, instances=2, max_queue_delay_s=0.05, gap_s=0.1, inputs=Inputs(0.3), summaries=True)
    quick, in_order = (played(poisson(33, 900), server, balancer=balancer) for balancer in (Balancer(), LEAST))
    assert quick.scored() == in_order.scored()
    assert quick.scrapes == pytest.approx(in_order.scrapes, rel=1e-12)


def test_the_time_in_a_gateway_counts_for_the_client_and_is_hidden_from_the_server():
    fleet = fleet_of(RequestTrace(np.zeros(50)), ONE_SECOND, balancer=Balancer(max_in_flight=1, queue_timeout_s=39.5))
    fleet.advance(10.5)
    assert (fleet.totals["arrived"], fleet.gateway_pending) == (50, 39)
    fleet.finish()
    assert (fleet.states[0]["requests"], fleet.states[0]["queue_s"], fleet.states[0]["failures"]) == (40, 0, 0)
    assert fleet.scored() == (50, 49)


def test_a_gateway_holds_requests_until_a_pod_is_ready():
    fleet = fleet_of(RequestTrace(np.zeros(1)), ONE_SECOND, ClusterModel(45), 0, balancer=Balancer(max_in_flight=1))
    fleet.scale_to(1)
    fleet.advance(60)
    assert mean_latency_s(fleet) == 46


@pytest.mark.parametrize(
    ("replicas", "think_s", "requests_per_s"), [(2, 0, 10), (2, 1, 10), (20, 0, 80), (20, 0.8, 16)]
)
def test_closed_loop_clients_follow_the_response_time_law(replicas, think_s, requests_per_s):
    clients = Clients(closed_loop=16, think_s=think_s)
    fleet = played(poisson(0, 1000), ServerModel(0.0, 0.2, 1), replicas=replicas, clients=clients, balancer=LEAST)
    assert fleet.totals["arrived"] == fleet.totals["completed"] == pytest.approx(1000 * requests_per_s, rel=0.005)
    assert mean_latency_s(fleet) == pytest.approx(16 / requests_per_s - think_s, rel=0.005)


def test_closed_loop_clients_try_again_each_second_while_no_pod_is_ready():
    assert played(poisson(0, 100), replicas=0, clients=Clients(closed_loop=3)).scored() == (300, 300)


def test_closed_loop_clients_have_no_timeout():
    with pytest.raises(ValueError, match="cannot have a timeout"):
        Clients(closed_loop=1, timeout_s=5)


def test_a_request_whose_client_left_is_cancelled_unless_it_has_started():
    # The second starts at 1 s, and is answered at 2 s, too late. The third is still queued when its client leaves.
    fleet = played(RequestTrace(np.array([0, 0.5, 0.6])), ONE_SECOND, clients=Clients(timeout_s=1.2))
    assert fleet.states[0][["requests", "cancellations", "failures"]].tolist() == (2, 1, 0)
    assert fleet.scored() == (3, 2)


@pytest.mark.parametrize("method", ["random", "round-robin", "least-requests"])
@pytest.mark.parametrize("max_in_flight", [0, 40])
@pytest.mark.parametrize("clients", [Clients(), Clients(timeout_s=3), Clients(closed_loop=1500, think_s=0.5)])
def test_every_request_is_accounted_for_through_overload_scaling_and_a_rollout(method, max_in_flight, clients):
    server = replace(SERVER, instances=2, max_queue_size=300, timeout_s=5, service_spread=0.5, inputs=Inputs(0.5))
    terms = {"balancer": Balancer(method, max_in_flight), "clients": clients, "changes": [SpeedChange(100, 2, True)]}
    fleet = fleet_of(poisson(200, 600, burst=2), server, ClusterModel(30, 0.5), replicas=3, **terms)
    for tick, replicas in enumerate(np.random.default_rng(0).integers(0, 14, 40).tolist()):
        fleet.scale_to(replicas)
        fleet.advance(15.0 * (tick + 1))
    fleet.finish()
    outcomes = sum(fleet.totals[name] for name in ("completed", "timed_out", "refused"))
    assert outcomes == fleet.totals["arrived"] == fleet.totals["scored"] > 10_000
    assert 0 < mean_latency_s(fleet) < math.inf


def test_counting_each_queues_arrivals_changes_no_result_in_turn(monkeypatch):
    def overloaded():
        return played(poisson(900, 200), replicas=3, balancer=Balancer("round-robin")).totals.tolist()

    with_spare_room = overloaded()
    monkeypatch.setattr("warmline.sim.fleet._MOST_SPARE_PLACES", 0)
    assert overloaded() == with_spare_room
