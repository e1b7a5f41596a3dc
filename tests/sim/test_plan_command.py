"""`warmline plan` as a command: its flags, its inputs, and the policy that it gives for a trace."""

import json
import select
import shlex
import socket
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from warmline.cli.main import app
from warmline.tools.policy_file import read_policy

MODEL = "--alpha 31.25ms --beta 500ms --max-batch 16"
PLAN = f"plan {MODEL} --slo 2s --percentile 95"
SPIKY = "--trace spiky.csv --cold-start 120s --tick 30s"
ENGINE = "--kv-cache-tokens 100000 --step-time 20ms --prefill-token-time 100us --decode-token-time 300us"
CONFIG = "max_batch_size: 8\ndynamic_batching { max_queue_delay_microseconds: 250 }\ninstance_group [{count: 2}]\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spiky.csv").write_text("time_s,rate\n0,10\n600,60\n660,10\n1200,60\n1260,10\n1530,10\n")
    Path("bent.csv").write_text("batch_size,latency_ms\n1,100\n2,100\n4,100\n8,400\n")
    Path("config.pbtxt").write_text(CONFIG)


def run(command):
    return CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)


def figures(command, exit_code=0):
    result = run(f"{command} --json")
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout, parse_constant=pytest.fail)


def write_policy(plan, **changes):
    [policy] = plan["policies"]
    spec = {name: value for name, value in (policy["spec"] | changes).items() if value is not None}
    Path("p.yaml").write_text(yaml.dump(policy | {"spec": spec}))


def test_a_rate_gives_a_cost_a_policy_and_a_page():
    plan = figures(
        f"{PLAN} --sources 40 --fps 4 --price 2 --gpus-per-replica 2 --name cam --save-policy p.yaml --report p.html"
    )
    assert (plan["rate_rps"], plan["floor_replicas"]) == (160, 10)
    assert (plan["gpus"], plan["cost_per_month"]) == (2 * plan["replicas"], 2 * plan["replicas"] * 730 * 2)
    policy = read_policy(Path("p.yaml"))
    assert (policy.name, policy.spec.min_warm_replicas, policy.spec.slo.percentile) == ("cam", plan["replicas"], 95)
    assert [yaml.safe_load(Path("p.yaml").read_text())] == plan["policies"]
    assert "<svg" in Path("p.html").read_text()


def test_a_traces_policy_holds_in_replay_where_a_plain_one_does_not():
    plan = figures(f"{PLAN} {SPIKY} --price 3 --save-policy p.yaml --report p.html")
    spikes, fixed = plan["spikes"], plan["fixed_for_peak"]
    assert (spikes["count"], spikes["shorter_than_lead_time"], spikes["covering_headroom_rps"]) == (2, 2, 50)
    # A replica serves 16 a second at most.
    assert 60 / 16 < spikes["covering_warm_replicas"] == fixed["replicas"] <= 6
    assert (fixed["gpu_hours"], plan["cost"]) == pytest.approx((fixed["replicas"] / 2, 3 * plan["gpu_hours"]))
    assert any("fitted to this trace" in note for note in plan["notes"])
    assert Path("p.html").read_text().count("<figure") >= 4

    replay = f"replay p.yaml {MODEL} {SPIKY}"
    replayed = figures(f"{replay} --initial-replicas {plan['initial_replicas']}")
    assert (replayed["attainment"], replayed["gpu_hours"]) == (plan["attainment"], plan["gpu_hours"])
    assert replayed["attainment"] >= 0.95
    write_policy(plan, minWarmReplicas=1, spike=None)
    assert not figures(replay)["meets_slo"]


def test_without_a_cold_start_the_fleet_is_the_fewest_that_a_replay_finds_to_hold():
    plan = figures(f"{PLAN} --trace spiky.csv")
    for replicas, holds in ((plan["replicas"], True), (plan["replicas"] - 1, False)):
        write_policy(plan, minWarmReplicas=replicas, maxReplicas=replicas)
        assert figures(f"replay p.yaml {MODEL} {SPIKY}")["meets_slo"] is holds


