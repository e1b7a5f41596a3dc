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
from warmline.wording import format_count, listed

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
# These conditions appear only on the policies that they apply to.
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
    "PodsUnschedulable": "the others are Pending, since no node has room. Add GPU nodes, or see those pods' events",
    "PodsNotCreated": "the others have no pod. The target's FailedCreate events name the ResourceQuota or webhook",
}
_OUTLIERS: dict[Trouble, tuple[str, str]] = {
    "stuck": ("PodWedged", "requests reach {}, but none succeeds there. Check the logs, and delete the pod"),
    "slow": ("PodSlow", "the model runs far slower on {} than on the other pods. Check the GPU, or delete the pod"),
    "idle": (
        "UnevenLoad",
        "few requests reach {} while other pods are busy. Balance each request with an L7 proxy, or make gRPC "
        "clients reconnect",
    ),
}
# Reasons that follow from the user's own settings, and so are not warnings.
_INTENDED = {Reason.PAUSED.value, "TooFewReplicas", "ScaleUpLimit", Cut.HEADROOM.value, Cut.WAITING.value}
# Missing metrics are expected for these reasons while a target is at zero or has just woken.
_PROBLEMS_AT_ZERO = (Reason.PODS_NOT_READY, Reason.LEARNING)
# A target that stays at zero for one of these cannot answer a request.
_KEPT_AT_ZERO = (Reason.NO_WAKE_SIGNAL, Reason.GPU_BUDGET)
_WORST_FIRST = {"False": 0, "Unknown": 1, "True": 2}


def is_warning(condition_type: str, status: str, reason: str) -> bool:
    is_bad = status == ("False" if condition_type in _TRUE_IS_GOOD else "True")
    return is_bad and reason not in _INTENDED


def find_conditions(spec: Spec | str, outcome: Outcome, carried: Collection[str] = ()) -> dict[ConditionType, Finding]:
    """`carried` is the policy's present condition types. After a fault, only those optional conditions are kept."""
    if isinstance(outcome, Fault):
        findings = _after_fault(outcome, carried)
    else:
        assert isinstance(spec, Spec)
        findings = _after_decision(spec, outcome)
    if isinstance(outcome, Fault) and outcome.reason is Reason.POLICY_STUCK:
        findings[ConditionType.STUCK] = Finding("True", outcome.reason.value, outcome.message)
    else:
        findings[ConditionType.STUCK] = Finding("False", "Ticking", "the operator is processing this policy normally")
    able, active = findings[ConditionType.ABLE_TO_SCALE], findings[ConditionType.SCALING_ACTIVE]
    # Ready takes the worse of the two. A paused policy is doing what it was told to.
    ready = able if _WORST_FIRST[able.status] < _WORST_FIRST[active.status] else active
    if ready.reason == Reason.PAUSED:
        ready = ready._replace(status="True")
    # The API server cannot validate the name of a wake source, so an unknown one makes the policy not Ready.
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
    findings = dict.fromkeys(
        kinds,
        Finding(
            "Unknown", NO_DECISION, "not known, because Warmline could not make a decision. See the condition Ready"
        ),
    )
    del findings[ConditionType.READY]
    if fault.reason in (Reason.TARGET_NOT_FOUND, Reason.FAILED_GET_SCALE):
        return findings | {ConditionType.ABLE_TO_SCALE: failed}
    return findings | {ConditionType.SCALING_ACTIVE: failed}


def _after_decision(spec: Spec, outcome: Decided) -> dict[ConditionType, Finding]:
    decision = outcome.decision
    able = Finding("True", "ReadyForNewScale", "Warmline can read the target's replica count")
    if outcome.write_error is not None:
        able = Finding("False", "FailedUpdateScale", outcome.write_error)
    limited = Finding(
        "False", "DesiredWithinRange", "the replica count is not held by a minimum, a maximum or a rate limit"
    )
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
        return Finding(
            "True",
            "Shadow",
            "the policy is in Shadow mode: Warmline reports what it would do, and does not change the replicas",
        )
    if needs_no_pods:
        return Finding("True", decision.reason.value, decision.note)
    return Finding(
        "True", "ValidMetricFound", "Warmline has the metrics that it needs, and chooses the replica count from them"
    )


