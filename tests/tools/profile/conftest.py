import json
from pathlib import Path

import pytest
from typer import Typer
from typer.testing import CliRunner

from warmline.cli.main import _Group
from warmline.cli.profile import profile as command

# Each call builds its app's commands anew, which for all of Warmline's takes longer than the test.
app = Typer(cls=_Group, rich_markup_mode=None, add_completion=False)
app.callback()(lambda: None)
app.command()(command)


class Command:
    """`warmline profile`, in a folder of its own. A keyword is a file to write first, with `_` for its last dot."""

    def run(self, *words, **files):
        for name, text in files.items():
            Path(".".join(name.rsplit("_", 1))).write_text(text, encoding="utf-8")
        return CliRunner().invoke(app, ["profile", *map(str, words)], catch_exceptions=False)

    def text(self, *words, **files):
        result = self.run(*words, **files)
        assert result.exit_code == 0, result.output
        return " ".join(result.stdout.split())

    def json(self, *words, **files):
        return json.loads(self.text(*words, "--json", **files))

    def refusal(self, *words, **files):
        result = self.run(*words, **files)
        assert (result.exit_code, result.stdout) == (2, ""), result.output
        return result.stderr


@pytest.fixture
def profile(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    return Command()
