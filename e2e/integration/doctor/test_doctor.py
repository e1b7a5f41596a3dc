"""A healthy install passes, and a planted fault is named, and only it. Each undoes what it planted."""

import json
import time

import pytest

from e2e.integration.doctor.clinic import HEALTHY, SERVER, URL, Clinic, having
from e2e.integration.exporter import Exporter, triton_lines
from e2e.integration.faults.load import Load
from e2e.integration.faults.proxy import Proxy
from e2e.integration.faults.rig import RBAC, Rig
from e2e.testbed.api_server import ApiServer
from e2e.testbed.backfill import PastSeries, backfill
from e2e.testbed.process import free_port
from e2e.testbed.prometheus import Prometheus
from e2e.testbed.wait import wait_for
from tests.docs.transcripts import transcript_of
from warmline.api.base import GROUP
from warmline.api.crd import CRD_NAME

ROLE = f"/apis/{RBAC}/v1/clusterroles/warmline:warmline"
ACTIVITY = "DCGM_FI_PROF_GR_ENGINE_ACTIVE"


def odd_lines(age_s):
    """For the namespace lab, whose workloads each have one oddity."""
    for index in range(2):

        def of(name, pod_label="pod", index=index):
            return {"namespace": "lab", pod_label: f"{name}-{index}"}

        yield from triton_lines(of("relabelled", "kubernetes_pod_name") | {"model": "detector"}, 1, age_s)
        yield from (
            each for each in triton_lines(of("thin") | {"model": "detector"}, 1, age_s) if "queue" not in each[0]
        )
        yield "vllm:num_requests_running", of("mistyped") | {"model_name": "detector"}, 0
        yield ACTIVITY, of("joined") | {"gpu": "0"}, 0.2
        yield ACTIVITY, of("unjoined", "pod_name") | {"gpu": "0"}, 0.2


def seldom_scraped():
    times_s = [time.time() - ago_s for ago_s in (181, 91, 1)]
    for index in range(2):
        for name, labels, _ in triton_lines({"namespace": "lab", "pod": f"seldom-{index}", "model": "detector"}, 0, 0):
            yield PastSeries(name, labels, times_s, 0)


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    folder, load = tmp_path_factory.mktemp("doctor"), Load()
    backfill(folder / "prometheus", seldom_scraped())
    # Its own API server, since another test's release would serve these namespaces too.
    with (
        Exporter(lambda age_s: [*load.lines(age_s), *odd_lines(age_s)]) as exporter,
        Prometheus(folder / "prometheus", [exporter.job()], flags=["--query.lookback-delta=1h"]) as prometheus,
        ApiServer(folder / "api") as api,
    ):
        rig = Rig("doctor", folder, api, prometheus, load)
        with rig.cleanup:
            clinic = Clinic(rig, load)
            clinic.before_install = clinic.doctor("-n", "shop")
            clinic.install()
            clinic.start_operator()
            clinic.before_policies = clinic.doctor("-n", "shop")
            clinic.workload(clinic.shop, "detector")
            clinic.lab = clinic.tenant("lab")
            clinic.workload(clinic.lab, "unscraped", scraped=False)
            for name in ("relabelled", "seldom", "thin", "mistyped"):
                clinic.workload(clinic.lab, name, scraped=False)
            for name in ("joined", "unjoined"):
                clinic.workload(clinic.lab, name)
            clinic.workload(clinic.lab, "abrupt", container=SERVER | {"lifecycle": None})
            clinic.workload(clinic.lab, "hasty", slo={"latency": "1ms"})
            clinic.workload(clinic.lab, "sleepy", minWarmReplicas=0, wake={"source": "absent", "service": "sleepy"})
            clinic.lab.policy("orphan")
            yield clinic


@pytest.fixture(autouse=True)
def _healthy(clinic):
    clinic.await_health()


@pytest.fixture(scope="module")
def tenant_user(clinic):
    """May read the namespace shop, and nothing else."""
    groups = ["", "apps", "autoscaling", GROUP]
    rules = [{"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list"]}]
    clinic.shop.create({"kind": "Role", "metadata": {"name": "reader"}, "rules": rules})
    clinic.shop.bind("Role", "reader", "reader", "shop")
    user = clinic.kubeconfig("reader", clinic.shop.account("reader"))
    wait_for(lambda: clinic.doctor("-n", "shop", user=user).exit_code != 2, "the role")
    return user


def test_a_healthy_install_passes_and_nothing_is_written(clinic):
    clinic.front.requests.clear()
    result = clinic.doctor("-n", "shop")

    transcript_of("docs/operating.md", "warmline doctor -n shop").check(result.output, result.exit_code)
    assert {each.path.rpartition("/")[2] for each in clinic.front.requests if each.method != "GET"} == {
        "subjectaccessreviews"
    }


def test_before_the_install_and_before_the_first_policy(clinic):
    assert clinic.before_install.exit_code == 1
    assert clinic.before_install.output.count("FAULT") == 1
    assert "Warmline is not installed" in clinic.before_install.output
    assert clinic.before_policies.exit_code == 0, clinic.before_policies.output
    assert "unknown  prometheus" in clinic.before_policies.output
    assert "no policy in namespace shop" in clinic.before_policies.output


