"""`warmline backtest`, against a real Prometheus that holds short histories whose truth is known."""

import json
import lzma
import re
from collections import defaultdict
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from benchmarks.backtest.chat import ENGINE, Chat
from benchmarks.backtest.story import NEW_TEMPLATE, Rollout, Story
from e2e.integration.site import Site
from e2e.testbed.api_server import ApiServer
from e2e.testbed.backfill import PastSeries, backfill
from e2e.testbed.process import free_port
from e2e.testbed.prometheus import Prometheus
from e2e.testbed.served import Served, counters, line, pod_name
from tests.docs.transcripts import ROOT, transcript_of
from tests.servers.test_recorded_vllm import RUNS
from warmline.cli.main import app
from warmline.prometheus import client

UNTIL = "2025-01-30T12:00:00Z"
END_S = int(datetime.fromisoformat(UNTIL).timestamp())
POD = Served(batch_s=line(0.0125, 0.2), max_batch=16)
WAVE = np.interp(range(60), [0, 15, 30, 45, 59], [10, 20, 90, 20, 10])
LIGHT = Story("shop", WAVE / 2, [6] * 60, POD, 120)
SCALED = Story("scaled", WAVE, [2] * 20 + [3] * 20 + [2] * 20, POD, 120)
# Every pod takes in more than it can serve, for four minutes.
SWAMPED = Story("swamped", [30] * 20 + [84] * 4 + [30] * 16, [2] * 40, POD, 120)
ASLEEP = Story("asleep", [10] * 10 + [0] * 10 + [10] * 10, [1] * 10 + [0] * 10 + [1] * 10, POD, 120)
STEADY = Story("", [30] * 20, [2] * 20, POD, 120)
ROLLED = Story("rollout", WAVE * 0.8, [4] * 60, POD, 120, rollout=Rollout(24, 1.3))
# Each request takes 4 s, so a pod's summary has some seven of them.
SLOW = Story("slow", [0.4] * 60, [4] * 60, Served(batch_s=line(0, 4), max_batch=1), 120)
CHAT_WAVE = np.interp(range(30), [0, 8, 15, 22, 29], [4, 6, 12, 6, 4])
CHAT = Chat("chat", CHAT_WAVE, [8] * 30, [600] * 15 + [900] * 15)
# Its pods run no more than 32 requests at once, and that is too few at the peak.
CROWDED = Chat("crowded", CHAT_WAVE, [3] * 30, [800] * 30, replace(ENGINE, max_running=32))
ROLLED_CHAT = Chat("chat-rollout", [6] * 30, [4] * 30, [600] * 30, rollout=Rollout(12, 1.4))
CHAT_SLO = ("--ttft=1s", "--tpot=75ms", "--cold-start=2m")
TRUTH = {"format_version": 1, "source": "the stories", "alpha_s": 0.0125, "beta_s": 0.2}
POLICY = {
    "apiVersion": "autoscaling.warmline.dev/v1alpha1",
    "kind": "InferenceAutoscaler",
    "metadata": {"name": "watch", "namespace": "shop"},
    "spec": {
        "scaleTargetRef": {"kind": "Deployment", "name": "detector"},
        "server": {"type": "triton", "model": "detector"},
        "slo": {"latency": "800ms"},
        "minWarmReplicas": 4,
        "maxReplicas": 4,
        "mode": "Shadow",
    },
}


def _steady(namespace, **changes):
    return replace(STEADY, namespace=namespace, **changes).series(END_S)


def _altered():
    for each in _steady("gappy", pod=replace(POD, restarts_at_s=200)):
        kept = np.abs(each.times_s - (END_S - 600)) > 150
        yield each._replace(times_s=each.times_s[kept], values=each.values[kept])
    for each in _steady("copied"):
        yield from (each._replace(labels={**each.labels, "job": job}) for job in "ab")
    for each in _steady("errors"):
        is_failure = each.name == "nv_inference_request_failure"
        errors = each._replace(
            labels={**each.labels, "reason": "BACKEND"}, values=50 * (each.times_s - each.times_s[0])
        )
        yield errors if is_failure else each
    for each in _steady("fours"):
        yield each._replace(values=4 * each.values) if each.name == "nv_inference_count" else each
    yield from _ensemble()