def _slo_attainable(decision: Decision) -> Finding:
    capacity = decision.capacity
    if capacity is None:
        return Finding(
            "Unknown", "CapacityUnknown", "one replica's capacity has not been measured yet. That needs some traffic"
        )
    if decision.tokens is not None and (finding := objectives_attainable(decision.tokens)):
        return finding
    if not capacity.is_attainable and capacity.least_latency_s:
        message = (
            f"a request takes {format_duration(capacity.least_latency_s)} on an idle replica, so even a lightly "
            "loaded replica misses the SLO, and more replicas cannot fix that. Raise slo.latency, or make the model "
            "faster. Until then, Warmline runs enough replicas to keep each one about half busy"
        )
        return Finding("False", "ModelTooSlow", message)
    if decision.slowed_by is not None:
        message = (
            f"the model has slowed: the same work takes {decision.slowed_by:.1f} times as long as before, so each "
            "replica serves less. If you did not expect that, check the last rollout and the GPUs"
        )
        return Finding("True", "ModelSlowed", message)
    return Finding("True", "ModelFastEnough", "the model is fast enough to meet the SLO, given enough replicas")


def _bottleneck(decision: Decision) -> Finding:
    if decision.engine is None:
        return Finding(
            "Unknown",
            "NoEngineActivity",
            "there are no GPU activity metrics for these pods, so Warmline cannot check for a bottleneck "
            "outside the GPU. Scaling does not need them",
        )
    if not decision.has_bottleneck_outside_gpu:
        return Finding("False", "NoQueueOnIdleGPUs", "requests are not queueing while the GPUs are idle")
    return Finding(
        "True",
        "QueueOnIdleGPUs",
        f"requests queue while the GPUs are only {decision.engine.activity:.0%} active, so the bottleneck is not the "
        "GPU. Check preprocessing, CPU limits and the model's instance count",
    )


def _shortage(decision: Decision) -> Finding:
    shortage = decision.shortage
    if shortage is None:
        return Finding("False", "PodsPlaced", "no replica is stuck waiting for a pod or a node")
    return Finding(
        "True",
        shortage.cause,
        f"the cluster has scheduled only {format_count(shortage.placed, 'replica')}; {_SHORTAGES[shortage.cause]}",
    )


def _pods_serve_evenly(decision: Decision) -> Finding:
    for trouble, (reason, message) in _OUTLIERS.items():
        if names := decision.outliers.names(trouble):
            return Finding("False", reason, message.format(listed(names, 3)))
    return Finding("True", "NoOutliers", "no pod is stuck, unusually slow, or getting too few requests")


def _signals_complete(decision: Decision) -> Finding:
    if decision.queue_cap is not None:
        message = (
            f"the server's queue is limited to {decision.queue_cap:.0f} requests per pod, and no metric counts the "
            "requests that it rejects. The queue has been full, so more requests may have failed than Warmline shows. "
            "In the model's config.pbtxt, raise max_queue_size or replace it with default_timeout_microseconds"
        )
        return Finding("False", "QueueCapped", message)
    if decision.tokens is not None and (finding := unmeasured_objectives(decision.tokens)):
        return finding
    if decision.lacks_pending_gauge:
        message = (
            "the server does not report its queue length, so Warmline estimates it from queue time, and reacts "
            "later. Upgrade the server"
        )
        return Finding("False", "NoPendingGauge", message)
    if decision.engine is not None and decision.engine.reads_zero_under_load:
        message = (
            "GPU activity is reported as zero on pods that are serving requests, so Warmline ignores it. Check "
            "DCGM's profiling metrics, and that the model runs on the GPU"
        )
        return Finding("False", "EngineActivityDisagrees", message)
    return Finding("True", "NoBlindSpots", "Warmline has found no gaps or contradictions in the server's metrics")
