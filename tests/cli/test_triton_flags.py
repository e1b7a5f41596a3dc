"""Flags that are refused before any server is asked."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from warmline.cli.main import app

ROOT = Path(__file__).parents[2]
PLAN = "plan --alpha 1ms --beta 1ms --max-batch 4 --slo 1s --rate 10"
ANSWERS = "validate answers ADDRESS --reference ADDRESS"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("validate answers ADDRESS", "give one of --reference SERVER and --expected FILE"),
        ("validate answers --reference ADDRESS", "name the replicas"),
        ("validate answers ADDRESS --expected a --record b", "give --reference in place of --expected"),
        ("validate answers ADDRESS --expected a --inputs b", "--inputs has no effect"),
        ("validate answers ADDRESS --expected missing.json", "cannot read missing.json"),
        ("validate answers --reference ADDRESS --record a --tolerance 1%", "--tolerance is not recorded"),
        (f"{ANSWERS} --inputs a --record a", "would be overwritten"),
        (f"{ANSWERS} --triton-bearer-token-file a --record a", "would be overwritten"),
        ("profile deployment/a --kubeconfig a --save-profile a", "would be overwritten"),
        ("profile deployment/a --since 1h --prometheus-key-file a --save-profile a", "would be overwritten"),
        (f"{ANSWERS} --tolerance nan", "is not a share"),
        (f"{ANSWERS} --tolerance 60%", "below 50%"),
        (f"{ANSWERS} --max-duration 2h", "from 1s to 1h"),
        ("validate answers triton:8000 --reference ADDRESS", "put http:// or grpc:// before it"),
        ("profile ADDRESS -n shop", "--namespace has no effect with an address"),
        ("profile ADDRESS --triton-port 8000", "--triton-port has no effect with an address"),
        ("profile ADDRESS --triton-ca-file a", "no effect without an https://"),
        ("profile ADDRESS --triton-key-file a", "needs --triton-cert-file"),
        ("profile ADDRESS --triton-header 'a=secret\nb: c'", "write NAME=VALUE"),
        ("profile ADDRESS --triton-timeout 5", "is not a duration"),
        ("profile ADDRESS --batch-sizes 0,4", "not a list of up to 64 sizes"),
        ("profile ADDRESS --max-rate nan", "--max-rate: must be from"),
        ("profile ADDRESS --idle --max-rate 5", "which --idle leaves out"),
        ("profile ADDRESS --output-tokens 1", "--output-tokens: must be from 2"),
        (f"{PLAN} --verify triton:8000", "give one replica's address"),
        (f"{PLAN} --verify ADDRESS --verify-duration 2h", "from 1s to 1h"),
        (f"{PLAN} --verify-duration 1m", "for use with --verify"),
        ("profile ADDRESS --shape X=0", "not an input and its lengths"),
        ("profile ADDRESS --model-version ../1", "is not a version"),
        ("profile times.csv --repeats 3", "this is for measuring a live server"),
        ("profile deployment/a --since 1h --shape X=1", "without --since"),
    ],
)
def test_it_says_what_to_change(command, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    monkeypatch.setattr("warmline.tools.serving.server.Server.reach", lambda _: pytest.fail("a server was asked"))
    result = CliRunner().invoke(app, shlex.split(command.replace("ADDRESS", "http://triton.invalid:8000")))
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert "secret" not in result.stderr


def test_without_the_extras_files_are_read_and_the_rest_says_what_to_install():
    program = """
import sys
sys.modules.update(dict.fromkeys(["tritonclient", "gevent", "geventhttpclient", "numba", "matplotlib"]))
from typer.testing import CliRunner
from warmline.cli.main import app
for command in sys.argv[1:]:
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    print(result.exit_code, "warmline[triton]" in result.stderr)
"""
    files = [f"profile examples/planning/{name}.csv" for name in ("batch-times", "made-up-layouts")]
    others = ["profile config.pbtxt", "profile http://triton.invalid", "validate answers pod/a --reference pod/b"]
    ran = subprocess.run([sys.executable, "-c", program, *files, *others], capture_output=True, text=True, cwd=ROOT)
    assert ran.stdout.splitlines() == ["0 False"] * 2 + ["2 True"] * 3, ran.stderr
