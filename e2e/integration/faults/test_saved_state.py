"""What was learned outlives the process."""

import base64
from datetime import UTC, datetime

import pytest

from e2e.integration.faults.load import LIGHT, OVERLOAD
from e2e.testbed.api_client import ApiError
from e2e.testbed.wait import wait_for

POD = {"containers": [{"name": "server", "image": "never-run"}]}
UNREADABLE = {
    "garbage": ({"version": 1, "data": base64.b64encode(b"not a state").decode()}, "Damaged"),
    "newer": ({"version": 99, "data": base64.b64encode(b"from a later release").decode()}, "NewerVersion"),
}


def witness_a_start(tenant, operator):
    """A pod that takes a few seconds to be Ready, and then goes, so that no later operator can measure it."""
    metadata = {"name": "app-brief", "labels": {"app": "app"}}
    tenant.create({"kind": "Pod", "metadata": metadata, "spec": POD})
    operator.await_ticks(8)
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
    tenant.patch("pod", "app-brief", {"status": {"conditions": [ready]}}, "status")
    tenant.await_status("app", lambda status: status["coldStart"]["duration"] != "0s", "a measured start")
    tenant.delete("pod", "app-brief")


def wipe_figures(tenant):
    """Leaves the saved state as their only source, and returns the status as it was."""
    policy = tenant.get("ias", "app")
    version = {"resourceVersion": policy["metadata"]["resourceVersion"]}
    wiped = dict.fromkeys(["capacity", "coldStart", "conditions", "lastDecision"])
    tenant.patch("ias", "app", {"metadata": version, "status": wiped}, "status")
    return policy["status"]


def test_an_operator_killed_mid_spike_comes_back_with_what_it_had_learned(rig):
    tenant = rig.tenant()
    tenant.workload("app", [12, 14, 16, 18])
    tenant.policy("app", profile=None, coldStart=None, scaleDown={"delay": "10m"}, maxReplicas=6)
    first = rig.operator()
    tenant.await_status("app", lambda status: status["capacity"]["source"] == "Learned", "a learned capacity")
    witness_a_start(tenant, first)
    tenant.offer("app", [OVERLOAD] * 4)
    tenant.await_status("app", lambda status: status["desiredReplicas"] == 6, "the spike's replicas")
    first.process.kill()
    first.process.wait()
    before = wait_for(lambda: wipe_figures(tenant), "the last write to have landed", retry_on=(ApiError,))
    for index in (4, 5):
        tenant.pod("app", index, POD)
    # A lull, which an operator with no memory of the spike could take for its end.
    tenant.offer("app", [LIGHT] * 6)

    # With no Prometheus, what it knows can only have come from the policy.
    second = rig.operator(tamper=lambda _: (503, {}))
    assert tenant.await_condition("app", "StateRestored", "Restored")["status"] == "True"
    after = tenant.status("app")
    assert after["coldStart"]["duration"] == before["coldStart"]["duration"]
    assert after["capacity"]["source"] == "Learned"
    assert after["capacity"]["lowItemsPerSecond"] == pytest.approx(before["capacity"]["lowItemsPerSecond"], rel=0.15)

    second.prometheus.tamper = lambda _: None
    tenant.await_reason("app", "ScaleDownDelayed")
    second.await_ticks(4)
    assert (second.counts_written("app"), tenant.replicas("app")) == ([], 6)


def test_unreadable_state_is_set_aside_and_the_policy_still_scales(rig):
    tenant = rig.tenant()
    tenant.workload("cut", [LIGHT])
    tenant.policy("cut")
    writer = rig.operator()
    whole = wait_for(lambda: tenant.status("cut").get("savedState"), "a saved state", timeout_s=60)
    writer.stop()
    cases = UNREADABLE | {"cut": (whole | {"data": whole["data"][: len(whole["data"]) // 8 * 4]}, "Damaged")}
    for name in UNREADABLE:
        tenant.workload(name, [LIGHT])
        tenant.policy(name)
    for name, (state, _) in cases.items():
        tenant.patch("ias", name, {"status": {"savedState": state}}, "status")
        tenant.offer(name, [OVERLOAD])

    operator = rig.operator()
    for name, (state, reason) in cases.items():
        assert tenant.await_condition(name, "StateRestored", reason)["status"] == "False"
        tenant.await_above(name, 1)
        assert tenant.status(name)["setAsideState"] == state
    assert "Traceback" not in operator.log.read_text()
