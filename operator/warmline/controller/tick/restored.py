"""Facts that a new leader cannot observe, and so reads once from the last leader's status."""

from dataclasses import dataclass
from typing import Self

from warmline.api.reasons import ConditionType
from warmline.controller.policy import Policy
from warmline.core.decision import Decision

_NOT_COUNTED = "RequestsNotCounted"


@dataclass(frozen=True, slots=True)
class Restored:
    # Such a policy must not grow before the budgets have been listed.
    was_budget_member: bool = False
    # The generation of the policy whose pods served requests that its wake source did not count.
    uncounted_generation: int | None = None
    # See `WakeReading.confirmed`. It cannot be checked again at zero, or after a gateway's restart.
    confirmed_wake: str | None = None

    @classmethod
    def from_status(cls, policy: Policy) -> Self:
        reasons = {condition.type: condition.reason for condition in policy.status.conditions}
        is_uncounted = reasons.get(ConditionType.ABLE_TO_WAKE) == _NOT_COUNTED
        generation = policy.status.observed_generation if is_uncounted else None
        return cls(ConditionType.WITHIN_BUDGET in reasons, generation, policy.status.confirmed_wake)

    def after(self, policy: Policy, decision: Decision, *, budgets_are_unread: bool) -> "Restored":
        is_member = decision.grant is not None or (self.was_budget_member and budgets_are_unread)
        fault = decision.wake.fault if decision.wake else None
        generation = policy.generation if fault and fault.cause == _NOT_COUNTED else None
        return Restored(is_member, generation, decision.wake.confirmed if decision.wake else None)
