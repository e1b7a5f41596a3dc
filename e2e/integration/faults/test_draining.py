"""Which pod goes, and whether it can go without cutting requests off."""

from pathlib import Path

import yaml

from e2e.integration.faults.load import LIGHT

COST = "controller.kubernetes.io/pod-deletion-cost"
EXAMPLE = Path(__file__).parents[3] / "examples/triton-deployment.yaml"
# The third pod serves least.
RATES = [3 * LIGHT, 3 * LIGHT, LIGHT, 3 * LIGHT]


def costs(tenant, name):
    annotations = [tenant.get("pod", f"{name}-{index}")["metadata"].get("annotations", {}) for index in range(4)]
    return [int(each.get(COST, 0)) for each in annotations]


def test_steering_marks_the_least_useful_pod_first_and_none_in_shadow(rig):
    tenant = rig.tenant()
    for name, mode in (("active", "Active"), ("shadow", "Shadow")):
        tenant.workload(name, RATES)
        tenant.policy(name, mode=mode, minWarmReplicas=3)
    operator = rig.operator("--steer-scale-down")

    tenant.await_replicas("deployment", "active", 3)
    assert [cost < 0 for cost in costs(tenant, "active")] == [False, False, True, False]
    assert operator.writes("/pods/active-2")[0].at_s < operator.writes("/active/scale")[0].at_s
    tenant.await_status("shadow", lambda status: status["desiredReplicas"] == 3, "the shadow's advice")
    operator.await_ticks(3)
    assert operator.writes("/pods/shadow") == []


def test_without_steering_no_pod_is_patched(rig):
    tenant = rig.tenant()
    tenant.workload("app", RATES)
    tenant.policy("app", minWarmReplicas=3)
    operator = rig.operator()
    tenant.await_replicas("deployment", "app", 3)
    assert operator.writes("/pods") == []


def test_a_pod_that_would_cut_requests_off_is_named(rig):
    def example(without=None, **fields):
        [deployment] = [each for each in yaml.safe_load_all(EXAMPLE.read_text()) if each["kind"] == "Deployment"]
        spec = deployment["spec"]["template"]["spec"] | fields
        spec["containers"][0].pop(without, None)
        return spec

    tenant = rig.tenant()
    faulty = {
        "NoReadinessProbe": example(without="readinessProbe"),
        "NoPreStopPause": example(without="lifecycle"),
        "GracePeriodTooShort": example(terminationGracePeriodSeconds=11),
    }
    for reason, spec in (faulty | {"example": example()}).items():
        tenant.workload(reason.lower(), [LIGHT], pod_spec=spec)
        tenant.policy(reason.lower())
    rig.operator()

    for reason in faulty:
        assert tenant.await_condition(reason.lower(), "DrainsCleanly", reason)["status"] == "False"
    tenant.await_status(
        "example",
        lambda status: ("DrainsCleanly", "True") in [(each["type"], each["status"]) for each in status["conditions"]],
        "the example to drain cleanly",
    )
