"""A real API server takes each kind of policy that a plan gives, and keeps what it says."""

import json

import pytest
import yaml
from typer.testing import CliRunner

from e2e.integration.test_examples import ROOT
from warmline.cli.main import app
from warmline.sim.server import ServerModel
from warmline.tools.plan.policy import as_yaml, changed, policy_for, slo_of

SERVER = ServerModel(0.003125, 0.05, 16, max_queue_delay_s=0.00025)
EXTREME = ServerModel(1e-9, 3600, 65_536, instances=64, max_queue_delay_s=3600)
COUNTS = {"min_warm_replicas": 2, "max_replicas": 9}
POLICIES = [
    changed(
        policy_for("ResNet50_v2", slo_of(99.9, 0.2), server=SERVER, cold_start_s=300, **COUNTS),
        spike={"itemsPerSecond": 0.000025},
    ),
    policy_for("meta-llama/Llama-3.1", slo_of(99, None, 1, 0.075), server_type="vllm", **COUNTS),
    policy_for("x" * 300, slo_of(99.99, 3600), server=EXTREME, min_warm_replicas=20_000, max_replicas=40_000),
    # kubectl's YAML takes more for a number or a truth value than PyYAML's does.
    *(policy_for(name, slo_of(50, 0.001), **COUNTS) for name in ("y", "no", "1e3", "0o17", "089", "7", "2025-01-30")),
]


def planned(flags, path):
    CliRunner().invoke(app, ["plan", *flags.split(), f"--save-policy={path}"], catch_exceptions=False)
    return path.read_text()


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("--pipeline pipeline.yaml --slo 250ms --rate 50 --cold-start 90s", ["detector", "faces", "plates"]),
        (
            "--profile made-up-layouts.csv --profile-layout chat/newer/4 --ttft 1s --tpot 55ms --slo 30s --rate 1 "
            "--prompt-tokens 1000 --output-tokens 20 --server-type tensorrt-llm",
            ["chat"],
        ),
    ],
    ids=["pipeline", "language model"],
)
def test_what_the_command_writes_applies(api_server, monkeypatch, tmp_path, flags, names):
    monkeypatch.chdir(ROOT / "examples/planning")
    assert applied(api_server, planned(flags, tmp_path / "policy.yaml")) == names


def test_awkward_names_and_figures_apply(api_server):
    assert applied(api_server, as_yaml(POLICIES)) == [policy.name for policy in POLICIES]


def applied(api_server, text):
    """The names that the server would store."""
    api_server.kubectl("apply", "--server-side", "--force-conflicts", "--filename", ROOT / "crds")
    api_server.kubectl("wait", "--for=condition=Established", "crd", "--all")
    options = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--output=json"]
    output = json.loads(api_server.kubectl("apply", *options, "--filename=-", stdin=text).stdout)
    stored = output.get("items", [output])
    for kept, written in zip(stored, yaml.safe_load_all(text), strict=True):
        for name, value in written["spec"].items():
            # The server adds defaults.
            assert kept["spec"][name] == (kept["spec"][name] | value if isinstance(value, dict) else value)
    return [kept["metadata"]["name"] for kept in stored]
