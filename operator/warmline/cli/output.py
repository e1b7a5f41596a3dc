"""What a command prints and writes: its answer, its progress and its files."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from warmline.errors import InputError
from warmline.wording import printable

if TYPE_CHECKING:
    from rich.progress import Progress

    from warmline.tools.report.answer import Answer

# Exit statuses.
FAULT = 1
BAD_INPUT = 2


def show(answer: "Answer", as_json: bool = False, report: Path | None = None) -> None:
    """Prints the answer as text, or its figures as JSON. The page comes last, so that a full disk loses no result."""
    if as_json:
        typer.echo(json.dumps(dict(answer.figures), indent=2, allow_nan=False))
    else:
        from warmline.tools.report.text import WIDTH, as_text

        is_terminal = sys.stdout.isatty()
        width = min(WIDTH, shutil.get_terminal_size().columns) if is_terminal else WIDTH
        typer.echo(as_text(answer, width, is_terminal))
    if report:
        from warmline.tools.report.page import as_html

        write_output(report, as_html(answer))


def conclude(answer: "Answer", as_json: bool) -> None:
    """Prints an answer that has a verdict, and ends the command unless that is a pass."""
    show(answer, as_json)
    if status := {"fault": FAULT, "unknown": BAD_INPUT}.get(str(answer.figures["verdict"])):
        raise typer.Exit(status)


def say(line: str) -> None:
    """On standard error, which leaves standard output to the answer."""
    typer.echo(printable(line), err=True)


def check_outputs(outputs: dict[str, Path | None], taken: dict[str, Path]) -> None:
    """`outputs` go by their flags, and `taken`, the command's inputs, by what to call them."""
    for flag, path in outputs.items():
        if path is None:
            continue
        try:
            role = next((role for role, other in taken.items() if _is_same_file(path, other)), None)
            if role is None:
                _try_writing(path)
        except (OSError, RuntimeError) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(f"{flag}: cannot write {path}: {cause}; choose another path") from None
        if role is not None:
            raise InputError(f"{flag}: {path} is also {role}, and would be overwritten; choose another name")
        taken = taken | {f"the file for {flag}": path}


def files_of(*flag_groups: object) -> dict[str, Path]:
    """The files that these flags name, such as keys and tokens, for `taken`. Variables can name them too."""
    given = (group.with_variables() if hasattr(group, "with_variables") else vars(group) for group in flag_groups)
    paths = (value for each in given for value in each.values() if isinstance(value, Path))
    return {f"the input {path}": path for path in paths}


def _is_same_file(path: Path, other: Path) -> bool:
    return path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other))


def _try_writing(path: Path) -> None:
    """Leaves the file as it was, or absent."""
    if not path.exists():
        path.touch()
        path.resolve().unlink()
    # Opening a named pipe and closing it would end its reader.
    elif not path.is_fifo():
        os.close(os.open(path, os.O_WRONLY))


def write_output(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    say(f"Wrote {path}")


def progress_bar() -> "Progress":
    """On standard error, and only on a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    return Progress(
        TextColumn("{task.description:<28}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        disable=not sys.stderr.isatty(),
        transient=True,
        redirect_stdout=False,
    )


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """One line that is written over, for work of unknown length."""

    def show(text: str) -> None:
        if sys.stderr.isatty():
            print(f"\r\x1b[K{printable(text)[:79]}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        show("")
