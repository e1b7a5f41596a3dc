"""The rights that an operator needs, and whether its service account has them."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from warmline.api.base import BUDGET_PLURAL, GROUP, PLURAL
from warmline.kube.installation import Operator, Right, is_allowed
from warmline.kube.transport import KubeError, Transport
from warmline.tools.doctor.findings import Subject
from warmline.tools.validate.check import Check
from warmline.wording import listed

# (group, resource): verbs
_WHERE_IT_SERVES = {
    (GROUP, PLURAL): ("get", "list", "watch"),
    (GROUP, f"{PLURAL}/status"): ("patch",),
    ("", "pods"): ("list", "watch"),
    ("autoscaling", "horizontalpodautoscalers"): ("list",),
    ("apps", "replicasets"): ("get",),
    ("resource.k8s.io", "resourceclaims"): ("get",),
    ("resource.k8s.io", "resourceclaimtemplates"): ("get",),
    ("", "events"): ("create",),
}
_FOR_BUDGETS = (
    Right("list", GROUP, BUDGET_PLURAL),
    Right("patch", GROUP, f"{BUDGET_PLURAL}/status"),
    Right("list", "", "namespaces"),
)
_CHARTS_KINDS = ("deployments", "statefulsets", "leaderworkersets")


def needed_rights(operator: Operator, targets: Iterable[Right]) -> list[Right]:
    """`targets` are the rights to get each workload. A kind that no policy scales needs none."""
    steers = (operator.settings.get("STEER_SCALE_DOWN") or "false").lower() not in ("false", "0", "no", "off")
    rights = [] if operator.watched else list(_FOR_BUDGETS)
    for namespace in operator.watched or ("",):
        rights += (Right(verb, *what, namespace) for what, verbs in _WHERE_IT_SERVES.items() for verb in verbs)
        rights += [Right("patch", "", "pods", namespace)] * steers
    for target in targets:
        rights += (
            target,
            *(target._replace(verb=verb, resource=f"{target.resource}/scale") for verb in ("get", "patch")),
        )
    if operator.lease:
        leases = Right("create", "coordination.k8s.io", "leases", operator.lease[0])
        rights += (leases, *(leases._replace(verb=verb, name=operator.lease[1]) for verb in ("get", "update")))
    return list(dict.fromkeys(rights))


def check_rights(transport: Transport, subject: Subject, operator: Operator, targets: Iterable[Right]) -> Check:
    @cache
    def has(right: Right) -> bool:
        # One wide answer serves all the policies of a kind.
        wider = right._replace(name="") if right.name else right._replace(namespace="")
        return (wider != right and has(wider)) or is_allowed(transport, operator.namespace, operator.account, right)

    try:
        missing = [right for right in needed_rights(operator, targets) if not has(right)]
    except KubeError as error:
        return subject.refused("rights", "ask what the operator may do (create subjectaccessreviews)", error)
    account = f"the service account {operator.account}"
    if not missing:
        return subject.ok("rights", f"{account} has all that it needs")
    places = defaultdict(list)
    for right in missing:
        places[f"{right.verb} {right.resource}"].append(right.namespace)
    lacks = [
        f"{what} in {listed(sorted(set(where)), 3)}" if all(where) else f"{what} cluster-wide"
        for what, where in places.items()
    ]
    fix = "upgrade the chart with rbac.create=true, which restores its roles, or grant the same by hand"
    for right in missing:
        resource, _, subresource = right.resource.partition("/")
        if subresource == "scale" and resource not in _CHARTS_KINDS:
            fix = f"add {{apiGroup: {right.group}, resource: {resource}}} to the chart's rbac.extraScaleTargets"
    return subject.fault("rights", f"{account} may not {listed(lacks, 5)}", fix)
