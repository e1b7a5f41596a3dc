"""Which Events a tick calls for: one for a scale, one for each change of a condition, and none otherwise."""

from typing import NamedTuple

from warmline.api.reasons import ConditionType
from warmline.api.spec import Mode, Spec
from warmline.api.status import Status
from warmline.controller.conditions import NO_DECISION, OPTIONAL, is_warning
from warmline.controller.outcome import Decided, Outcome

# These change from one healthy state to another at every start of the operator or of a workload.
_ROUTINE = {ConditionType.STATE_RESTORED, ConditionType.HISTORY_LOADED, ConditionType.DRAINS_CLEANLY, *OPTIONAL}


class Event(NamedTuple):
    warning: bool
    reason: str
    message: str


def events_for(spec: Spec | str, outcome: Outcome, status: Status, last: Status) -> list[Event]:
    events = []
    if isinstance(outcome, Decided) and isinstance(spec, Spec):
        decision = outcome.decision
        is_new_advice = decision.desired_replicas not in (decision.current_replicas, last.desired_replicas)
        if outcome.scaled or (spec.mode is Mode.SHADOW and is_new_advice):
            events.append(Event(False, decision.reason.value, outcome.message))

    told = {event.reason for event in events}
    before = {old.type: (old.status, old.reason) for old in last.conditions if old.reason != NO_DECISION}
    for condition in status.conditions:
        warning = is_warning(condition.type, condition.status, condition.reason)
        old = before.get(condition.type)
        changed = old != (condition.status, condition.reason)
        # Healthy conditions are no news on a new policy, or after a fault that left them unknown.
        # Nor is one that repeats the scale's own event.
        if old is None or condition.type in _ROUTINE or condition.reason in told:
            changed = changed and (warning or (old is not None and is_warning(condition.type, *old)))
        # Ready repeats one of the others, and "NoDecision" follows from the fault that is reported.
        if changed and condition.type != ConditionType.READY and condition.reason != NO_DECISION:
            events.append(
                Event(warning, condition.reason, f"{condition.type} is {condition.status}: {condition.message}")
            )
    return events
