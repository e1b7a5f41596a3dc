"""`warmline init` against a real API server and Prometheus. The counters are simulated, and KEDA is only its CRD."""

import json
import os
import shlex
import signal
import subprocess
import sys
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from e2e.integration.fleet_stories import END_S, A, B, language_models, like
from e2e.integration.site import Site
from e2e.testbed.api_server import ApiServer
from e2e.testbed.backfill import PastSeries, backfill
from e2e.testbed.cluster import CHECKOUT
from e2e.testbed.process import free_port, run
from e2e.testbed.prometheus import Prometheus
from e2e.testbed.served import counters, line
from e2e.testbed.tools import tool
from e2e.testbed.wait import wait_for
from warmline.cli.main import app

ODD_NAME = 'a"\nkind: Secret\u2028#'
# One request at a time, of 100 ms, at half of capacity: by Pollaczek and Khinchine it waits 50 ms on average.
QUEUE = like(rate=5, batch_s=line(0, 0.1), max_batch=1)
STEPS = {"resize": 0.02, "detect": 0.07}
TRITON = {"name": "server", "image": "nvcr.io/nvidia/tritonserver:25.01-py3", "args": ["--load-model=resnet"]}
KEDA_CRD = {
    "metadata": {"name": "scaledobjects.keda.sh"},
    "spec": {
        "group": "keda.sh",
        "scope": "Namespaced",
        "names": {"kind": "ScaledObject", "plural": "scaledobjects"},
        "versions": [
            {
                "name": "v1alpha1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
    },
}


def past(namespace, name, pod, seed=0, end_s=END_S):
    return list(counters(namespace, name, pod, origin_s=end_s - 1800, length_s=1800, seed=seed))


def ensemble():
    """As Triton counts one: no batches or waits of its own, and its steps' compute over again."""
    steps = [like(rate=2, batch_s=line(0, time_s), max_batch=1, model=name) for name, time_s in STEPS.items()]
    first, second = (past("ensemble", A, step) for step in steps)
    for one, other in zip(first, second, strict=True):
        values = np.add(one.values, other.values) if "duration" in one.name else one.values
        yield one._replace(labels=one.labels | {"model": "pipeline"}, values=values * ("queue" not in one.name))
    yield from chain(first, second, past("ensemble", A, like(rate=5, model="unrelated")))


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    directory = tmp_path_factory.mktemp("init")
    plain = past("plain", A, QUEUE)
    summary = PastSeries(
        "nv_inference_request_summary_us", plain[0].labels | {"quantile": "0.99"}, plain[0].times_s, 430_000
    )
    several = [*past("several", A, QUEUE), *past("several", A, like(rate=1, model=ODD_NAME))]
    others = [*past("plain", B, QUEUE, 1), *past("unnamed", A, QUEUE, end_s=END_S - 3600)]
    backfill(directory, chain(plain, [summary], others, several, ensemble(), language_models()))
    with Prometheus(directory) as server:
        yield server


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """Its own, since these tests install CRDs, and look for Prometheus among all Services."""
    with ApiServer(tmp_path_factory.mktemp("init-api")) as server:
        server.kubectl("apply", "--filename", CHECKOUT / "crds")
        server.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", KEDA_CRD)
        server.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield server


@pytest.fixture(autouse=True)
def _kubeconfig(api, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(api.kubeconfig))


def deploy(api, namespace, container=TRITON, replicas=2):
    api.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    site = Site(api, namespace)
    site.target("detector", replicas=replicas, pod_spec={"containers": [container]})
    return site


def init(namespace, *flags, prometheus=None):
    address = [f"--prometheus-url={prometheus.url}"] if prometheus else []
    words = ["init", "deployment/detector", "-n", namespace, "--since=3h", *address, *flags]
    return CliRunner().invoke(app, words, catch_exceptions=False)


def found(namespace, *flags, prometheus=None):
    result = init(namespace, "--json", *flags, prometheus=prometheus)
    assert result.exit_code == 0, result.output
    answer = json.loads(result.stdout)
    guesses = {each["field"] for each in answer["sources"] if each["is_guess"]}
    return answer | {"spec": answer["policy"]["spec"], "guesses": guesses}


def applied(api, result):
    """What the API server makes of the text."""
    assert result.exit_code == 0, result.output
    words = ("apply", "--dry-run=server", "--validate=strict", "--output=json", "--filename=-")
    return json.loads(api.kubectl(*words, stdin=result.stdout).stdout)


def hpa(site, name, target, **metadata):
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": target}}
    body = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": name, **metadata}}
    site.create(body | {"spec": spec | {"minReplicas": 3, "maxReplicas": 17}})


def test_it_finds_each_value_changes_nothing_and_its_steps_run(api, prometheus):
    site = deploy(api, "plain", TRITON | {"resources": {"limits": {"nvidia.com/gpu": 2}}})
    hpa(site, "another", "detector-v2")
    hpa(site, "old", "detector")
    for pod in site.get("pod")["items"]:
        ready_s = datetime.fromisoformat(pod["metadata"]["creationTimestamp"]).timestamp() + 250
        ready = {"type": "Ready", "status": "True"}
        ready["lastTransitionTime"] = datetime.fromtimestamp(ready_s, UTC).isoformat()
        site.patch("pod", pod["metadata"]["name"], {"status": {"conditions": [ready]}}, "status")
    before = api.kubectl("get", "deploy,hpa,pods,ias", "-n", "plain", "--output=json").stdout

    answer, result = found("plain", prometheus=prometheus), init("plain", prometheus=prometheus)
    assert answer["spec"] == {
        "mode": "Shadow",
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "detector"},
        "server": {"type": "triton", "model": "detector"},
        "slo": {"latency": "800ms", "percentile": 99},
        "minWarmReplicas": 3,
        "maxReplicas": 17,
        "coldStart": {"initial": "4m10s"},
    }
    (latency,) = answer["latencies"]
    assert (latency["mean_s"], latency["tail_s"]) == pytest.approx((0.15, 0.43), rel=0.05)
    assert (answer["gpus_per_replica"], answer["guesses"], answer["notes"]) == (2, {"slo.latency"}, [])
    assert yaml.safe_load(result.stdout) == answer["policy"]
    assert "Add --prometheus-url as" in answer["next_steps"][0]["text"]
    assert "A GUESS. Now p99 is about 430ms" in result.stdout
    assert result.stderr == "Check these values, which are guesses: slo.latency 800ms\n"
    assert api.kubectl("get", "deploy,hpa,pods,ias", "-n", "plain", "--output=json").stdout == before

    strict = found("plain", "--slo=200ms", prometheus=prometheus)
    assert (strict["spec"]["slo"]["latency"], strict["guesses"]) == ("200ms", set())
    assert "is missed today" in strict["notes"][0]

    api.kubectl("apply", "--validate=strict", "--filename=-", stdin=result.stdout)
    for step in answer["next_steps"][-2:]:
        api.kubectl(*shlex.split(*step["commands"])[1:])
    assert site.get("ias", "detector")["spec"]["mode"] == "Active"
    assert [each["metadata"]["name"] for each in site.get("horizontalpodautoscaler")["items"]] == ["another"]
    assert "already has the policy detector" in init("plain", prometheus=prometheus).stderr


def test_of_several_models_the_busiest_is_a_guess_and_any_name_stays_text(api, prometheus):
    deploy(api, "several")
    answer = found("several", prometheus=prometheus)
    assert (answer["spec"]["server"]["model"], answer["other_models"]) == ("detector", [ODD_NAME])
    assert answer["guesses"] == {"server.model", "slo.latency", "minWarmReplicas", "maxReplicas"}
    # Three times the mean of 150 ms, rounded up.
    assert answer["spec"]["slo"]["latency"] == "500ms"
    assert applied(api, init("several", prometheus=prometheus))["kind"] == "InferenceAutoscaler"
    named = applied(api, init("several", f"--model={ODD_NAME}", prometheus=prometheus))
    assert named["spec"]["server"]["model"] == ODD_NAME
    misspelt = init("several", "--model=detecter", prometheus=prometheus)
    assert (misspelt.exit_code, misspelt.stdout, "they report" in misspelt.stderr) == (2, "", True)


def test_an_ensemble_is_told_from_its_steps(api, prometheus):
    deploy(api, "ensemble")
    server = applied(api, init("ensemble", prometheus=prometheus))["spec"]["server"]
    assert (server["model"], set(server["steps"])) == ("pipeline", set(STEPS))


@pytest.mark.parametrize("kind", ["vllm", "tensorrt-llm"])
def test_a_language_model_gets_objectives_on_tokens(api, prometheus, kind):
    deploy(api, kind)
    spec = applied(api, init(kind, prometheus=prometheus))["spec"]
    assert (spec["server"]["type"], spec["server"]["model"]) == (kind, "chat")
    assert {"timeToFirstToken", "timePerOutputToken"} <= spec["slo"].keys() - {"latency"}
    wished = found(kind, "--ttft=2s", "--percentile=95", prometheus=prometheus)
    assert wished["spec"]["slo"] == {"timeToFirstToken": "2s", "percentile": 95}
    assert "warmline backtest" in str(wished["next_steps"])


def test_keda_s_bounds_and_schedule_are_carried_over_and_its_reset_is_disarmed(api):
    site, path = deploy(api, "keda"), "/apis/keda.sh/v1alpha1/namespaces/keda/scaledobjects"
    cron = {"timezone": "Europe/Berlin", "start": "0 8 * * 1-5", "end": "0 18 * * 1-5", "desiredReplicas": "5"}
    spec = {
        "scaleTargetRef": {"name": "detector"},
        "maxReplicaCount": 12,
        "fallback": {"replicas": 6},
        "advanced": {"restoreToOriginalReplicaCount": True},
        "triggers": [{"type": "cron", "metadata": cron}],
    }
    head = {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject"}
    made = api.call("POST", path, head | {"metadata": {"name": "rate"}, "spec": spec})
    hpa(site, "keda-hpa-rate", "detector", ownerReferences=[head | {"name": "rate", "uid": made["metadata"]["uid"]}])
    answer = found("keda")
    assert [answer["spec"][name] for name in ("minWarmReplicas", "maxReplicas", "fallbackReplicas")] == [0, 12, 6]
    assert [each["kind"] for each in answer["autoscalers"]] == ["ScaledObject"]
    assert applied(api, init("keda"))["spec"]["schedules"] == [
        {"cron": "0 8 * * 1-5", "timeZone": "Europe/Berlin", "duration": "10h", "minWarmReplicas": 5}
    ]
    api.call("PATCH", f"{path}/rate", {"spec": {"maxReplicaCount": None}})
    assert "maxReplicas" in found("keda")["guesses"] - answer["guesses"]
    disarm, delete = (shlex.split(command)[1:] for command in answer["next_steps"][-1]["commands"])
    api.kubectl(*disarm)
    assert api.call("GET", f"{path}/rate")["spec"]["advanced"] == {"restoreToOriginalReplicaCount": False}
    api.kubectl(*delete)
    assert api.call("GET", path)["items"] == []


@pytest.mark.parametrize("is_recorded", [True, False])
def test_replicas_in_kubectl_s_record_drop_the_count_and_are_warned_of(api, is_recorded):
    site = deploy(api, f"applied-{is_recorded}".lower(), replicas=4)
    live = site.get("deployment", "detector")
    without = live | {"metadata": {"name": "detector", "namespace": site.namespace}, "status": {}}
    without["spec"] = {name: live["spec"][name] for name in ("selector", "template")}
    first = without | {"spec": without["spec"] | {"replicas": 4}} if is_recorded else without
    api.kubectl("apply", "--filename=-", stdin=json.dumps(first))
    is_warned = "set-last-applied" in init(site.namespace).stdout
    api.kubectl("apply", "--filename=-", stdin=json.dumps(without))
    assert (is_warned, site.replicas("detector")) == ((True, 1) if is_recorded else (False, 4))


def test_what_is_missing_costs_only_its_own_part(api, prometheus, tmp_path):
    site = deploy(api, "bare")
    hpa(site, "old", "detector")
    dead = f"--prometheus-url=http://127.0.0.1:{free_port()}"
    for flags, why in (((), "found no Prometheus"), ((dead,), "cannot reach Prometheus")):
        result = init("bare", *flags)
        assert (applied(api, result)["spec"]["server"]["model"], why in result.stderr) == ("resnet", True)
    assert "has no series of a known server" in found("bare", prometheus=prometheus)["notes"][0]

    site.create({"kind": "ServiceAccount", "metadata": {"name": "guest"}})
    guest = f"--kubeconfig={api.write_kubeconfig(tmp_path / 'guest', api.token('bare', 'guest'))}"
    for words in (("bare", guest), ("absent",), ("bare", "--ttft=1s"), ("bare", f"--kubeconfig={tmp_path / 'none'}")):
        refused = init(*words)
        assert (refused.exit_code, refused.stdout, refused.stderr.count("\n")) == (2, "", 1), refused.output
    api.kubectl("create", "role", "scale", "-n", "bare", "--verb=get", "--resource=deployments/scale")
    api.kubectl("create", "rolebinding", "scale", "-n", "bare", "--role=scale", "--serviceaccount=bare:guest")
    wait_for(lambda: init("bare", guest).exit_code == 0, "the role to count", timeout_s=30)
    answer = found("bare", guest)
    assert (answer["gpus_per_replica"], answer["cold_start_s"], answer["autoscalers"]) == (None, None, [])
    assert answer["guesses"] == {"server.type", "slo.latency", "minWarmReplicas", "maxReplicas"}
    assert "HorizontalPodAutoscalers" in " ".join(answer["notes"])


def test_the_real_kubectl_runs_and_completes_the_plugin(api):
    def kubectl(*words):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        return run([tool("kubectl"), *words], env=os.environ | {"PATH": path}, check=False)

    deploy(api, "plugin")
    policy = yaml.safe_load(kubectl("warmline", "init", "deploy/detector", "-n", "plugin").stdout)
    assert policy["metadata"] == {"name": "detector", "namespace": "plugin"}
    wrong = kubectl("warmline", "init", "--no-such-flag")
    assert (wrong.returncode, wrong.stderr.startswith("Usage: kubectl warmline init ")) == (2, True)
    assert kubectl("__complete", "warmline", "validate", "f").stdout.split() == ["fleet", ":0"]


def test_every_inference_workload_gets_a_policy_and_status_shows_them(api, prometheus):
    def warmline(*words):
        return CliRunner().invoke(app, words, catch_exceptions=False)

    site = deploy(api, "fleet")
    site.target("kept", pod_spec={"containers": [TRITON]})
    site.policy("old", target="kept")
    site.target("chat", kind="StatefulSet", pod_spec={"containers": [{"name": "server", "image": "vllm/vllm-openai"}]})
    site.target("old", pod_spec={"containers": [TRITON]})
    site.target("web")
    gpu = {"name": "job", "image": "own", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    site.target("trainer", pod_spec={"containers": [gpu]})
    # Only its metrics show what this one is, and they ended an hour ago.
    deploy(api, "unnamed", {"name": "server", "image": "own"})
    flags = ("--since=3h", f"--prometheus-url={prometheus.url}")

    result = warmline("init", "-n", "fleet", *flags)
    for said in ("kept in fleet: it already has the policy old", "trainer in fleet: it has GPUs", "1 workload with no"):
        assert said in result.stderr
    assert "old in fleet: the policy old is for deployment/kept" in result.stderr
    api.kubectl("apply", "--validate=strict", "--filename=-", stdin=result.stdout)
    shown = json.loads(warmline("status", "-n", "fleet", "--json").stdout)["policies"]
    assert {each["name"]: each["mode"] for each in shown} == {"chat": "Shadow", "detector": "Shadow", "old": "Active"}
    assert "fleet/chat " in warmline("status", "-A").stdout

    everywhere = json.loads(warmline("init", "-A", "--json", *flags).stdout)
    proposed = {each["policy"]["metadata"]["namespace"]: each["policy"]["spec"] for each in everywhere["policies"]}
    assert ("fleet" in proposed, proposed["unnamed"]["server"]["type"]) == (False, "triton")
    for command in ("init", "status", "doctor"):
        mistyped = warmline(command, "-n", "flete")
        assert (mistyped.exit_code, "has no namespace flete" in mistyped.stderr) == (2, True)


def test_ctrl_c_ends_a_watch_of_the_status_cleanly():
    # A test run in the background has SIGINT ignored, which a child would inherit.
    program = ("env", "--default-signal=INT", Path(sys.executable).with_name("warmline"))
    command = [*program, "status", "-A", "--watch", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watch:
        first = watch.stdout.readline()
        watch.send_signal(signal.SIGINT)
        assert (watch.communicate(timeout=30)[1], watch.returncode) == ("", 0)
    assert "totals" in json.loads(first)
