"""The fewest replicas that a policy keeps at one moment."""

from dataclasses import dataclass

from warmline.api.spec import Spec
from warmline.core.timing import Timing


@dataclass(frozen=True, slots=True)
class Floor:
    replicas: int


def find_floor(policy: Spec, timing: Timing, now_s: float) -> Floor:
    return Floor(policy.min_warm_replicas)
