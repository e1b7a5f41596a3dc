"""An outcome as conditions. Where HPA has a name for the same thing, that name is used."""

from collections.abc import Collection
from typing import Literal

from warmline.api.duration import format_duration
from warmline.api.reasons import ConditionType, Reason
from warmline.api.spec import Mode, Spec
from warmline.controller.outcome import Decided, Fault, Finding, Outcome
from warmline.controller.report.token_status import objectives_attainable, unmeasured_objectives
from warmline.core.decision import Decision
from warmline.core.grant import Cut
from warmline.core.pods.outliers import Trouble
from warmline.wording import listed

NO_DECISION = "NoDecision"
_LIMITS = {
    Reason.MAX_REPLICAS: "TooManyReplicas",
    Reason.WARM_MINIMUM: "TooFewReplicas",
    Reason.SCALE_UP_LIMIT: "ScaleUpLimit",
    Reason.UNEXPLAINED_GPU_ACTIVITY: Reason.UNEXPLAINED_GPU_ACTIVITY.value,
    Reason.SCHEDULE: "TooFewReplicas",
    Reason.MANUAL_SCALE: "TooFewReplicas",
    Reason.NO_WAKE_SIGNAL: Reason.NO_WAKE_SIGNAL.value,
    Reason.GPU_BUDGET: Reason.GPU_BUDGET.value,
}
# A policy carries these only where they apply.
OPTIONAL = frozenset(
    {
        ConditionType.GPUS_HEALTHY,
        ConditionType.WITHIN_BUDGET,
        ConditionType.ABLE_TO_WAKE,
        ConditionType.PODS_OWNED,
        ConditionType.COUNT_FOLLOWED,
    }
)
_TRUE_IS_GOOD = {
    ConditionType.READY,
    ConditionType.ABLE_TO_SCALE,
    ConditionType.SCALING_ACTIVE,
    ConditionType.SLO_MET,
    ConditionType.SLO_ATTAINABLE,
    ConditionType.PODS_SERVE_EVENLY,
    ConditionType.SIGNALS_COMPLETE,
    ConditionType.SOLE_WRITER,
    ConditionType.DRAINS_CLEANLY,
    ConditionType.STATE_RESTORED,
    ConditionType.HISTORY_LOADED,
    *OPTIONAL,
}
_SHORTAGES = {
    "PodsUnschedulable": "the rest wait for a node. Add GPU nodes, or see the Pending pods' events",
    "PodsNotCreated": "the rest have no pod. Look for a ResourceQuota or a webhook in the target's FailedCreate events",
}
_OUTLIERS: dict[Trouble, tuple[str, str]] = {
    "stuck": ("PodWedged", "requests reach {} and none succeeds; see the logs, and delete the pod"),
    "slow": ("PodSlow", "batches take far longer on {} than on the other pods; check the GPU, or delete the pod"),
    "idle": (
        "UnevenLoad",
        "few requests reach {} while other pods are loaded; balance each request with an L7 proxy, "
        "or have gRPC clients reconnect",
    ),
}
# States that someone asked for.
_INTENDED = {Reason.PAUSED.value, "TooFewReplicas", "ScaleUpLimit", Cut.HEADROOM.value, Cut.WAITING.value}
# The doubts that follow from having no pod, or none that has been Ready for long.
_PROBLEMS_AT_ZERO = (Reason.PODS_NOT_READY, Reason.LEARNING)
# A target that stays at zero for one of these cannot answer a request.
_KEPT_AT_ZERO = (Reason.NO_WAKE_SIGNAL, Reason.GPU_BUDGET)
_WORST_FIRST = {"False": 0, "Unknown": 1, "True": 2}


def is_warning(condition_type: str, status: str, reason: str) -> bool:
    is_bad = status == ("False" if condition_type in _TRUE_IS_GOOD else "True")
    return is_bad and reason not in _INTENDED


