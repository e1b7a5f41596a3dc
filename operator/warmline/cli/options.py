"""The flags that commands share."""

from typing import Annotated, Any

import typer


def option(flag: str, metavar: str | None, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text)


JsonFlag = Annotated[bool, option("--json", None, "Print JSON.")]
StepFlag = Annotated[
    list[str] | None, option("--step", "NAME", "An ensemble's step. Repeatable; by default the counters tell.")
]
UntilFlag = Annotated[str | None, option("--until", "TIME", "Look back from then, as in 2026-03-01T14:30:00Z.")]
