"""Chooses a tick's Events: one for a scale, and one for each condition that has changed."""

from typing import NamedTuple

from warmline.api.reasons import ConditionType, Reason
from warmline.api.spec import Mode, Spec
from warmline.api.status import Condition, Status
from warmline.controller.outcome import Decided, Outcome
from warmline.controller.report.conditions import NO_DECISION, OPTIONAL, is_warning

# These conditions move between healthy states whenever the operator or a workload starts, so only their warnings, and
# the end of those, get an Event.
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


def as_sentence(message: str) -> str:
    """Capitalizes a condition's message, unless it starts with a name such as `maxReplicas` or `llm-d`."""
    first_word = message.partition(" ")[0].rstrip(",")
    return message[0].upper() + message[1:] if first_word.isalpha() and first_word.islower() else message


def changes_count(spec: Spec | str, outcome: Outcome, last: Status) -> bool:
    """Whether the replicas were changed, or a Shadow policy recommends a new count."""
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
        if _needs_event(condition, before.get(condition.type), told):
            warning = is_warning(condition.type, condition.status, condition.reason)
            events.append(Event(warning, condition.reason, as_sentence(condition.message)))
    return events


def _needs_event(condition: Condition, old: tuple[str, str] | None, told: set[str]) -> bool:
    kind, status, reason = condition.type, condition.status, condition.reason
    # Ready copies another condition, and "NoDecision" only follows from a fault that has its own Event.
    if old == (status, reason) or kind == ConditionType.READY or reason == NO_DECISION:
        return False
    # WithinBudget gets an Event whenever the budget starts or stops limiting the policy. ScalingLimited would repeat
    # it.
    if kind == ConditionType.WITHIN_BUDGET and "False" in (status, old and old[0]):
        return True
    if kind == ConditionType.SCALING_LIMITED and reason == Reason.GPU_BUDGET:
        return False
    # A healthy state needs no Event on a new policy, after a fault, or when the scale's own Event has the same reason.
    if old is None or kind in _ROUTINE or reason in told:
        return is_warning(kind, status, reason) or (old is not None and is_warning(kind, *old))
    return True
