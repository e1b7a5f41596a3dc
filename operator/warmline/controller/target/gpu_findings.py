"""The condition on the health of a target's GPUs."""

from warmline.api.reasons import ConditionType
from warmline.api.spec import Spec
from warmline.controller.outcome import Finding
from warmline.core.decision import Decision
from warmline.core.limits.supply import ORDINAL_KINDS
from warmline.core.pods.gpu_fault import WORST_FIRST, GpuFault
from warmline.kube.client import Workload

_MOST_NAMED = 3
_KEEP_PACE = Finding("True", "GPUsKeepPace", "no faulty or slow GPU has been seen")
_SHARED = Finding(
    "Unknown", "SharedGPU", "the pods share their GPUs with other pods, so their own GPU activity cannot be measured"
)
_NO_METRICS = Finding(
    "Unknown",
    "NoGPUMetrics",
    "neither DCGM nor Warmline's agent has metrics for the GPUs of a Ready replica, so their health is unknown. "
    "Scaling does not need them",
)


def gpu_findings(spec: Spec, decision: Decision, *, steers: bool = False) -> dict[ConditionType, Finding]:
    """A replica with one unshared GPU gets this condition only when that GPU has a fault."""
    health, has_several = decision.outliers.gpus, (decision.gpus_per_replica or 0) > 1
    if not (health.replicas or has_several):
        return {}
    if faults := sorted(health.named.values(), key=lambda fault: (WORST_FIRST.index(fault.cause), fault)):
        finding = Finding("False", faults[0].cause, f"{_list(faults)}; {_remedy(spec, steers)}")
    elif any(replica.activity for replica in health.replicas.values()):
        finding = _KEEP_PACE
    elif any(replica.is_shared for replica in health.replicas.values()):
        finding = _SHARED
    elif has_several:
        finding = _NO_METRICS
    else:
        return {}
    return {ConditionType.GPUS_HEALTHY: finding}


def _list(faults: list[GpuFault]) -> str:
    told = [f"{fault.gpu_name} of the pod {fault.pod_name} {fault.detail}" for fault in faults[:_MOST_NAMED]]
    more = len(faults) - len(told)
    return "; ".join(told) + (f"; and {more} more" if more else "")


def _remedy(spec: Spec, steers: bool) -> str:
    workload = Workload.of(spec.scale_target_ref)
    if not workload.is_deployment:
        picks = (
            "always removes its highest ordinal" if workload.kind in ORDINAL_KINDS else "chooses which pod to remove"
        )
        return f"a {workload.kind} {picks} on a scale-down, so check the node and replace the pod yourself"
    if not spec.mode.sets_count:
        return "check the node, and replace the pod yourself"
    if steers:
        return "Warmline removes such a pod first at the next scale-down. Check its node"
    return (
        "the chart's steerScaleDown is off, so a scale-down may keep such a pod. Check its node, and replace the "
        "pod yourself"
    )
