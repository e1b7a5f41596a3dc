"""The result of one tick for one policy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from warmline.api.activator import Held
from warmline.api.reasons import ConditionType, Reason
from warmline.api.status import ManualScaleStatus
from warmline.core.decision import Decision
from warmline.core.grant import Cut


class Finding(NamedTuple):
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str


class Gpus(NamedTuple):
    per_replica: float
    current: float
    desired: float


def count_gpus(decision: Decision) -> Gpus | None:
    each = decision.gpus_per_replica
    if each is None:
        return None
    # A MIG slice is a fraction of a GPU, such as a seventh.
    return Gpus(round(each, 3), round(each * decision.current_replicas, 3), round(each * decision.desired_replicas, 3))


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
    # What the target's placed pods hold, with workers and terminating pods.
    held_gpus: float | None = None
    manual_scale: ManualScaleStatus | None = None
    # In Publish, the count in the gauge.
    published: int | None = None
    # For a policy that uses the activator.
    held: Held | None = None
    # The policy's share of its budget's spare nodes.
    spare_gpus: float = 0.0
    gpu_price: float | None = None

    @property
    def needs_activator(self) -> bool:
        """Whether the last pod is about to be removed. With no Ready pod, the activator joins the Service by itself."""
        decision, cut = self.decision, self.decision.grant and self.decision.grant.cut
        if self.held is None or decision.wake is None or not (decision.current_replicas or decision.ready_replicas):
            return False
        awaits_cut = cut is Cut.OVERDRAWN and decision.current_replicas == 1
        return decision.reason is Reason.AWAITING_ACTIVATOR or decision.desired_replicas == 0 or awaits_cut

    @property
    def message(self) -> str:
        verb = "Could not scale" if self.write_error is not None else "Scaled" if self.scaled else "Would scale"
        verb = "Asked to scale" if self.published is not None else verb
        text, gpus = self.decision.explain(verb), count_gpus(self.decision)
        # With one GPU per replica, the replica counts already give the GPUs.
        if gpus is None or gpus.per_replica in (0, 1):
            return text
        change = f"{gpus.current:g}" if gpus.current == gpus.desired else f"{gpus.current:g} -> {gpus.desired:g}"
        return f"{text}; {change} GPUs, at {gpus.per_replica:g} per replica"


Outcome = Decided | Fault