def _with_tails():
    for each in _steady("summaries"):
        yield each
        for quantile, latency_us in {"0.5": 4e5, "0.9": 8e5, "0.99": 9e5}.items() if "success" in each.name else ():
            labels = {**each.labels, "quantile": quantile}
            yield PastSeries("nv_inference_request_summary_us", labels, each.times_s, latency_us)
    for each in SLOW.series(END_S):
        yield each
        # As Triton gives them for so few: the slowest is never in them.
        for quantile in ("0.5", "0.9", "0.99", "0.999") if "success" in each.name else ():
            yield PastSeries(
                "nv_inference_request_summary_us", {**each.labels, "quantile": quantile}, each.times_s, 4e6
            )
    yield from _steady("fronted")
    ages_s, service = np.arange(0, 1200, 15), {"service": "fronted-front-80@kubernetes", "instance": "gateway"}
    # Its clients wait 100 ms longer than the pods know, 3% of them for too long, and one a second is turned away.
    series = {"requests_total": 30, "request_duration_seconds_count": 30, "request_duration_seconds_sum": 30 * 0.5}
    for name, rate, labels in (
        *((name, rate, {"code": "200"}) for name, rate in series.items()),
        *(
            ("request_duration_seconds_bucket", rate, {"code": "200", "le": le})
            for le, rate in (("0.3", 3), ("0.8", 29.1))
        ),
        ("requests_total", 1, {"code": "503"}),
    ):
        yield PastSeries(f"traefik_service_{name}", service | labels, END_S - 1200 + ages_s, rate * ages_s)


def _ensemble():
    for each in _steady("ensemble"):
        yield each
        if "success" in each.name:
            succeeded = each.values
        # Its other steps take 150 ms of each request, and it neither waits nor batches.
        own = {"exec_count": succeeded, "queue_duration_us": 0, "request_duration_us": each.values + 1.5e5 * succeeded}
        values = own.get(each.name.removeprefix("nv_inference_"), each.values)
        yield each._replace(labels={**each.labels, "model": "pipeline"}, values=values)


def _everything():
    for story in (LIGHT, SCALED, SWAMPED, ASLEEP):
        yield from story.series(END_S)
    for story in (LIGHT, SCALED, ASLEEP):
        yield from story.kube_state(END_S)
    yield from replace(SCALED, namespace="bare").series(END_S)
    yield from _altered()
    yield from _with_tails()
    yield from _steady("idle", rates=[0] * 20)
    yield from _steady("failing", pod=replace(POD, failed_share=0.05))
    yield from counters("young", pod_name(0), Served(rate=10), origin_s=END_S - 90, length_s=90, scrape_s=2)
    yield from ROLLED.series(END_S)
    yield from ROLLED_CHAT.series(END_S)
    yield from _real_vllm() if RUNS.exists() else ()
    yield from _chats()
    yield from _steady("pending")
    labels = {"namespace": "pending", "deployment": "detector"}
    yield PastSeries("kube_deployment_status_replicas", labels, END_S - np.arange(1200, 0, -30), 5)
    # Those of the deployment detector-v2.
    neighbour = pod_name(0).replace("detector", "detector-v2")
    yield from counters("pending", neighbour, replace(POD, rate=20), origin_s=END_S - 1200, length_s=1200)


def _real_vllm():
    """24 minutes of one real vLLM near its capacity."""
    samples = defaultdict(list)
    with lzma.open(RUNS / "near-capacity.jsonl.xz", "rt") as lines:
        for scrape in map(json.loads, lines.readlines()[1:]):
            for name, labels, value in scrape["samples"]:
                samples[name, frozenset(labels.items())].append((END_S - 1440 + scrape["scraped_s"], value))
    for (name, labels), points in samples.items():
        yield PastSeries(name, dict(labels) | {"namespace": "real-vllm", "pod": pod_name(0)}, *np.transpose(points))


