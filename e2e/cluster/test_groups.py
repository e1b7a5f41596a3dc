"""A LeaderWorkerSet: its CRD and /scale are real, and its controller is a stand-in."""

from contextlib import ExitStack

import pytest

from e2e.cluster.watching import all_scalings, eventually, hold_steady, path
from e2e.cluster.waves import Wave
from e2e.testbed.leader_worker_set import LeaderWorkerSet
from warmline.api.duration import parse_duration_s

pytestmark = pytest.mark.wave(Wave.STAND_INS)

# All seven slices of a GPU. It is only a number on the node, and no other test asks for it.
DEVICE = "nvidia.com/mig-7g.80gb"
WORKER_START_S = 8


def test_groups_follow_load(scene):
    cluster = scene.bed.cluster
    [node] = cluster.api.get("/api/v1/nodes")["items"]
    cluster.api.merge_patch(f"/api/v1/nodes/{node['metadata']['name']}/status", {"status": {"capacity": {DEVICE: "8"}}})
    eventually(lambda: DEVICE in cluster.api.get("/api/v1/nodes")["items"][0]["status"]["allocatable"], "the devices")
    with ExitStack() as cleanup:
        groups = LeaderWorkerSet(cluster, scene.namespace, workers=2, limits={DEVICE: 2}, worker_start_s=WORKER_START_S)
        cleanup.callback(groups.delete)
        load = scene.load(groups)
        hold_steady(load, 5)
        policy = scene.policy(groups, latency="1s", max_replicas=2, more_spec={"scaleTargetRef": groups.reference})

        def counted():
            status = policy.status()
            return status.get("readyReplicas"), status.get("gpus")

        one, two = ((count, {"perReplica": 4, "current": 4 * count, "desired": 4 * count}) for count in (1, 2))
        eventually(lambda: counted() == one, "one group of four GPUs")

        # One leader can do 33 items a second at best.
        load.hold(10, items=4)
        eventually(lambda: groups.replicas() == 2, "a second group to be ordered", 180)
        eventually(lambda: counted() == two, "two groups of four GPUs", 180)
        assert parse_duration_s(policy.status()["coldStart"]["duration"]) >= WORKER_START_S - 1
        assert policy.condition("GPUsHealthy")["reason"] == "NoGPUMetrics"

        load.hold(2)
        eventually(lambda: groups.replicas() == 1 and counted() == one, "the second group to go", 300)
        assert groups.pod_names() == {"detector-0"}
        scene.record(f"{path(all_scalings(policy))}; a group's cold start: {policy.status()['coldStart']['duration']}")
