"""Two simulated services on one budget."""

import numpy as np

from benchmarks.contest.cases import SERVER, policy
from warmline.sim.budget import Service, peak_gpus, share_budget
from warmline.sim.replay import Scenario
from warmline.sim.server import ClusterModel
from warmline.sim.trace import RateTrace


def service(name, priority, first_per_s, then_per_s, replicas, **fields):
    """Ninety minutes, in which the load moves from one rate to the other between the 30th and the 50th."""
    edges_s = np.arange(0, 5401, 60.0)
    trace = RateTrace(edges_s, np.interp(edges_s[:-1], (1800, 3000), (first_per_s, then_per_s)))
    scenario = Scenario(trace, SERVER, ClusterModel(120), 1.6, replicas, scored_from_s=900, seed=priority)
    return Service(name, scenario, policy(), priority, **fields)


def test_a_rising_service_takes_a_lower_prioritys_gpus_and_holds_its_slo():
    high, low = results = share_budget(
        [service("high", 9, 15, 90, 2), service("low", 0, 45, 45, 4, gpus_per_replica=2)], 11
    )
    assert peak_gpus(results) <= 11
    assert low.hand_overs
    assert low.held_gpus[0] > low.held_gpus[-1]
    assert high.attainment > 0.97 > low.attainment


def test_noise_does_not_move_gpus_to_and_fro():
    """Each needs four replicas or five, as the samples fall, and there are eight."""
    results = share_budget([service("high", 9, 60, 60, 4), service("low", 0, 60, 60, 4)], 8)
    assert sum(each.hand_overs for each in results) <= 2