def _chats():
    yield from CHAT.series(END_S)
    for each in CROWDED.series(END_S):
        yield each
        # An old release, scraped twice, without some histograms, and restarted during a gap.
        if "_tokens_bucket" not in each.name and "per_output_token" not in each.name:
            name = each.name.replace("inter_token_latency", "time_per_output_token").replace("kv_cache", "gpu_cache")
            is_later, is_kept = each.times_s > END_S - 300, np.abs(each.times_s - (END_S - 300)) > 60
            values = each.values - is_later * each.values[~is_later][-1] * name.endswith(
                ("_total", "_count", "_sum", "_bucket")
            )
            for job in "ab":
                labels = {**each.labels, "namespace": "old", "job": job, "engine": ""}
                labels |= {"le": labels["le"].removesuffix(".0")} if "le" in labels else {}
                yield PastSeries(
                    name, {key: text for key, text in labels.items() if text}, each.times_s[is_kept], values[is_kept]
                )
        if each.labels["pod"] == pod_name(0):
            yield from (each._replace(labels={**each.labels, "namespace": "engines", "engine": n}) for n in "01")


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    directory = tmp_path_factory.mktemp("backtests")
    backfill(directory, _everything())
    with Prometheus(directory) as server:
        yield server


@pytest.fixture(autouse=True)
def _no_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "truth.json").write_text(json.dumps(TRUTH | {"batching": {"max_batch_size": 16}}))
    (tmp_path / "policy.yaml").write_text(yaml.safe_dump(POLICY))


@pytest.fixture
def warmline(prometheus):
    where = ["--prometheus-url", prometheus.url, "--until", UNTIL, "--runs=1"]
    return lambda *words: CliRunner().invoke(app, ["backtest", *where, *map(str, words)], catch_exceptions=False)


@pytest.fixture
def backtest(warmline):
    def figures(namespace, *flags, slo=("--slo=800ms",)):
        result = warmline("deployment/detector", "-n", namespace, *slo, "--json", *flags)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return figures


def noted(figures, words):
    return any(words in note for note in figures["notes"])


@pytest.mark.parametrize("namespace", ["scaled", "bare"])
def test_what_ran_is_the_truth_with_or_without_kube_state_metrics(backtest, namespace):
    figures = backtest(namespace, "--price=2", "--gpus-per-replica=4", *["--cold-start=2m"] * (namespace == "bare"))
    recorded = figures["recorded"]
    assert figures["requests"] == pytest.approx(60 * WAVE.sum(), rel=0.02)
    assert figures["cold_start_s"] == 120
    assert recorded["gpu_hours"] == pytest.approx(4 * SCALED.gpu_hours, rel=0.035)
    assert recorded["cost"] == 2 * recorded["gpu_hours"]
    assert recorded["attainment"] == pytest.approx(SCALED.attainment(0.8), abs=0.005)
    assert recorded["attainment_range"][0] < SCALED.attainment(0.8) < recorded["attainment_range"][1]
    assert recorded["attainment_is_estimate"]
    assert figures["trust"]["latency_error"] < 0.05
    assert noted(figures, "Without kube-state-metrics") == (namespace == "bare")
    assert noted(figures, "of the 7d asked for")


def test_a_fleet_that_was_never_loaded_gives_a_range_that_holds_the_truth(backtest, tmp_path):
    (tmp_path / "config.pbtxt").write_text("max_batch_size: 16 dynamic_batching {}")
    learned, [true] = backtest("shop"), backtest("shop", "--profile=truth.json")["replays"]
    low, high = (each["capacity_rps"] for each in learned["replays"])
    assert low < true["capacity_rps"] < high
    assert 0.1 < learned["saving"]["least_share"] <= learned["saving"]["most_share"]
    narrowed = [each["capacity_rps"] for each in backtest("shop", "--model-config=config.pbtxt")["replays"]]
    assert narrowed == pytest.approx([true["capacity_rps"]] * len(narrowed), rel=0.15)
    assert narrowed[-1] / narrowed[0] < high / low


