"""The condition on the health of a target's GPUs."""

from warmline.api.reasons import ConditionType
from warmline.api.spec import Spec
from warmline.controller.outcome import Finding
from warmline.core.decision import Decision
from warmline.core.limits.supply import ORDINAL_KINDS
from warmline.core.pods.gpu_fault import WORST_FIRST, GpuFault
from warmline.kube.client import Workload

_MOST_NAMED = 3
_KEEP_PACE = Finding("True", "GPUsKeepPace", "no GPU is seen to hold its replica back")
_SHARED = Finding("Unknown", "SharedGPU", "the pods share their GPUs with others, so engine activity is unknown")
_NO_METRICS = Finding(
    "Unknown",
    "NoGPUMetrics",
    "neither DCGM nor the agent reports the GPUs of a Ready replica; the other signals decide",
)


def gpu_findings(spec: Spec, decision: Decision, *, steers: bool = False) -> dict[ConditionType, Finding]:
    """A replica on one GPU of its own has no shards to hold back, so it carries the condition only with a fault."""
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
        picks = "drops its highest ordinal" if workload.kind in ORDINAL_KINDS else "picks the pod that goes"
        return f"a {workload.kind} {picks}, so check the node and replace the pod yourself"
    if steers:
        return "such a pod goes first at the next scale-down; check its node"
    return "steerScaleDown is off, so a scale-down may keep such a pod; check its node, and replace it yourself"
