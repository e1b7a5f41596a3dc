"""The commands and their flags, from what `--help` prints."""

import inspect
from collections.abc import Iterator
from typing import Any

import typer.main

from scripts.reference.markdown import fill, from_plain, table
from warmline.cli.main import app

Row = tuple[str, str]
_FEWEST_SHARED = 3


def commands_page() -> str:
    commands = dict(_commands(typer.main.get_command(app), "warmline"))
    contents = ((_link(name), from_plain(command.short_help)) for name, command in commands.items())
    first_under: dict[Row, str] = {}
    sections = (block for name, command in commands.items() for block in _section(name, command, first_under))
    return fill("commands.md", contents=table(("Command", "What it does"), contents), sections="\n\n".join(sections))


def _commands(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{name} {word}")


def _link(name: str) -> str:
    return f"[`{name}`](#{name.replace(' ', '-')})"


def _section(name: str, command: Any, first_under: dict[Row, str]) -> Iterator[str]:
    """`first_under` has the command that first showed each flag, so that a long shared group is described once."""
    yield f"## {name}"
    for paragraph in inspect.cleandoc(command.help).split("\n\n"):
        # Help marks a paragraph that keeps its lines, such as examples, with a backspace.
        if paragraph.startswith("\b"):
            yield "\n".join(f"    {line}" for line in paragraph.splitlines()[1:])
        else:
            yield from_plain(paragraph)
    for title, records in command.flags_by_title(command.context_class(command)).items():
        rows = [(f"`{flag.strip()}`", from_plain(text)) for flag, text in records if flag != "--help"]
        yield from _flags(name, title, rows, first_under)


def _flags(name: str, title: str, rows: list[Row], first_under: dict[Row, str]) -> Iterator[str]:
    earlier = [first_under.setdefault(row, name) for row in rows]
    shared = {each for each in earlier if each != name and earlier.count(each) >= _FEWEST_SHARED}
    if own := [row for row in rows if first_under[row] not in shared]:
        yield table((title, "Meaning"), own)
    for other in sorted(shared):
        flags = ", ".join(row[0] for row in rows if first_under[row] == other)
        yield f"{title}, as for {_link(other)}: {flags}."
