import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from warmline.agent import main
from warmline.cli.main import app
from warmline.controller import logs


@pytest.fixture
def started(monkeypatch):
    settings = []
    monkeypatch.setattr(main, "run_agent", settings.append)
    monkeypatch.setattr(logs, "configure_logging", lambda *_: None)
    return settings


def test_settings_come_from_flags_and_variables(started):
    variables = {"WARMLINE_ACTIVITY_WINDOW": "1m", "WARMLINE_KUBELET_SOCKET": "/k.sock"}
    assert CliRunner().invoke(app, ["agent", "--listen=[::]:9400"], env=variables).exit_code == 0
    [own] = started
    assert (own.listen, own.kubelet_socket, own.interval_s, own.activity_window_s) == (
        "[::]:9400",
        Path("/k.sock"),
        1,
        60,
    )


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--interval=100ms", "--interval (WARMLINE_INTERVAL): must be from 150ms to 30s"),
        ("--activity-window=15", "--activity-window (WARMLINE_ACTIVITY_WINDOW): '15' is not a duration"),
        ("--listen=8080", "give HOST:PORT"),
        ("--listen=:70000", "give HOST:PORT"),
        ("--log-level=loud", "--log-level"),
    ],
)
def test_a_bad_setting_is_named(started, flag, words):
    result = CliRunner().invoke(app, ["agent", flag])
    assert (result.exit_code, started) == (2, [])
    assert words in result.stderr


def test_the_operator_loads_neither_grpc_nor_nvml():
    program = "import sys, warmline.cli.main, warmline.controller.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "kopf" in loaded
    assert not {"grpc", "pynvml", "google.protobuf", "warmline.agent"} & set(loaded)
