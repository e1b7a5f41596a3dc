"""GPUBudgets on a real API server, under cluster-wide operators. The pods are synthetic, and have no series.

So claims come from minWarmReplicas, which beyond a maxWarmGPUs of 1 ranks as demand.
"""

import json
from pathlib import Path

import pytest
import yaml

from e2e.integration.faults.load import Load
from e2e.integration.faults.rig import RBAC, RULES, Rig
from e2e.testbed.api_client import ApiError
from e2e.testbed.api_server import ApiServer
from e2e.testbed.prometheus import Prometheus
from e2e.testbed.wait import wait_for
from tests.api.budgets import BAD, GOOD
from warmline.api.base import GROUP, VERSION
from warmline.api.budget import BudgetSpec
from warmline.api.crd import BUDGET_CRD_NAME, CRD_NAME
from warmline.api.generate import BUDGET_CRD_PATH, CRD_PATH

ROOT = Path(__file__).parents[2]
BUDGETS = f"/apis/{GROUP}/{VERSION}/gpubudgets"
POD = {
    "nodeName": "node",
    "containers": [{"name": "server", "image": "x", "resources": {"limits": {"nvidia.com/gpu": 2}}}],
}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """Of its own, since these operators act on every namespace."""
    with ApiServer(tmp_path_factory.mktemp("budgets")) as server:
        install(server, CRD_PATH, CRD_NAME)
        yield server


def install(api, path, name):
    api.call(
        "POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", yaml.safe_load((ROOT / path).read_text())
    )
    api.kubectl("wait", "--for=condition=Established", f"crd/{name}")


def budget(spec):
    return {"apiVersion": f"{GROUP}/{VERSION}", "kind": "GPUBudget", "metadata": {"name": "shared"}, "spec": spec}


@pytest.fixture
def rig(api, tmp_path):
    with Prometheus(tmp_path / "prometheus") as prometheus:
        made = Rig("budget", tmp_path, api, prometheus, Load())
        with made.cleanup:
            yield made
            print(made.describe())


def grant_everywhere(api, namespace):
    rules = [*RULES, {"apiGroups": [GROUP], "resources": ["gpubudgets"], "verbs": ["list"]}]
    rules.append({"apiGroups": [GROUP], "resources": ["gpubudgets/status"], "verbs": ["patch"]})
    metadata = {"name": "operator"}
    api.call("POST", f"/apis/{RBAC}/v1/clusterroles", {"metadata": metadata, "rules": rules})
    subject = {"kind": "ServiceAccount", "name": "operator", "namespace": namespace}
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "operator"}
    api.call(
        "POST", f"/apis/{RBAC}/v1/clusterrolebindings", {"metadata": metadata, "roleRef": role, "subjects": [subject]}
    )


def test_a_budget_from_its_crd_to_its_deletion(api, rig):
    low, high = rig.tenant(grant=False), rig.tenant(grant=False)
    grant_everywhere(api, low.namespace)
    high.patch("namespace", high.namespace, {"metadata": {"labels": {"tier": "gold"}}})
    for tenant, replicas in ((low, 3), (high, 1)):
        tenant.workload("model", [0] * replicas, pod_spec=POD)
    arguments = ["run", "--tick=500ms", f"--lease={low.namespace}/warmline"]
    first = rig.start(arguments, rig.token).await_ready()
    low.policy("model", minWarmReplicas=3)
    high.policy("model")
    high.await_status("model", lambda status: status["conditions"], "a decision without the budgets' CRD")

    install(api, BUDGET_CRD_PATH, BUDGET_CRD_NAME)
    gold = {"namespaceSelector": {"matchLabels": {"tier": "gold"}}, "priority": 10, "maxWarmGPUs": 1}
    api.call("POST", BUDGETS, budget({"gpus": 8, "tenants": [gold, {"namespaces": [low.namespace], "maxWarmGPUs": 1}]}))
    for tenant in (low, high):
        tenant.await_condition("model", "WithinBudget", "Granted")
    standby = rig.start(arguments, rig.token)

    high.edit("model", minWarmReplicas=3)
    low.await_replicas("deployment", "model", 1)
    low.patch("deployment", "model", {"status": {"replicas": 1}}, "status")
    # With no kubelet, a pod that has a node stays terminating.
    for name in ("model-1", "model-2"):
        low.delete("pod", name)
    high.await_condition("model", "WithinBudget", "WaitingForGPUs")
    cut = low.await_condition("model", "WithinBudget", "WarmMinimumCut")
    assert "gives 1 of the 3 replicas wanted" in cut["message"]

    def members():
        listed = api.call("GET", f"{BUDGETS}/shared").get("status", {}).get("members", ())
        return [(each["namespace"], each["grantedReplicas"], each["heldGPUs"], each["reason"]) for each in listed]

    expected = [(low.namespace, 1, 6, "WarmMinimumCut"), (high.namespace, 1, 2, "WaitingForGPUs")]
    wait_for(lambda: members() == expected, "the budget's status", timeout_s=60, describe=members)
    header, row = (line.split()[:-1] for line in api.kubectl("get", "gpubudgets").stdout.splitlines())
    assert dict(zip(header, row, strict=True)) == {
        "NAME": "shared",
        "GPUS": "8",
        "HELD": "8",
        "WANTED": "12",
        "MEMBERS": "2",
        "CUT": "2",
    }
    assert first.metric('warmline_budget_held_gpus{budget="shared"}') == 8

    def told():
        return [each["message"] for each in api.call("GET", "/api/v1/namespaces/default/events")["items"]]

    wait_for(
        lambda: any(each.startswith(f"The policy {low.namespace}/model (priority 0): ") for each in told()), "an event"
    )
    assert "GPUBudget" in {each["reason"] for each in low.events("model")}
    assert high.namespace not in json.dumps([low.status("model"), low.events("model")])

    standby.await_ready()
    assert not standby.writes()
    first.stop()
    wait_for(lambda: standby.metric("warmline_leader "), "the standby to lead", timeout_s=60)
    standby.await_ticks(3)
    assert high.replicas("model") == 1
    api.call("DELETE", low.path("pod", "model-2") + "?gracePeriodSeconds=0")
    high.await_replicas("deployment", "model", 2)
    standby.await_ticks(3)
    assert standby.counts_written("model") == [2], "a replica that has no pod yet is charged all the same"

    api.call("DELETE", f"{BUDGETS}/shared")
    for tenant in (low, high):
        tenant.await_replicas("deployment", "model", 3)
    low.await_status("model", lambda status: "WithinBudget" not in json.dumps(status), "the condition to go")


@pytest.fixture(scope="module")
def submit(api_server):
    api_server.kubectl("apply", "--filename", ROOT / BUDGET_CRD_PATH)
    api_server.kubectl("wait", "--for=condition=Established", f"crd/{BUDGET_CRD_NAME}")
    return lambda spec: api_server.call("POST", f"{BUDGETS}?dryRun=All&fieldValidation=Strict", budget(spec))


@pytest.mark.parametrize("case", GOOD)
def test_a_good_budget_is_stored_as_pydantic_reads_it(submit, case):
    assert BudgetSpec.model_validate(submit(GOOD[case])["spec"]) == BudgetSpec.model_validate(GOOD[case])


@pytest.mark.parametrize("case", BAD)
def test_a_bad_budget_is_refused_by_field(submit, case):
    spec, field = BAD[case]
    with pytest.raises(ApiError, match=field):
        submit(spec)