def test_a_traces_plan_says_that_it_assumes_no_slowdown():
    assert "do not slow each other" in " ".join(figures(f"{PLAN} --trace spiky.csv --instances 2")["notes"])


def test_no_timeout_that_nobody_asked_for_cuts_a_long_slo_short():
    Path("even.csv").write_text("time_s,rate\n0,1\n1800,1\n")
    slow = "plan --alpha 0s --beta 20s --max-batch 1 --slo 5m --trace even.csv"
    # 20 replicas are busy. Few wait 5m beside a few more, but many wait 30s.
    assert 20 < figures(slow)["replicas"] < 30 < 60 < figures(f"{slow} --timeout 30s")["replicas"]


def test_a_language_models_policy_is_replayed_too():
    rows = "".join(f"{at / 2},{500 + at % 7 * 100},50\n" for at in range(600))
    Path("chat.csv").write_text(f"time_s,prompt_tokens,output_tokens\n{rows}")
    trace = f"{ENGINE} --trace chat.csv --cold-start 60s"
    plan = figures(f"plan --ttft 1s --percentile 90 {trace} --save-policy p.yaml")
    replayed = figures(f"replay p.yaml {trace} --initial-replicas {plan['initial_replicas']}")
    assert (replayed["attainment"], replayed["meets_slo"]) == (plan["attainment"], True)


@pytest.mark.parametrize("flags", [f"{PLAN} --values none --scale 0.002", f"plan {ENGINE} --ttft 1s --scale 0.002"])
def test_a_trace_from_which_no_request_happens_to_be_drawn_is_refused(flags):
    # 1.2 requests are expected, so about a third of the seeds draw none.
    Path("chat.csv").write_text(
        "time_s,prompt_tokens,output_tokens\n" + "".join(f"{at / 9},50,5\n" for at in range(600))
    )
    assert any("no request arrived" in run(f"{flags} --trace chat.csv --seed {seed}").stderr for seed in range(12))


def test_no_load_is_sent_without_a_count_for_a_fixed_rate():
    with socket.create_server(("127.0.0.1", 0)) as server:
        verify = f"--verify http://127.0.0.1:{server.getsockname()[1]}"
        assert "--verify: this is for a plan of one model" in run(f"{PLAN} --trace spiky.csv {verify}").stderr
        assert "no load was sent" in " ".join(figures(f"plan {MODEL} --slo 100ms --rate 1 {verify}", 1)["notes"])
        assert select.select([server], [], [], 0)[0] == []


def test_an_slo_that_cannot_be_met_exits_1_and_writes_no_policy():
    plan = figures(f"plan {MODEL} --slo 100ms {SPIKY} --save-policy p.yaml", exit_code=1)
    assert (plan["meets_slo"], plan["policies"], Path("p.yaml").exists()) == (False, [], False)
    assert plan["least_latency_s"] == pytest.approx(0.53125, rel=0.01)


def test_flags_override_the_config_and_that_overrides_the_profile():
    Path("stored.json").write_text(
        '{"format_version": 1, "kind": "batch", "source": "a test", "model": "Res_Net", "alpha_s": 0.01, '
        '"beta_s": 0.1, "batching": {"max_batch_size": 4, "instances": 3}}'
    )

    def planned(flags):
        figures(f"plan --profile stored.json --slo 2s --percentile 50 --rate 1 --save-policy p.yaml {flags}")
        spec = read_policy(Path("p.yaml")).spec
        assert (spec.scale_target_ref.name, spec.server.model) == ("res-net", "Res_Net")
        return spec.profile.alpha_s, spec.profile.max_batch_size, spec.profile.instances, spec.profile.max_queue_delay_s

    assert planned("") == (0.01, 4, 3, 0)
    assert planned("--model-config config.pbtxt") == (0.01, 8, 2, 0.00025)
    assert planned("--model-config config.pbtxt --alpha 20ms --instances 1 --max-queue-delay 0s") == (0.02, 8, 1, 0)