def test_a_real_backlog_counts_against_what_ran(backtest):
    assert SWAMPED.attainment(0.8) < 0.85
    assert backtest("swamped")["recorded"]["attainment"] == pytest.approx(SWAMPED.attainment(0.8), abs=0.04)


def test_demand_is_what_arrived_and_not_what_a_swamped_fleet_got_through(warmline):
    said = warmline("deployment/detector", "-n", "swamped", "--slo=800ms").stdout
    assert float(re.search(r"at up to ([\d.]+) req/s\n", said)[1]) == pytest.approx(84, rel=0.04)


def test_neither_pending_pods_nor_a_neighbours_count_as_what_ran(backtest):
    figures = backtest("pending")
    assert figures["recorded"]["mean_replicas"] == 2
    assert figures["requests"] == pytest.approx(30 * 1200, rel=0.06)
    assert noted(figures, "pending, crashing or not scraped")


def test_a_language_models_replay_is_close_to_that_of_its_very_requests(backtest):
    figures, truth = backtest("chat", slo=CHAT_SLO), CHAT.under_warmline(120)
    weakest, strongest = figures["replays"]
    assert (figures["server_type"], figures["slo_s"]) == ("vllm", None)
    targets_s = {each["name"]: each["target_s"] for each in figures["objectives"]}
    assert targets_s == {"timeToFirstToken": 1, "timePerOutputToken": 0.075}
    assert figures["requests"] == pytest.approx(truth.requests, rel=0.02)
    assert strongest["gpu_hours"] == pytest.approx(truth.gpu_hours, rel=0.15)
    assert weakest["gpu_hours"] > truth.gpu_hours
    assert max(figures["trust"]["latency_error"], figures["trust"]["busiest_latency_error"]) < 0.1
    assert backtest("chat", "--max-num-seqs=256", slo=CHAT_SLO)["replays"] == [strongest]


def test_vllms_histograms_give_the_real_attainment_and_its_queues_the_limit(backtest):
    figures = backtest("crowded", slo=CHAT_SLO)
    recorded, [replayed] = figures["recorded"], figures["replays"]
    assert CROWDED.attainment < 0.95
    assert recorded["attainment"] == pytest.approx(CROWDED.attainment, abs=0.005)
    assert not recorded["attainment_is_estimate"]
    assert replayed == backtest("crowded", "--max-num-seqs=32", slo=CHAT_SLO)["replays"][0]
    between = backtest("crowded", "--max-num-seqs=256", slo=["--ttft=2s"])
    assert between["recorded"]["attainment_is_estimate"]
    assert recorded["attainment"] < between["recorded"]["attainment"] < 0.99
    # That limit is wrong, and the replay of what ran shows it.
    assert between["trust"]["verdict"] == "poor"


def test_an_old_vllm_with_copies_a_gap_and_a_restart_says_what_it_lacks(backtest):
    figures = backtest("old", slo=CHAT_SLO)
    known = 60 * CHAT_WAVE.sum() - 5 * figures["gaps_s"]
    assert figures["requests"] == pytest.approx(known, rel=0.03)
    assert figures["recorded"]["mean_replicas"] == 3
    assert figures["recorded"]["attainment"] == pytest.approx(CROWDED.attainment, abs=0.02)
    assert figures["recorded"]["attainment_is_estimate"]
    assert "guessed_lengths" in figures["trust"]["caveats"]


def test_a_pod_of_two_engines_takes_twice_the_requests_of_one(backtest):
    one, two = (backtest(namespace, slo=CHAT_SLO) for namespace in ("crowded", "engines"))
    assert two["recorded"]["mean_replicas"] == 1
    assert two["requests"] == pytest.approx(2 / 3 * one["requests"], rel=0.05)
    assert two["replays"][0]["capacity_rps"] == pytest.approx(2 * one["replays"][0]["capacity_rps"], rel=0.2)


