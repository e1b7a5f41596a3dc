"""What is known of one GPU of a replica."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class GpuReading:
    # The pod that holds it, which in a group may be a worker.
    pod_name: str
    # As an admin would look for it on the node. Empty if only the pod's spec tells of it.
    name: str = ""
    # 0 to 1. None is unknown, never idle.
    activity: float | None = None
    # Other pods run on it too, so its activity is not this pod's.
    is_shared: bool = False
    # Why its clock is held down, in words. A power cap is not among these: a busy GPU runs at its cap by design.
    throttles: tuple[str, ...] = ()
    # Its clock over the median of its pod's GPUs. None unless it is well below.
    clock_share: float | None = None
    # A recent error of the device itself, not of the program on it.
    xid: int | None = None
