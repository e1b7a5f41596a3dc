"""Engine activity as the cross-check. It comes from a stand-in for DCGM; the request counters are Triton's own."""

import pytest

from e2e.cluster.watching import all_scalings, eventually, hold_steady, next_requests, path, writes

pytestmark = pytest.mark.parametrize("labelling", ["pod", "exported_pod"])


def test_unexplained_activity_vetoes(scene, labelling):
    workload, load = scene.deploy(replicas=2)
    dcgm = scene.dcgm(workload, labelling, activity=0.95)
    hold_steady(load, 4)  # Keeps each pod busy for a third of the time.
    policy = scene.policy(workload)

    eventually(lambda: policy.decision().get("reason") == "UnexplainedGPUActivity", "the veto", 180)
    scene.record(policy.decision()["message"])
    next_requests(load, 100)
    assert writes(workload) == 0

    dcgm.set_activity(0.3)
    eventually(lambda: workload.replicas() == 1, "the scale-down that only the veto held back")


def test_explained_activity_does_not_veto(scene, labelling):
    workload, load = scene.deploy(replicas=5)
    scene.dcgm(workload, labelling, activity=1.0)
    hold_steady(load, 45)  # A third of what the pods can do, and they are busy nearly all of the time.
    policy = scene.policy(workload)
    eventually(lambda: policy.decision().get("engineActivity") == 1.0, "the activity to be seen")
    busy_share = policy.decision()["busyShare"]

    eventually(lambda: workload.replicas() < 5, "a scale-down at full activity", 180)
    scene.record(f"busy share {busy_share}; {path(all_scalings(policy))}")
    assert policy.decision()["engineActivity"] == 1.0


def test_queue_on_idle_gpus_is_a_bottleneck(scene, labelling):
    workload, load = scene.deploy()
    dcgm = scene.dcgm(workload, labelling, activity=1.0)
    load.hold(38)  # More than the one pod can do.
    policy = scene.policy(workload, max_replicas=1)

    def sees_a_queue_on_busy_gpus():
        decision = policy.decision()
        return "queueReplicas" in decision and decision.get("engineActivity") == 1.0

    eventually(sees_a_queue_on_busy_gpus, "a queue on busy GPUs")
    assert policy.condition("BottleneckOutsideGPU")["status"] == "False"

    dcgm.set_activity(0.05)
    eventually(lambda: policy.condition("BottleneckOutsideGPU")["status"] == "True", "the bottleneck condition")
    scene.record(policy.condition("BottleneckOutsideGPU")["message"])
