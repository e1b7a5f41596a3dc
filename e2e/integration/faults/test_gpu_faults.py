"""A bad GPU, from Prometheus to the pod that goes. The GPUs' series are synthetic."""

from e2e.integration.exporter import Exporter
from e2e.integration.faults.load import LIGHT, Load
from e2e.integration.faults.test_draining import RATES, costs
from e2e.testbed.prometheus import Prometheus

POD_SPEC = {"containers": [{"name": "server", "image": "never-run", "resources": {"limits": {"nvidia.com/gpu": 2}}}]}


def test_the_pod_with_an_xid_error_is_named_and_goes_before_the_one_that_serves_least(rig):
    tenant, xids = rig.tenant(), {}
    tenant.load = Load()

    def lines(age_s):
        yield from tenant.load.lines(age_s)
        for pod in range(len(RATES)):
            for gpu in range(2):
                labels = {
                    "namespace": tenant.namespace,
                    "pod": f"app-{pod}",
                    "gpu": str(gpu),
                    "UUID": f"GPU-{pod}{gpu}",
                }
                yield "DCGM_FI_PROF_GR_ENGINE_ACTIVE", labels, 0.1 * RATES[pod] / LIGHT
                yield "DCGM_FI_DEV_XID_ERRORS", labels, xids.get((pod, gpu), 0)

    exporter = rig.cleanup.enter_context(Exporter(lines))
    rig.prometheus = rig.cleanup.enter_context(Prometheus(rig.folder / "prometheus", [exporter.job()]))
    tenant.workload("app", RATES, pod_spec=POD_SPEC)
    tenant.policy("app", minWarmReplicas=4)
    rig.operator("--steer-scale-down")
    tenant.await_condition("app", "GPUsHealthy", "GPUsKeepPace")
    assert tenant.status("app")["gpus"] == {"perReplica": 2, "current": 8, "desired": 8}

    xids.update({(0, 0): 31, (1, 1): 48})
    assert tenant.await_condition("app", "GPUsHealthy", "XidError")["message"] == (
        "GPU 1 (GPU-11) of the pod app-1 reported XID 48; "
        "Warmline removes such a pod first at the next scale-down. Check its node"
    )
    tenant.edit("app", minWarmReplicas=3)
    tenant.await_replicas("deployment", "app", 3)
    assert [cost < 0 for cost in costs(tenant, "app")] == [False, True, False, False]


def test_a_target_without_pods_has_its_gpus_from_the_workloads_template(rig):
    tenant = rig.tenant()
    tenant.workload("app", [], pod_spec=POD_SPEC)
    tenant.policy("app")
    rig.operator()
    tenant.await_status("app", lambda status: status["gpus"]["perReplica"] == 2, "two GPUs a replica")
    slices = [POD_SPEC["containers"][0] | {"resources": {"limits": {"nvidia.com/mig-1g.10gb": 7}}}]
    tenant.patch("deployment", "app", {"spec": {"template": {"spec": {"containers": slices}}}})
    tenant.await_status("app", lambda status: status["gpus"]["perReplica"] == 1, "seven sevenths of a GPU")
