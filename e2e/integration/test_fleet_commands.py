"""`warmline validate fleet` and `warmline profile --since`, against a real Prometheus that holds known fleets."""

import json
from datetime import UTC, datetime
from itertools import chain

import pytest
from typer.testing import CliRunner

from benchmarks import fleet_checks
from e2e.integration.fleet_stories import END_S, A, B, C, D, everything, like
from e2e.integration.site import Site
from e2e.testbed.backfill import backfill
from e2e.testbed.process import free_port
from e2e.testbed.prometheus import Prometheus
from e2e.testbed.served import counters
from warmline.cli.main import app

UNTIL = datetime.fromtimestamp(END_S, UTC).isoformat()
WHOLE = "deployment/detector"
RANDOM_FLEETS = range(6)
TRUTH = {"format_version": 1, "kind": "batch", "source": "the stories", "alpha_s": 0.003125, "beta_s": 0.05}


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fleets")
    # These run on into the future, so that they are there whenever the tests get to them.
    present = (
        counters("present", f"detector-{index}", like(rate=2), origin_s=END_S - 900, length_s=7200, seed=index)
        for index in (0, 1, 7)
    )
    sound = (fleet_checks.series_of(seed, 1.0, END_S) for seed in RANDOM_FLEETS)
    backfill(directory, chain(everything(), *present, *sound))
    with Prometheus(directory) as server:
        yield server


@pytest.fixture(autouse=True)
def _no_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))


@pytest.fixture
def truth(tmp_path):
    (tmp_path / "truth.json").write_text(json.dumps(TRUTH | {"batching": {"max_batch_size": 16}}))
    return f"--profile={tmp_path / 'truth.json'}"


