"""No example in the manual goes untested. Those that need Helm, kubectl or a server are in the integration tier."""

import ast
import re
import subprocess
import tomllib
from functools import cache

import pytest
import typer.main

from tests.docs.examples import BLOCKS, Kind, calls_of, commands_of, kind_of, of_kind, typed
from tests.docs.pages import ROOT, blocks
from warmline.cli.main import app


def test_every_block_is_of_a_kind_that_is_tested():
    untested = [str(block) for block in BLOCKS if kind_of(block) is None]
    assert untested == [], "see CONTRIBUTING.md#the-manuals-examples"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("```\nmake demo\n```", None),
        ("```sh\nmake demo  # docker\n```", Kind.SHELL),
        ("```sh\nmake demo && docker ps\n```", None),
        ('```sh\nmake "$(docker ps)"\n```', None),
        ("<!-- not run: needs Docker -->\n```sh\ndocker ps\n```", Kind.NOT_RUN),
        ("<!-- not run: -->\n```sh\ndocker ps\n```", None),
        ("<!-- not run: needs Docker -->\n\nText.\n\n```sh\ndocker ps\n```", None),
        ("- In a list:\n\n  ```yaml\n  tick: 5s\n  ```", Kind.CHART_VALUES),
        ("```yaml\ntock: 5s\n```", None),
        ("```python\nprint()\n```", None),
    ],
)
def test_a_block_that_nothing_would_test_has_no_kind(tmp_path, text, kind):
    (tmp_path / "page.md").write_text(f"{text}\n")
    assert [kind_of(block) for block in blocks(tmp_path / "page.md")] == [kind]


@cache
def readers_of_pages():
    """The source of each test that reads blocks, with its strings."""
    paths = [path for tier in ("tests", "e2e") for path in (ROOT / tier).rglob("test_*.py")]
    sources = [path.read_text() for path in paths if path.name != "test_examples.py"]
    return [
        (source, {node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)})
        for source in sources
        if re.search(r"^from \S+\.(transcripts|pages) import", source, re.MULTILINE)
    ]


def is_run_by(block, source, strings):
    strings = [each for each in strings if isinstance(each, str)]
    if not any(each.rpartition("/")[2] in (block.page.name, block.page.stem) for each in strings):
        return False
    if block.needs is None:
        return "run_page(" in source
    if block.language != "console" or "transcripts(" in source:
        return True
    # `transcript_of` picks a command by its first words.
    commands = [" ".join(words) for words in commands_of(typed(block)) if words[0] != "echo"]
    return all(any(" " in each and command.startswith(each) for each in strings) for command in commands)


def test_a_test_takes_up_each_transcript_and_each_block_that_needs_something():
    left = [*of_kind(Kind.TRANSCRIPT), *of_kind(Kind.OWN_TEST)]
    assert [str(block) for block in left if not any(is_run_by(block, *each) for each in readers_of_pages())] == []


def usage_fault(arguments):
    """What the real command's parser says of them. Nothing is run."""
    command, arguments = typer.main.get_command(app), list(arguments)
    while arguments and arguments[0] in getattr(command, "commands", ()):
        command = command.commands[arguments.pop(0)]
    if hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
        return f"No such command: {arguments[0]}"
    try:
        command.make_context("warmline", arguments)
    except typer.Exit:
        return None
    except Exception as error:
        return error.format_message()
    return None


@pytest.mark.parametrize("line", ["plann", "plan --rat 5", "plan --rate five", "validate flete", "explain a b"])
def test_the_parser_finds_a_wrong_command(line):
    assert usage_fault(line.split())


def test_warmline_takes_each_command():
    faults = [(str(block), usage_fault(arguments)) for block, arguments in calls_of("warmline")]
    assert faults
    assert [each for each in faults if each[1]] == []


def test_the_shell_reads_each_script():
    for block in (each for each in BLOCKS if each.language == "sh"):
        assert subprocess.run(["sh", "-n"], input=block.text, text=True).returncode == 0, block


def test_make_has_each_target():
    for block, arguments in calls_of("make"):
        assert subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT).returncode == 0, block


def test_pip_is_asked_for_this_package_and_extras_that_it_has():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for block, arguments in calls_of("pip"):
        asked = re.fullmatch(r"install \.(?:\[(.*)\])?", " ".join(arguments))
        assert asked and {*re.findall(r"[^,]+", asked[1] or "")} <= extras.keys(), block


def test_a_script_enters_the_environment_that_it_makes():
    made = [(block, arguments[:2], [f"{arguments[-1]}/bin/activate"]) for block, arguments in calls_of("python3")]
    assert made == [(block, ["-m", "venv"], arguments) for block, arguments in calls_of(".")]


def test_each_file_that_a_command_takes_from_the_repository_is_there():
    paths = {
        (str(block), path)
        for block in BLOCKS
        if block.language in ("sh", "console")
        for path in re.findall(r"(?<= )(?:examples|charts|crds|e2e|tests)/[\w./-]*", block.text)
    }
    assert paths
    assert [each for each in paths if not (ROOT / each[1]).exists()] == []
