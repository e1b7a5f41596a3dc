"""What holds a spare node: placeholder pods in a replica's shape, or a CapacityBuffer."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from kubernetes.utils import parse_quantity
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from warmline.api.base import BUDGET_KIND, GROUP, VERSION
from warmline.kube.gpus import read_gpus
from warmline.kube.reading import list_all
from warmline.kube.transport import Body, KubeError, Transport

# The value of the chart's PriorityClass: the lowest for which a node autoscaler still adds a node.
PLACEHOLDER_PRIORITY = -10
POOL_LABEL, REVISION_LABEL = f"{GROUP}/spare-pool", f"{GROUP}/spare-revision"
MOST_IMAGES = 8
_BUFFER_API = "autoscaling.x-k8s.io/v1beta1"
# Members that differ only in these share a pool, whose spares ask for the most of each.
_SIZES = ("cpu", "memory", "ephemeral-storage")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_LOCKED_DOWN = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}


class SpareSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", alias_generator=to_camel, populate_by_name=True)

    namespace: str
    priority_class: str
    # Any image that has a `sleep` command.
    image: str
    image_pull_secrets: tuple[dict[str, str], ...] = ()


class Shape(NamedTuple):
    """What a replica asks of a node. It has none of the pod's labels, volumes, variables or account."""

    # As JSON: its devices, and the nodes that it may run on.
    kind: str
    sizes: tuple[float, ...]
    gpus: float
    images: tuple[str, ...]
    can_preempt: bool


def read_shape(spec: Mapping[str, Any]) -> Shape | str:
    """What a running pod needs of a node, or why a spare node might not fit it."""
    affinity, gpus = spec.get("affinity") or {}, read_gpus(spec).amount
    containers = [*(spec.get("initContainers") or ()), *spec["containers"]]
    faults = {
        "its pods do not request a GPU in resources.limits": not gpus,
        "its pods have a scheduler of their own": spec.get("schedulerName", "default-scheduler") != "default-scheduler",
        "its pods have a persistent volume, which may be bound to another zone": any(
            "persistentVolumeClaim" in volume or "ephemeral" in volume for volume in spec.get("volumes") or ()
        ),
        "its pods have pod affinity, a topology spread constraint or a hostPort, so where they may run depends on "
        "other pods": (
            any((affinity.get(kind) or {}).get(_REQUIRED) for kind in ("podAffinity", "podAntiAffinity"))
            or any(each["whenUnsatisfiable"] == "DoNotSchedule" for each in spec.get("topologySpreadConstraints") or ())
            or any(port.get("hostPort") for each in containers for port in each.get("ports") or ())
        ),
    }
    if fault := next((fault for fault, is_found in faults.items() if is_found), None):
        return fault
    asked = _requests(spec)
    kind = {
        "devices": {name: int(count) for name, count in asked.items() if name not in _SIZES},
        "nodeSelector": spec.get("nodeSelector") or {},
        "tolerations": sorted(spec.get("tolerations") or (), key=json.dumps),
        "nodes": (affinity.get("nodeAffinity") or {}).get(_REQUIRED),
    }
    can_preempt = spec.get("priority", 0) > PLACEHOLDER_PRIORITY and spec.get("preemptionPolicy") != "Never"
    images = tuple(sorted({each["image"] for each in containers}))
    sizes = tuple(float(asked[name]) for name in _SIZES)
    return Shape(json.dumps(kind, sort_keys=True), sizes, gpus or 0.0, images, can_preempt)


def _requests(spec: Mapping[str, Any]) -> Counter[str]:
    def counted(quantities: Mapping[str, str] | None) -> Counter[str]:
        return Counter({name: parse_quantity(value) for name, value in (quantities or {}).items()})

    staying, peak = counted(spec.get("overhead")), counted((spec.get("resources") or {}).get("requests"))
    for container in spec.get("initContainers") or ():
        asked = staying + counted((container.get("resources") or {}).get("requests"))
        peak |= asked
        staying = asked if container.get("restartPolicy") == "Always" else staying
    for container in spec["containers"]:
        staying += counted((container.get("resources") or {}).get("requests"))
    return staying | peak


class Order(NamedTuple):
    """One pool, as it should be."""

    name: str
    # The budget's name and UID.
    owner: tuple[str, str]
    # Of the largest member, with the images to hold.
    shape: Shape
    is_buffer: bool
    replicas: int

    @property
    def revision(self) -> str:
        return hashlib.sha256(repr((self.shape, self.is_buffer)).encode()).hexdigest()[:12]


class Found(NamedTuple):
    """One pool, as it is."""

    name: str
    owner_uid: str
    is_buffer: bool
    revision: str
    replicas: int
    # For a CapacityBuffer: how many units the node autoscaler reports as ready, or else since when all have fit a node.
    ready_replicas: int | None = None
    fits_since_s: float | None = None


