"""Every call that Warmline makes to the API server, apart from Kopf's watches. Each has a timeout."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kubernetes import client
from urllib3.exceptions import HTTPError

from warmline.api.base import GROUP, KIND, PLURAL, VERSION
from warmline.api.spec import ScaleTargetRef
from warmline.kube.pods import LabelledPod, read_pod

_TIMEOUT_S = 5.0
_LONGEST_EVENT_MESSAGE = 1024

Body = dict[str, Any]


class KubeError(Exception):
    def __init__(self, status: int | None, message: str) -> None:
        super().__init__(message)
        # None where the API server did not answer.
        self.status = status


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


class KubeClient:
    """Plain JSON in and out: `/scale` has one shape for every kind, and the generated models cost memory."""

    def __init__(self, configuration: client.Configuration) -> None:
        self._api = client.ApiClient(configuration)
        self._plurals: dict[tuple[str, str], str] = {}
        self.requests_by_result: Counter[str] = Counter(success=0, error=0)

    def check_access(self, namespace: str | None) -> None:
        """Raises unless policies and pods can be listed. Kopf would retry such a fault in silence."""
        scope = f"/namespaces/{namespace}" if namespace else ""
        for path in (f"/apis/{GROUP}/{VERSION}{scope}/{PLURAL}", f"/api/v1{scope}/pods"):
            self._call("GET", path, query={"limit": "1"})

    def get_scale(self, namespace: str, target: ScaleTargetRef) -> Scale:
        root = f"/apis/{target.api_version}" if "/" in target.api_version else f"/api/{target.api_version}"
        return self._read_scale(f"{root}/namespaces/{namespace}/{self._plural(root, target)}/{target.name}/scale")

    def set_replicas(self, scale: Scale, replicas: int) -> bool:
        """False if someone changed the count after `scale` was read, so that the decision must be made again."""
        for _ in range(3):
            try:
                patch = {"metadata": {"resourceVersion": scale.resource_version}, "spec": {"replicas": replicas}}
                self._call("PATCH", scale.path, body=patch)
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

    def list_pods(self, namespace: str, selector: str) -> list[LabelledPod]:
        listing = self._call("GET", f"/api/v1/namespaces/{namespace}/pods", query={"labelSelector": selector})
        return [pod for body in listing["items"] if (pod := read_pod(body)) is not None]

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

    def patch_status(self, policy: PolicyRef, status: Body) -> None:
        self._call("PATCH", f"{policy.path}/status", body={"metadata": {"uid": policy.uid}, "status": status})

    def post_event(self, policy: PolicyRef, *, warning: bool, reason: str, message: str, timestamp: str) -> None:
        event = {
            "metadata": {"generateName": f"{policy.name[:200].rstrip('.-')}-"},
            "involvedObject": {
                "apiVersion": f"{GROUP}/{VERSION}",
                "kind": KIND,
                "namespace": policy.namespace,
                "name": policy.name,
                "uid": policy.uid,
            },
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:_LONGEST_EVENT_MESSAGE],
            "source": {"component": "warmline"},
            "firstTimestamp": timestamp,
            "lastTimestamp": timestamp,
            "count": 1,
        }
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

    def _call(
        self, method: str, path: str, *, query: Mapping[str, str] | None = None, body: Body | None = None
    ) -> Body:
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            request = self._api.param_serialize(
                method,
                path,
                query_params=list((query or {}).items()),
                header_params={"Accept": "application/json", "Content-Type": content_type},
                body=body,
                auth_settings=["BearerToken"],
            )
            response = self._api.call_api(*request, _request_timeout=_TIMEOUT_S)
            content = response.read()
        except (HTTPError, OSError, client.ApiException) as error:
            self.requests_by_result["error"] += 1
            cause = type(getattr(error, "reason", None) or error).__name__
            raise KubeError(None, f"the API server did not answer ({cause})") from None
        succeeded = 200 <= response.status < 300
        self.requests_by_result["success" if succeeded else "error"] += 1
        try:
            answer: Body = json.loads(content)
        except ValueError:
            raise KubeError(response.status, f"the API server answered HTTP {response.status} for {path}") from None
        if not succeeded:
            raise KubeError(response.status, str(answer.get("message", f"HTTP {response.status}")))
        return answer
