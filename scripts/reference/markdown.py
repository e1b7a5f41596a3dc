"""What the pages share."""

import re
from collections.abc import Iterable
from pathlib import Path
from string import Template

ROOT = Path(__file__).parents[2]


def fill(page: str, **parts: str) -> str:
    """The prose of that name in this folder, with each `$part` filled in."""
    return Template(Path(__file__).with_name(page).read_text(encoding="utf-8")).substitute(parts)


def from_plain(text: str) -> str:
    """Help or a comment as Markdown. A page of the manual that it names becomes a link."""
    escaped = re.sub(r"`[^`]*`|([*<\[])", lambda found: f"\\{found[1]}" if found[1] else found[0], text)
    return re.sub(r"\bdocs/([\w/-]+\.md)(#[\w-]+)?", r"[\1](../\1\2)", escaped)


def table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [header, ("---",) * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in line) + " |" for line in lines
    )