def test_a_wrong_profile_is_not_trusted(backtest, tmp_path):
    (tmp_path / "fast.json").write_text(json.dumps(TRUTH | {"beta_s": 0.1, "batching": {"max_batch_size": 16}}))
    assert backtest("scaled", "--profile=fast.json")["trust"]["verdict"] == "poor"
    trust = backtest("scaled", "--profile=truth.json")["trust"]
    assert (trust["verdict"], trust["caveats"]) == ("fair", ["short_history"])


def test_a_gap_counts_on_neither_side_and_a_restart_loses_no_demand(backtest):
    figures = backtest("gappy", "--policy=policy.yaml")
    assert 300 <= figures["gaps_s"] <= 390
    known_s = 3600 * figures["recorded"]["gpu_hours"] / 2
    assert 1200 - 390 - 90 <= known_s <= 900
    assert figures["requests"] == pytest.approx(30 * known_s, rel=0.04)
    assert figures["replays"][0]["gpu_hours"] == pytest.approx(4 * known_s / 3600)
    assert noted(figures, "1 gap")
    assert noted(figures, "began again 2 times")


def test_a_spell_at_zero_is_no_gap(backtest):
    figures = backtest("asleep")
    assert figures["gaps_s"] == 0
    assert figures["recorded"]["gpu_hours"] == pytest.approx(ASLEEP.gpu_hours, abs=0.02)


@pytest.mark.parametrize("namespace", ["copied", "fours"])
def test_copies_of_series_and_requests_of_several_items_change_nothing(backtest, namespace):
    figures = backtest(namespace)
    assert figures["requests"] == pytest.approx(30 * 1200, rel=0.06)
    assert figures["recorded"]["mean_replicas"] == 2
    assert figures["trust"]["latency_error"] < 0.05


def test_an_ensembles_other_steps_use_up_part_of_the_slo(backtest):
    whole, alone = (backtest(*each, "--profile=truth.json") for each in (["ensemble"], ["copied", "--slo=650ms"]))
    assert whole["model"] == "pipeline"
    assert whole["trust"]["latency_error"] < 0.05
    assert whole["replays"][0]["capacity_rps"] == pytest.approx(alone["replays"][0]["capacity_rps"], rel=0.01)


def test_summaries_give_the_real_attainment(backtest):
    figures = backtest("summaries")
    recorded, trust = figures["recorded"], figures["trust"]
    # The means agree, and the tail does not.
    assert (trust["latency_error"] < 0.05, trust["verdict"]) == (True, "poor")
    assert "unexplained_misses" in trust["caveats"]
    assert recorded["attainment"] == pytest.approx(0.9, abs=0.002)
    assert (figures["objectives"][0]["recorded_by"], figures["replays"][0]["meets_slo"]) == ("summaries", False)


def test_a_slow_models_summaries_hide_its_misses_and_its_means_do_not(backtest):
    recorded, truth = backtest("slow", slo=["--slo=10s"])["recorded"], SLOW.attainment(10)
    least, most = recorded["attainment_range"]
    assert least < truth < most < 0.99
    assert (recorded["attainment"], recorded["meets_slo"]) == (pytest.approx(truth, abs=0.015), False)


def test_the_slo_is_met_only_if_the_low_end_of_the_range_meets_it(warmline):
    percentile = f"--percentile={100 * SLOW.attainment(10) - 1:.1f}"
    said = warmline("deployment/detector", "-n", "slow", "--slo=10s", percentile).stdout
    assert re.search(r"What ran .*% to .*% +in doubt\n", said)


def test_a_gateways_histogram_and_failures_count_before_the_pods_own_series(backtest, tmp_path):
    fronted = POLICY | {"spec": POLICY["spec"] | {"gateway": {"preset": "traefik", "service": "front"}}}
    (tmp_path / "fronted.yaml").write_text(yaml.safe_dump(fronted))
    figures, alone = (backtest(namespace, "--policy=fronted.yaml") for namespace in ("fronted", "copied"))
    assert figures["recorded"]["attainment"] == pytest.approx(29.1 / 31, abs=0.003)
    assert (figures["objectives"][0]["recorded_by"], figures["recorded"]["attainment_is_estimate"]) == (
        "gateway",
        False,
    )
    assert figures["replays"][0]["capacity_rps"] < alone["replays"][0]["capacity_rps"]
    assert noted(alone, "only the pods' own series are used")


