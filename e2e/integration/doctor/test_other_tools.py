"""`init` and `doctor` beside followers and owners, on a real API server and Prometheus. No operator runs."""

import json
import time
from itertools import count

import pytest
import yaml
from typer.testing import CliRunner

from e2e.integration.doctor.stand_ins import install_stand_in_crds, owned_deployment, path_of, scalable, stand_in
from e2e.integration.site import Site
from e2e.testbed.api_server import ApiServer
from e2e.testbed.backfill import PastSeries, backfill
from e2e.testbed.cluster import CHECKOUT
from e2e.testbed.prometheus import Prometheus
from warmline.api.spec import ScaleTargetRef
from warmline.cli.main import app
from warmline.kube.cluster import Cluster
from warmline.kube.connection import load_configuration
from warmline.kube.follower import GAUGE, keeps_tolerance
from warmline.kube.installation import find_operators
from warmline.tools.policy_file import read_policy

CLASS = "serving.kserve.io/autoscalerClass"
_NUMBERS = count()


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("other-tools")) as server:
        server.kubectl("apply", "--filename", CHECKOUT / "crds")
        install_stand_in_crds(server)
        yield server


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    folder, own = tmp_path_factory.mktemp("gauge"), {"namespace": "published", "policy": "detector"}
    series = [({"cluster": "a", "pod": "old"}, 7), ({"cluster": "a", "pod": "new"}, 7), ({"cluster": "b"}, 9)]
    backfill(folder, [PastSeries(GAUGE, own | labels, [time.time() - 1], value) for labels, value in series])
    with Prometheus(folder, flags=["--query.lookback-delta=1h"]) as server:
        yield server


def site_in(api, namespace):
    api.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    return Site(api, namespace)


@pytest.fixture
def site(api):
    return site_in(api, f"shop-{next(_NUMBERS)}")


def warmline(site, *words):
    words = [*words, "-n", site.namespace, f"--kubeconfig={site.api.kubeconfig}"]
    return CliRunner().invoke(app, words, catch_exceptions=False)


def init(site, *words):
    result = warmline(site, "init", *words, "--json")
    assert result.exit_code == 0, result.output
    answer = json.loads(result.stdout)
    said = " ".join([*answer["notes"], *(step["text"] for step in answer["next_steps"])])
    return answer | {"target": answer["policy"]["spec"]["scaleTargetRef"], "said": said}


def doctor(site, *words):
    checks = json.loads(warmline(site, "doctor", *words, "--json").stdout)["checks"]
    return {each["name"]: f"{each['verdict']}: {each['measured']}; {each['cause']}" for each in checks}


def apply_init(site, *words):
    text = warmline(site, "init", *words).stdout
    site.api.kubectl("apply", "--validate=strict", "--filename=-", stdin=text)
    return list(yaml.safe_load_all(text))


def owner_check(site, target, mode="Active"):
    name = f"policy-{next(_NUMBERS)}"
    site.policy(name, scaleTargetRef=target, mode=mode)
    checks = doctor(site, name)
    site.delete("ias", name)
    return checks["owner"]


def test_kedas_query_finds_the_count_once_and_doctor_passes_what_init_prints(api, prometheus):
    site = site_in(api, "published")
    site.target("detector", replicas=2)
    flags = [f"--prometheus-url={prometheus.url}", "--prometheus-matcher=cluster=a"]
    policy, scaled = apply_init(site, "deployment/detector", "--follower=keda", *flags)
    [trigger] = scaled["spec"]["triggers"]
    assert (policy["spec"]["mode"], trigger["metadata"]["serverAddress"]) == ("Publish", prometheus.url)
    checks = doctor(site, *flags)
    assert checks["gauge"].startswith("ok: Prometheus has the published count, 7;")
    assert checks["follower"].startswith("ok: the ScaledObject detector-warmline")


def test_the_printed_hpa_replaces_the_old_one(site):
    site.target("detector", replicas=2, pod_spec={"containers": [{"name": "server", "image": "tritonserver"}]})
    site.policy("detector", mode="Publish", minWarmReplicas=2, maxReplicas=9)
    assert doctor(site)["follower"].startswith("fault: no HPA or ScaledObject")
    site.api.kubectl("autoscale", "deployment/detector", "-n", site.namespace, "--name=old", "--min=2", "--max=9")
    assert f"does not read {GAUGE}" in doctor(site)["follower"]
    assert "run init with --follower hpa" in init(site, "deployment/detector")["said"]

    _, hpa = apply_init(site, "deployment/detector", "--follower=hpa")
    # Nothing was dropped or added, so a GitOps tool sees no drift but for this default.
    kept = site.get("horizontalpodautoscaler", "old")["spec"]
    assert [rules.pop("selectPolicy") for rules in kept["behavior"].values()] == ["Max", "Max"]
    assert kept == hpa["spec"]
    checks = doctor(site)
    # Only an operator tells of other writers, and none runs here.
    assert [checks[name].partition(":")[0] for name in ("follower", "autoscalers")] == ["ok", "unknown"]

    hpa["spec"]["behavior"]["scaleUp"]["tolerance"] = "0"
    site.api.kubectl("apply", "--validate=strict", "--filename=-", stdin=json.dumps(hpa))
    assert "tolerance" not in site.get("horizontalpodautoscaler", "old")["spec"]["behavior"]["scaleUp"]