def find_conditions(spec: Spec | str, outcome: Outcome, carried: Collection[str] = ()) -> dict[ConditionType, Finding]:
    """`carried` is the types that the policy has had so far. A fault hides which of the optional ones apply."""
    if isinstance(outcome, Fault):
        findings = _after_fault(outcome, carried)
    else:
        assert isinstance(spec, Spec)
        findings = _after_decision(spec, outcome)
    if isinstance(outcome, Fault) and outcome.reason is Reason.POLICY_STUCK:
        findings[ConditionType.STUCK] = Finding("True", outcome.reason.value, outcome.message)
    else:
        findings[ConditionType.STUCK] = Finding("False", "Ticking", "the operator handles this policy on each tick")
    able, active = findings[ConditionType.ABLE_TO_SCALE], findings[ConditionType.SCALING_ACTIVE]
    # Ready takes the worse of the two. A paused policy is doing what it was told to.
    ready = able if _WORST_FIRST[able.status] < _WORST_FIRST[active.status] else active
    if ready.reason == Reason.PAUSED:
        ready = ready._replace(status="True")
    # The API server cannot know the operator's wake sources, so this is how such a policy is refused.
    wake = findings.get(ConditionType.ABLE_TO_WAKE)
    if wake is not None and wake.reason == "UnknownSource" and ready.status != "False":
        ready = wake
    followed = findings.get(ConditionType.COUNT_FOLLOWED)
    if followed is not None and followed.status == "False" and ready.status != "False":
        ready = followed
    return {ConditionType.READY: ready} | findings


def _after_fault(fault: Fault, carried: Collection[str]) -> dict[ConditionType, Finding]:
    failed = Finding("False", fault.reason.value, fault.message)
    kinds = [kind for kind in ConditionType if kind not in OPTIONAL or kind in carried]
    findings = dict.fromkeys(kinds, Finding("Unknown", NO_DECISION, "no decision could be made"))
    del findings[ConditionType.READY]
    if fault.reason in (Reason.TARGET_NOT_FOUND, Reason.FAILED_GET_SCALE):
        return findings | {ConditionType.ABLE_TO_SCALE: failed}
    return findings | {ConditionType.SCALING_ACTIVE: failed}


def _after_decision(spec: Spec, outcome: Decided) -> dict[ConditionType, Finding]:
    decision = outcome.decision
    able = Finding("True", "ReadyForNewScale", "the target's scale can be read")
    if outcome.write_error is not None:
        able = Finding("False", "FailedUpdateScale", outcome.write_error)
    limited = Finding("False", "DesiredWithinRange", "no limit holds the count")
    if decision.reason in _LIMITS:
        limited = Finding("True", _LIMITS[decision.reason], decision.note)
    return {
        ConditionType.ABLE_TO_SCALE: able,
        ConditionType.SCALING_ACTIVE: _scaling_active(spec, decision),
        ConditionType.SCALING_LIMITED: limited,
        ConditionType.SLO_ATTAINABLE: _slo_attainable(decision),
        ConditionType.BOTTLENECK_OUTSIDE_GPU: _bottleneck(decision),
        ConditionType.REPLICA_SHORTAGE: _shortage(decision),
        ConditionType.PODS_SERVE_EVENLY: _pods_serve_evenly(decision),
        ConditionType.SIGNALS_COMPLETE: _signals_complete(decision),
        **outcome.findings,
    }