def test_a_rollout_is_found_by_the_pods_names_and_each_template_has_its_speed(backtest, warmline, tmp_path):
    figures = backtest("rollout", "--cold-start=2m")
    [rollout], recorded = figures["rollouts"], figures["recorded"]
    assert (rollout["template"], rollout["time_ratio"]) == (NEW_TEMPLATE, pytest.approx(1.3, rel=0.02))
    assert datetime.fromisoformat(rollout["time"]).timestamp() == pytest.approx(END_S - 36 * 60, abs=45)
    assert recorded["gpu_hours"] == pytest.approx(ROLLED.gpu_hours, rel=0.03)
    assert recorded["attainment"] == pytest.approx(ROLLED.attainment(0.8), abs=0.005)
    assert max(figures["trust"]["latency_error"], figures["trust"]["busiest_latency_error"]) < 0.1
    said = warmline("deployment/detector", "-n", "rollout", "--slo=800ms", "--report=page.html").stdout
    assert re.search(rf"{NEW_TEMPLATE} +1\.[23]\d times as long", said)
    assert all(
        "Rollout" in chart.partition("</figure>")[0]
        for chart in (tmp_path / "page.html").read_text().split("<figure")[1:]
    )


def test_a_language_models_rollout_has_its_own_speed_too(backtest):
    figures = backtest("chat-rollout", slo=CHAT_SLO)
    assert [each["time_ratio"] for each in figures["rollouts"]] == pytest.approx([1.4], rel=0.05)
    assert figures["trust"]["latency_error"] < 0.1


@pytest.mark.skipif(not RUNS.exists(), reason="the recorded runs of vLLM are not here")
def test_24_minutes_of_real_vllm_give_one_answer_or_are_too_short(backtest):
    one, other = (backtest("real-vllm", "--runs=12", f"--seed={seed}", slo=CHAT_SLO) for seed in (0, 1))
    means = [each["replays"][-1]["mean_replicas"] for each in (one, other)]
    assert means[0] == pytest.approx(means[1], rel=0.1) or all(
        "too_short" in each["trust"]["caveats"] for each in (one, other)
    )
    # What its clients saw, over the four phases.
    assert one["recorded"]["attainment"] == pytest.approx(0.935, abs=0.01)


def test_requests_that_the_model_failed_are_misses_but_no_demand(backtest):
    failing, sound = backtest("errors"), backtest("copied")
    assert failing["recorded"]["attainment"] == pytest.approx(30 / 130, abs=0.015)
    assert failing["replays"][0]["gpu_hours"] == pytest.approx(sound["replays"][0]["gpu_hours"], rel=0.1)


def test_failures_are_said(backtest):
    failing = backtest("failing")
    assert failing["recorded"]["attainment"] == pytest.approx(0.95, abs=0.015)
    assert noted(failing, "another cause")


def test_a_short_life_is_found_in_a_long_window(backtest):
    figures = backtest("copied", "--until=2025-01-30T12:08:20Z")
    assert figures["requests"] == pytest.approx(30 * 1200, rel=0.06)


def test_ninety_seconds_are_enough_but_not_trusted(backtest):
    figures = backtest("young", "--tick=2s")
    assert figures["requests"] == pytest.approx(800, rel=0.2)
    assert {"short_history", "guessed_cold_start"} <= set(figures["trust"]["caveats"])


def test_queries_that_are_too_large_are_halved(backtest, monkeypatch):
    whole, ask, refused = backtest("scaled"), client.Prometheus.query_range, []

    def sparing(self, query, start_s, end_s, step_s):
        if "warmline_part" in query and (end_s - start_s) / step_s > 70:
            refused.append(query)
            raise client.PrometheusError("too many samples", 422)
        return ask(self, query, start_s, end_s, step_s)

    monkeypatch.setattr(client.Prometheus, "query_range", sparing)
    assert backtest("scaled") == whole
    assert refused