def warmline(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def validate(prometheus):
    return lambda namespace, *flags: warmline(
        "validate", "fleet", WHOLE, "-n", namespace, "--prometheus-url", prometheus.url, "--until", UNTIL, *flags
    )


@pytest.fixture
def profile(prometheus):
    return lambda namespace, *flags: warmline(
        "profile", WHOLE, "-n", namespace, "--prometheus-url", prometheus.url, "--since=3h", "--json", *flags
    )


def having(result, verdict):
    checks = json.loads(result.stdout)["checks"]
    return {(check["name"], check["subject"]): check for check in checks if check["verdict"] == verdict}


def each_of(name, *pods):
    return {(name, pod) for pod in pods}


@pytest.mark.parametrize(
    ("namespace", "faults"),
    [
        *((sound, set()) for sound in ("sound", "few", "delayed", "joined", "restarted", "all-slow", "no-stages")),
        ("pair", {("siblings", A)}),
        ("slow-lately", {("siblings", A)}),
        ("saturated", {("siblings", A), ("queueing", A), ("delivery", WHOLE)}),
        ("most-slow", {("delivery", WHOLE)}),
        # Neither the pod with little to do is slow, nor the one whose large batches fill its GPU.
        *((uneven, {("balance", WHOLE)}) for uneven in ("uneven", "uneven-knee", "passed-over")),
        ("overloaded", each_of("queueing", A, B)),
        ("copying", each_of("input_output", A, B)),
        ("failing", {("failures", A)}),
        ("hung", {("replicas", A), ("delivery", WHOLE)}),
        ("slow", {("siblings", A), ("throttling", A)}),
        ("gpus", {("siblings", A), ("throttling", A), ("slowest_gpu", B), ("gpu_errors", C)}),
        ("vllm", {("siblings", A)}),
        ("tensorrt-llm", {("siblings", A)}),
    ],
)
def test_each_fault_is_named_and_nothing_else(validate, namespace, faults):
    result = validate(namespace, "--json")
    found = having(result, "fault")
    assert (set(found), result.exit_code) == (faults, int(bool(faults)))
    assert all(check["cause"] for check in found.values())


@pytest.mark.parametrize(
    ("namespace", "faults"),
    [
        ("sound", set()),
        ("all-slow", {*each_of("throughput", A, B, C), ("delivery", WHOLE)}),
        ("light-and-slow", {("throughput", A), ("balance", WHOLE)}),
        ("unbatched", each_of("batch", A, B)),
    ],
)
def test_a_profile_shows_what_siblings_cannot(validate, truth, namespace, faults):
    assert set(having(validate(namespace, truth, "--json"), "fault")) == faults


@pytest.mark.parametrize("seed", RANDOM_FLEETS)
def test_sound_fleets_of_any_shape_pass(prometheus, tmp_path, seed):
    verdicts = {check["verdict"] for check in fleet_checks.validate(prometheus.url, seed, 1.0, END_S, tmp_path)}
    assert "ok" in verdicts
    assert "fault" not in verdicts


def test_the_figures_are_the_true_ones(validate, truth):
    result = validate("gpus", truth, "--json")
    answer = json.loads(result.stdout)
    slow, sound = answer["replicas"][0], answer["replicas"][3]
    assert [slow["speed_vs_profile"], slow["speed_vs_siblings"]] == pytest.approx([1 / 1.6] * 2, rel=0.03)
    assert (sound["name"], sound["engine_activity"], sound["failed_share"]) == (D, 0.9, 0)
    # A busy server's batch b is what arrives while one runs: b = 60 x (3.125 ms x b + 50 ms).
    assert [sound["items_per_s"], sound["mean_batch"]] == pytest.approx([60, 3 / (1 - 0.1875)], rel=0.04)
    assert sound["input_s"] / sound["compute_s"] == pytest.approx(5 / 93, rel=0.01)
    assert answer["expected_max_items_per_s"] == 4 * 160
    assert answer["max_items_per_s"] == pytest.approx(160 * (3 + 1 / 1.6), rel=0.02)
    assert "GPU 1" in having(result, "fault")["throughput", A]["cause"]
    assert ("throttling", "3 replicas") in having(result, "ok")


def test_what_is_missing_is_unknown(validate):
    result = validate("no-stages", "--json")
    missing = {"throughput", "input_output", "failures", "throttling", "slowest_gpu"}
    assert {name for name, _ in having(result, "unknown")} == missing
    replica = json.loads(result.stdout)["replicas"][0]
    assert [replica[key] for key in ("input_s", "failed_share", "engine_activity", "speed_vs_profile")] == [None] * 4


def test_an_idle_fleet_is_no_pass(validate):
    result = validate("idle")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (2, "Verdict: unknown, as nothing could be checked")


@pytest.mark.parametrize(
    ("namespace", "check"),
    [("joined", ("delivery", WHOLE)), ("restarted", ("replicas", A)), ("delayed", ("queueing", "2 replicas"))],
)
def test_a_pass_with_a_doubt_is_conditional(validate, namespace, check):
    assert set(having(validate(namespace, "--json"), "conditional")) == {check}


def test_the_measured_profile_leaves_out_the_slow_pod_and_validates_a_fleet(validate, tmp_path):
    path = tmp_path / "measured.json"
    assert validate("sick", "--since=1h", "--save-profile", path).exit_code == 1
    saved = json.loads(path.read_text())
    assert [saved["alpha_s"], saved["beta_s"]] == pytest.approx([0.003125, 0.05], rel=0.05)
    assert [validate(namespace, "--profile", path).exit_code for namespace in ("sound", "all-slow")] == [0, 1]
    unsaved = validate("few", "--since=4m", "--save-profile", tmp_path / "none.json")
    assert (unsaved.exit_code, "nothing was written" in unsaved.stderr, "Verdict" in unsaved.stdout) == (2, True, True)
    assert not (tmp_path / "none.json").exists()


@pytest.mark.parametrize(("namespace", "slowdown"), [("most-slow", 1), ("all-slow", 1.6)])
def test_pods_that_fail_the_profile_are_saved_only_if_all_do(validate, truth, tmp_path, namespace, slowdown):
    assert validate(namespace, truth, "--save-profile", tmp_path / "measured.json").exit_code == 1
    (point,) = json.loads((tmp_path / "measured.json").read_text())["table"]
    assert point["latency_s"] == pytest.approx(slowdown * (0.003125 * point["batch_size"] + 0.05), rel=0.05)


@pytest.mark.parametrize(
    ("namespace", "flags", "said"),
    [
        ("two-models", [], 'give --model, one of: detector, other"\\'),
        ("sound", ["--model=nope"], "they report: detector"),
        ("nowhere", [], "has no series of a known server"),
        ("gone", [], "give --until"),
        ("sound", ["--pod-label=pod_name"], "--pod-label"),
        ("sound", ["--since=7h"], "--since: must be from 10s to 6h"),
        ("sound", ["--since=10"], "is not a duration"),
        ("sound", ["--until=yesterday"], "--until: give a time"),
        ("sound", ["--until=2999-01-01T00:00Z"], "in the future"),
        ("sound", ["--max-slowdown=nan"], "--max-slowdown"),
        ("Not/Valid", [], "--namespace"),
        ("sound", ["--context=typo"], "no cluster to connect to"),
        ("sound", ["--step=detector"], "is the model that clients call"),
        ("vllm", ["--step=a"], "--step is for ensembles"),
        ("vllm", ["--save-profile=/dev/null"], "these pods run vllm"),
        ("sound", ["--prometheus-service=a/b:1"], "not both"),
    ],
)
def test_what_cannot_be_done_is_one_line(validate, namespace, flags, said):
    result = validate(namespace, *flags)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert said in result.stderr


def test_a_language_model_s_tokens_are_not_called_items(validate):
    replica = json.loads(validate("vllm", "--json").stdout)["replicas"][0]
    assert (replica["items_per_s"], replica["tokens_per_s"] > 0) == (None, True)


def test_a_model_s_name_stays_text(validate):
    assert json.loads(validate("two-models", '--model=other"\\', "--json").stdout)["model"] == 'other"\\'


@pytest.mark.parametrize(
    ("namespace", "batching", "note"),
    [
        ("day", (None, None), "limit was never reached"),
        ("instances", (None, 2), "2 instances"),
        ("full", (16, None), "limit seems to be 16"),
        ("sick", (None, None), f"slower than their siblings: {A}."),
        ("slow-spell", (None, None), "another speed"),
        ("rollout", (None, None), "1 pod of other rollouts"),
    ],
)
def test_history_gives_the_true_line(profile, namespace, batching, note):
    found = json.loads(profile(namespace).stdout)
    assert found["alpha_s"] == pytest.approx(0.003125, rel=0.06)
    assert found["beta_s"] == pytest.approx(0.05, rel=0.02)
    assert (found["batching"]["max_batch_size"], found["batching"]["instances"]) == batching
    assert note in " ".join(found["notes"])
    light, heavy = (each["stages"] for each in found["breakdowns"])
    assert light["queue_s"] < heavy["queue_s"]
    assert [light["output_s"] / light["compute_s"], light["rest_s"]] == pytest.approx([2 / 93, 0.0005], rel=0.01)


def test_a_long_tail_errs_on_the_slow_side(profile):
    for point in json.loads(profile("long-tail").stdout)["table"]:
        assert 0.95 < point["latency_s"] / (0.003125 * point["batch_size"] + 0.05) < 1.15


def test_the_waits_of_a_long_tail_do_not_pass_for_a_batch_limit(profile):
    assert json.loads(profile("light").stdout)["batching"]["max_batch_size"] is None


@pytest.mark.parametrize(("namespace", "since"), [("steady", "3h"), ("week", "7d")])
def test_one_load_gives_no_slope_and_says_so(profile, namespace, since):
    found = json.loads(profile(namespace, f"--since={since}").stdout)
    (point,) = found["table"]
    assert point["latency_s"] == pytest.approx(0.003125 * point["batch_size"] + 0.05, rel=0.01)
    assert found["uses_table"]
    assert "too narrow a range" in found["notes"][0]


@pytest.mark.parametrize(("namespace", "said"), [("idle", "ran 0 batches"), ("vllm", "these pods run vllm")])
def test_history_that_gives_no_profile(profile, namespace, said):
    result = profile(namespace)
    assert (result.exit_code, said in result.stderr) == (2, True)


@pytest.fixture(scope="module")
def site(api_server):
    """Two pods that are scraped, one that is not and one that crashes, of five. detector-7 is not the workload's."""
    site = Site(api_server, "present")
    api_server.call("POST", "/api/v1/namespaces", {"metadata": {"name": "present"}})
    site.target("detector", replicas=4)
    site.patch("deployment", "detector", {"spec": {"replicas": 5}})
    long_ago = datetime.fromtimestamp(END_S - 900, UTC).isoformat()
    for index, is_ready in enumerate(("True", "True", "True", "False")):
        container = {"name": "server", "image": "never-run", "imageID": "", "ready": False, "restartCount": 2}
        status = {"conditions": [{"type": "Ready", "status": is_ready, "lastTransitionTime": long_ago}]}
        site.patch("pod", f"detector-{index}", {"status": status | {"containerStatuses": [container]}}, "status")
    return site


def test_the_cluster_says_which_pods_there_should_be(site, prometheus, monkeypatch, tmp_path):
    (own := tmp_path / "kubeconfig").write_bytes(site.api.kubeconfig.read_bytes())
    site.api.kubectl("config", "set-context", "--current", "--namespace=present", f"--kubeconfig={own}")
    monkeypatch.setenv("KUBECONFIG", str(own))
    result = warmline("validate", "fleet", "deploy/detector", "--prometheus-url", prometheus.url, "--json")
    states = [replica["state"] for replica in json.loads(result.stdout)["replicas"]]
    assert states == ["measured", "measured", "unscraped", "not_ready"]
    assert set(having(result, "fault")) == {("replicas", "detector-3")}
    assert set(having(result, "conditional")) == {("replicas", WHOLE), ("delivery", WHOLE)}


def test_an_address_is_enough_without_a_cluster(prometheus):
    result = warmline("validate", "fleet", "sts/detector", "-n", "present", "--prometheus-url", prometheus.url)
    assert result.exit_code == 0
    assert "3 scraped" in result.stdout
    assert "there is no cluster to ask" in result.stdout


def test_each_way_of_not_getting_there_is_one_line(site, prometheus, tmp_path):
    def said(*flags, workload=WHOLE):
        result = warmline("validate", "fleet", workload, "-n", "present", *flags)
        assert (result.exit_code, result.stderr.count("\n")) == (2, 1), result.output
        return result.stderr

    admin, address = f"--kubeconfig={site.api.kubeconfig}", f"--prometheus-url={prometheus.url}"
    assert "or give --prometheus-url" in said()
    assert "cannot reach Prometheus" in said(f"--prometheus-url=http://127.0.0.1:{free_port()}")
    assert "cannot be told by their names" in said(address, workload="lws/detector")
    assert "check the name, and --namespace" in said(admin, address, workload="deployment/absent")
    assert "found no Prometheus" in said(admin)
    assert "needs --prometheus-url" in said(admin, "--prometheus-username=me")
    for name in ("prometheus-operator", "prometheus-operated"):
        service = {"metadata": {"name": name}, "spec": {"ports": [{"name": "web", "port": 9090}]}}
        site.api.call("POST", "/api/v1/namespaces/present/services", service)
    assert "does not reach present/prometheus-operated:9090" in said(admin)
    assert "only to a Prometheus that you name" in said(admin, "--prometheus-header=X-Key=1")
    named = "--prometheus-service=present/prometheus-operated:9090"
    assert "take it for its own" in said(admin, named, "--prometheus-header=authorization=Bearer 1")
    assert "would be overwritten" in said(admin, address, f"--save-profile={site.api.kubeconfig}")

    site.api.call("POST", "/api/v1/namespaces/present/serviceaccounts", {"metadata": {"name": "nobody"}})
    nobody = f"--kubeconfig={site.api.write_kubeconfig(tmp_path / 'nobody', site.api.token('present', 'nobody'))}"
    assert "the built-in role view gives" in said(nobody, address)
    assert "found no Prometheus" in said(nobody)
    assert 'cannot get resource "services/proxy"' in said(
        nobody, "--prometheus-service=present/prometheus-operated:web", f"--until={UNTIL}"
    )