def test_a_wrong_prometheus_address(clinic, tenant_user):
    elsewhere = clinic.rig.cleanup.enter_context(Proxy(clinic.rig.prometheus.url))
    clinic.operator.prometheus.go_away()
    try:
        clinic.shop.await_reason("detector", "PrometheusUnavailable")
        with clinic.setting("WARMLINE_PROMETHEUS_URL", "http://promethues.monitoring.svc:9090"):
            said = clinic.only_fault("prometheus")
            assert "has no Service promethues" in said
            assert URL in said
            assert "cannot reach Prometheus" in clinic.only_fault("prometheus", user=tenant_user)
        with clinic.setting("WARMLINE_PROMETHEUS_URL", "http://prometheus.monitoring:80"):
            assert "no port 80, only 9090" in clinic.only_fault("prometheus")
        # This machine reaches it, which says nothing of the operator's pod.
        with clinic.setting("WARMLINE_PROMETHEUS_URL", elsewhere.url):
            assert "the operator reports: cannot reach" in clinic.only_fault("prometheus")
        assert elsewhere.requests == []
        assert "NetworkPolicy" in clinic.only_fault("prometheus")
    finally:
        clinic.operator.prometheus.come_back()


def test_unscraped_pods(clinic):
    clinic.lab.await_reason("unscraped", "NoMetrics")
    said = clinic.only_fault("scrape", "unscraped", "-n", "lab")
    assert "2 of 2 Ready pods have no series (unscraped-0, unscraped-1)" in said
    assert "podmonitor.yaml" in said


def test_a_misspelt_model(clinic, tenant_user):
    clinic.shop.edit("detector", server={"model": "detecter"})
    try:
        clinic.shop.await_reason("detector", "UnknownModel")
        for user in (clinic.owner, tenant_user):
            assert "They report: detector" in clinic.only_fault("model", user=user)
        result = clinic.doctor("detector", "-n", "shop")
        transcript_of("docs/operating.md", "warmline doctor detector").check(result.output, result.exit_code)
    finally:
        clinic.shop.edit("detector", server={"model": "detector"})


def test_a_missing_right(clinic, tenant_user):
    rules = clinic.api.call("GET", ROLE)["rules"]
    clinic.api.call("PATCH", ROLE, {"rules": [each for each in rules if each["resources"] != ["deployments/scale"]]})
    try:
        clinic.shop.await_reason("detector", "FailedGetScale")
        assert "may not get deployments/scale in shop, patch deployments/scale in shop" in clinic.only_fault("rights")
        assert "deployments/scale" in clinic.only_fault("status", user=tenant_user)
    finally:
        clinic.api.call("PATCH", ROLE, {"rules": rules})


def test_a_competing_hpa_is_a_fault_only_when_active(clinic):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "detector"}
    spec = {"scaleTargetRef": target, "maxReplicas": 4}
    clinic.shop.create({"kind": "HorizontalPodAutoscaler", "metadata": {"name": "old"}, "spec": spec})
    try:
        clinic.shop.await_condition("detector", "SoleWriter", "HorizontalPodAutoscaler")
        assert f"kubectl --kubeconfig={clinic.owner} delete hpa -n shop old" in clinic.only_fault("autoscalers")
        clinic.shop.edit("detector", mode="Shadow")
        clinic.await_health()
        assert "fine in Shadow" in clinic.checks()["autoscalers"]["measured"]
    finally:
        clinic.shop.delete("horizontalpodautoscaler", "old")
        clinic.shop.edit("detector", mode="Active")


def test_each_workload_of_a_cluster_has_its_own_fault(clinic):
    for name in ("joined", "unjoined", "abrupt"):
        clinic.lab.await_condition(name, "ScalingActive", "ValidMetricFound")
    clinic.lab.await_condition("hasty", "SLOAttainable", "ModelTooSlow")
    clinic.lab.await_condition("sleepy", "AbleToWake", "UnknownSource")
    checks = json.loads(clinic.doctor("-A", "--json").stdout)["checks"]
    faults = {
        (each["subject"].removeprefix("policy lab/"), each["name"]): f"{each['measured']}; {each['cause']}"
        for each in checks
        if each["verdict"] == "fault"
    }
    expected = {
        ("abrupt", "probes"): "no preStop pause",
        ("hasty", "slo"): "slo.latency",
        ("mistyped", "scrape"): "the series of vllm; correct server.type",
        ("orphan", "target"): "correct scaleTargetRef",
        ("relabelled", "scrape"): "{namespace: namespace, pod: kubernetes_pod_name}",
        ("seldom", "interval"): "a scrape every 1m30s",
        ("sleepy", "wake"): "no wake source called absent; use one of ingress-nginx, istio, keda-http, llm-d",
        ("thin", "series"): "nv_inference_queue_duration_us is missing",
        ("unjoined", "gpus"): "{gpuNamespace: namespace, gpuPod: pod_name}",
        ("unscraped", "scrape"): "have Prometheus scrape each",
    }
    assert faults.keys() == expected.keys()
    assert {key: faults[key] for key, words in expected.items() if words not in faults[key]} == {}
    assert "policy lab/joined: 10 of 10 checks ok\n" in clinic.doctor("-A").output


