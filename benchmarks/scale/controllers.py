"""A stand-in for the Deployment controller, the scheduler and the kubelets.

It puts pods straight into the API server's etcd. That is many times faster than two requests a pod, and the only way
to give a pod a past. The API server reads them, and sends them to its watchers, like any others.
"""

import base64
import ipaddress
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import requests

from benchmarks.scale import objects
from benchmarks.scale.plan import COLD_START_S, DAY_S, PODS, SEED
from benchmarks.scale.series import PodSeries
from e2e.testbed.api_server import ApiServer

_FIRST_ADDRESS = ipaddress.ip_address("10.128.0.0")
_PODS_PER_NODE = 8


@dataclass
class _Pod:
    name: str
    address: str
    node: str
    created_s: float
    ready_s: float
    is_ready: bool = False


class Controllers:
    def __init__(self, api: ApiServer, series: Sequence[PodSeries]) -> None:
        self._api = api
        self._series = {each.workload.key: each for each in series}
        self._pods: dict[str, list[_Pod]] = {key: [] for key in self._series}
        self._originals = objects.Originals(api)
        self._random = np.random.default_rng(SEED)
        self._pods_made = 0
        self._etcd = requests.Session()
        self._etcd.trust_env = False

    def create_all(self) -> None:
        for namespace in {each.workload.namespace for each in self._series.values()}:
            self._api.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
        created_s = time.time() - DAY_S / 24
        for key, each in self._series.items():
            workload = each.workload
            self._pods[key] = [self._new_pod(key, created_s) for _ in range(PODS)]
            deployment = _put(f"/registry/deployments/{key}", self._originals.deployment(workload, created_s))
            self._commit([deployment, *(self._become_ready(key, pod) for pod in self._pods[key])])
            policies = f"/apis/autoscaling.warmline.dev/v1alpha1/namespaces/{workload.namespace}/inferenceautoscalers"
            self._api.call("POST", policies, objects.policy(workload))

    def scale(self, key: str, replicas: int) -> None:
        pods, changes = self._pods[key], []
        while len(pods) < replicas:
            pods.append(self._new_pod(key, time.time()))
            changes.append(self._store(key, pods[-1]))
        while len(pods) > replicas:
            pod = pods.pop()
            changes.append({"request_delete_range": {"key": _encode(self._path(key, pod))}})
            if pod.is_ready:
                self._series[key].remove(pod.name)
        self._apply(key, changes)

    def finish_starts(self) -> None:
        now_s = time.time()
        for key, pods in self._pods.items():
            self._apply(
                key, [self._become_ready(key, pod) for pod in pods if not pod.is_ready and pod.ready_s <= now_s]
            )

    def _new_pod(self, key: str, created_s: float) -> _Pod:
        self._pods_made += 1
        name = self._series[key].workload.new_pod_name(self._random)
        address, node = str(_FIRST_ADDRESS + self._pods_made), f"synthetic-node-{self._pods_made // _PODS_PER_NODE}"
        return _Pod(name, address, node, created_s, created_s + COLD_START_S * self._random.uniform(0.95, 1.05))

    def _become_ready(self, key: str, pod: _Pod) -> dict:
        pod.is_ready = True
        self._series[key].add(pod.name, pod.address, pod.node)
        return self._store(key, pod)

    def _path(self, key: str, pod: _Pod) -> str:
        return f"/registry/pods/{self._series[key].workload.namespace}/{pod.name}"

    def _store(self, key: str, pod: _Pod) -> dict:
        workload, ready_s = self._series[key].workload, pod.ready_s if pod.is_ready else None
        body = self._originals.pod(workload, pod.name, pod.address, pod.node, pod.created_s, ready_s)
        return _put(self._path(key, pod), body)

    def _apply(self, key: str, changes: list[dict]) -> None:
        if changes:
            self._commit(changes)
            workload, pods = self._series[key].workload, self._pods[key]
            status = objects.deployment_status(len(pods), sum(pod.is_ready for pod in pods))
            path = f"/apis/apps/v1/namespaces/{workload.namespace}/deployments/{workload.name}/status"
            self._api.call("PATCH", path, {"status": status})

    def _commit(self, changes: list[dict]) -> None:
        # One at a time: the API server takes an object's version from etcd's revision, and no two may share one.
        for change in changes:
            self._etcd.post(
                f"{self._api.etcd_url}/v3/kv/txn", json={"success": [change]}, timeout=30
            ).raise_for_status()


def _encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _put(path: str, body: str) -> dict:
    return {"request_put": {"key": _encode(path), "value": _encode(body)}}
