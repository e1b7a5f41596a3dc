"""All that is to be said of one policy at one moment: what needs attention, and what changed lately."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from warmline.api.duration import format_duration, parse_duration_s
from warmline.api.reasons import ConditionType
from warmline.api.spec import Spec
from warmline.api.status import LONGEST_REFRESH_S, REFRESH_TICKS, Condition, Status
from warmline.controller.policy import Policy
from warmline.controller.report.conditions import is_warning
from warmline.controller.report.savings import advance
from warmline.kube.cluster import spell
from warmline.kube.transport import Body
from warmline.tools.explain.steps import steps_of, unit_of
from warmline.wording import age_s

Freshness = Literal["current", "stale", "earlier_spec", "no_status"]

# For a busy operator's queue of writes, a failover, and clocks that differ.
_SLACK_S = 60.0
_MOST_EVENTS = 5
_DOCTOR = "run warmline doctor -n {namespace}"
# By a condition's reason. The messages of the others say what to do.
_FIXES = {
    "PrometheusUnavailable": _DOCTOR,
    "NoMetrics": _DOCTOR,
    "PartialMetrics": _DOCTOR,
    "NoFollower": _DOCTOR,
    "NotFollowed": _DOCTOR,
    "HistoryUnavailable": _DOCTOR,
    "FailedGetScale": _DOCTOR,
    "FailedUpdateScale": f"scale {{target}} by hand for now, and {_DOCTOR}",
    "ComputeCollapsed": "see the events and logs of the pods of {target}",
    "UnexplainedGPUActivity": "find what else runs on these GPUs",
    "InvalidPolicy": "correct the policy, or upgrade the operator",
    "PolicyStuck": "read the operator's log",
    "DemandCut": "raise the GPUBudget, or this policy's priority in it",
    "WarmMinimumCut": "raise the GPUBudget, or lower its members' minWarmReplicas",
}
# The count is held for these, and the condition that names the cause says it better.
_REPEATS = {
    "StandingDown": ConditionType.SOLE_WRITER,
    "GPUBudget": ConditionType.WITHIN_BUDGET,
    "NoWakeSignal": ConditionType.ABLE_TO_WAKE,
}
# A missed SLO with this cause has already said it.
_SAME_CAUSE = {"TooManyReplicas": "AtMaximum"}


@dataclass(frozen=True, slots=True)
class Problem:
    # None for one that the operator did not report itself.
    condition: str | None
    reason: str
    message: str
    since: str | None
    # None where the message has it.
    fix: str | None


def seconds_of(duration: str) -> float | None:
    try:
        return parse_duration_s(duration)
    except ValueError:
        return None


def judge_freshness(policy: Policy, now_s: float) -> tuple[Freshness, Problem | None]:
    status, doctor = policy.status, _DOCTOR.format(namespace=policy.ref.namespace)
    if status.last_decision is None:
        if (age_s(policy.created_at, now_s) or 0.0) < _SLACK_S:
            return "no_status", None
        message = "no operator has reported on this policy: either none is running, or none watches this namespace"
        return "no_status", Problem(None, "NoOperator", message, policy.created_at, doctor)
    time = status.last_decision.time
    age, refresh_s = age_s(time, now_s) or 0.0, _longest_silence_s(status)
    if age > refresh_s + _SLACK_S:
        message = (
            f"the status is out of date: a running operator writes it at least every {format_duration(refresh_s)}, "
            "so the operator has stopped or cannot write"
        )
        by_hand = "; meanwhile, scale the target by hand" if policy.claim else ""
        return "stale", Problem(None, "StaleStatus", message, time, doctor + by_hand)
    if status.observed_generation != policy.generation:
        message = "the operator has not seen the latest edit of this policy yet, so these figures are from before it"
        return "earlier_spec", Problem(
            None, "SpecNotSeen", message, None, f"wait a few seconds; if this lasts, {doctor}"
        )
    if age < -_SLACK_S:
        message = f"the operator's clock is {format_duration(-age)} ahead of this machine's, so an old status looks new"
        return "current", Problem(None, "ClocksDiffer", message, None, "set this machine's clock, or the node's")
    return "current", None


def _longest_silence_s(status: Status) -> float:
    """The status does not give the tick, but a lead time is the cold start plus at least two of them."""
    start = status.cold_start
    if start is None or (lead_s := seconds_of(start.lead_time)) is None:
        return LONGEST_REFRESH_S
    tick_s = max(0.5, (lead_s - (seconds_of(start.duration) or 0.0)) / 2)
    return float(round(min(LONGEST_REFRESH_S, REFRESH_TICKS * tick_s) + (tick_s if tick_s > _SLACK_S / 2 else 0.0)))


def _needs_attention(each: Condition) -> bool:
    is_uncertain = (each.type, each.reason) == (ConditionType.SLO_MET, "Uncertain")
    return is_uncertain or is_warning(each.type, each.status, each.reason)


def unhealthy(policy: Policy, target: str) -> list[Problem]:
    conditions = [each for each in policy.status.conditions if each.type != ConditionType.READY]
    conditions.sort(key=lambda each: each.type != ConditionType.SLO_MET)
    warnings = {each.type: each for each in conditions if _needs_attention(each)}
    # Another writer is expected then, and to delete it as the condition says would leave the target with none.
    if isinstance(policy.spec, Spec) and not policy.spec.mode.sets_count:
        warnings.pop(ConditionType.SOLE_WRITER, None)
    # An SLO that is out of reach is missed of course.
    if ConditionType.SLO_ATTAINABLE in warnings:
        warnings.pop(ConditionType.SLO_MET, None)
    found: dict[str, Problem] = {}
    for each in warnings.values():
        if _REPEATS.get(each.reason) in warnings or _SAME_CAUSE.get(each.reason) in found:
            continue
        fix = _FIXES.get(each.reason, "").format(namespace=policy.ref.namespace, target=target)
        reason = each.reason
        if each.type == ConditionType.SLO_MET:
            reason = "SLOMissed" if each.status == "False" else "SLOUncertain"
        found.setdefault(each.reason, Problem(each.type, reason, each.message, each.last_transition_time, fix or None))
    return list(found.values())


@dataclass(frozen=True, slots=True)
class Happening:
    time: str
    reason: str
    message: str


class Explanation:
    def __init__(self, policy: Policy, events: Sequence[Body], now_s: float) -> None:
        self.namespace, self.name, self.status, self.now_s = policy.ref.namespace, policy.ref.name, policy.status, now_s
        # None if this version cannot read it.
        self.spec = policy.spec if isinstance(policy.spec, Spec) else None
        self.target = spell(self.spec.scale_target_ref) if self.spec else None
        self.freshness, doubt = judge_freshness(policy, now_s)
        self.problems = ([doubt] if doubt else []) + unhealthy(policy, self.target or "the target")
        # Only a running operator keeps the counts that the totals grow by.
        savings = self.status.savings
        self.savings = advance(savings, now_s) if savings and self.freshness == "current" else savings
        self.policy_age_s = age_s(policy.created_at, now_s) or 0.0
        self.unit = unit_of(self.spec, self.status)
        self.steps = steps_of(self.status, self.unit)
        self.recent = _recent(self.status, events)

    def condition(self, kind: ConditionType) -> Condition | None:
        return next((each for each in self.status.conditions if each.type == kind), None)


def _recent(status: Status, events: Sequence[Body]) -> list[Happening]:
    """The changes of the count that the status keeps, and the latest Events besides, oldest first."""
    kept = [Happening(*[*line.split(" ", 2), "", ""][:3]) for line in status.recent_decisions or ()]
    told = [
        Happening(each.get("lastTimestamp") or "", each.get("reason") or "", each.get("message") or "")
        for each in events
        if (each.get("source") or {}).get("component") == "warmline"
    ]
    others = [
        each
        for each in told
        if not any(
            each.time == line.time and each.message.startswith(line.message.removesuffix("...")) for line in kept
        )
    ]
    return sorted([*kept, *sorted(others, key=lambda each: each.time)[-_MOST_EVENTS:]], key=lambda each: each.time)
