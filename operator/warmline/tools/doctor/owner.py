"""Whether a policy names the right part of a workload that another controller owns, and the owner leaves the count."""

from warmline.api.spec import Mode, Spec
from warmline.kube.client import Workload
from warmline.kube.managed import Ownership
from warmline.tools.doctor.findings import Subject
from warmline.tools.validate.check import Check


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
        return subject.ok("owner", f"{owner} is set to leave the count alone")
    if part.conduct == "autoscales" and spec.mode is Mode.PUBLISH:
        return subject.ok("owner", f"{owner} runs the follower, so change the follower there")
    seen = f"{owner} {'runs its own autoscaler' if part.conduct == 'autoscales' else 'resets the count'}"
    if spec.mode.sets_count:
        return subject.fault("owner", seen, change)
    return subject.ok("owner", f"{seen}, as expected in {spec.mode.value}; before Active, {part.setting}")
