"""The synthetic Deployments, pods and policies, modelled on examples/triton-deployment.yaml."""

import copy
import json
import uuid
from datetime import UTC, datetime
from pathlib import Path

import yaml

from benchmarks.scale.plan import MAX_REPLICAS, MODEL, PODS, Workload
from e2e.testbed.api_client import Json
from e2e.testbed.api_server import ApiServer

_EXAMPLE = Path(__file__).parents[2] / "examples" / "triton-deployment.yaml"
_IMAGE = "synthetic.invalid/never-run/tritonserver:24.10-py3"
# Valid values that stand for each copy's own.
_NAME, _NAMESPACE, _HASH, _POD, _NODE = "x-name-x", "x-namespace-x", "x-hash-x", "x-pod-x", "x-node-x"
_ADDRESS = "10.255.255.255"
_CREATED, _STARTED, _READY = (f"2001-01-01T00:00:0{second}Z" for second in range(3))


def policy(workload: Workload) -> Json:
    """No profile and no cold start: the operator has to learn both."""
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": workload.name},
        "server": {"type": "triton", "model": MODEL},
        "slo": {"latency": f"{workload.slo_ms}ms", "percentile": 99},
        "minWarmReplicas": workload.min_warm_replicas,
        "maxReplicas": MAX_REPLICAS,
    }
    kind = {"apiVersion": "autoscaling.warmline.dev/v1alpha1", "kind": "InferenceAutoscaler"}
    return kind | {"metadata": {"name": workload.name}, "spec": spec}


def deployment_status(replicas: int, ready: int) -> Json:
    return {"replicas": replicas, "updatedReplicas": replicas, "readyReplicas": ready, "availableReplicas": ready}


class Originals:
    """A Deployment and a pod that went through the API server, so that copies have its defaults and managed fields."""

    def __init__(self, api: ApiServer) -> None:
        api.call("POST", "/api/v1/namespaces", {"metadata": {"name": _NAMESPACE}})
        deployments = f"/apis/apps/v1/namespaces/{_NAMESPACE}/deployments"
        api.call("POST", deployments, _deployment())
        deployment = api.call("PATCH", f"{deployments}/{_NAME}/status", {"status": deployment_status(PODS, PODS)})
        self._deployment = _as_stored(deployment)

        pods = f"/api/v1/namespaces/{_NAMESPACE}/pods"
        api.call("POST", f"{pods}?fieldManager=kube-controller-manager", _pod(deployment["spec"]["template"]))
        status = f"{pods}/{_POD}/status?fieldManager=kubelet"
        self._pods = {ready: _as_stored(api.call("PATCH", status, _pod_status(ready))) for ready in (False, True)}
        api.call("DELETE", f"{pods}/{_POD}?gracePeriodSeconds=0")
        api.call("DELETE", f"{deployments}/{_NAME}")

    def deployment(self, workload: Workload, created_s: float) -> str:
        return _copy(self._deployment, workload, workload.name, {_CREATED: _timestamp(created_s)})

    def pod(
        self, workload: Workload, name: str, address: str, node: str, created_s: float, ready_s: float | None
    ) -> str:
        times_s = {_CREATED: created_s, _STARTED: created_s + 20, _READY: ready_s or created_s}
        values = {_POD: name, _ADDRESS: address, _NODE: node} | {key: _timestamp(at) for key, at in times_s.items()}
        return _copy(self._pods[ready_s is not None], workload, name, values)


def _timestamp(at_s: float) -> str:
    return f"{datetime.fromtimestamp(at_s, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _as_stored(body: Json) -> str:
    body["metadata"] |= {"uid": "x-uid-x", "creationTimestamp": _CREATED}
    del body["metadata"]["resourceVersion"]
    return json.dumps(body, separators=(",", ":"))


def _copy(text: str, workload: Workload, name: str, values: dict[str, str]) -> str:
    uid = str(uuid.uuid5(uuid.NAMESPACE_DNS, f"{name}.{workload.namespace}"))
    shared = {_NAME: workload.name, _NAMESPACE: workload.namespace, _HASH: workload.template_hash, "x-uid-x": uid}
    for mark, value in (shared | values).items():
        text = text.replace(mark, value)
    return text


def _deployment() -> Json:
    body = next(yaml.safe_load_all(_EXAMPLE.read_text().replace(": detector", f": {_NAME}")))
    body["spec"]["replicas"] = PODS
    body["spec"]["template"]["spec"]["containers"][0]["image"] = _IMAGE
    return body


def _pod(template: Json) -> Json:
    """With what the ReplicaSet controller, the scheduler and the service account's admission would add."""
    spec, replica_set = copy.deepcopy(template["spec"]), f"{_NAME}-{_HASH}"
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
    ]
    spec["volumes"].append({"name": "kube-api-access", "projected": {"sources": sources}})
    mount = {"name": "kube-api-access", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": True}
    spec["containers"][0]["volumeMounts"].append(mount)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": replica_set, "uid": str(uuid.UUID(int=1))}
    metadata = {
        "name": _POD,
        "generateName": f"{replica_set}-",
        "labels": template["metadata"]["labels"] | {"pod-template-hash": _HASH},
        "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
    }
    return {"metadata": metadata, "spec": spec | {"nodeName": _NODE, "serviceAccountName": "default"}}


def _pod_status(is_ready: bool) -> Json:
    conditions = [
        {"type": kind, "status": "True", "lastTransitionTime": _CREATED}
        for kind in ("PodReadyToStartContainers", "Initialized", "PodScheduled")
    ] + [{"type": kind, "status": str(is_ready), "lastTransitionTime": _READY} for kind in ("Ready", "ContainersReady")]
    container = {
        "name": "triton",
        "image": _IMAGE,
        "imageID": f"{_IMAGE.split(':')[0]}@sha256:{'0' * 64}",
        "containerID": f"containerd://{'0' * 64}",
        "ready": is_ready,
        "started": is_ready,
        "restartCount": 0,
        "state": {"waiting": None, "running": {"startedAt": _STARTED}}
        if is_ready
        else {"waiting": {"reason": "ContainerCreating"}},
        "volumeMounts": [{"name": "models", "mountPath": "/models"}, {"name": "shm", "mountPath": "/dev/shm"}],
    }
    addresses = {"hostIP": "10.0.0.1", "hostIPs": [{"ip": "10.0.0.1"}], "podIP": _ADDRESS, "podIPs": [{"ip": _ADDRESS}]}
    status = {"phase": "Running" if is_ready else "Pending", "startTime": _CREATED, "conditions": conditions}
    return {"status": status | addresses | {"containerStatuses": [container]}}
