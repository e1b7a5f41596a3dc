"""What the operator asks of the API server, apart from Kopf's watches and the Lease."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote

from kubernetes.utils import parse_quantity

from warmline.api.base import GROUP, KIND, PLURAL, VERSION
from warmline.api.spec import ScaleTargetRef
from warmline.kube.gpus import DeviceClaim
from warmline.kube.pods import DELETION_COST, PodRecord, read_pod
from warmline.kube.transport import Body, KubeError, Transport

FIELD_MANAGER = "warmline"
_LONGEST_EVENT_MESSAGE = 1024
_DEFAULT_TOLERANCE = 0.1


@dataclass(frozen=True, slots=True)
class Scale:
    path: str
    uid: str
    resource_version: str
    replicas: int
    # Pods that exist and are not terminating, by the count of the target's own controller.
    live_pods: int
    selector: str


@dataclass(frozen=True, slots=True)
class PolicyRef:
    namespace: str
    name: str
    uid: str

    @property
    def path(self) -> str:
        return f"/apis/{GROUP}/{VERSION}/namespaces/{self.namespace}/{PLURAL}/{self.name}"

    @property
    def log_fields(self) -> dict[str, str]:
        return {"namespace": self.namespace, "policy": self.name}


class Workload(NamedTuple):
    """What a reference names within a namespace, whichever version of its API it uses."""

    group: str
    kind: str
    name: str

    @classmethod
    def of(cls, target: ScaleTargetRef) -> "Workload":
        return cls(target.api_version.rpartition("/")[0], target.kind, target.name)

    @property
    def is_deployment(self) -> bool:
        return (self.group, self.kind) == ("apps", "Deployment")


class Hpa(NamedTuple):
    name: str
    max_replicas: int
    up_tolerance: float = _DEFAULT_TOLERANCE
    down_tolerance: float = _DEFAULT_TOLERANCE
    # KEDA created this HPA, and KEDA itself scales the target to and from zero.
    is_from_keda: bool = False

    def ignores(self, replicas: int, asked: int) -> bool:
        return replicas > 0 and -self.down_tolerance - 1e-9 <= asked / replicas - 1 <= self.up_tolerance + 1e-9


def _read_hpa(body: Body) -> Hpa:
    rules = [(body["spec"].get("behavior") or {}).get(way) or {} for way in ("scaleUp", "scaleDown")]
    up, down = (float(parse_quantity(each.get("tolerance", _DEFAULT_TOLERANCE))) for each in rules)
    is_from_keda = any(each["kind"] == "ScaledObject" for each in body["metadata"].get("ownerReferences") or ())
    return Hpa(body["metadata"]["name"], body["spec"]["maxReplicas"], min(up, 10.0), down, is_from_keda)


def event_body(about: Mapping[str, str], warning: bool, reason: str, message: str, timestamp: str) -> Body:
    return {
        "metadata": {"generateName": f"{about['name'][:200].rstrip('.-')}-"},
        "involvedObject": {"apiVersion": f"{GROUP}/{VERSION}", **about},
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message[:_LONGEST_EVENT_MESSAGE],
        "source": {"component": "warmline"},
        "firstTimestamp": timestamp,
        "lastTimestamp": timestamp,
        "count": 1,
    }


class KubeClient:
    def __init__(self, transport: Transport) -> None:
        self._call = transport.call
        self._plurals: dict[tuple[str, str], str] = {}

    def check_access(self, namespace: str | None) -> None:
        """Raises unless policies and pods can be listed. Kopf would retry such a fault in silence."""
        scope = f"/namespaces/{namespace}" if namespace else ""
        for path in (f"/apis/{GROUP}/{VERSION}{scope}/{PLURAL}", f"/api/v1{scope}/pods"):
            self._call("GET", path, query={"limit": "1"})

    def get_scale(self, namespace: str, target: ScaleTargetRef) -> Scale:
        root = f"/apis/{target.api_version}" if "/" in target.api_version else f"/api/{target.api_version}"
        return self._read_scale(f"{root}/namespaces/{namespace}/{self._plural(root, target)}/{target.name}/scale")

    def get_workload(self, scale: Scale) -> Body:
        return self._call("GET", scale.path.removesuffix("/scale"))

    def get_replica_set(self, namespace: str, name: str) -> Body:
        return self._call("GET", f"/apis/apps/v1/namespaces/{namespace}/replicasets/{quote(name, safe='')}")

    def get_claim(self, namespace: str, claim: DeviceClaim) -> Body:
        name = quote(claim.name, safe="")
        return self._call("GET", f"/apis/resource.k8s.io/v1/namespaces/{namespace}/{claim.resource}/{name}")

    def set_replicas(self, scale: Scale, replicas: int) -> bool:
        """False if someone changed the count after `scale` was read, so that the decision must be made again."""
        for _ in range(3):
            try:
                patch = {"metadata": {"resourceVersion": scale.resource_version}, "spec": {"replicas": replicas}}
                self._call("PATCH", scale.path, query={"fieldManager": FIELD_MANAGER}, body=patch)
            except KubeError as error:
                if error.status != 409:
                    raise
            else:
                return True
            # A change of status bumps the version too, and leaves the decision valid.
            latest = self._read_scale(scale.path)
            if (latest.uid, latest.replicas) != (scale.uid, scale.replicas):
                break
            scale = latest
        return False

    def list_pods(self, namespace: str, selector: str) -> list[PodRecord]:
        listing = self._call("GET", f"/api/v1/namespaces/{namespace}/pods", query={"labelSelector": selector})
        return [pod for body in listing["items"] if (pod := read_pod(body)) is not None]

    def get_pod_spec(self, namespace: str, name: str) -> Body | None:
        """Uses a list call, because the operator may list pods but not get them."""
        listing = self._call(
            "GET", f"/api/v1/namespaces/{namespace}/pods", query={"fieldSelector": f"metadata.name={name}"}
        )
        return next((body["spec"] for body in listing["items"]), None)

    def set_deletion_cost(self, namespace: str, record: PodRecord, cost: str | None) -> None:
        metadata = {"resourceVersion": record.resource_version, "annotations": {DELETION_COST: cost}}
        self._call("PATCH", f"/api/v1/namespaces/{namespace}/pods/{record.pod.name}", body={"metadata": metadata})

    def list_autoscalers(self, namespace: str) -> dict[Workload, Hpa]:
        """Each workload's HorizontalPodAutoscaler. KEDA makes one too."""
        found = {}
        for body in self._call("GET", f"/apis/autoscaling/v2/namespaces/{namespace}/horizontalpodautoscalers")["items"]:
            target = body["spec"]["scaleTargetRef"]
            group = target.get("apiVersion", "").rpartition("/")[0]
            found[Workload(group, target["kind"], target["name"])] = _read_hpa(body)
        return found

    def get_generation(self, policy: PolicyRef) -> int | None:
        """None once the policy is gone or going."""
        try:
            metadata = self._call("GET", policy.path)["metadata"]
        except KubeError as error:
            if error.status == 404:
                return None
            raise
        is_live = metadata["uid"] == policy.uid and not metadata.get("deletionTimestamp")
        return int(metadata["generation"]) if is_live else None

    def patch_status(self, policy: PolicyRef, resource_version: str, status: Body) -> str:
        """Returns the policy's new version."""
        metadata = {"uid": policy.uid, "resourceVersion": resource_version}
        written = self._call("PATCH", f"{policy.path}/status", body={"metadata": metadata, "status": status})
        return str(written["metadata"]["resourceVersion"])

    def post_event(self, policy: PolicyRef, *, warning: bool, reason: str, message: str, timestamp: str) -> None:
        about = {"kind": KIND, "namespace": policy.namespace, "name": policy.name, "uid": policy.uid}
        event = event_body(about, warning, reason, message, timestamp)
        self._call("POST", f"/api/v1/namespaces/{policy.namespace}/events", body=event)

    def _plural(self, root: str, target: ScaleTargetRef) -> str:
        key = (root, target.kind)
        if key not in self._plurals:
            kinds = {resource["name"]: resource["kind"] for resource in self._call("GET", root).get("resources", ())}
            plurals = [name for name, kind in kinds.items() if kind == target.kind and f"{name}/scale" in kinds]
            if not plurals:
                raise KubeError(404, f"{target.api_version} has no kind {target.kind} with a /scale subresource")
            self._plurals[key] = plurals[0]
        return self._plurals[key]

    def _read_scale(self, path: str) -> Scale:
        body = self._call("GET", path)
        metadata, status = body["metadata"], body.get("status") or {}
        # At zero, `spec.replicas` is left out.
        replicas = (body.get("spec") or {}).get("replicas", 0)
        return Scale(
            path,
            metadata.get("uid", ""),
            metadata["resourceVersion"],
            replicas,
            status.get("replicas", 0),
            status.get("selector", ""),
        )
