"""Why no count of replicas holds an SLO, and the least that can be held."""

import math
from statistics import NormalDist
from typing import Literal, NamedTuple

from warmline.tools.plan.steady import Service, simulate
from warmline.tools.plan.steady_load import Load
from warmline.wording import significant

Cause = Literal["batch", "host", "tail", "queue_delay", "bursts", "refusals", "shared_stage", "cores"]

# A replica this lightly used serves each arrival alone.
_IDLE = 1e-8
_ROUNDING = 1e-9


class Unmet(NamedTuple):
    cause: Cause
    # The least SLO that can be held with these settings. None if this load can be held to none.
    least_latency_s: float | None


def lone_latency_s(service: Service) -> float:
    """At the SLO's percentile, of a request that has a replica to itself."""
    return service.host.least_s + lone_delay_s(service) + service.server.batch_s(1) * tail_factor(service)


def lone_delay_s(service: Service) -> float:
    server = service.server
    return 0.0 if 1 in (server.max_batch, *server.preferred_batches) else server.max_queue_delay_s


def tail_factor(service: Service) -> float:
    """A batch's time at the SLO's percentile, over its mean."""
    sigma = service.server.service_sigma
    return math.exp(sigma * NormalDist().inv_cdf(service.slo.share) - sigma**2 / 2)


def plainly_unmet(service: Service) -> Cause | None:
    """What arithmetic shows, at any load and with any batching."""
    server, slo_s = service.server, service.slo.latency_s * (1 + _ROUNDING)
    quickest_s = min(map(server.batch_s, range(1, server.max_batch + 1)))
    if quickest_s * tail_factor(service) + service.host.least_s <= slo_s:
        return None
    return "batch" if quickest_s > slo_s else "host" if quickest_s + service.host.least_s > slo_s else "tail"


def why_unmet(service: Service, load: Load) -> Unmet:
    """For an SLO that no count was found to hold."""
    host, least_s = service.host, lone_latency_s(service)
    if load.requests_per_s >= host.shared_limit_rps:
        return Unmet("shared_stage", None)
    idle = simulate(service, load, math.ceil(load.requests_per_s / service.max_requests_per_s / _IDLE))
    if idle.latency_s == math.inf:
        return Unmet("refusals", None)
    is_shared, is_lone_late = host.shared_limit_rps < math.inf, least_s > service.slo.latency_s
    # Requests that come together do not wait out the delay alone.
    lone_cause: Cause = "queue_delay" if lone_delay_s(service) and is_lone_late else "tail"
    other_cause: Cause = "bursts" if load.burst > 1 else "shared_stage" if is_shared else lone_cause
    cause = plainly_unmet(service) or (lone_cause if lone_cause == "queue_delay" else other_cause)
    if is_shared or load.burst > 1:
        least_s = significant(idle.latency_s, 6)
    # A shared queue so near its limit that it never settles may look quick enough in a run.
    return Unmet(cause, least_s if least_s > service.slo.latency_s else None)
