"""What an autoscaler achieved, whether measured or simulated."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    attainment: float
    replica_seconds: float
