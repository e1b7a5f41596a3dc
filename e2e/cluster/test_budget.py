"""Two tenants share a GPUBudget. The node has more GPUs than the budget, so the scheduler holds nobody back."""

from contextlib import ExitStack

import pytest

from e2e.cluster.scene import Scene
from e2e.cluster.watching import all_scalings, eventually, hold_steady, path
from e2e.cluster.waves import Wave
from e2e.testbed.model import Model

pytestmark = pytest.mark.wave(Wave.STAND_INS)

BUDGETS = "/apis/autoscaling.warmline.dev/v1alpha1/gpubudgets"
BUDGET_GPUS = 3
# A replica serves five requests a second at best, so six need two.
MODEL = Model(alpha_s=0.1, beta_s=0.1, max_batch_size=1)
BUSY, QUIET = 6, 1
ONE_GPU = {"resources": {"limits": {"nvidia.com/gpu": 1}}}
KNOWN = {"profile": {"alpha": "100ms", "beta": "100ms", "maxBatchSize": 1, "instances": 1, "fixed": True}}


def test_budget(scene):
    api = scene.bed.cluster.api
    [node] = api.get("/api/v1/nodes")["items"]
    gpus = {"nvidia.com/gpu": "64"}
    api.merge_patch(f"/api/v1/nodes/{node['metadata']['name']}/status", {"status": {"capacity": gpus}})
    eventually(lambda: gpus.items() <= api.get("/api/v1/nodes")["items"][0]["status"]["allocatable"].items(), "GPUs")
    other = Scene(scene.bed, f"{scene.name}-first")
    tenants = [{"namespaces": [other.namespace], "priority": 10}, {"namespaces": [scene.namespace]}]
    budget = {"metadata": {"name": scene.name}, "spec": {"gpus": BUDGET_GPUS, "tenants": tenants}}
    with ExitStack() as cleanup:
        cleanup.callback(other.close)
        api.post(BUDGETS, {"apiVersion": "autoscaling.warmline.dev/v1alpha1", "kind": "GPUBudget"} | budget)
        cleanup.callback(api.delete, f"{BUDGETS}/{scene.name}")
        _share(scene, other, lambda: api.get(f"{BUDGETS}/{scene.name}").get("status", {}))


def _share(scene, other, budget_status):
    low, high = scene.workload(MODEL, replicas=2, container=ONE_GPU), other.workload(MODEL, container=ONE_GPU)
    low_load, high_load = scene.load(low), other.load(high)
    high_load.hold(QUIET)
    hold_steady(low_load, BUSY)
    # With this delay, only the budget can take the second replica away.
    keeps = KNOWN | {"scaleDown": {"delay": "1h"}}
    low_policy = scene.policy(low, latency="3s", max_replicas=2, more_spec=keeps)
    high_policy = other.policy(high, latency="3s", max_replicas=2, more_spec=KNOWN)
    for policy in (low_policy, high_policy):
        eventually(lambda policy=policy: policy.condition("WithinBudget").get("reason") == "Granted", "a grant")

    high_load.hold(BUSY)
    eventually(lambda: high.replicas() == 2, "the higher priority to get a second replica")
    # Terminating pods are listed too. The one that was cut pauses for seconds before it stops.
    running = [pod for pod in low.pods() if pod["status"]["phase"] not in ("Succeeded", "Failed")]
    assert (low.replicas(), len(running)) == (1, 1), "the GPU was handed over before it was free"
    [cut] = all_scalings(low_policy)
    assert (cut.before, cut.after, cut.reason) == (2, 1, "GPUBudget")
    assert other.namespace not in cut.message
    eventually(lambda: low_policy.condition("WithinBudget").get("reason") == "DemandCut", "the cut to be reported")

    def members():
        return [(m["namespace"], m["grantedReplicas"], m["reason"]) for m in budget_status().get("members", ())]

    expected = [(scene.namespace, 1, "DemandCut"), (other.namespace, 2, "Granted")]
    eventually(lambda: members() == expected, "the budget to say who was cut")
    assert budget_status()["heldGPUs"] == BUDGET_GPUS
    eventually(lambda: high.ready_replicas() == 2, "the new replica to be Ready")
    scene.record(f"low {path([cut])}, high {path(all_scalings(high_policy))}; {cut.message}")
