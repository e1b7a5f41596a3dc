"""What a policy asks of its budget, and what it is given."""

from dataclasses import dataclass
from enum import StrEnum

from warmline.core.timing import Timing


class Cut(StrEnum):
    """Why a member does not have just the replicas that it wants."""

    HEADROOM = "HeadroomCut"
    DEMAND = "DemandCut"
    WARM_MINIMUM = "WarmMinimumCut"
    WAITING = "WaitingForGPUs"
    OVERDRAWN = "Overdrawn"
    UNCOUNTED = "GPUsUncounted"
    AWAITING_CLAIMS = "AwaitingClaims"


@dataclass(frozen=True, slots=True)
class Claim:
    """What a policy asks for on one tick, in replicas. Each count includes those below it."""

    wanted_replicas: int
    # None while the signals do not show it.
    demand_replicas: int | None = None
    warm_replicas: int = 0
    # The budget never goes below this, because nothing could wake the target from zero.
    least_replicas: int = 0
    # Warmline does not set this count, so the budget cannot either.
    is_frozen: bool = False
    timing: Timing | None = None


@dataclass(frozen=True, slots=True)
class Grant:
    budget: str
    # The most that the member may have now.
    replicas: int
    cut: Cut | None = None
    # The budget limited the count within the last lead time, so misses are not blamed on the headroom.
    was_limited: bool = False
