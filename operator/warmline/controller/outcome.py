"""What one tick came to for one policy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from warmline.api.reasons import ConditionType, Reason
from warmline.core.decision import Decision


class Finding(NamedTuple):
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class Fault:
    """Why no decision could be made. The replicas stay as they are."""

    reason: Reason
    message: str


@dataclass(frozen=True, slots=True)
class Decided:
    decision: Decision
    # Whether the target's replicas were changed.
    scaled: bool = False
    # Why the API server refused the change.
    write_error: str | None = None
    # The conditions that do not follow from the decision.
    findings: Mapping[ConditionType, Finding] = field(default_factory=dict)

    @property
    def message(self) -> str:
        if self.write_error is not None:
            return self.decision.explain("Could not scale")
        return self.decision.explain("Scaled" if self.scaled else "Would scale")


Outcome = Decided | Fault
