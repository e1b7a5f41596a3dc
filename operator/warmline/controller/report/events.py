"""Which Events a tick calls for: one for a scale, one for each change of a condition, and none otherwise."""

from typing import NamedTuple

from warmline.api.reasons import ConditionType, Reason
from warmline.api.spec import Mode, Spec
from warmline.api.status import Condition, Status
from warmline.controller.outcome import Decided, Outcome
from warmline.controller.report.conditions import NO_DECISION, OPTIONAL, is_warning

# These change from one healthy state to another at every start of the operator or of a workload.
_ROUTINE = {
    ConditionType.SLO_MET,
    ConditionType.STATE_RESTORED,
    ConditionType.HISTORY_LOADED,
    ConditionType.DRAINS_CLEANLY,
    *OPTIONAL,
}


class Event(NamedTuple):
    warning: bool
    reason: str
    message: str


def changes_count(spec: Spec | str, outcome: Outcome, last: Status) -> bool:
    """Whether it is a scale, or a shadow's new advice."""
    if not isinstance(outcome, Decided) or not isinstance(spec, Spec):
        return False
    decision = outcome.decision
    is_new_advice = decision.desired_replicas not in (decision.current_replicas, last.desired_replicas)
    return outcome.scaled or (spec.mode is Mode.SHADOW and is_new_advice)


def events_for(spec: Spec | str, outcome: Outcome, status: Status, last: Status) -> list[Event]:
    events = []
    if isinstance(outcome, Decided) and changes_count(spec, outcome, last):
        events.append(Event(False, outcome.decision.reason.value, outcome.message))

    told = {event.reason for event in events}
    before = {old.type: (old.status, old.reason) for old in last.conditions if old.reason != NO_DECISION}
    for condition in status.conditions:
        if _is_worth_telling(condition, before.get(condition.type), told):
            warning = is_warning(condition.type, condition.status, condition.reason)
            message = f"{condition.type} is {condition.status}: {condition.message}"
            events.append(Event(warning, condition.reason, message))
    return events


def _is_worth_telling(condition: Condition, old: tuple[str, str] | None, told: set[str]) -> bool:
    kind, status, reason = condition.type, condition.status, condition.reason
    # Ready repeats one of the others, and "NoDecision" follows from the fault that is reported.
    if old == (status, reason) or kind == ConditionType.READY or reason == NO_DECISION:
        return False
    # WithinBudget tells of each cut and its end, even one that is no warning. ScalingLimited would only repeat it.
    if kind == ConditionType.WITHIN_BUDGET and "False" in (status, old and old[0]):
        return True
    if kind == ConditionType.SCALING_LIMITED and reason == Reason.GPU_BUDGET:
        return False
    # Health is no news on a new policy, after a fault that left it unknown, or when a scale's event has told it.
    if old is None or kind in _ROUTINE or reason in told:
        return is_warning(kind, status, reason) or (old is not None and is_warning(kind, *old))
    return True
