"""The Nexus rule: a request waits out one batch and runs in the next, so a batch may take half of the SLO."""

from typing import NamedTuple

from warmline.sim.server import ServerModel
from warmline.tools.plan.search import replicas_for
from warmline.wording import significant

# 3.125ms x 16 + 50ms is half of 200ms, whatever the last bit of a float says.
_ROUNDING = 1e-9


class Floor(NamedTuple):
    batch_size: int
    # With every instance running.
    batch_s: float
    per_replica_rps: float
    replicas: int


def nexus_floor(server: ServerModel, slo_s: float, requests_per_s: float) -> Floor | None:
    """None if no batch runs in half of the SLO."""
    limit_s = slo_s / 2 * (1 + _ROUNDING) / server.busy_stretch
    size = next((size for size in range(server.max_batch, 0, -1) if server.batch_s(size) <= limit_s), None)
    if size is None:
        return None
    batch_s = server.batch_s(size) * server.busy_stretch
    per_replica_rps = significant(server.instances * size / batch_s, 12)
    return Floor(size, batch_s, per_replica_rps, replicas_for(requests_per_s, per_replica_rps))
