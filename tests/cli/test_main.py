import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from warmline.cli.main import app

COMMANDS = sorted(get_command(app).commands)
HEAVY = {
    "aiohttp",
    "grpc",
    "jinja2",
    "kopf",
    "kubernetes",
    "matplotlib",
    "numba",
    "numpy",
    "pydantic",
    "requests",
    "rich",
    "yaml",
}
# Each sources the script, and prints what Tab would offer after `warmline init --mo`.
TAB = {
    "bash": "source <(warmline completion bash); COMP_WORDS=(warmline init --mo); COMP_CWORD=2; "
    '$(complete -p warmline | grep -o "_w[a-z_]*") warmline; echo "${COMPREPLY[@]}"',
    "zsh": 'compdef() { tab=$1 }; _arguments() { echo "$@" }; source <(warmline completion zsh); '
    "words=(warmline init --mo); CURRENT=3; $tab",
    "fish": "warmline completion fish | source; complete --do-complete 'warmline init --mo'",
}


def test_no_help_imports_anything_heavy():
    commands = [[], *([name] for name in COMMANDS), ["validate", "fleet"]]
    program = f"""
import sys
from warmline.cli.kubectl import app
for words in {commands}:
    app([*words, "--help"], standalone_mode=False)
print(*sys.modules, file=sys.stderr)"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True, timeout=60)
    assert done.stdout.count("Usage:") == len(commands)
    assert not HEAVY & set(done.stderr.split())


@pytest.mark.parametrize("shell", TAB)
def test_a_real_shell_completes_a_flag(shell, tmp_path):
    if not (program := shutil.which(shell)):
        pytest.skip(f"{shell} is not installed")
    environment = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "HOME": str(tmp_path)}
    done = subprocess.run([program, "-c", TAB[shell]], env=environment, capture_output=True, text=True, timeout=60)
    assert re.findall(r"--[a-z-]+", done.stdout) == ["--model"], done.stderr


@pytest.mark.parametrize("group", [[], ["validate"]])
def test_no_summary_is_cut_short(group):
    assert "..." not in CliRunner().invoke(app, [*group, "--help"]).stdout.partition("Commands:")[2]


def test_help_lists_a_commands_own_flags_first_and_then_each_group():
    text = CliRunner().invoke(app, ["doctor", "--help"]).stdout
    places = [text.index(each) for each in ("Options:", "--json", "The cluster:", "--context", "\nPrometheus:")]
    assert places == sorted(places)
    assert text.count("\nPrometheus:") == 1


def test_a_flag_takes_the_same_kind_of_value_in_every_command():
    def kinds(command):
        yield from ((each.opts[0], each.metavar) for each in command.params if each.opts[0].startswith("--"))
        for each in getattr(command, "commands", {}).values():
            yield from kinds(each)

    counts = Counter(flag for flag, _ in set(kinds(get_command(app))))
    # What a check holds its subject against: a table of runs, or a server.
    assert [flag for flag, count in counts.items() if count > 1] == ["--reference"]