def _scaling_active(spec: Spec, decision: Decision) -> Finding:
    if decision.reason in (Reason.PAUSED, Reason.SCALING_DISABLED, Reason.STANDING_DOWN):
        return Finding("False", decision.reason.value, decision.note)
    if decision.current_replicas == decision.desired_replicas == 0 and decision.reason in _KEPT_AT_ZERO:
        return Finding("False", decision.reason.value, decision.note)
    is_from_zero = decision.reason is Reason.SCHEDULE and decision.current_replicas == 0
    needs_no_pods = is_from_zero or decision.reason in (Reason.IDLE, Reason.WOKEN)
    if decision.signal_problem is not None and not (
        needs_no_pods and decision.signal_problem.reason in _PROBLEMS_AT_ZERO
    ):
        status: Literal["False", "Unknown"] = (
            "Unknown" if decision.signal_problem.reason is Reason.LEARNING else "False"
        )
        return Finding(status, decision.signal_problem.reason.value, decision.signal_problem.message)
    if spec.mode is Mode.SHADOW:
        return Finding("True", "Shadow", "decisions are reported, and no replicas are written")
    if needs_no_pods:
        return Finding("True", decision.reason.value, decision.note)
    return Finding("True", "ValidMetricFound", "the count follows the pods' metrics")


def _slo_attainable(decision: Decision) -> Finding:
    capacity = decision.capacity
    if capacity is None:
        return Finding("Unknown", "CapacityUnknown", "the model's speed is not known yet")
    if decision.tokens is not None and (finding := objectives_attainable(decision.tokens)):
        return finding
    if not capacity.is_attainable and capacity.least_latency_s:
        message = (
            f"a request takes {format_duration(capacity.least_latency_s)} on an idle replica, and even "
            "a lightly loaded one misses the SLO, so replicas are sized for half of their throughput instead; "
            "raise slo.latency or speed the model up"
        )
        return Finding("False", "ModelTooSlow", message)
    if decision.slowed_by is not None:
        message = (
            f"the model has slowed: the same work takes {decision.slowed_by:.1f} times as long as before, so each "
            "replica serves less; if that is not expected, check the last rollout and the GPUs"
        )
        return Finding("True", "ModelSlowed", message)
    return Finding("True", "ModelFastEnough", "a replica can hold each time that the SLO names")


def _bottleneck(decision: Decision) -> Finding:
    if decision.engine is None:
        return Finding(
            "Unknown", "NoEngineActivity", "no GPU activity is known for these pods; the other signals decide"
        )
    if not decision.has_bottleneck_outside_gpu:
        return Finding("False", "NoQueueOnIdleGPUs", "no queue is waiting on idle GPUs")
    return Finding(
        "True",
        "QueueOnIdleGPUs",
        f"requests queue while the GPUs are only {decision.engine.activity:.0%} active; "
        "look at preprocessing, CPU limits and the model's instance count",
    )


def _shortage(decision: Decision) -> Finding:
    shortage = decision.shortage
    if shortage is None:
        return Finding("False", "PodsPlaced", "no replica has waited too long for a pod or a node")
    return Finding("True", shortage.cause, f"only {shortage.placed} replicas are placed; {_SHORTAGES[shortage.cause]}")


def _pods_serve_evenly(decision: Decision) -> Finding:
    for trouble, (reason, message) in _OUTLIERS.items():
        if names := decision.outliers.names(trouble):
            return Finding("False", reason, message.format(listed(names, 3)))
    return Finding("True", "NoOutliers", "no pod is wedged, slow or passed over")


def _signals_complete(decision: Decision) -> Finding:
    if decision.queue_cap is not None:
        message = (
            f"the queue stops at {decision.queue_cap:.0f} requests a pod, and no counter shows what it refuses, so "
            "demand is estimated and attainment reads too high; raise max_queue_size, or use a timeout instead"
        )
        return Finding("False", "QueueCapped", message)
    if decision.tokens is not None and (finding := unmeasured_objectives(decision.tokens)):
        return finding
    if decision.lacks_pending_gauge:
        message = "the server gives no pending count, so the queue is read from its time, and later; upgrade the server"
        return Finding("False", "NoPendingGauge", message)
    if decision.engine is not None and decision.engine.reads_zero_under_load:
        message = (
            "engine activity reads zero on pods that compute, so the other signals decide; "
            "check DCGM's profiling metrics, and that the model runs on the GPU"
        )
        return Finding("False", "EngineActivityDisagrees", message)
    return Finding("True", "NoBlindSpots", "the samples so far hide nothing, and agree")
