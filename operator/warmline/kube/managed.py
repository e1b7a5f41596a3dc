"""Workloads that another controller owns: what to scale, and the setting that stops the owner from resetting it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from warmline.api.spec import ScaleTargetRef
from warmline.kube.client import KubeClient, Workload
from warmline.kube.cluster import parse_workload
from warmline.kube.manifest import pod_labels
from warmline.kube.pods import owner_of
from warmline.kube.reading import get_if_there, list_all
from warmline.kube.transport import Body, KubeError, Transport

# What the owner does with the count now: leaves it, runs an HPA or ScaledObject of its own, or writes it.
Conduct = Literal["leaves", "autoscales", "resets"]

_API_VERSIONS = {
    "Deployment": "apps/v1",
    "LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
    "DisaggregatedSetRoleScaler": "disaggregatedset.x-k8s.io/v1",
    "DynamoGraphDeploymentScalingAdapter": "nvidia.com/v1alpha1",
}


class Part(NamedTuple):
    """One of an owner's workloads."""

    role: str
    target: ScaleTargetRef
    conduct: Conduct
    # What to do to the owner so that it leaves the count.
    setting: str


def _target(kind: str, name: str) -> ScaleTargetRef:
    return ScaleTargetRef.model_validate({"apiVersion": _API_VERSIONS[kind], "kind": kind, "name": name})


def _at(body: Any, *path: str) -> Any:
    for key in path:
        body = body.get(key) if isinstance(body, dict) else None
    return body


def _inference_service(name: str, body: Body) -> Iterator[Part]:
    notes = _at(body, "metadata", "annotations") or {}
    mode = _at(body, "status", "deploymentMode") or notes.get("serving.kserve.io/deploymentMode")
    scaler = notes.get("serving.kserve.io/autoscalerClass")
    conduct: Conduct = "leaves" if scaler == "external" else "resets" if scaler == "none" else "autoscales"
    setting = "set the annotation serving.kserve.io/autoscalerClass: external"
    if mode not in (None, "Standard", "RawDeployment"):
        conduct, setting = "resets", f"deploy it with serving.kserve.io/deploymentMode: Standard, and {setting}"
    if _at(body, "spec", "predictor", "workerSpec") is not None:
        conduct, setting = "resets", "use an LLMInferenceService, since a multi-node InferenceService cannot be scaled"
    for role in ("predictor", "transformer", "explainer"):
        if _at(body, "spec", role) is not None:
            yield Part(role, _target("Deployment", f"{name}-{role}"), conduct, setting)


def _llm_inference_service(name: str, body: Body) -> Iterator[Part]:
    for role, path, suffix in (("primary", "spec", ""), ("prefill", "spec.prefill", "-prefill")):
        spec, made = _at(body, *path.split(".")), _at(body, "status", "workloads", role)
        if spec is None and not made:
            continue
        # KServe shortens long names. Only a version whose status lists no workloads needs the usual ones.
        is_group = _at(spec, "worker") is not None
        kind = _at(made, "kind") or ("LeaderWorkerSet" if is_group else "Deployment")
        target = _at(made, "name") or f"{name}-kserve{'-mn' * is_group}{suffix}"
        setting = f"leave out both {path}.replicas and {path}.scaling"
        setting += ", there and in the configs of its baseRefs" * bool(_at(body, "spec", "baseRefs"))
        if kind in _API_VERSIONS:
            conduct = _conduct(_at(spec, "scaling") is not None, _at(spec, "replicas") is not None)
            yield Part(role, _target(kind, target), conduct, setting)


def _nim_service(name: str, body: Body) -> Iterator[Part]:
    # It then makes an InferenceService, and that owns the workload.
    if _at(body, "spec", "inferencePlatform") == "kserve":
        return
    is_group = _at(body, "spec", "multiNode") is not None
    target = _target("LeaderWorkerSet", f"{name}-lws") if is_group else _target("Deployment", name)
    conduct = _conduct(bool(_at(body, "spec", "scale", "enabled")), _at(body, "spec", "replicas") is not None)
    yield Part("server", target, conduct, "leave out spec.replicas, and turn spec.scale.enabled off")


def _disaggregated_set(name: str, body: Body) -> Iterator[Part]:
    for each in _at(body, "spec", "roles") or ():
        role, conduct = each["name"], _conduct(False, _at(each, "scaling", "mode") != "External")
        target = _target("DisaggregatedSetRoleScaler", f"{name}-{role}")
        yield Part(role, target, conduct, f"give the role {role} scaling.mode: External")


def _dynamo_graph(name: str, body: Body) -> Iterator[Part]:
    services = _at(body, "spec", "services") or {}
    for role in sorted(services, key=lambda role: _at(services, role, "componentType") in ("frontend", "planner")):
        target = _target("DynamoGraphDeploymentScalingAdapter", f"{name}-{role.lower()}")
        conduct = _conduct(False, not _at(services, role, "scalingAdapter", "enabled"))
        yield Part(role, target, conduct, f"set spec.services.{role}.scalingAdapter.enabled: true")


def _conduct(autoscales: bool, resets: bool) -> Conduct:
    return "autoscales" if autoscales else "resets" if resets else "leaves"


class OwnerKind(NamedTuple):
    kind: str
    group: str
    # The newest first.
    versions: tuple[str, ...]
    # Its workloads, the one that serves the model first.
    parts: Callable[[str, Body], Iterator[Part]]
    short_name: str = ""
    # On a workload that is not itself the target: the labels that give its role, and its owner if that is indirect.
    role_label: str = ""
    name_label: str = ""
    # The kind that has /scale in place of its workloads.
    adapter: str = ""


