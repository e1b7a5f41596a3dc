"""Runs Warmline's commands in this process."""

import json

from typer.testing import CliRunner

from warmline.cli.main import app


def invoke(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def json_of(*words, exit_code=0):
    result = invoke(*words, "--json")
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout)


def refusal_of(*words):
    """The one line that the command ends with, after those that state its load."""
    result = invoke(*words)
    assert (result.exit_code, result.stdout) == (2, ""), result.output
    [line] = [each for each in result.stderr.splitlines() if not each.startswith("Sending ")]
    return line
