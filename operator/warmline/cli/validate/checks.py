"""How a `validate` command prints its checks and ends."""

import json
import shutil
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import NoReturn

import typer

from warmline.cli.errors import BAD_INPUT, FAULT
from warmline.cli.text import printable, printable_block
from warmline.tools.validate.check import Check, Verdict, overall

_INDENT = " " * 12
_EXIT_CODES = {Verdict.FAULT: FAULT, Verdict.UNKNOWN: BAD_INPUT}


def conclude(checks: Sequence[Check], figures: Mapping[str, object], text: str, *, as_json: bool) -> NoReturn:
    """`figures` join the JSON's top level, and `text` says the same to people, above the checks."""
    verdict = overall(checks)
    if as_json:
        whole = {"verdict": verdict, **figures, "checks": [asdict(check) for check in checks]}
        typer.echo(json.dumps(whole, indent=2, allow_nan=False))
    else:
        parts = (text, "\n".join(map(_as_text, checks)), last_line(checks, lambda check: check.subject))
        typer.echo(printable_block("\n\n".join(part for part in parts if part)))
    raise typer.Exit(_EXIT_CODES.get(verdict, 0))


def _as_text(check: Check) -> str:
    verdict = check.verdict.upper() if check.verdict is Verdict.FAULT else check.verdict
    line = f"{verdict:<12}{check.name}, {check.subject}: {check.measured}; expected {check.expected}"
    lines = [line, *([_INDENT + check.cause] if check.cause else [])]
    return "\n".join(fitted(printable(each), _INDENT) for each in lines)


def fitted(line: str, indent: str) -> str:
    """Wrapped, on a terminal only."""
    if not sys.stdout.isatty():
        return line
    width = max(shutil.get_terminal_size().columns, 60)
    return textwrap.fill(line, width, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False)


def last_line(checks: Sequence[Check], name_of: Callable[[Check], str]) -> str:
    """`name_of` gives what a fault is said to be in."""
    if faults := dict.fromkeys(name_of(check) for check in checks if check.verdict is Verdict.FAULT):
        return f"Verdict: fault in {printable(', '.join(faults))}"
    if (verdict := overall(checks)) is Verdict.UNKNOWN:
        return "Verdict: unknown, as nothing could be checked"
    unknown = sum(check.verdict is Verdict.UNKNOWN for check in checks)
    return f"Verdict: {verdict}" + (f", with {unknown} of {len(checks)} checks not made" if unknown else "")
