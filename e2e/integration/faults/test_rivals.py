"""Someone else also writes the replicas."""

from e2e.integration.faults.load import OVERLOAD
from e2e.testbed.wait import wait_for


def test_it_stands_down_for_an_hpa_while_a_shadow_keeps_advising(rig):
    tenant = rig.tenant()
    for name, mode in (("active", "Active"), ("shadow", "Shadow")):
        tenant.workload(name, [OVERLOAD])
        spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}, "maxReplicas": 5}
        tenant.create({"kind": "HorizontalPodAutoscaler", "metadata": {"name": f"keda-{name}"}, "spec": spec})
        tenant.policy(name, mode=mode)
    operator = rig.operator()

    condition = tenant.await_condition("active", "SoleWriter", "HorizontalPodAutoscaler")
    assert (condition["status"], "keda-active" in condition["message"]) == ("False", True)
    tenant.await_status("shadow", lambda status: status["desiredReplicas"] > 1, "the shadow's advice")
    operator.await_ticks(4)
    assert tenant.status("active")["lastDecision"]["reason"] == "StandingDown"
    assert operator.writes("/scale") == []

    tenant.delete("horizontalpodautoscaler", "keda-active")
    tenant.await_above("active", 1)
    assert operator.counts_written("shadow") == []


def test_the_younger_of_two_policies_stands_down_until_the_older_goes(rig):
    tenant = rig.tenant()
    tenant.workload("app", [OVERLOAD])
    tenant.policy("older", target="app", minWarmReplicas=2, maxReplicas=2)
    operator = rig.operator()
    tenant.await_replicas("deployment", "app", 2)
    # Creation times are whole seconds.
    operator.await_ticks(3)
    tenant.policy("newer", target="app", minWarmReplicas=4, maxReplicas=4)

    condition = tenant.await_condition("newer", "SoleWriter", "OtherPolicy")
    assert (condition["status"], "older" in condition["message"]) == ("False", True)
    operator.await_ticks(6)
    assert tenant.status("newer")["lastDecision"]["reason"] == "StandingDown"
    assert operator.counts_written("app") == [2]

    tenant.delete("ias", "older")
    tenant.await_replicas("deployment", "app", 4)


def test_it_stops_fighting_a_tool_that_resets_the_replicas(rig):
    tenant = rig.tenant()
    tenant.workload("app", [OVERLOAD])
    tenant.policy("app", maxReplicas=2)
    operator = rig.operator()

    def sync_as_gitops_does():
        if tenant.replicas("app") != 1:
            tenant.patch("deployment", "app", {"spec": {"replicas": 1}})
        conditions = tenant.status("app").get("conditions", [])
        return any((each["type"], each["reason"]) == ("SoleWriter", "ReplicasReset") for each in conditions)

    wait_for(sync_as_gitops_does, "the fight to be named", timeout_s=60)
    operator.await_ticks(10)
    assert tenant.status("app")["lastDecision"]["reason"] == "StandingDown"
    assert (operator.counts_written("app"), tenant.replicas("app")) == ([2, 2], 1)

    tenant.edit("app", maxReplicas=3)
    tenant.await_above("app", 1)
