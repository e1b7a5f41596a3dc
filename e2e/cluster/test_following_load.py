"""Replicas rise and fall with the load, and every step is explained."""

import pytest

from e2e.cluster.watching import all_scalings, eventually, hold_steady, next_requests, path
from e2e.cluster.waves import Wave
from e2e.testbed.load import attainment


@pytest.mark.wave(Wave.CLIENT_LATENCY)
@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_replicas_rise_and_fall(scene, kind):
    workload, load = scene.deploy(replicas=2, kind=kind)
    start_s = hold_steady(load, 10)
    policy = scene.policy(workload, min_warm_replicas=2, max_replicas=12)
    eventually(lambda: policy.condition("ScalingActive").get("status") == "True", "the policy to be active")
    assert workload.replicas() == 2

    # Two pods can do 67 requests a second at the very best.
    load.play([(0, 10), (30, 85)])
    eventually(lambda: workload.ready_replicas() >= 4 and load.report().rate == 85, "four Ready pods at the peak")
    eventually(lambda: attainment(next_requests(load, 500), 0.6) >= 0.99, "the SLO to hold at the peak")

    # One pod would do for this, headroom included.
    load.hold(3)
    eventually(lambda: workload.replicas() == 2, "a return to the warm minimum", 240)
    eventually(lambda: policy.decision()["reason"] == "WarmMinimum", "the warm minimum to be what holds the count")
    next_requests(load, 45)

    scalings = all_scalings(policy)
    requests = load.report().since(start_s)
    scene.record(f"{path(scalings)}; {attainment(requests, 0.6):.2%} of {len(requests)} requests within 600 ms")
    assert min(step.after for step in scalings) == 2
    assert [step.before for step in scalings] == [2] + [step.after for step in scalings[:-1]]
    described = policy.describe()
    for step in scalings:
        rising = step.after > step.before
        assert step.reason in ({"Demand", "QueuePressure"} if rising else {"ExcessCapacity", "WarmMinimum"})
        assert any(character.isdigit() for character in step.message.partition(": ")[2]), "no arithmetic"
        assert step.message in described


def test_kubectl_get_shows_the_decision(scene):
    workload, load = scene.deploy()
    load.hold(5)
    policy = scene.policy(workload)
    eventually(lambda: "headroomReplicas" in policy.decision(), "a decision with its arithmetic")

    table = scene.bed.cluster.kubectl("get", "ias", f"--namespace={scene.namespace}").stdout
    header, row = (line.split() for line in table.splitlines())
    assert len(row) == len(header), table
    assert {"MODE", "SLO", "READY", "DESIRED", "HEADROOM", "COLD-START", "DEMAND", "REASON"} <= set(header)
    assert row[header.index("MODE")] == "Active"
    assert row[header.index("READY")] == "1"
    assert f'namespace="{scene.namespace}"' in scene.bed.release.metrics()
