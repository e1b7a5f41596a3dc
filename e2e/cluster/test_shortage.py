"""The cluster cannot supply the pods that the load needs."""

import pytest

from e2e.cluster.watching import all_scalings, eventually, hold_steady, path
from e2e.testbed.model import Model

MAX_REPLICAS = 20


def two_gpus(scene):
    """Under a name that no other test asks for. The scheduler counts them although they are only a number."""
    api = scene.bed.cluster.api
    [node] = api.get("/api/v1/nodes")["items"]
    gpus = {"example.com/accelerator": "2"}
    api.merge_patch(f"/api/v1/nodes/{node['metadata']['name']}/status", {"status": {"capacity": gpus}})
    eventually(lambda: gpus.items() <= api.get("/api/v1/nodes")["items"][0]["status"]["allocatable"].items(), "GPUs")
    return scene.deploy(Model(), replicas=2, container={"resources": {"limits": {"example.com/accelerator": 1}}})


def quota_of_two(scene):
    workload, load = scene.deploy(replicas=2)
    api, quotas = scene.bed.cluster.api, f"/api/v1/namespaces/{scene.namespace}/resourcequotas"
    api.post(quotas, {"metadata": {"name": "two"}, "spec": {"hard": {"pods": "2"}}})
    eventually(lambda: api.get(f"{quotas}/two")["status"].get("used"), "the quota to be in force")
    return workload, load


@pytest.mark.parametrize(("deploy", "reason"), [(two_gpus, "PodsUnschedulable"), (quota_of_two, "PodsNotCreated")])
def test_shortage(scene, deploy, reason):
    workload, load = deploy(scene)
    hold_steady(load, 10)
    policy = scene.policy(workload, latency="1s", min_warm_replicas=2, max_replicas=MAX_REPLICAS)
    eventually(lambda: policy.status().get("coldStart", {}).get("source") == "Measured", "a measured cold start")
    cold_start = policy.status()["coldStart"]["duration"]

    # Two pods can do 67 items a second at best, so their queues grow for as long as this lasts.
    load.hold(19, items=4)
    eventually(lambda: policy.condition("ReplicaShortage")["status"] == "True", "the shortage to be named", 180)
    condition = policy.condition("ReplicaShortage")
    pending = sum(pod["status"]["phase"] == "Pending" for pod in workload.pods())
    scene.record(f"{pending} Pending; {condition['message']}")
    assert condition["reason"] == reason
    assert (pending > 0) == (deploy is two_gpus)

    load.hold(5)
    eventually(lambda: workload.replicas() == len(workload.pods()) == 2, "the order to be withdrawn", 180)
    eventually(lambda: policy.condition("ReplicaShortage")["status"] == "False", "the condition to clear")
    scalings = all_scalings(policy)
    scene.record(path(scalings))
    assert max(step.after for step in scalings) <= MAX_REPLICAS / 2
    assert policy.status()["coldStart"]["duration"] == cold_start, "a wait for a pod that never came is no cold start"
