"""Runs Warmline on a simulated Triton fleet, and keeps each tick's decision beside the truth."""

import math
from typing import NamedTuple

import numpy as np

from benchmarks.contest.cases import policy
from warmline.core.decision import Decision
from warmline.core.observation import PodLoad
from warmline.sim.replay import Scenario
from warmline.sim.server import Clients, ClusterModel
from warmline.sim.trace import RateTrace
from warmline.sim.warmline_contestant import Warmline


class Tick(NamedTuple):
    time_s: float
    decision: Decision
    # The truth since the tick before: requests sent, requests given a batch or lost, and the misses among those.
    arrived: int
    requests: int
    misses: int
    # What the pods last reported.
    loads: tuple[PodLoad, ...]

    @property
    def replicas(self):
        return self.decision.desired_replicas


class Ticks(list):
    def between(self, start_s, end_s=math.inf):
        return Ticks(tick for tick in self if start_s <= tick.time_s < end_s)

    @property
    def replicas(self):
        return [tick.replicas for tick in self]

    @property
    def attainment(self):
        return 1 - sum(tick.misses for tick in self) / max(1, sum(tick.requests for tick in self))

    @property
    def changes(self):
        return Ticks(tick for tick in self if tick.replicas != tick.decision.current_replicas)

    def __str__(self):
        return "\n".join(f"{tick.time_s:6.0f} s  {tick.decision.explain()}" for tick in self.changes)


def traffic(*points, burst=1):
    """Poisson arrivals along straight lines through (seconds, requests a second). Two at one time make a step."""
    times_s, rates = zip(*points, strict=True)
    edges_s = np.union1d(np.arange(0.0, times_s[-1], 15), times_s)
    return RateTrace(edges_s, np.interp((edges_s[:-1] + edges_s[1:]) / 2, times_s, rates), burst)


def steady(requests_per_s, duration_s, burst=1):
    return traffic((0, requests_per_s), (duration_s, requests_per_s), burst=burst)


def watch(
    service, trace, replicas, *, cold_start_s=120, scrape_s=15, tick_s=15, clients=Clients(), changes=(), seed=0, **spec
):
    """`spec` adds to the five-line policy, with fields named as in a manifest."""
    cluster = ClusterModel(cold_start_s, scrape_interval_s=scrape_s)
    terms = {"seed": seed, "balancer": service.balancer, "clients": clients, "changes": tuple(changes)}
    fleet = Scenario(trace, service.server, cluster, service.slo_s, replicas, **terms).new_fleet()
    warmline, ticks, before = Warmline(policy(service.latency, **spec), tick_s), Ticks(), np.zeros(3, int)
    while fleet.now_s < trace.duration_s:
        fleet.scale_to(warmline.decide(fleet)[0])
        totals = np.array([fleet.totals["arrived"], *fleet.scored()])
        loads = tuple(warmline.state.fleet.last_loads.values())
        ticks.append(Tick(fleet.now_s, warmline.last_decision, *(totals - before).tolist(), loads))
        before = totals
        fleet.advance(fleet.now_s + tick_s)
    return ticks