def test_a_plan_says_how_far_its_policys_line_is_from_the_table():
    plan = figures("plan --profile bent.csv --slo 1s --percentile 50 --rate 1 --save-policy p.yaml")
    line = read_policy(Path("p.yaml")).spec.profile
    # The policy's line also has the idle time that leaves 85% of a table's throughput.
    assert f"It is {1 - 0.85 * (8 * line.alpha_s + line.beta_s) / 0.4:.0%} off at worst." in " ".join(plan["notes"])


def test_a_page_says_under_its_headline_that_an_idle_table_is_an_upper_bound():
    run("plan --profile bent.csv --slo 1s --percentile 50 --rate 1 --report p.html")
    header, rest = Path("p.html").read_text().split("</header>")
    assert ("upper bound" in header, "simulated" in header, "upper bound" in rest) == (True, True, False)


def test_plan_and_replay_follow_a_table_that_is_no_line():
    plan = figures("plan --profile bent.csv --max-batch 4 --slo 200ms --percentile 50 --rate 1 --save-policy p.yaml")
    assert (plan["batch_size"], plan["per_replica_rps"]) == (4, 40)
    assert "The largest batch is taken to be 8" in run(f"replay p.yaml --profile bent.csv {SPIKY}").stdout
    replayed = run(f"replay p.yaml --profile bent.csv --max-batch 4 {SPIKY}").stdout
    assert "100ms to 100ms by the profile's table, then idle for 18% as long, b up to 4; at most 34 req/s" in " ".join(
        replayed.split()
    )


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("plan", "give --slo"),
        (PLAN, "give one load"),
        (f"{PLAN} --rate 1 --trace spiky.csv", "give one load"),
        (f"{PLAN} --rate 1 --sources 2 --fps 3", "not both"),
        (f"{PLAN} --sources 2", "give --sources and --fps together"),
        (f"{PLAN} --rate nan", "--rate: must be"),
        (f"{PLAN} --rate 0", "--rate: must be"),
        (f"{PLAN} --rate 1 --percentile 100", "--percentile: must be"),
        (f"{PLAN} --rate 1 --price -1", "--price: must be"),
        (f"{PLAN} --rate 1 --slo 200", "--slo: '200' is not a duration"),
        (f"{PLAN} --rate 1 --in-step", "--in-step: this is for use with --sources"),
        (f"{PLAN} --rate 1 --verify-duration 5s", "--verify-duration: this is for use with --verify"),
        (f"{PLAN} --rate 1 --scale 2", "--scale: this is for use with --trace"),
        (f"{PLAN} --rate 1 --ttft 1s", "--alpha: this is for"),
        (f"{PLAN} --trace spiky.csv --tick 5s", "--tick: this is for use with --trace and --cold-start"),
        (f"{PLAN} --trace spiky.csv --advise-batching", "--advise-batching: this is for a load given as"),
        (f"{PLAN} --trace spiky.csv --concurrent-slowdown 1", "--concurrent-slowdown: this is for use with several"),
        (f"{PLAN} --trace spiky.csv --scale 1e-9", "less than one request"),
        (f"{PLAN} {SPIKY} --peak-rate 1e-12", "raise --peak-rate"),
        (f"{PLAN} --trace spiky.csv --scale 300", "over the limit of 1,000 for a trace"),
        (f"{PLAN} --trace spiky.csv --save-policy spiky.csv", "is also the trace"),
        (f"{PLAN} --rate 1 --save-policy out --report out", "is also the file for --save-policy"),
        (f"{PLAN} --rate 1 --model-config absent.pbtxt", "cannot read absent.pbtxt"),
        (f"{PLAN} --pipeline spiky.csv --rate 1", "--alpha: this is for one model"),
        ("plan --slo 1s --rate 1 --profile bent.csv --alpha 1ms", "give both --alpha and --beta"),
        ("plan --slo 1s --rate 1 --beta 1ms", "give --alpha, --max-batch, or --profile"),
    ],
)
def test_bad_input_is_refused_and_no_file_changes(command, said):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(command)
    assert (result.exit_code, result.stdout, said in result.stderr) == (2, "", True), result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
