"""The flags that commands share."""

import inspect
from collections.abc import Mapping
from typing import Annotated, Any

import typer


def option(flag: str, metavar: str | None, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text)


JsonFlag = Annotated[bool, option("--json", None, "Print JSON.")]
StepFlag = Annotated[
    list[str] | None, option("--step", "NAME", "An ensemble's step. Repeatable; by default the counters tell.")
]
UntilFlag = Annotated[str | None, option("--until", "TIME", "Look back from then, as in 2026-03-01T14:30:00Z.")]


def given_in(options: Mapping[str, object], *groups: type) -> list[str]:
    """The flags of these groups that the user gave."""
    return [
        each.annotation.__metadata__[0].default
        for group in groups
        for each in inspect.signature(group).parameters.values()
        if options.get(each.name, each.default) != each.default
    ]
