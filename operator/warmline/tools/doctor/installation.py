"""The checks of the installation: its CRDs, the operator's rights, and whether exactly one operator leads."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from warmline import __version__
from warmline.api.base import BUDGET_PLURAL, GROUP, PLURAL, VERSION
from warmline.api.crd import BUDGET, POLICY, Resource, crd_spec
from warmline.controller.leadership import LEASE_S
from warmline.controller.policy import Policy
from warmline.kube.installation import VERSION_LABEL, Operator, Right, failing_pod, is_allowed, read_leader
from warmline.kube.reading import get_if_there
from warmline.kube.transport import Body, KubeError, Transport
from warmline.tools.doctor.findings import Subject, waits_for
from warmline.tools.validate.check import Check, Verdict
from warmline.wording import listed

_CLUSTER = Subject("cluster")
_UPGRADE_CRDS = "upgrade the chart with crds.install=true, or run `kubectl apply -f crds/` from the operator's version"
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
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
# A leader renews every 2 s, and a standby takes a free Lease within 1 s.
_LOOKS, _BETWEEN_LOOKS_S = 10, 0.5


def check_crds(transport: Transport, operator_versions: list[str | None]) -> Check:
    # Anyone may ask what is served.
    discovery = get_if_there(transport, f"/apis/{GROUP}/{VERSION}") or {}
    served = {each["name"] for each in discovery.get("resources", ())}
    if not served and not operator_versions:
        return _CLUSTER.fault("crds", "Warmline is not installed", "install the chart, as docs/install.md says")
    if absent := [each.crd_name for each in (POLICY, BUDGET) if each.plural not in served]:
        return _CLUSTER.fault("crds", f"the cluster lacks {' and '.join(absent)}", _UPGRADE_CRDS)
    version = max((each or __version__ for each in operator_versions), key=_number, default=__version__)
    try:
        checks = [
            judge_crd(each, transport.call("GET", f"{_CRDS}/{each.crd_name}"), version) for each in (POLICY, BUDGET)
        ]
    except KubeError as error:
        return _CLUSTER.refused("crds", "read the CRDs to check their version; both are installed", error)
    return max(checks, key=lambda check: list(Verdict).index(check.verdict))


def judge_crd(resource: Resource, crd: Body, operator_version: str) -> Check:
    """This command knows its own version's fields. For another version, only the chart's label may tell."""
    lacking = sorted(set(_fields(_schema(crd_spec(resource)))).difference(_fields(_schema(crd["spec"]))))
    own, operator = _number(__version__), _number(operator_version)
    label = (crd["metadata"].get("labels") or {}).get(VERSION_LABEL)
    if lacking and operator >= own:
        roots = [field for field in lacking if field.rpartition(".")[0] not in lacking]
        return _CLUSTER.fault(
            "crds", f"{resource.crd_name} is older than the operator: it lacks {listed(roots, 3)}", _UPGRADE_CRDS
        )
    if (not lacking and operator <= own) or (label and _number(label) >= operator):
        return _CLUSTER.ok("crds", "both are installed and up to date")
    if label:
        return _CLUSTER.fault(
            "crds", f"{resource.crd_name} is version {label}, and the operator is {operator_version}", _UPGRADE_CRDS
        )
    why = f"both are there, but this command ({__version__}) does not know the fields of {operator_version}"
    return _CLUSTER.unknown("crds", why, "use the command of the operator's version")


def _schema(spec: Body) -> Any:
    return next((each["schema"]["openAPIV3Schema"] for each in spec["versions"] if each["name"] == VERSION), {})


def _fields(schema: Any, path: str = "") -> Iterator[str]:
    for name, inner in schema.get("items", schema).get("properties", {}).items():
        yield path + name
        yield from _fields(inner, f"{path}{name}.")


def _number(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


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
        return subject.ok("rights", f"{account} has all the rights that it needs")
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


def check_absence(
    namespace: str | None, policies: Sequence[Policy], operators: Sequence[Operator], *, saw_all: bool
) -> Check:
    """For policies, or a namespace, that none of the operators in sight serves."""
    subject = Subject("operator")
    names = [namespace] if namespace else sorted({policy.ref.namespace for policy in policies})
    place = f"namespace {listed(names, 3)}" if names else "this cluster"
    others = "".join(f"; {each} watches only {listed(each.watched, 10)}" for each in operators)
    fix = f"add {listed(names, 3)} to the chart's watchNamespaces" if operators else "install the chart"
    if not saw_all:
        why = f"no operator of {place} is among the Deployments that you may list{others}"
        return subject.unknown("operator", why)
    # A status stays recent for minutes after the operator has gone, so it proves nothing.
    if not operators and policies:
        seen = f"no operator serves {place}: the cluster has policies, but not the operator's Deployment"
        return subject.fault("operator", seen, f"{fix}, unless you run the operator yourself with `warmline run`")
    return subject.fault("operator", f"no operator serves {place}{others}", fix)


def find_overlap(subject: Subject, operator: Operator, others: Sequence[Operator]) -> Check | None:
    for other in others:
        shares = not other.watched or any(map(operator.serves, other.watched))
        if shares and operator.replicas and other.replicas and (other.lease != operator.lease or not other.lease):
            fix = "uninstall one, or give each its own watchNamespaces"
            return subject.fault("operator", f"the operator {other} serves the same policies", fix)
    return None


def check_health(
    transport: Transport, subject: Subject, operator: Operator, earlier: Check | None
) -> tuple[Check, float | None]:
    """With the time on the leader's clock. `earlier` is a fault that may be why the operator does not work."""
    place = f"-n {operator.namespace} deployment/{operator.name}"
    pods = f"{operator.ready_replicas} of {operator.replicas} pods are Ready"
    if not operator.replicas:
        return subject.fault("operator", "it is scaled to zero", f"run `kubectl scale {place} --replicas=2`"), None
    trouble = None if operator.ready_replicas else pods
    # A new pod may fail while the old ones, with the old settings, go on.
    with suppress(KubeError):
        trouble = failing_pod(transport, operator) or trouble
    if trouble is None and operator.lease is None:
        return subject.ok("operator", f"{pods}, and leader election is off"), None
    if trouble is None and operator.lease is not None:
        try:
            leader = _live_leader(transport, *operator.lease)
        except KubeError as error:
            return subject.refused("operator", f"read its Lease; {pods}", error), None
        if leader:
            return subject.ok("operator", f"{pods}, and {leader[0]} is the leader"), leader[1]
        trouble = f"no pod renews the Lease {'/'.join(operator.lease)}, so nothing is scaled"
    if earlier:
        return subject.unknown("operator", f"{trouble}; {waits_for(earlier)}"), None
    return subject.fault("operator", str(trouble), f"see `kubectl logs {place}`, and its pods' events"), None


def _live_leader(transport: Transport, namespace: str, name: str) -> tuple[str, float] | None:
    first = read_leader(transport, namespace, name)
    if first and abs(time.time() - first[1]) < LEASE_S:
        return first
    # This machine's clock may be off, so the Lease has expired only if it stops changing.
    for _ in range(_LOOKS):
        time.sleep(_BETWEEN_LOOKS_S)
        if (latest := read_leader(transport, namespace, name)) and latest != first:
            return latest
    return None
