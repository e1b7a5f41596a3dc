import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from warmline.cli.main import app

ROOT = Path(__file__).parents[2]
SLO = {"timeToFirstToken": "2500ms", "timePerOutputToken": "150ms"}
ENGINE = "--step-time 25ms --prefill-token-time 100us --decode-token-time 300us --kv-cache-tokens 100000"
TRITON = "--alpha 3ms --beta 50ms --max-batch 16"
PROFILE = """model,hardware,tensor_parallel,prompt_size,batch_size,prompt_time,token_time
m,h,2,500,1,150,50.6
m,h,2,500,8,850,54.8
m,h,4,500,1,75,25.3
m,h,4,500,8,425,27.4
"""
MORNING = {"cron": "0 9 * * *", "timeZone": "Europe/Berlin", "duration": "10m", "minWarmReplicas": 5}


def write_policy(server="vllm", slo=SLO, **fields):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "chat"}, "server": {"type": server, "model": "chat"}}
    manifest = {"apiVersion": "autoscaling.warmline.dev/v1alpha1", "kind": "InferenceAutoscaler"}
    Path("policy.yaml").write_text(yaml.dump(manifest | {"spec": spec | {"slo": slo, "maxReplicas": 20} | fields}))


def write_trace(times_s):
    Path("trace.csv").write_text("time_s,prompt_tokens,output_tokens\n" + "".join(f"{t},1000,50\n" for t in times_s))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_policy()
    write_trace(np.sort(np.random.default_rng(0).uniform(0, 600, 6000)))
    Path("profile.csv").write_text(PROFILE)


def run(flags):
    return CliRunner().invoke(app, shlex.split(f"replay policy.yaml --trace trace.csv --cold-start 60s {flags}"))


def figures(flags):
    result = run(f"--json {flags}")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout, parse_constant=pytest.fail)


def timeline(flags):
    figures(f"--timeline out.csv {flags}")
    return {int(row["time_s"]): row for row in csv.DictReader(Path("out.csv").read_text().splitlines())}


def test_the_manuals_command_works():
    shutil.copytree(ROOT / "examples", "examples")
    manual = (ROOT / "docs/backtest.md").read_text().replace("\\\n", "")
    command = re.search(r"^warmline (replay examples/policy-vllm.*)", manual, re.M)[1]
    result = CliRunner().invoke(app, shlex.split(command.replace("requests.csv", "trace.csv")))
    assert result.exit_code == 0, result.output
    assert re.search(
        r"within time to first token .*, .*% within time per output token", " ".join(result.stdout.split())
    )


@pytest.mark.parametrize("server", ["vllm", "tensorrt-llm"])
def test_each_objective_is_judged_by_itself(server):
    write_policy(server, {"timeToFirstToken": "5s", "latency": "1s"})
    found = figures(f"{ENGINE} --initial-replicas 4")
    first_token, latency = found["objectives"]
    assert (first_token["name"], first_token["target_s"], first_token["meets_slo"]) == ("timeToFirstToken", 5, True)
    assert (latency["name"], latency["misses"], found["attainment"], found["meets_slo"]) == ("latency", 6000, 0, False)
    assert any("within latency 1s, so no count" in note for note in found["notes"])


def test_the_page_and_the_timeline_have_each_objective():
    row = timeline(f"{ENGINE} --report out.html")[300]
    assert (
        float(row["time_to_first_token_s"]) > 0.12,
        float(row["time_per_output_token_s"]) > 0.025,
        row["latency_s"],
    ) == (
        1,
        1,
        "",
    )
    page = Path("out.html").read_text()
    assert re.search("<figcaption[^>]*>Time to first token", page)
    assert re.search("<h1>.*% within time per output token", page)


def test_a_profile_gives_the_timings_and_the_gpus():
    profile = "--profile profile.csv --profile-layout m/h/4 --kv-cache-tokens 100000"
    from_profile = figures(profile)
    assert from_profile["gpu_hours"] == pytest.approx(4 * figures(f"{profile} --gpus-per-replica 1")["gpu_hours"])
    # The table has the flags' timings, but was not taken under load, so each token counts at 85% of its speed.
    slower = "--step-time 25ms --prefill-token-time 117.6us --decode-token-time 352.9us"
    from_flags = figures(f"{slower} --kv-cache-tokens 100000")
    assert from_profile["gpu_hours"] == pytest.approx(4 * from_flags["gpu_hours"], rel=0.01)
    assert from_profile["gpus_per_replica"] == 4


