"""When Warmline must leave the replicas alone."""

import pytest

from e2e.cluster.watching import all_scalings, eventually, hold_steady, next_requests, path, wait_for_demand, writes
from e2e.cluster.waves import Wave
from e2e.testbed.load import attainment

OVERLOAD = 40  # One pod can do 33 requests a second at best.


@pytest.mark.parametrize("mode", ["Shadow", "Paused"])
def test_mode_writes_no_replicas(scene, mode):
    workload, load = scene.deploy()
    load.hold(OVERLOAD)
    policy = scene.policy(workload, max_replicas=3, more_spec={"mode": mode})
    if mode == "Shadow":
        eventually(lambda: policy.status().get("desiredReplicas", 0) > 1, "a report of the count that is needed")
    else:
        eventually(lambda: policy.decision().get("reason") == "Paused", "the policy to say that it is paused")

    assert attainment(next_requests(load, 15 * OVERLOAD), 0.6) < 0.9
    assert writes(workload) == 0
    assert policy.scalings() == []

    policy.change({"mode": "Active"})
    eventually(lambda: workload.replicas() > 1, "the scale-up that only the mode held back")


def test_deleting_a_policy_leaves_the_replicas(scene):
    workload, load = scene.deploy()
    policy = scene.policy(workload, min_warm_replicas=2)
    eventually(lambda: workload.ready_replicas() == 2, "the warm minimum")
    pods = {pod["metadata"]["uid"] for pod in workload.pods()}
    assert f'namespace="{scene.namespace}"' in scene.bed.release.metrics()

    policy.delete()
    remaining = scene.bed.cluster.kubectl("get", "ias", f"--namespace={scene.namespace}", "--output=name").stdout
    assert remaining == "", "a finalizer holds the policy"
    load.hold(2 * OVERLOAD)
    assert attainment(next_requests(load, 30 * OVERLOAD), 0.6) < 0.9, "a live policy would have had cause to act"
    assert (workload.replicas(), writes(workload)) == (2, 1)
    assert {pod["metadata"]["uid"] for pod in workload.pods()} == pods
    assert f'namespace="{scene.namespace}"' not in scene.bed.release.metrics()


@pytest.mark.wave(Wave.PROMETHEUS_OUTAGE)
def test_holds_while_prometheus_is_away(scene):
    workload, load = scene.deploy(replicas=3)
    hold_steady(load, 50)
    policy = scene.policy(workload)
    wait_for_demand(policy, 50)

    scene.bed.prometheus.stop()
    try:
        eventually(lambda: policy.condition("ScalingActive")["reason"] == "PrometheusUnavailable", "the condition")
        assert policy.condition("ScalingActive")["status"] == "False"
        scene.record(policy.condition("ScalingActive")["message"])
        held, earlier_writes = workload.replicas(), writes(workload)
        assert held > 1, "there must be room for a wrong scale-down"
        # Over two lead times: long enough for no data, if it were read as no load, to cost a replica.
        next_requests(load, 1250)
        load.hold(35 * held)
        next_requests(load, 100)
        assert writes(workload) == earlier_writes
    finally:
        scene.bed.prometheus.start()

    back_s = load.report().now_s
    eventually(lambda: workload.replicas() > held, "scaling to resume")
    scene.record(f"scaled {load.report().now_s - back_s:.0f} s after its return; {path(all_scalings(policy))}")
    eventually(lambda: policy.condition("ScalingActive")["status"] == "True", "the condition to clear")
    assert all(step.after > held for step in all_scalings(policy)[earlier_writes:])
    assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in scene.bed.release.pods()] == [0, 0]