class SpareClient:
    def __init__(self, transport: Transport, settings: SpareSettings) -> None:
        self._transport, self.settings = transport, settings
        scope = f"namespaces/{settings.namespace}"
        self._deployments, self._templates = f"/apis/apps/v1/{scope}/deployments", f"/api/v1/{scope}/podtemplates"
        self._buffers = f"/apis/{_BUFFER_API}/{scope}/capacitybuffers"

    def list_pools(self) -> list[Found]:
        found = [_read_found(body, False) for body in list_all(self._transport, self._deployments, POOL_LABEL)]
        try:
            return found + [_read_found(body, True) for body in list_all(self._transport, self._buffers, POOL_LABEL)]
        except KubeError as error:
            if error.status != 404:
                raise
            return found

    def write(self, order: Order) -> None:
        labels = {POOL_LABEL: order.name, REVISION_LABEL: order.revision}
        owner = {"apiVersion": f"{GROUP}/{VERSION}", "kind": BUDGET_KIND, "name": order.owner[0], "uid": order.owner[1]}
        metadata = {"name": order.name, "labels": labels, "ownerReferences": [owner]}
        template = {"metadata": {"labels": labels}, "spec": self._pod_spec(order)}
        if order.is_buffer:
            self._put(self._templates, {"metadata": metadata, "template": template})
            spec = {"podTemplateRef": {"name": order.name}, "replicas": order.replicas}
            self._put(
                self._buffers, {"apiVersion": _BUFFER_API, "kind": "CapacityBuffer", "metadata": metadata, "spec": spec}
            )
            return
        spec = {
            "replicas": order.replicas,
            "selector": {"matchLabels": {POOL_LABEL: order.name}},
            # A surge would order nodes beyond the budget.
            "strategy": {"type": "Recreate"},
            "revisionHistoryLimit": 0,
            "template": template,
        }
        self._put(self._deployments, {"metadata": metadata, "spec": spec})

    def delete(self, pool: Found) -> None:
        for path in (self._buffers, self._templates) if pool.is_buffer else (self._deployments,):
            self._transport.call("DELETE", f"{path}/{pool.name}")

    def _put(self, path: str, body: Body) -> None:
        try:
            self._transport.call("PATCH", f"{path}/{body['metadata']['name']}", body=body)
        except KubeError as error:
            if error.status != 404:
                raise
            self._transport.call("POST", path, body=body)

    def _pod_spec(self, order: Order) -> Body:
        kind = json.loads(order.shape.kind)
        sizes = {name: f"{round(1000 * size)}m" for name, size in zip(_SIZES, order.shape.sizes, strict=True) if size}
        holder = _sleeper("spare", self.settings.image, {"requests": sizes, "limits": kind["devices"]})
        # A member's image gets no GPU, and no more than it takes to sleep.
        small = {"requests": {"cpu": "0", "memory": "0"}, "limits": {"cpu": "10m", "memory": "32Mi"}}
        images = [
            _sleeper(f"image-{number}", image, small, runAsUser=65_532)
            | {"env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]}
            for number, image in enumerate(order.shape.images)
        ]
        return {
            "priorityClassName": None if order.is_buffer else self.settings.priority_class,
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "imagePullSecrets": list(self.settings.image_pull_secrets),
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "nodeSelector": kind["nodeSelector"],
            "tolerations": kind["tolerations"],
            "affinity": kind["nodes"] and {"nodeAffinity": {_REQUIRED: kind["nodes"]}},
            "containers": [holder, *images],
        }


def largest(shapes: Sequence[Shape], *, holds_images: bool) -> Shape:
    """For shapes of one kind."""
    images = sorted({image for shape in shapes for image in shape.images})[:MOST_IMAGES] if holds_images else ()
    sizes = tuple(map(max, zip(*(shape.sizes for shape in shapes), strict=True)))
    return shapes[0]._replace(sizes=sizes, images=tuple(images), can_preempt=True)


def _sleeper(name: str, image: str, resources: Body, **security: int) -> Body:
    return {
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["sleep", "2147483647"],
        "resources": resources,
        "securityContext": _LOCKED_DOWN | security,
    }


def _read_found(body: Body, is_buffer: bool) -> Found:
    metadata, status = body["metadata"], (body.get("status") or {}) if is_buffer else {}
    fits = [
        datetime.fromisoformat(each["lastTransitionTime"]).timestamp()
        for each in status.get("conditions") or ()
        if (each["type"], each["status"], each.get("reason")) == ("Provisioning", "True", "FitsExistingCapacity")
        and each.get("observedGeneration", metadata["generation"]) == metadata["generation"]
    ]
    owner = next((each["uid"] for each in metadata.get("ownerReferences") or ()), "")
    revision, replicas = metadata["labels"].get(REVISION_LABEL, ""), body["spec"].get("replicas", 0)
    return Found(metadata["name"], owner, is_buffer, revision, replicas, status.get("readyReplicas"), *fits[:1])
