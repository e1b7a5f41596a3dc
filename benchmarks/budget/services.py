"""The three services: a day each of public traces, whose peaks fall at different hours as they were recorded."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.contest.cases import CASES, DAY_S, HOUR_S, SERVER, policy
from warmline.sim.budget import Service
from warmline.sim.replay import Scenario
from warmline.sim.server import ClusterModel
from warmline.sim.trace import RateTrace, rates_by_minute

COLD_START_S = 300.0
PEAK_REQUESTS_PER_S = 150.0
# About what a replica holds within the SLO.
_REPLICA_REQUESTS_PER_S = 12.0


class Tenant(NamedTuple):
    trace: str
    priority: int
    gpus_per_replica: int


# Highest priority first.
TENANTS = (Tenant("mongo-01", 100, 1), Tenant("azure-code", 50, 2), Tenant("azure-conv", 0, 1))


@cache
def service(tenant: Tenant, max_replicas: int = 100) -> Service:
    whole = CASES[tenant.trace].load()
    end = int(np.searchsorted(whole.edges_s, DAY_S))
    day = RateTrace(whole.edges_s[: end + 1], whole.requests_per_s[:end])
    trace = RateTrace(day.edges_s, day.requests_per_s * PEAK_REQUESTS_PER_S / rates_by_minute(day).max())
    spec = policy().model_copy(update={"max_replicas": max_replicas})
    scenario = Scenario(
        trace,
        SERVER,
        ClusterModel(COLD_START_S),
        slo_s=spec.slo.longest_s,
        initial_replicas=min(max_replicas, math.ceil(trace.requests_per_s[0] / _REPLICA_REQUESTS_PER_S)),
        scored_from_s=HOUR_S,
        seed=TENANTS.index(tenant),
    )
    return Service(tenant.trace, scenario, spec, tenant.priority, tenant.gpus_per_replica)
