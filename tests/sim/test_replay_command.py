import contextlib
import csv
import json
import os
import pty
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.docs.transcripts import run_page
from warmline.cli.main import app
from warmline.tools.report.charts import keep_extremes

ROOT = Path(__file__).parents[2]
POLICY = (ROOT / "examples/policy.yaml").read_text()
COMMAND = shlex.split(
    "replay policy.yaml --trace trace.csv --alpha 3.125ms --beta 50ms --max-batch 16 --cold-start 60s"
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("policy.yaml").write_text(POLICY)
    Path("trace.csv").write_text("time_s,rate\n0,200\n300,500\n")


def run(*arguments):
    return CliRunner().invoke(app, [*COMMAND, *arguments])


def figures(*arguments):
    result = run("--json", *arguments)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout, parse_constant=pytest.fail)


def test_the_manuals_command_works_on_the_example(tmp_path):
    run_page("docs/backtest.md", tmp_path)
    assert Path("replay.html").read_text().count("<svg") >= 1


def test_the_example_trace_is_what_its_generator_prints():
    generator = runpy.run_path(str(ROOT / "examples/generate_trace.py"))
    assert generator["trace_csv"]() == (ROOT / "examples/trace.csv").read_text()


def test_the_figures_agree_with_the_trace_and_the_timeline():
    found = figures("--timeline", "timeline.csv")
    rows = list(csv.DictReader(Path("timeline.csv").read_text().splitlines()))

    assert list(rows[0])[:4] == ["time_s", "desired_replicas", "ready_replicas", "reason"]
    assert [int(row["time_s"]) for row in rows] == list(range(0, 600, 15))
    # 200 req/s at 60% of 160 req/s a replica.
    assert found["initial_replicas"] == int(rows[0]["ready_replicas"]) == 3
    assert found["requests"] == pytest.approx(210_000, rel=0.01)
    assert found["attainment"] == 1 - found["misses"] / found["requests"]
    assert found["gpu_hours"] == pytest.approx(sum(int(row["desired_replicas"]) for row in rows) * 15 / 3600, rel=0.02)


def test_the_seed_decides_the_result():
    assert figures("--seed", "1") == figures("--seed", "1")
    assert figures("--seed", "1")["requests"] != figures("--seed", "2")["requests"]


@pytest.mark.parametrize("mode", ["Shadow", "Paused"])
def test_a_policy_that_does_not_scale_is_replayed_as_active(mode):
    active = figures()
    Path("policy.yaml").write_text(f"{POLICY}  mode: {mode}\n")
    assert figures()["gpu_hours"] == active["gpu_hours"]
    assert f"mode is {mode}. It is replayed as Active" in run().stdout


def test_a_share_may_be_a_percentage():
    assert figures("--service-spread", "50%") == figures("--service-spread", "0.5") != figures()


def test_the_load_can_be_scaled():
    assert figures("--scale", "0.5")["requests"] == figures("--peak-rate", "250")["requests"]
    assert figures("--scale", "0.5")["requests"] == pytest.approx(105_000, rel=0.02)


def test_recorded_requests_are_played_as_they_are_unless_scaled():
    Path("trace.csv").write_text("time_s\n" + "".join(f"{index / 10}\n" for index in range(1200)))
    assert figures()["requests"] == 1200
    scaled = figures("--scale", "10")
    assert scaled["requests"] == pytest.approx(12_000, rel=0.05)
    assert "Poisson" in scaled["notes"][0]


def test_a_comparison_marks_those_that_miss():
    Path("policy.yaml").write_text(POLICY.replace("maxReplicas: 20", "maxReplicas: 1"))
    result = run("--compare", "--scale", "0.5")
    assert result.stdout.count("MISSED") == 10
    assert "models of published rules" in result.stdout
    assert "raise maxReplicas" in result.stdout


def test_the_report_shows_everyone_and_keeps_users_text_as_text():
    Path("policy.yaml").write_text(POLICY.replace("{name: detector}", "{name: '<b>$a_{$'}"))
    peers = figures("--compare", "--report", "report.html")["peers"]
    page = Path("report.html").read_text(encoding="utf-8")

    assert "clairvoyant" in {peer["key"] for peer in peers}
    assert all(f"<td>{peer['name']}</td>" in page and f">{peer['name']}: " in page for peer in peers)
    assert "&lt;b&gt;$a_{$" in page
    assert not re.search(r'<b>|<script|src=|href="(?!#)|url\((?!#)', page)


def test_a_run_in_which_no_request_happens_to_arrive_is_refused():
    # One request is expected, so about a third of the seeds draw none.
    results = [run("--scale", "5e-6", "--tick", "5m", "--json", "--seed", str(seed)) for seed in range(12)]
    refused = [result for result in results if result.exit_code == 2]
    assert refused
    assert all("no request arrived" in result.stderr for result in refused)
    assert all(json.loads(result.stdout)["requests"] > 0 for result in results if result not in refused)


