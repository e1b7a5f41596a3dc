"""Compares ways to give up on requests that will miss the SLO anyway."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from warmline.sim.server import ServerModel
from warmline.tools.plan.fixed_rate import unshared
from warmline.tools.plan.floor import nexus_floor
from warmline.tools.plan.steady import Outcome, Service, simulate
from warmline.tools.plan.steady_load import Load
from warmline.tools.plan.steady_search import rate_held

Way = Literal["never", "late", "early", "queue_timeout"]

# As a multiple of what a replica can serve.
OVERLOAD = 1.25
# A queue that is cut short forgets quickly, so a short run will do.
_OVERLOAD_REQUESTS = 100_000


class WayOutcome(NamedTuple):
    # What a replica holds within the SLO, a dropped request being a miss.
    capacity_rps: float
    overloaded: Outcome


@dataclass(frozen=True, slots=True)
class Dropping:
    # The settings that come nearest to early dropping in Triton. All ways share its batch limit.
    nearest: ServerModel
    # For each replica.
    overload_rps: float
    ways: dict[Way, WayOutcome]


def compare_dropping(service: Service, load: Load, replicas: int = 1) -> Dropping | None:
    """None if even a batch of one leaves no time to wait.

    Early dropping keeps a request only if a whole batch that starts now would end in time. Triton sees only how long
    a request has waited, so the nearest that it comes is a timeout of the SLO less a whole batch.
    """
    service = unshared(service)
    floor = nexus_floor(service.server, service.gpu_budget_s, 1.0)
    server = replace(
        service.server,
        max_batch=floor.batch_size if floor else 1,
        max_queue_delay_s=0.0,
        preferred_batches=(),
        max_queue_size=0,
        timeout_s=math.inf,
    )
    wait_us = math.floor(1e6 * (service.gpu_budget_s - server.batch_s(server.max_batch) * server.busy_stretch) + 1e-3)
    if wait_us < 1:
        return None
    servers: dict[Way, ServerModel] = {
        "never": server,
        "late": replace(server, drops="late"),
        "early": replace(server, drops="early"),
        "queue_timeout": replace(server, timeout_s=wait_us / 1e6),
    }
    overload_rps = OVERLOAD * server.max_requests_per_s
    overload = load.at_rate(overload_rps * replicas)
    # Dropping at the GPU cannot shorten a queue for cores, so the overload is given enough of those.
    ample = replace(service, host=replace(service.host, cores_per_replica=None, total_cores=None))
    ways = {
        way: WayOutcome(
            rate_held(service.with_server(one), load, replicas),
            simulate(ample.with_server(one), overload, replicas, _OVERLOAD_REQUESTS),
        )
        for way, one in servers.items()
    }
    return Dropping(servers["queue_timeout"], overload_rps, ways)
