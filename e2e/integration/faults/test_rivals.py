"""Someone else also writes the replicas, or has pods with the same labels."""

import json

from e2e.integration.faults.load import OVERLOAD
from e2e.integration.site import controlled_by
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


def apply(tenant, replicas, image="never-run", *flags):
    live = tenant.get("deployment", "app")
    live["spec"]["template"]["spec"]["containers"][0]["image"] = image
    manifest = live | {"metadata": {"name": "app"}, "spec": live["spec"] | {"replicas": replicas}, "status": {}}
    tenant.api.kubectl("apply", "-n", tenant.namespace, "-f", "-", *flags, stdin=json.dumps(manifest))


def reasons(tenant, kind):
    return [event["reason"] for event in tenant.events("app") if event["type"] == kind]


def test_a_tool_that_resets_the_replicas_is_named_at_once_and_each_scale_up_is_tried_again(rig):
    tenant = rig.tenant()
    tenant.workload("app", [OVERLOAD])
    tenant.policy("app", maxReplicas=2)
    rig.operator()
    for _ in range(3):
        tenant.await_replicas("deployment", "app", 2)
        apply(tenant, 1, "never-run", "--server-side", "--force-conflicts", "--field-manager=kustomize-controller")
        assert (
            "kustomize-controller keeps resetting"
            in tenant.await_condition("app", "SoleWriter", "ReplicasReset")["message"]
        )
    wait_for(lambda: "ReplicasReset" in reasons(tenant, "Warning"), "the warning")
    tenant.await_replicas("deployment", "app", 2)


def test_releases_that_reset_the_replicas_are_no_fight(rig):
    tenant = rig.tenant()
    tenant.workload("app", [OVERLOAD])
    tenant.policy("app", maxReplicas=2)
    operator = rig.operator()
    for release in range(3):
        tenant.await_replicas("deployment", "app", 2)
        operator.await_ticks(2)
        apply(tenant, 1, f"release-{release}")
    tenant.await_replicas("deployment", "app", 2)
    assert operator.counts_written("app") == [2] * 4 and "ReplicasReset" not in reasons(tenant, "Warning")


def test_a_count_that_a_person_raised_is_kept_until_they_lower_it(rig):
    tenant = rig.tenant()
    tenant.workload("app", [1])
    tenant.policy("app")
    operator = rig.operator()
    tenant.await_reason("app", "Steady")
    tenant.api.kubectl("scale", "-n", tenant.namespace, "deployment/app", "--replicas=4")
    assert "using kubectl, set 4" in tenant.await_reason("app", "ManualScale")["lastDecision"]["message"]
    operator.await_ticks(10)
    assert operator.counts_written("app") == []
    tenant.api.kubectl("scale", "-n", tenant.namespace, "deployment/app", "--replicas=1")
    tenant.await_reason("app", "Steady")
    assert operator.counts_written("app") == []


def test_the_load_of_a_job_or_a_canary_with_the_targets_labels_does_not_count(rig):
    tenant = rig.tenant()
    tenant.workload("app", [1])
    tenant.target("canary", replicas=0)
    job = controlled_by({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "warm-cache", "uid": "job"}})
    for index, owners in ((1, job), (2, tenant.owners["canary"])):
        tenant.pod("app", index, {"containers": [{"name": "server", "image": "never-run"}]}, owners)
    tenant.offer("app", [1, OVERLOAD, OVERLOAD])
    tenant.policy("app")
    operator = rig.operator()
    assert tenant.await_reason("app", "Steady")["readyReplicas"] == 1
    operator.await_ticks(6)
    assert operator.counts_written("app") == []