def test_tolerance_is_set_where_the_gate_is_on_unless_keda_does_not_know_it(tmp_path):
    target = ScaleTargetRef(kind="Deployment", name="detector")
    with ApiServer(tmp_path, server_flags=["--feature-gates=HPAConfigurableTolerance=true"]) as api:
        (site := site_in(api, "gated")).target("detector")
        behavior = init(site, "deployment/detector", "--follower=hpa")["follower"]["spec"]["behavior"]
        assert [rules["tolerance"] for rules in behavior.values()] == ["0", "0"]
        assert site.get("horizontalpodautoscaler")["items"] == []
        transport = Cluster(load_configuration(api.kubeconfig, None)).transport
        assert not keeps_tolerance(transport, "gated", target, through_keda=True)


def test_backtest_reads_the_policy_from_beside_its_follower(site, tmp_path):
    site.target("detector")
    (file := tmp_path / "policy.yaml").write_text(warmline(site, "init", "detector", "--follower=keda").stdout)
    assert read_policy(file, None).spec.mode == "Publish"


def test_only_keda_may_follow_to_zero(site):
    site.target("detector")
    cron = {"timezone": "UTC", "start": "0 8 * * *", "end": "0 18 * * *", "desiredReplicas": "2"}
    spec = {"scaleTargetRef": {"name": "detector"}, "triggers": [{"type": "cron", "metadata": cron}]}
    stand_in(site, "ScaledObject", "old", spec)
    refused = warmline(site, "init", "deployment/detector", "--follower=hpa")
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert "a plain HPA cannot scale up from zero" in refused.stderr
    answer = init(site, "deployment/detector", "--follower=keda", "--prometheus-matcher=cluster=a")
    assert (answer["follower"]["metadata"]["name"], answer["follower"]["spec"]["minReplicaCount"]) == ("old", 0)
    assert 'cluster="a"' in answer["follower"]["spec"]["triggers"][0]["metadata"]["query"]
    assert "serverAddress is a guess" in answer["said"]

    site.policy("detector", minWarmReplicas=0, wake={"service": "front"})
    answer = init(site, "deployment/detector", "--follower=keda")
    assert answer["policy"]["spec"]["wake"] == {"service": "front"}
    assert [answer["follower"]["spec"][each] for each in ("minReplicaCount", "maxReplicaCount")] == [0, 3]


def test_an_inference_service_needs_the_external_class(site):
    owned_deployment(site, "chat-predictor", stand_in(site, "InferenceService", "chat", {"predictor": {}}))
    site.api.kubectl("autoscale", "deployment/chat-predictor", "-n", site.namespace, "--max=9")
    answer = init(site, "isvc/chat")
    assert answer["policy"] == init(site, "deployment/chat-predictor")["policy"]
    assert f"{CLASS}: external" in answer["said"]
    assert "Delete the HPA" not in answer["said"]
    assert owner_check(site, answer["target"]).startswith("fault: the InferenceService chat runs its own autoscaler")
    assert owner_check(site, answer["target"], "Shadow").startswith("ok:")
    for value, verdict in (("none", "fault"), ("external", "ok")):
        site.api.call("PATCH", path_of(site, "InferenceService", "chat"), {"metadata": {"annotations": {CLASS: value}}})
        assert owner_check(site, answer["target"], "Publish").startswith(verdict)

    site.policy(
        "owner", scaleTargetRef={"apiVersion": "serving.kserve.io/v1beta1", "kind": "InferenceService", "name": "chat"}
    )
    checks = doctor(site, "owner")
    assert "set scaleTargetRef to {apiVersion: apps/v1, kind: Deployment, name: chat-predictor}" in checks["owner"]
    assert checks["target"].startswith("unknown: not checked until the fault in owner")


