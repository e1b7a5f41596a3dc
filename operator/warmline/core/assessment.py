"""What the steps that depend on the kind of server hand to those that do not."""

from dataclasses import dataclass
from typing import Protocol

from warmline.core.attainment import Attainment
from warmline.core.capacity.estimate import MissCurve
from warmline.core.queue_pressure import QueuePressure


class ReplicaCapacity(Protocol):
    def working_items_per_s(self, demand_items_per_s: float, noise_share: float) -> float:
        """The rate to size by."""


@dataclass(frozen=True, slots=True)
class Assessment:
    capacity: ReplicaCapacity | None
    # None while there is no error budget to steer by.
    curve: MissCurve | None
    pressure: QueuePressure | None
    swamped_pod: str | None
    attainment: Attainment | None
    miss_share_now: float
    miss_share_in_window: float
    # What a capped queue lets a replica serve.
    most_items_per_s: float | None = None
