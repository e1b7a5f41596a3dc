"""What the operator reports in a policy's status, while that is recent."""

import time
from dataclasses import dataclass

from warmline.api.reasons import ConditionType, Reason
from warmline.api.spec import Mode, Spec
from warmline.api.status import Condition
from warmline.controller.policy import Policy
from warmline.controller.report.conditions import is_warning
from warmline.tools.doctor.findings import Subject, waits_for
from warmline.tools.explain.explanation import judge_freshness
from warmline.tools.validate.check import Check
from warmline.wording import listed

SIGNAL_FAULTS = (Reason.NO_METRICS, Reason.PARTIAL_METRICS, Reason.UNKNOWN_MODEL)
_WHILE_MEASURING = ("ValidMetricFound", "Shadow", Reason.REQUESTS_STALLED, Reason.REQUESTS_FAILING)
# The other checks name these.
_NAMED_ELSEWHERE = (
    *SIGNAL_FAULTS,
    Reason.PROMETHEUS_UNAVAILABLE,
    Reason.STANDING_DOWN,
    Reason.PODS_NOT_READY,
    Reason.TARGET_NOT_FOUND,
    Reason.EMPTY_SELECTOR,
    Reason.NO_WAKE_SIGNAL,
    "UnknownSource",
)
_MISSING_RIGHTS = (Reason.FAILED_GET_SCALE, "FailedUpdateScale", "CannotListAutoscalers")
# These are about the workload's health, and are no fault of the set-up.
_WORKLOAD_CONDITIONS = (
    ConditionType.REPLICA_SHORTAGE,
    ConditionType.PODS_SERVE_EVENLY,
    ConditionType.GPUS_HEALTHY,
    ConditionType.BOTTLENECK_OUTSIDE_GPU,
    ConditionType.SIGNALS_COMPLETE,
    ConditionType.WITHIN_BUDGET,
)


@dataclass(frozen=True, slots=True)
class Report:
    policy: Policy
    # On the operator's clock. None if it cannot be expected to report.
    now_s: float | None

    @property
    def is_current(self) -> bool:
        return self.now_s is not None and judge_freshness(self.policy, self.now_s)[0] == "current"

    def condition(self, kind: ConditionType) -> Condition | None:
        return next((each for each in self.policy.status.conditions if each.type == kind and self.is_current), None)

    def says(self, *reasons: str) -> Condition | None:
        kinds = (ConditionType.ABLE_TO_SCALE, ConditionType.SCALING_ACTIVE, ConditionType.SOLE_WRITER)
        return next((each for each in map(self.condition, kinds) if each and each.reason in reasons), None)

    @property
    def is_measuring(self) -> bool:
        return self.says(*_WHILE_MEASURING) is not None

    @property
    def has_read_prometheus(self) -> bool:
        decision = self.policy.status.last_decision
        has_demand = self.is_current and decision is not None and decision.demand_items_per_second is not None
        return has_demand or self.says(*_WHILE_MEASURING, *SIGNAL_FAULTS, Reason.LEARNING) is not None


def check_status(subject: Subject, report: Report, earlier: Check | None, *, is_explained: bool) -> Check:
    """`earlier` may be why the operator is silent or is refused. `is_explained` if another check has found a fault."""
    policy, decision = report.policy, report.policy.status.last_decision
    if decision is None or not report.is_current:
        return _silent(subject, report, earlier)
    refusal, ready = report.says(*_MISSING_RIGHTS), report.condition(ConditionType.READY)
    if refusal and earlier:
        return subject.unknown("status", f"the operator reports {refusal.reason}; {waits_for(earlier)}")
    if refusal:
        return subject.told("status", refusal.message)
    # In Shadow the count is another's, and KEDA sets it to zero by design.
    if report.says(Reason.SCALING_DISABLED) and isinstance(policy.spec, Spec) and policy.spec.mode is Mode.SHADOW:
        return subject.ok("status", "the target is at zero, so there is nothing to decide in Shadow mode")
    if ready and ready.status == "False":
        if is_explained and ready.reason in _NAMED_ELSEWHERE:
            return subject.unknown("status", f"the operator is not changing the replica count: {ready.reason}")
        return subject.told("status", ready.message)
    seen = f"the operator chose a replica count of {policy.status.desired_replicas} ({decision.reason})"
    conditions = filter(None, map(report.condition, _WORKLOAD_CONDITIONS))
    if warnings := [each.reason for each in conditions if is_warning(each.type, each.status, each.reason)]:
        seen += f", and warns of {listed(warnings, 3)}: see `warmline explain`"
    return subject.ok("status", seen)


def check_condition(subject: Subject, name: str, said: Condition | None, earlier: Check | None = None) -> Check:
    """For what only the operator can know. `earlier` is a fault that would cause this one."""
    if said is None:
        return subject.unknown(name, "the operator has not reported on this recently")
    if said.status == "False":
        return subject.unknown(name, waits_for(earlier)) if earlier else subject.told(name, said.message)
    return (subject.ok if said.status == "True" else subject.unknown)(name, said.message)


def check_slo(subject: Subject, report: Report) -> Check:
    """An SLO that no replica is fast enough for is missed too, and that condition says more."""
    met, attainable = report.condition(ConditionType.SLO_MET), report.condition(ConditionType.SLO_ATTAINABLE)
    if met is None or met.reason == "NoRequests" or (attainable and attainable.status == "False"):
        return check_condition(subject, "slo", attainable)
    if met.status == "False":
        figures, _, why = met.message.partition("Likely cause: ")
        cause, _, fix = why.partition(". ")
        seen = f"the SLO is missed ({met.reason}): {figures}Likely cause: {cause}"
        return subject.fault("slo", seen, fix or "run `warmline explain`")
    # By the best estimate it is met, and the message says how to be sure.
    return subject.ok("slo", met.message) if met.reason == "Uncertain" else check_condition(subject, "slo", met)


def check_wake(subject: Subject, report: Report, prometheus: Check | None, follower: Check | None) -> Check:
    """`prometheus` and `follower` are the faults in those checks."""
    said = report.condition(ConditionType.ABLE_TO_WAKE)
    cause = {"SourceUnreadable": prometheus, "FollowerCannotWake": follower}.get(said.reason) if said else None
    return check_condition(subject, "wake", said, cause)


def _silent(subject: Subject, report: Report, earlier: Check | None) -> Check:
    if earlier:
        return subject.unknown("status", waits_for(earlier))
    freshness, problem = judge_freshness(report.policy, report.now_s or time.time())
    if problem and freshness in ("stale", "no_status"):
        fix = "check that an operator serves this namespace (watchNamespaces), and see its log"
        return subject.fault("status", problem.message, fix)
    return subject.unknown(
        "status", "the operator has not reported on the latest edit of this policy yet", "try again in a few seconds"
    )
