"""Which objects count as workloads. e2e/integration/test_init.py runs the rest against an API server."""

from types import SimpleNamespace

from warmline.kube.cluster import spell
from warmline.tools.init.policy import _workloads

TEMPLATE = {"spec": {"containers": [{"name": "server", "image": "vllm/vllm-openai"}]}}


def body(name, labels=None, **spec):
    return {"metadata": {"namespace": "shop", "name": name, "labels": labels}, "spec": spec}


def test_what_is_scaled_through_another_object_is_not_a_workload():
    listed = {
        "deployments": [body("plain", template=TEMPLATE), body("base", template=TEMPLATE)],
        "statefulsets": [body("big-0", {"leaderworkerset.sigs.k8s.io/name": "big"}, template=TEMPLATE)],
        "leaderworkersets": [body("big", leaderWorkerTemplate={"workerTemplate": TEMPLATE})],
        "rollouts": [body("canary", workloadRef={"kind": "Deployment", "name": "base"})],
    }
    api = SimpleNamespace(call=lambda _, path, **__: {"items": listed.get(path.split("/")[-1]), "metadata": {}})
    found = {spell(each.target): each.has_known_server for each in _workloads(api, None)}
    assert found == {"deployment/plain": True, "leaderworkerset/big": True, "rollout/canary": True}