def test_a_price_gives_the_cost_right_after_the_verdict():
    found = figures("--price", "3")
    assert (found["cost"], found["cost_per_month"]) == pytest.approx(
        (3 * found["gpu_hours"], 3 * found["gpu_hours"] * 6 * 730)
    )
    assert run("--price", "3").stdout.splitlines()[1].startswith(f"It costs {3 * found['gpu_hours']:.2f} in 10m")
    assert "Give --price" in run().stdout.splitlines()[1]


@pytest.mark.parametrize("command", ["plan", "replay"])
def test_the_help_starts_with_the_few_flags_that_most_people_need(command):
    groups = re.split(r"\n\n(?=\S.*:\n)", CliRunner().invoke(app, [command, "--help"]).stdout)
    flags = [found for group in groups if (found := re.findall(r"^  (--[a-z-]+)", group, re.M))]
    assert {"--profile", "--trace", "--price", "--json"} <= set(flags[0])
    assert max(map(len, flags)) <= 16


def test_thinning_keeps_peaks_dips_and_breaks():
    values = np.ones(100_001)
    values[[12_345, 77_777]] = 9, 0
    values[50_000:53_000] = np.nan
    times, kept = keep_extremes(np.arange(100_001.0), values, 100)
    assert len(kept) <= 202
    assert (times[np.nanargmax(kept)], times[np.nanargmin(kept)], times[-1]) == (12_345, 77_777, 100_000)
    assert np.isnan(kept).any()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--alpha 25", "--alpha: '25' is not a duration"),
        ("--alpha 0s --beta 0s", "--alpha and --beta"),
        ("--cold-start 7h", "--cold-start: must be from 1s to 6h"),
        ("--max-batch 0", "--max-batch: must be"),
        ("--service-spread half", "--service-spread: 'half' is not a share"),
        ("--cold-start-spread nan%", "--cold-start-spread: 'nan%' is not a share"),
        ("--seed -1", "--seed: must be"),
        ("--scale 1e-12", "less than one request (2.1e-07), so nothing can be judged against the SLO; raise --scale"),
        ("--scale nan", "--scale: must be"),
        ("--preferred-batch-size 32", "--preferred-batch-size"),
        ("--scale 2 --peak-rate 5", "not both"),
        ("--trace absent.csv", "cannot read absent.csv"),
        ("--policy-name other", "no policy is called 'other'"),
        ("--value-column load", "no column is called 'load'"),
        ("--report absent/report.html", "--report: cannot write"),
        ("--report .", "--report: cannot write"),
        ("--timeline ./trace.csv", "is also the trace"),
        ("--report policy.yaml", "is also the policy"),
        ("--timeline out --report out", "is also the file for --timeline"),
        ("--time-unit d --timeline out", "over the limit of 31"),
        ("--time-unit h --tick 1s", "over the limit of 200,000"),
        ("--time-unit h --compare", "over the limit of 200,000,000 with --compare"),
        ("--scale 100", "over the limit of 20,000"),
    ],
)
def test_bad_input_is_refused_and_no_file_changes(arguments, said):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(*arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    result = run()
    assert result.exit_code == 2
    assert 'pip install ".[sim]"' in result.stderr


def test_the_help_imports_nothing_heavy():
    code = "import sys, warmline.cli.main; print({'numba', 'numpy', 'matplotlib', 'pydantic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_progress_shows_on_a_terminal_only():
    assert run().stderr == ""
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", "from warmline.cli.main import app; app()", *COMMAND, "--json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as child:
        os.close(terminal)
        shown = b""
        # Linux ends a terminal's output with an error.
        with contextlib.suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        assert json.load(child.stdout)["requests"] > 0
    assert b"Replaying under Warmline" in shown


def test_a_better_balancer_misses_less_on_the_same_replicas():
    Path("policy.yaml").write_text(re.sub("Replicas: .*", "Replicas: 4", POLICY))
    misses = [figures("--balancing", method)["misses"] for method in ("random", "round-robin", "least-requests")]
    assert misses[0] > 1.2 * max(misses[1:])
    assert "least-requests balancing" in run("--balancing", "least-requests").stdout


def test_an_answer_after_the_clients_timeout_is_a_miss():
    # A batch takes over 50ms.
    assert figures("--client-timeout", "50ms")["attainment"] == 0
    assert "give up after 50ms" in run("--client-timeout", "50ms").stdout


def test_a_profile_describes_the_server():
    inputs = {"long_share": 0.5, "long_factor": 3}
    profile = {"format_version": 1, "source": "a test", "alpha_s": 0, "beta_s": 1, "inputs": inputs}
    Path("profile.json").write_text(json.dumps(profile | {"gap_s": 0.05, "concurrent_slowdown": 0.5}))
    # Two batches of 16 in 100ms x 2 x 1.5 + 50ms.
    said = " ".join(run("--profile", "profile.json", "--instances", "2").stdout.split())
    assert "times its mean input's size, then a gap of 50ms, b up to 16; at most 91.4 req/s" in said