def test_a_namespace_that_the_operator_does_not_watch(clinic):
    def write(container):
        clinic.home.patch("deployment", "warmline", {"spec": {"template": {"spec": {"containers": [container]}}}})

    [container] = clinic.home.get("deployment", "warmline")["spec"]["template"]["spec"]["containers"]
    write(container | {"args": [*container["args"], "--namespace=lab"]})
    try:
        for name in ("shop", "monitoring"):
            assert clinic.only_fault("operator", "-n", name) == (
                f"no operator serves namespace {name}; warmline/warmline watches only lab; "
                f"add {name} to the chart's watchNamespaces"
            )
    finally:
        write(container)


def test_a_named_prometheus_that_is_dead_is_no_pass(clinic):
    result = clinic.doctor("-n", "shop", f"--prometheus-url=http://127.0.0.1:{free_port()}")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "cannot reach Prometheus" in result.stderr


def test_a_matcher_that_selects_nothing(clinic):
    with clinic.setting("WARMLINE_PROMETHEUS_MATCHERS", '{"cluster": "eu-1"}'):
        assert "cluster='', not 'eu-1'" in clinic.only_fault("scrape")


def test_the_service_is_found_by_its_address_too(clinic):
    with clinic.setting("WARMLINE_PROMETHEUS_URL", f"http://{clinic.service['spec']['clusterIP']}:9090"):
        assert having("ok", clinic.checks()) == HEALTHY


def test_a_deployments_headers_do_not_reach_the_api_server(clinic):
    with clinic.setting("WARMLINE_PROMETHEUS_HEADERS", '{"X-Team": "vision"}'):
        clinic.front.requests.clear()
        assert having("unknown", clinic.checks()) == ["interval", "gpus"]
        assert not any("/proxy" in each.path for each in clinic.front.requests)


def test_what_a_user_may_not_see_is_unknown(clinic, tenant_user):
    checks = clinic.checks(user=tenant_user)
    assert having("unknown", checks) == ["crds", "rights", "operator", "interval", "gpus"]
    named = clinic.checks("-n", "shop", f"--prometheus-url={clinic.rig.prometheus.url}", user=tenant_user)
    assert named["interval"]["measured"] == "a scrape every 1s"

    for arguments, words in ((["-n", "lab"], "forbidden"), (["detecter", "-n", "shop"], "it has detector")):
        result = clinic.doctor(*arguments, user=tenant_user)
        assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
        assert words in result.stderr


def test_a_user_who_may_not_ask_for_the_operators_rights(clinic):
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]
    clinic.api.call("POST", f"/apis/{RBAC}/v1/clusterroles", {"metadata": {"name": "auditor"}, "rules": rules})
    clinic.api.kubectl(
        "create", "clusterrolebinding", "auditor", "--clusterrole=auditor", "--serviceaccount=lab:auditor"
    )
    user = clinic.kubeconfig("auditor", clinic.lab.account("auditor"))
    wait_for(lambda: clinic.doctor("-n", "shop", user=user).exit_code != 2, "the role")
    assert having("unknown", clinic.checks(user=user)) == ["rights", "gpus"]


def test_a_crd_older_than_the_operator(clinic):
    path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{CRD_NAME}"
    versions, old = (clinic.api.call("GET", path)["spec"]["versions"] for _ in range(2))
    del old[0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]["setAsideState"]
    clinic.api.call("PATCH", path, {"spec": {"versions": old}})
    try:
        assert "it lacks status.setAsideState;" in clinic.only_fault("crds")
    finally:
        clinic.api.call("PATCH", path, {"spec": {"versions": versions}})


def test_an_operator_whose_new_pod_cannot_start(clinic):
    labels = clinic.home.get("deployment", "warmline")["spec"]["selector"]["matchLabels"]
    clinic.home.create({"kind": "Pod", "metadata": {"name": "new", "labels": labels}, "spec": {"containers": [SERVER]}})
    state = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    state |= {"lastState": {"terminated": {"exitCode": 2, "message": "warmline: --tick: too long\n"}}}
    container = {"name": "triton", "image": "never-run", "imageID": "", "ready": False, "restartCount": 3} | state
    clinic.home.patch("pod", "new", {"status": {"containerStatuses": [container]}}, "status")
    try:
        assert "new is in CrashLoopBackOff: warmline: --tick: too long" in clinic.only_fault("operator")
    finally:
        clinic.home.delete("pod", "new")


def test_an_operator_that_has_died(clinic):
    """The last, as the operator stays dead."""
    clinic.operator.stop(grace_s=0)
    clinic.home.patch("lease", "warmline", {"spec": {"renewTime": "2026-01-01T00:00:00.000000Z"}})
    checks = clinic.checks()
    assert having("fault", checks) == ["operator"]
    assert "no pod renews the Lease warmline/warmline" in checks["operator"]["measured"]
    # What it last reported no longer counts.
    assert having("unknown", checks) == ["prometheus", "status", "gpus", "slo", "probes", "autoscalers"]