def test_a_policy_file_gives_the_namespace_and_the_bounds(warmline):
    figures = json.loads(warmline("watch", "--policy=policy.yaml", "--json").stdout)
    assert figures["namespace"] == "shop"
    assert figures["saving"]["least_share"] == pytest.approx(1 - 4 / 6, abs=0.01)


def test_the_cluster_gives_an_installed_policy_and_a_replicas_gpus(warmline, tmp_path):
    # Its own, which has no CRD at first.
    with ApiServer(tmp_path / "api") as api:
        site, where = Site(api, "scaled"), ["-n", "scaled", "--kubeconfig", api.kubeconfig, "--json"]
        api.call("POST", "/api/v1/namespaces", {"metadata": {"name": "scaled"}})
        container = {"name": "server", "image": "never-run", "resources": {"limits": {"nvidia.com/gpu": 2}}}
        site.target("detector", pod_spec={"containers": [container]})
        assert "no policy for watch is installed" in warmline("watch", *where).stderr
        assert json.loads(warmline("detector", "--slo=1s", *where).stdout)["gpus_per_replica"] == 2
        api.kubectl("apply", "-f", ROOT / "crds")
        api.kubectl("wait", "--for=condition=Established", "crd", "--all")
        site.create(POLICY | {"metadata": {"name": "watch"}})
        for name in ("ias/watch", "deployment/detector"):
            figures = json.loads(warmline(name, *where).stdout)
            assert (figures["slo_s"], figures["replays"][0]["mean_replicas"]) == (0.8, pytest.approx(4))


def test_the_manuals_examples_and_the_page(warmline, tmp_path):
    example = transcript_of("docs/backtest.md", "warmline backtest deployment/detector -n shop")
    # As many as it takes by default.
    result = warmline(*example.words[2:], "--runs=12")
    example.check(result.output, result.exit_code)
    page = (tmp_path / "backtest.html").read_text()
    assert page.index("GPU-hours than really ran") < page.index("<table") < page.index("<svg")
    assert page.count("<figure") == 4
    example = transcript_of("docs/backtest.md", "warmline backtest deployment/detector -n chat")
    result = warmline(*example.words[2:])
    example.check(result.output, result.exit_code)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("detector -n chat --ttft=1s --profile=truth.json", "for a server that runs batches, and these pods run vllm"),
        ("detector -n shop --ttft=1s", "--ttft: this is for a language model, and these pods run triton"),
        ("detector -n chat --policy=policy.yaml", "server.type is triton, and the pods have the series of vllm"),
        ("detector -n idle --slo=1s", "had no request"),
        ("detector -n nowhere --slo=1s", "has no series"),
        ("detector -n shop", "give --slo"),
        ("detector -n shop --slo=1s --model=other", "no pod reports a model 'other'"),
        ("detector -n shop --slo=1s --since=20s", "under a minute"),
        ("detector -n shop --slo=1s --since=40d", "--since: must be"),
        ("detector -n shop --slo=1s --price=nan", "--price:"),
        ("detector -n shop --slo=0s", "--slo: must be"),
        ("detector -n shop --slo=1s --until=2099-01-01T00:00:00Z", "in the future"),
        ("detector -n shop --slo=1s --profile=none.json", "none.json"),
        ("deployment/other --policy=policy.yaml", "is a policy for deployment/detector"),
        ("detector --policy=policy.yaml --model=detector", "leave it out"),
        ("detector --policy=policy.yaml --report=policy.yaml", "would be overwritten"),
        ("policy.yaml", "--policy policy.yaml"),
        (f"detector -n shop --slo=1s --prometheus-url=http://127.0.0.1:{free_port()}", "cannot reach Prometheus"),
    ],
)
def test_what_cannot_be_backtested_is_refused_in_a_line(warmline, words, said):
    result = warmline(*words.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr.partition("warmline: ")[2].splitlines()[0]
