"""What a wake source says of the requests for a target."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class WakeFault(NamedTuple):
    cause: Literal["UnknownSource", "NotReadYet", "SourceUnreadable", "RequestsNotCounted"]
    message: str

    @property
    def is_lasting(self) -> bool:
        """No request would ever wake the target, until someone mends a setting."""
        return self.cause in ("UnknownSource", "RequestsNotCounted")


@dataclass(frozen=True, slots=True)
class WakeReading:
    # When the counter was last seen to have moved. None if it never was.
    last_request_s: float | None = None
    # Over the last few ticks, refused requests too.
    requests_per_s: float = 0.0
    fault: WakeFault | None = None
    # When the replicas were last written, for a decision that did not see the target go to zero.
    scaled_at_s: float | None = None
    # Some of the other services of the policy's namespace that the source counts for.
    other_services: tuple[str, ...] = ()
