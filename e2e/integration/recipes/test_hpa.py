"""docs/moving-from-keda.md, with the real HPA controller. It has no metrics, so it only keeps its bounds."""

import json

import pytest

from e2e.integration.faults.load import OVERLOAD
from e2e.integration.faults.rig import Rig, Tenant
from e2e.integration.recipes.pages import DOCS, ROOT
from e2e.testbed.process import Daemon, run
from e2e.testbed.tools import tool
from e2e.testbed.wait import wait_for
from tests.docs.transcripts import transcripts


@pytest.fixture(scope="module")
def _controller(server):
    flags = ["--controllers=horizontal-pod-autoscaler-controller", "--horizontal-pod-autoscaler-sync-period=500ms"]
    command = [tool("kube-controller-manager"), f"--kubeconfig={server.kubeconfig}", *flags]
    with Daemon([*command, "--secure-port=0", "--leader-elect=false"], server.directory / "hpa.log"):
        yield


@pytest.fixture
def tenant(server, request):
    return Tenant(server, request.node.name.translate(str.maketrans("_[", "--", "]"))[-60:].strip("-"), None)


def add_hpa(tenant, name, most):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    spec = {"scaleTargetRef": target, "maxReplicas": most}
    tenant.create({"kind": "HorizontalPodAutoscaler", "metadata": {"name": name}, "spec": spec})


def await_hpa(tenant, name):
    """The reason of its `ScalingActive`, once the controller has acted on it."""

    def reason():
        conditions = tenant.get("horizontalpodautoscaler", name)["status"].get("conditions", [])
        return next((each["reason"] for each in conditions if each["type"] == "ScalingActive"), None)

    return wait_for(reason, "the HPA controller", timeout_s=120)


@pytest.mark.usefixtures("_controller")
def test_the_steps_there_and_back_keep_the_count(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server.kubectl("apply", "--filename", ROOT / "crds")
    server.kubectl("wait", "--for=condition=Established", "crd", "--all")
    save, activate, delete, wait, restore, shadow = transcripts(DOCS / "moving-from-keda.md")
    rig = Rig("move", tmp_path, server, None, None)

    def follow(step):
        words, _, file = " ".join(step.words).partition(" > ")
        result = server.kubectl("-n", tenant.namespace, *(words.split() if file else step.words)[1:], check=False)
        if file:
            (tmp_path / file).write_text(result.stdout)
        step.check(result.stderr + ("" if file else result.stdout), result.returncode)

    with rig.cleanup:
        rig.use_own_prometheus()
        tenant = rig.tenant()
        # The policy wants five from the start, so each step at which it could write too early shows.
        tenant.workload("detector", [OVERLOAD] * 3)
        tenant.policy("detector", mode="Shadow", minWarmReplicas=5, maxReplicas=5)
        add_hpa(tenant, "detector", most=8)
        operator = rig.operator()
        await_hpa(tenant, "detector")
        tenant.await_status("detector", lambda status: status["desiredReplicas"] == 5, "the shadow's advice")

        follow(save)
        follow(activate)
        tenant.await_reason("detector", "StandingDown")
        assert tenant.replicas("detector") == 3
        follow(delete)
        follow(wait)
        tenant.await_replicas("deployment", "detector", 5)

        follow(restore)
        tenant.edit("detector", minWarmReplicas=6, maxReplicas=6)
        tenant.await_reason("detector", "StandingDown")
        follow(shadow)
        await_hpa(tenant, "detector")
        tenant.await_status("detector", lambda status: status["desiredReplicas"] == 6, "the shadow's advice")

    deployment = tenant.get("deployment", "detector")
    # One change of the count in all, and that was Warmline's.
    assert (deployment["metadata"]["generation"], deployment["spec"]["replicas"]) == (2, 5)
    assert set(operator.counts_written("detector")) == {5}


@pytest.mark.usefixtures("_controller")
def test_an_hpa_cuts_to_its_maximum_and_leaves_zero(tenant):
    for name, replicas in (("many", 4), ("none", 0)):
        tenant.target(name, replicas=replicas)
        add_hpa(tenant, name, most=2)
    wait_for(lambda: tenant.replicas("many") == 2, "the cut", timeout_s=120)
    assert (await_hpa(tenant, "none"), tenant.replicas("none")) == ("ScalingDisabled", 0)


def manifest(**replicas):
    labels = {"app": "detector"}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "server", "image": "never-run"}]}}
    spec = {"selector": {"matchLabels": labels}, "template": pod, **replicas}
    return json.dumps({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "detector"}, "spec": spec})


def send(tenant, way, text, chart):
    program, *words = way.split()
    if program == "kubectl":
        tenant.api.kubectl("-n", tenant.namespace, *words, "--filename=-", stdin=text)
        return
    (chart / "templates").mkdir(exist_ok=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: detector, version: 1.0.0}")
    (chart / "templates/deployment.yaml").write_text(text)
    where = ["--kubeconfig", tenant.api.kubeconfig, "--namespace", tenant.namespace]
    run([tool("helm"), "upgrade", "--install", "detector", chart, *where, *words])


def scale(tenant, replicas):
    tenant.patch("deployment", "detector", {"spec": {"replicas": replicas}}, "scale")


@pytest.mark.parametrize(
    ("way", "scaled", "left"),
    [
        pytest.param("kubectl apply", True, 1, id="client"),
        pytest.param("kubectl apply --server-side", False, 1, id="server"),
        pytest.param("kubectl apply --server-side", True, 5, id="server-scaled"),
        pytest.param("helm --server-side=true", False, 1, id="helm-server"),
        pytest.param("helm --server-side=true", True, 5, id="helm-server-scaled"),
        pytest.param("helm --server-side=false", True, 1, id="helm-client"),
    ],
)
def test_what_removing_replicas_leaves(tenant, tmp_path, way, scaled, left):
    send(tenant, way, manifest(replicas=4), tmp_path)
    if scaled:
        scale(tenant, 5)
    send(tenant, way, manifest(), tmp_path)
    assert tenant.replicas("detector") == left


def test_set_last_applied_keeps_the_count_and_replace_does_not(tenant):
    send(tenant, "kubectl apply", manifest(replicas=4), None)
    for way, left in (("apply set-last-applied", 4), ("apply", 4), ("replace", 1)):
        send(tenant, f"kubectl {way}", manifest(), None)
        assert tenant.replicas("detector") == left


def test_a_lookup_keeps_the_count_under_helms_client_side_apply(tenant, tmp_path):
    live = '{{ dig "spec" "replicas" 1 (lookup "apps/v1" "Deployment" .Release.Namespace "detector") }}'
    send(tenant, "helm --server-side=false", manifest(replicas=4), tmp_path)
    scale(tenant, 5)
    send(tenant, "helm --server-side=false", manifest(replicas="LIVE").replace('"LIVE"', live), tmp_path)
    assert tenant.replicas("detector") == 5
