"""Pools on a real API server. No node autoscaler runs here: the CapacityBuffer's CRD and its status are stand-ins."""

import time
from pathlib import Path

import numpy as np
import pytest

from e2e.testbed.api_server import ApiServer
from e2e.testbed.wait import wait_for
from tests.core.builders import policy
from warmline.api.budget import BudgetSpec, BudgetStatus
from warmline.budget import spares
from warmline.budget.terms import Member
from warmline.controller.budgets.pools import Entry, Pools
from warmline.controller.budgets.rules import Budget
from warmline.controller.index import Index
from warmline.core.headroom.history import History
from warmline.kube.connection import load_configuration
from warmline.kube.spares import SpareClient, SpareSettings, read_shape
from warmline.kube.transport import Transport

DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
BUFFERS = "/apis/autoscaling.x-k8s.io/v1beta1/namespaces/default/capacitybuffers"
MEMBERS = [Member("shop", name) for name in "abc"]
SERVER = {"name": "server", "image": "example.com/server:1", "env": [{"name": "TOKEN", "value": "secret"}]}
POD = {
    "serviceAccountName": "shop",
    "nodeSelector": {"gpu": "l4"},
    "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
    "containers": [
        SERVER
        | {
            "resources": {
                "requests": {"cpu": "1500m", "memory": "8Gi", "nvidia.com/gpu": "2"},
                "limits": {"nvidia.com/gpu": "2"},
            }
        }
    ],
}
STAND_IN_CRD = {
    "metadata": {
        "name": "capacitybuffers.autoscaling.x-k8s.io",
        "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"},
    },
    "spec": {
        "group": "autoscaling.x-k8s.io",
        "scope": "Namespaced",
        "names": {"kind": "CapacityBuffer", "plural": "capacitybuffers"},
        "versions": [
            {
                "name": "v1beta1",
                "served": True,
                "storage": True,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
    },
}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("spares")) as server:
        yield server


class Keeper:
    """Three members that each declare a rise of four replicas."""

    def __init__(self, api, uid, patience_s=0, pod=POD, status=None, **terms):
        settings = SpareSettings(namespace="default", priority_class="spares", image="example.com/warmline:1")
        client = SpareClient(Transport(load_configuration(Path(api.kubeconfig), None)), settings)
        spec = BudgetSpec.model_validate({"gpus": 99, "tenants": [{"namespaces": ["shop"]}], "spares": terms})
        self.pools = Pools(Index(), client, patience_s)
        self.budget = Budget("shared", uid, 1, "1", spec, None, status or BudgetStatus())
        rising = spares.Member(
            policy(spike={"itemsPerSecond": 40}), History(np.ones(9, np.float32)), 10, ((time.time(), 480),), 0
        )
        for member in MEMBERS:
            self.pools.note(member, Entry(read_shape(pod), rising, False))

    def sync(self, free_gpus=99, leads=True):
        self.pools.sync([(self.budget, MEMBERS, free_gpus)], leads=leads)
        return self.pools.reports[self.budget.uid]


def test_placeholders_have_a_replicas_shape_and_nothing_else_of_it_and_stay_within_the_budget(api):
    def replicas():
        return [each["spec"]["replicas"] for each in api.call("GET", DEPLOYMENTS)["items"]]

    keeper = Keeper(api, "first", holdImage=True)
    assert (keeper.sync(leads=False).pools[0].reason, replicas()) == ("Filling", [])
    report = keeper.sync()
    [deployment] = api.call("GET", DEPLOYMENTS)["items"]
    spec = deployment["spec"]["template"]["spec"]
    assert (replicas(), spec["nodeSelector"], spec["tolerations"]) == ([4], POD["nodeSelector"], POD["tolerations"])
    assert spec["containers"][0]["resources"] == {
        "requests": {"cpu": "1500m", "memory": "8589934592"},
        "limits": {"nvidia.com/gpu": "2"},
    }
    assert (spec["containers"][1]["image"], spec["automountServiceAccountToken"]) == (SERVER["image"], False)
    assert not {"secret", "shop"} & set(str(deployment).split("'"))
    assert not keeper.pools.offer(MEMBERS[0], time.time()).is_there

    keeper.pools.make_room("first", 5)
    assert replicas() == [2]
    assert (keeper.sync(5).pools[0].reason, replicas()) == ("Cut", [2])
    keeper.sync()

    # A new leader has heard from nobody, and then from members whose history has yet to come.
    successor = Keeper(api, "first", 3600, status=BudgetStatus(pools=report.pools), holdImage=True)
    successor.pools.sync([(successor.budget, [], None)], leads=True)
    for member in MEMBERS:
        successor.pools.note(member, Entry(read_shape(POD), None, True))
    assert (successor.sync().pools[0].node_wait, replicas()) == ("8m", [4])
    successor.pools.sync([], leads=True)
    assert replicas() == []


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"preemptionPolicy": "Never"}, "cannot preempt"),
        ({"priority": -10}, "cannot preempt"),
        ({"volumes": [{"persistentVolumeClaim": {}}]}, "persistent volume"),
        ({"containers": [SERVER]}, "do not request a GPU"),
    ],
)
def test_pods_that_could_not_take_a_spare_get_none(api, fields, words):
    keeper = Keeper(api, "second", pod=POD | fields)
    report = keeper.sync()
    assert (report.pools, keeper.pools.offer(MEMBERS[0], time.time())) == ((), None)
    assert words in report.why_no_spare[MEMBERS[0]]


def test_a_capacity_buffer_stands_in_for_the_placeholders(api):
    keeper = Keeper(api, "third", pod=POD | {"preemptionPolicy": "Never"}, capacityBuffer=True, maxGPUs=8)
    assert "CapacityBuffer CRD" in keeper.sync().finding.message
    api.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", STAND_IN_CRD)
    wait_for(lambda: keeper.sync().finding.status == "True", "the CRD to be served", timeout_s=30)
    [buffer] = api.call("GET", BUFFERS)["items"]
    name = buffer["metadata"]["name"]
    assert buffer["spec"] == {"podTemplateRef": {"name": name}, "replicas": 4}
    template = api.call("GET", f"/api/v1/namespaces/default/podtemplates/{name}")["template"]["spec"]
    assert (template["nodeSelector"], "priorityClassName" in template) == (POD["nodeSelector"], False)

    fits = {"type": "Provisioning", "status": "True", "reason": "FitsExistingCapacity"}
    just_now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    for status, is_there in [
        ({"conditions": [fits | {"lastTransitionTime": just_now}]}, False),
        ({"conditions": [fits | {"lastTransitionTime": "2020-01-01T00:00:00Z"}]}, True),
        ({"readyReplicas": 0}, False),
    ]:
        api.call("PATCH", f"{BUFFERS}/{name}/status", {"status": status})
        keeper.sync()
        assert keeper.pools.offer(MEMBERS[0], time.time()).is_there == is_there
