"""The API server refuses, or is away."""

from e2e.integration.faults.load import LIGHT, OVERLOAD
from e2e.integration.faults.rig import RULES
from e2e.testbed.wait import wait_for

NAMES = ("first", "second", "third")


def quiet_policies(rig):
    tenant = rig.tenant()
    for name in NAMES:
        tenant.workload(name, [LIGHT])
        tenant.policy(name, maxReplicas=2)
    operator = rig.operator()
    for name in NAMES:
        tenant.await_condition(name, "ScalingActive", "ValidMetricFound")
    return tenant, operator


def await_report_of_two(tenant, name):
    tenant.await_status(name, lambda status: status["desiredReplicas"] == 2, f"{name} to report two replicas")


def test_policies_scale_while_status_is_refused_and_report_once_it_is_not(rig):
    tenant, operator = quiet_policies(rig)
    tenant.patch("role", "operator", {"rules": RULES[1:]})
    asking = ["auth", "can-i", "patch", "ias", "--subresource=status", f"--namespace={tenant.namespace}"]
    wait_for(lambda: rig.api.kubectl(*asking, f"--token={rig.token}", check=False).returncode, "the right to go")

    for name in NAMES:
        tenant.offer(name, [OVERLOAD])
    for name in NAMES:
        tenant.await_replicas("deployment", name, 2)
    operator.await_ticks(4)
    assert [tenant.status(name)["desiredReplicas"] for name in NAMES] == [1, 1, 1]
    assert "forbidden" in operator.log.read_text().lower()

    tenant.patch("role", "operator", {"rules": RULES})
    for name in NAMES:
        await_report_of_two(tenant, name)


def test_every_policy_ticks_again_after_the_api_server_was_away(rig):
    tenant, operator = quiet_policies(rig)
    operator.api.go_away()
    # Changes that only a working watch will show.
    tenant.edit("first", minWarmReplicas=2)
    tenant.workload("new", [OVERLOAD])
    tenant.policy("new", maxReplicas=2)
    for name in NAMES[1:]:
        tenant.offer(name, [OVERLOAD])
    operator.await_ticks(12)
    assert [tenant.replicas(name) for name in NAMES] == [1, 1, 1]

    operator.api.come_back()
    for name in (*NAMES, "new"):
        tenant.await_replicas("deployment", name, 2)
        await_report_of_two(tenant, name)
    assert operator.http("/healthz").ok
