"""What is known of one GPU of a replica."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class GpuReading:
    name: str
    activity: float | None = None