def test_a_triton_replica_may_have_several_gpus():
    write_policy("triton", {"latency": "1s"})
    assert figures(f"{TRITON} --gpus-per-replica 2")["gpu_hours"] == 2 * figures(TRITON)["gpu_hours"]


def test_compare_tunes_keda_on_each_signal():
    write_trace(np.arange(0, 120, 0.2))
    peers = {peer["key"]: peer for peer in figures(f"{ENGINE} --compare")["peers"]}
    assert list(peers) == ["keda-waiting", "keda-kv-cache", "keda-tokens", "static"]
    assert (peers["static"]["meets_slo"], peers["static"]["target"], peers["static"]["target_unit"]) == (
        True,
        1,
        "replicas",
    )


@pytest.mark.parametrize(("first_s", "start"), [(0, "--start 2025-07-01T08:40+02:00"), (1_751_352_000, "")])
def test_a_schedules_pods_are_ready_on_time(first_s, start):
    write_policy(schedules=[MORNING])
    write_trace(first_s + np.arange(0, 1500, 2))
    rows = timeline(f"{ENGINE} {start}")
    assert (rows[300]["desired_replicas"], rows[1200]["ready_replicas"], rows[1200]["reason"]) == ("1", "5", "Schedule")


@pytest.mark.parametrize(("server", "flags"), [("vllm", ENGINE), ("triton", f"{TRITON} --summaries")])
def test_an_idle_target_goes_to_zero_and_the_requests_that_wake_it_fail(server, flags):
    write_policy(server, {"latency": "5s"}, minWarmReplicas=0, wake={"source": "gateway", "service": "chat"})
    write_trace([*range(0, 300, 2), *range(7200, 7800, 2)])
    rows = timeline(f"{flags} --values none")
    assert rows[7185]["desired_replicas"] == "0"
    # The gateway's counter shows them at 7230, and the pod takes a minute.
    assert (rows[7230]["reason"], rows[7290]["ready_replicas"]) == ("Woken", "1")
    assert sum(int(row["misses"]) for row in rows.values()) == 45


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "give a language model's speed"),
        ("--profile profile.csv --profile-layout m/h/4", "give --kv-cache-tokens"),
        ("--profile profile.csv", "there are 2 layouts; choose among 'm/h/2', 'm/h/4'"),
        ("--profile trace.csv", "a profile needs the column prompt_size"),
        ("--profile profile.csv --report profile.csv", "is also the profile"),
        (f"{ENGINE} --profile profile.csv", "--step-time: this is for use without --profile"),
        (f"{ENGINE} --alpha 1ms", "--alpha: this is for server.type triton"),
        (f"{ENGINE} --max-num-seqs 4096", "--max-num-seqs: must be at most"),
        (f"{ENGINE} --start tomorrow", "--start: 'tomorrow' is not a date"),
        (f"{ENGINE} --scale 100000", "over the limit of 100,000,000"),
        (ENGINE, "the policy has schedules, and the trace has no dates"),
    ],
)
def test_what_cannot_be_simulated_is_refused(flags, message):
    write_policy(schedules=[MORNING])
    result = run(flags)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output


@pytest.mark.parametrize(
    ("flags", "message"), [("--beta 1ms", "give --alpha, --max-batch"), (ENGINE, "this is for a language model")]
)
def test_a_triton_policy_takes_tritons_flags(flags, message):
    write_policy("triton", {"latency": "1s"})
    result = run(flags)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output


@pytest.mark.parametrize("flag", ["--balancing round-robin", "--client-timeout 5s"])
def test_the_flags_of_tritons_clients_are_refused(flag):
    result = run(f"{ENGINE} {flag}")
    assert result.exit_code == 2
    assert f"{flag.split()[0]}: this is for server.type triton" in result.output