def test_an_llm_inference_services_workloads_come_from_its_status(site):
    made = {"primary": {"kind": "LeaderWorkerSet", "name": "c-1f"}, "prefill": {"kind": "Deployment", "name": "c-2e"}}
    owner = stand_in(site, "LLMInferenceService", "chat", {"prefill": {"replicas": 2}}, {"workloads": made})
    scalable(site, "LeaderWorkerSet", "c-1f", owner)
    owned_deployment(site, "c-2e", owner)
    main, prefill = init(site, "llmisvc/chat"), init(site, "deployment/c-2e")
    assert (main["target"]["kind"], main["target"]["name"]) == ("LeaderWorkerSet", "c-1f")
    assert "run init on deployment/c-2e" in main["said"]
    assert owner_check(site, main["target"]).startswith("ok:")
    setting = "leave out both spec.prefill.replicas and spec.prefill.scaling"
    assert setting in prefill["said"]
    assert owner_check(site, prefill["target"]).endswith(setting)


@pytest.mark.parametrize(
    ("spec", "verdict"), [({"replicas": 1}, "fault"), ({"scale": {"enabled": True}}, "fault"), ({}, "ok")]
)
def test_a_nim_service_must_have_neither_a_count_nor_an_hpa(site, spec, verdict):
    owned_deployment(site, "chat", stand_in(site, "NIMService", "chat", spec))
    answer = init(site, "nimservice/chat")
    assert ("leave out spec.replicas" in answer["said"]) == (verdict == "fault")
    assert owner_check(site, answer["target"]).startswith(verdict)


def test_a_disaggregated_set_is_scaled_through_a_roles_scaler(site):
    roles = [{"name": "decode", "scaling": {"mode": "External"}}, {"name": "prefill"}]
    owner = stand_in(site, "DisaggregatedSet", "chat", {"roles": roles})
    scalable(site, "DisaggregatedSetRoleScaler", "chat-decode", owner)
    answer = init(site, "disaggregatedset/chat")
    assert (answer["target"]["name"], answer["gpus_per_replica"]) == ("chat-decode", 2)
    assert answer["policy"]["spec"]["server"] == {"type": "vllm", "model": "chat"}
    assert "resource: disaggregatedsetrolescalers} to the chart's rbac.extraScaleTargets" in answer["said"]
    assert owner_check(site, answer["target"]).startswith("ok:")
    setting = "give the role prefill scaling.mode: External"
    assert owner_check(site, answer["target"] | {"name": "chat-prefill"}).endswith(setting)
    assert (
        setting in warmline(site, "init", "DisaggregatedSetRoleScaler.v1.disaggregatedset.x-k8s.io/chat-prefill").stderr
    )


def test_dynamos_deployment_leads_to_its_adapter(site):
    services = {"Frontend": {"componentType": "frontend"}, "Worker": {"scalingAdapter": {"enabled": True}}}
    owner = stand_in(site, "DynamoGraphDeployment", "chat", {"services": services})
    scalable(site, "DynamoGraphDeploymentScalingAdapter", "chat-worker", owner)
    labels = {"nvidia.com/dynamo-graph-deployment-name": "chat", "nvidia.com/dynamo-component": "Worker"}
    owned_deployment(site, "pods", owner | {"kind": "DynamoComponentDeployment"}, labels)
    target = init(site, "dgd/chat")["target"]
    assert init(site, "deployment/pods")["target"] == target
    assert (target["kind"], target["name"]) == ("DynamoGraphDeploymentScalingAdapter", "chat-worker")
    assert owner_check(site, target).startswith("ok:")
    assert "is scaled through" in owner_check(site, {"kind": "Deployment", "name": "pods"}, "Shadow")


def test_an_unknown_owner_is_named_and_an_unknown_kind_is_read_from_its_pod(site):
    scalable(site, "Widget", "chat")
    answer = init(site, "Widget.v1.example.com/chat")
    assert answer["policy"]["spec"]["server"]["type"] == "vllm"
    assert answer["next_steps"][0]["commands"][0].startswith("warmline backtest Widget.v1.example.com/chat ")
    owned_deployment(site, "detector", site.api.call("GET", path_of(site, "Widget", "chat")))
    answer = init(site, "deployment/detector")
    assert "It belongs to the Widget chat" in answer["said"]
    assert owner_check(site, answer["target"]).startswith("unknown: the Widget chat owns the target")


def test_the_activators_deployment_is_not_taken_for_the_operator(site):
    site.target("warmline-activator")
    labels = {"app.kubernetes.io/name": "warmline", "app.kubernetes.io/component": "activator"}
    site.patch("deployment", "warmline-activator", {"metadata": {"labels": labels}})
    assert find_operators(Cluster(load_configuration(site.api.kubeconfig, None)).transport, []) == ([], True)
