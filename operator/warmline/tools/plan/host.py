"""Work outside the GPU: CPU time for each request, and stages that the whole fleet shares."""

import math
from dataclasses import dataclass

import numpy as np

from warmline.sim.trace import Floats


@dataclass(frozen=True, slots=True)
class Host:
    # One core's time for each request. It is all taken to come before the GPU's queue.
    cpu_s: float = 0.0
    # With neither this nor `total_cores`, no request waits for a core.
    cores_per_replica: int | None = None
    # Alone, a pool that every replica draws on. With `cores_per_replica`, a limit on the count of replicas.
    total_cores: int | None = None
    # Each request's time in a stage that the fleet has one of, and that takes one request at a time.
    serial_s: float = 0.0

    @property
    def least_s(self) -> float:
        """What it adds to a request that waits for nothing."""
        return self.cpu_s + self.serial_s

    @property
    def pool_cores(self) -> int | None:
        return self.total_cores if self.cpu_s and not self.cores_per_replica else None

    @property
    def most_replicas(self) -> int | None:
        return self.total_cores // self.cores_per_replica if self.total_cores and self.cores_per_replica else None

    @property
    def replica_limit_rps(self) -> float:
        return self.cores_per_replica / self.cpu_s if self.cores_per_replica and self.cpu_s else math.inf

    @property
    def serial_limit_rps(self) -> float:
        return 1 / self.serial_s if self.serial_s else math.inf

    @property
    def shared_limit_rps(self) -> float:
        return min(self.serial_limit_rps, self.pool_cores / self.cpu_s if self.pool_cores else math.inf)

    def through_shared(self, arrivals_s: Floats) -> Floats:
        """When each of the fleet's requests has passed the stages that all replicas share."""
        passed_s = _through_queue(arrivals_s, self.serial_s, 1)
        return _through_queue(passed_s, self.cpu_s, self.pool_cores) if self.pool_cores else passed_s

    def shared_delays_s(self, places: Floats) -> Floats:
        """As `through_shared`, for requests at these places, from 0, in a group that finds the stages idle."""
        serial_s = (places + 1) * self.serial_s
        if not self.pool_cores:
            return serial_s
        rounds, core = np.divmod(places, self.pool_cores)
        delays_s: Floats = np.maximum(serial_s + self.cpu_s, (core + 1) * self.serial_s + (rounds + 1) * self.cpu_s)
        return delays_s

    def through_own_cores(self, arrivals_s: Floats) -> Floats:
        """When each of a replica's requests reaches its batcher."""
        return arrivals_s if self.pool_cores else _through_queue(arrivals_s, self.cpu_s, self.cores_per_replica)


def _through_queue(arrivals_s: Floats, work_s: float, workers: int | None) -> Floats:
    """With equal work, workers take turns: end[i] = max(arrival[i], end[i - workers]) + work_s, here unrolled."""
    if not work_s:
        return arrivals_s
    if workers is None or workers >= len(arrivals_s):
        return arrivals_s + work_s
    turns = np.pad(arrivals_s, (0, -len(arrivals_s) % workers), "edge").reshape(-1, workers)
    before_s = work_s * np.arange(len(turns))[:, np.newaxis]
    ends_s: Floats = np.maximum.accumulate(turns - before_s) + before_s + work_s
    return ends_s.ravel()[: len(arrivals_s)]
