"""What a wake source says of the requests for a target."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class WakeReading:
    last_request_s: float | None = None
