"""Whether a policy's target is there, is the right one, and has no other writer."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from warmline.api.reasons import ConditionType, Reason
from warmline.api.spec import Mode, Spec
from warmline.kube.client import KubeClient, Workload
from warmline.kube.cluster import spell
from warmline.kube.incumbents import Incumbent
from warmline.kube.installation import Right
from warmline.kube.managed import Ownership
from warmline.kube.owners import Owners
from warmline.kube.pods import PodRecord
from warmline.kube.transport import KubeError
from warmline.tools.doctor.findings import Subject, split_cause_and_fix
from warmline.tools.doctor.reports import Report, check_condition
from warmline.tools.validate.check import Check, Verdict


@dataclass(frozen=True, slots=True)
class Target:
    check: Check
    # The right to get it, where its resource is known.
    right: Right | None = None
    # None if they could not be listed.
    pods: Sequence[PodRecord] | None = None


def read_target(kube: KubeClient, subject: Subject, namespace: str, spec: Spec) -> Target:
    ref, name, right = spec.scale_target_ref, spell(spec.scale_target_ref), None
    try:
        scale = kube.get_scale(namespace, ref)
        right = Right("get", Workload.of(ref).group, scale.path.split("/")[-3], namespace, ref.name)
        if not scale.selector:
            fix = "its CRD needs a labelSelectorPath, and its controller must fill that in"
            return Target(subject.fault("target", f"the /scale of {name} gives no selector", fix), right)
        owned = Owners(kube, namespace, Workload.of(ref)).own(kube.list_pods(namespace, scale.selector))
        pods = [record for record in owned if not record.is_leaving]
    except KubeError as error:
        if error.status == 404:
            return Target(subject.fault("target", f"{name}: {error}", "correct scaleTargetRef"), right)
        return Target(subject.refused("target", f"read {name} and its pods", error), right)
    ready = sum(record.pod.is_ready for record in pods)
    seen = f"{name} has {ready} of {scale.replicas} pods Ready" if scale.replicas else f"{name} is at zero"
    if scale.replicas and not ready:
        fix = f"wait if they are starting; otherwise see `kubectl describe pods -n {namespace} -l '{scale.selector}'`"
        return Target(subject.fault("target", seen, fix), right, pods)
    return Target(subject.ok("target", seen), right, pods)


def check_target(subject: Subject, target: Target, report: Report) -> Check:
    # The operator reports PodsNotReady once a start from zero has taken too long.
    if target.check.verdict is Verdict.FAULT and target.pods is not None and report.says(Reason.WOKEN):
        return subject.unknown(
            "target", f"{target.check.measured}, as it is starting from zero", "try again after a cold start"
        )
    said = report.says(Reason.TARGET_NOT_FOUND, Reason.EMPTY_SELECTOR, Reason.PODS_NOT_READY)
    return subject.told("target", said.message) if said and target.check.verdict is Verdict.UNKNOWN else target.check


def check_autoscalers(
    subject: Subject, spec: Spec, report: Report, incumbents: Callable[[], Sequence[Incumbent]], owner: Check | None
) -> Check:
    """`owner` is the fault in that check. An owner would only make its autoscaler again."""
    said = report.condition(ConditionType.SOLE_WRITER)
    if said is None or said.status != "False" or said.reason == "ReplicasReset":
        return check_condition(subject, "autoscalers", said, owner)
    rival, _ = split_cause_and_fix(said.message)
    if not spec.mode.sets_count:
        return subject.ok("autoscalers", f"{rival}, which is fine in {spec.mode.value} mode; remove it for Active")
    is_hpa = said.reason == "HorizontalPodAutoscaler"
    if is_hpa and not owner and (removal := _removal(report.policy.ref.namespace, incumbents())):
        fix = f"{removal}, or set mode: Shadow; to keep it as the writer, see docs/moving-from-keda.md"
        return subject.fault("autoscalers", f"{rival}, so Warmline does not scale it", fix)
    return check_condition(subject, "autoscalers", said, owner)


def _removal(namespace: str, incumbents: Sequence[Incumbent]) -> str | None:
    """A ScaledObject comes first, since KEDA would make its HPA again."""
    by_kind = {each.kind: each for each in incumbents}
    if scaled := by_kind.get("ScaledObject"):
        deletion = f"run `kubectl delete scaledobject -n {namespace} {shlex.quote(scaled.name)}`"
        first = "see that its ScaledObject has restoreToOriginalReplicaCount off, or KEDA resets the count"
        return deletion if scaled.restores_count is False else f"{first}; then {deletion}"
    hpa = by_kind.get("HorizontalPodAutoscaler")
    return f"run `kubectl delete hpa -n {namespace} {shlex.quote(hpa.name)}`" if hpa else None


def check_owner(subject: Subject, spec: Spec, found: Ownership) -> Check:
    owner, part = found.owner, found.part
    if part is None:
        return subject.unknown("owner", f"{owner} owns the target, and {found.doubt}")
    change = f"in {owner}, {part.setting}"
    if Workload.of(target := part.target) != Workload.of(spec.scale_target_ref):
        fix = f"set scaleTargetRef to {{apiVersion: {target.api_version}, kind: {target.kind}, name: {target.name}}}"
        seen = f"{owner} is scaled through the {target.kind} {target.name}"
        return subject.fault("owner", seen, fix if part.conduct == "leaves" else f"{fix}; and {change}")
    if part.conduct == "leaves":
        return subject.ok("owner", f"{owner} is set not to change the replicas")
    if part.conduct == "autoscales" and spec.mode is Mode.PUBLISH:
        return subject.ok("owner", f"{owner} runs the HPA or ScaledObject, so change that there")
    seen = f"{owner} {'runs its own autoscaler' if part.conduct == 'autoscales' else 'resets the count'}"
    if spec.mode.sets_count:
        return subject.fault("owner", seen, change)
    return subject.ok("owner", f"{seen}, which is fine in {spec.mode.value} mode; before Active, {part.setting}")