OWNERS = (
    OwnerKind(
        "InferenceService",
        "serving.kserve.io",
        ("v1beta1",),
        _inference_service,
        short_name="isvc",
        role_label="component",
        name_label="serving.kserve.io/inferenceservice",
    ),
    OwnerKind("LLMInferenceService", "serving.kserve.io", ("v1alpha2", "v1alpha1"), _llm_inference_service, "llmisvc"),
    OwnerKind("NIMService", "apps.nvidia.com", ("v1alpha1",), _nim_service),
    OwnerKind(
        "DisaggregatedSet",
        "disaggregatedset.x-k8s.io",
        ("v1",),
        _disaggregated_set,
        role_label="disaggregatedset.x-k8s.io/role",
        adapter="DisaggregatedSetRoleScaler",
    ),
    OwnerKind(
        "DynamoGraphDeployment",
        "nvidia.com",
        ("v1alpha1",),
        _dynamo_graph,
        short_name="dgd",
        role_label="nvidia.com/dynamo-component",
        name_label="nvidia.com/dynamo-graph-deployment-name",
        adapter="DynamoGraphDeploymentScalingAdapter",
    ),
)


@dataclass(frozen=True, slots=True)
class Ownership:
    # As in "the NIMService chat".
    owner: str
    # The workload that was asked about. If it is None, `doubt` says why.
    part: Part | None = None
    others: tuple[Part, ...] = ()
    doubt: str = "Warmline does not know whether it resets the count"


def parse_owner_or_workload(text: str) -> ScaleTargetRef:
    """As `parse_workload`, which raises ValueError, but with kubectl's names for the owners too."""
    resource, _, name = text.rpartition("/")
    word, _, rest = resource.lower().partition(".")
    for each in OWNERS:
        is_named = word and word in (each.short_name, each.kind.lower(), f"{each.kind.lower()}s")
        if is_named and rest in ("", each.group, *(f"{version}.{each.group}" for version in each.versions)):
            return parse_workload(f"{each.kind}.{each.versions[0]}.{each.group}/{name}")
    return parse_workload(text)


def is_owner(named: ScaleTargetRef) -> bool:
    return any(Workload.of(named)[:2] == (each.group, each.kind) for each in OWNERS)


def as_argument(target: ScaleTargetRef) -> str:
    """As the commands take it."""
    short, (group, _, version) = f"{target.kind.lower()}/{target.name}", target.api_version.rpartition("/")
    with suppress(ValueError):
        if parse_workload(short) == target:
            return short
    return f"{target.kind}.{version}.{group}/{target.name}"


def read_ownership(transport: Transport, namespace: str, named: ScaleTargetRef) -> Ownership | None:
    """`named` is an owner, its workload or its adapter. None if nothing owns it. Raises if it cannot be read."""
    workload = Workload.of(named)
    for each in OWNERS:
        if workload[:2] == (each.group, each.kind):
            return _ownership(each, _read_owner(transport, namespace, each, named.name), lambda _: True)
        if workload[:2] == (each.group, each.adapter):
            # The adapter is absent until the setting is made, so it cannot be asked for its owner.
            with suppress(KubeError):
                for body in list_all(transport, _collection(each, each.versions[0], namespace)):
                    if (found := _ownership(each, body, lambda part: Workload.of(part.target) == workload)).part:
                        return found
    kube = KubeClient(transport)
    return _owner_of_workload(transport, namespace, workload, kube.get_workload(kube.get_scale(namespace, named)))


def _owner_of_workload(transport: Transport, namespace: str, workload: Workload, body: Body) -> Ownership | None:
    if (direct := owner_of(body["metadata"])) is None:
        return None
    labels = pod_labels(body) | (body["metadata"].get("labels") or {})
    groups = {(each["kind"], each["apiVersion"].partition("/")[0]) for each in body["metadata"]["ownerReferences"]}
    kind = next((each for each in OWNERS if (each.kind, each.group) in groups or each.name_label in labels), None)
    if kind is None:
        return Ownership(f"the {direct.kind} {direct.name}")
    name, role = direct.name if direct.kind == kind.kind else labels.get(kind.name_label), labels.get(kind.role_label)
    try:
        owner = _read_owner(transport, namespace, kind, name or direct.name)
    except KubeError as error:
        return Ownership(f"the {kind.kind} {name}", doubt=f"it could not be read: {error}")
    return _ownership(kind, owner, lambda part: Workload.of(part.target) == workload or part.role == role)


def _ownership(kind: OwnerKind, body: Body, is_meant: Callable[[Part], bool]) -> Ownership:
    name = body["metadata"]["name"]
    try:
        parts = list(kind.parts(name, body))
    except (KeyError, TypeError, ValueError, AttributeError):
        return Ownership(f"the {kind.kind} {name}", doubt="its fields are not those that Warmline knows")
    part = next(filter(is_meant, parts), None)
    return Ownership(f"the {kind.kind} {name}", part, tuple(each for each in parts if each is not part))


def _read_owner(transport: Transport, namespace: str, kind: OwnerKind, name: str) -> Body:
    for version in kind.versions:
        if body := get_if_there(transport, f"{_collection(kind, version, namespace)}/{name}"):
            return body
    raise KubeError(404, f"there is no {kind.kind} {name}")


def _collection(kind: OwnerKind, version: str, namespace: str) -> str:
    return f"/apis/{kind.group}/{version}/namespaces/{namespace}/{kind.kind.lower()}s"
