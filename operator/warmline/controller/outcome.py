"""What one tick came to for one policy."""

from dataclasses import dataclass

from warmline.api.reasons import Reason
from warmline.core.decision import Decision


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

    @property
    def message(self) -> str:
        if self.write_error is not None:
            return self.decision.explain("Could not scale")
        return self.decision.explain("Scaled" if self.scaled else "Would scale")


Outcome = Decided | Fault
