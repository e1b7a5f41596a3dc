"""An answer as text. Whatever a name holds, it stays text: it is never read as markup or as a terminal's command."""

import io
import re
from collections.abc import Collection, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from warmline.tools.report.answer import MISSED, Answer, Section
from warmline.wording import printable, printable_block

WIDTH = 100
_GAP = 2
# A column of sentences is never wrapped narrower than this.
_NARROWEST = 30
# Stands for a space at which no line may break. `printable` leaves none in a cell.
_NO_BREAK = "\ue000"
_COLOURS = {MISSED: "red", "FAULT": "bold red", "conditional": "yellow", "ok": "green"}


def as_text(answer: Answer, width: int = WIDTH, is_terminal: bool = False) -> str:
    """Only a terminal gets bold text and colours."""

    def grid(rows: Sequence[Sequence[str]], words: Collection[int], indent: int, style: str = "") -> str:
        lines = _lay_out(rows, words, width - indent, style, is_terminal) if rows else []
        return "\n".join((" " * indent + line).rstrip() for line in lines)

    def paragraphs(texts: Sequence[str], indent: int = 0, style: str = "") -> str:
        return "\n".join(grid([[text]], (0,), indent, style) for text in texts)

    def section(each: Section) -> str:
        indent = _GAP if each.title else 0
        body = _join(
            grid(each.facts, (0, 1), indent),
            grid(each.table, each.word_columns, indent),
            paragraphs(each.text, indent),
            # Code is neither wrapped nor indented, so that it can be copied: YAML's `---` must start its line.
            printable_block(each.code.rstrip()),
        )
        # A section with nothing but charts is for the page.
        return f"{paragraphs([each.title], style='bold')}\n{body}" if body and each.title else body

    lead = "\n".join(filter(None, (paragraphs([answer.headline], style="bold"), paragraphs([answer.cost]))))
    return _join(lead, *map(section, answer.sections), paragraphs(answer.notes))


def _join(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _lay_out(
    rows: Sequence[Sequence[str]], words: Collection[int], width: int, style: str, is_terminal: bool
) -> list[str]:
    """Only a last column of words wraps. The lines run past `width` rather than cut a figure, a word or a command."""
    cells = [[_with_whole_commands(printable(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    if widths[-1] and len(widths) - 1 in words:
        longest_word = max((cell_len(word) for row in cells for word in row[-1].split()), default=0)
        room = width - sum(widths[:-1]) - _GAP * (len(widths) - 1)
        widths[-1] = min(widths[-1], max(room, longest_word, _NARROWEST))
    table = Table.grid(padding=(0, _GAP, 0, 0))
    for place, each in enumerate(widths):
        table.add_column(justify="left" if place in words else "right", max_width=each, overflow="fold")
    for row in cells:
        table.add_row(*(Text.assemble((cell, _COLOURS.get(cell.strip(), style))) for cell in row))
    out = io.StringIO()
    Console(file=out, width=sum(widths) + _GAP * len(widths), height=25, force_terminal=is_terminal).print(table)
    return out.getvalue().replace(_NO_BREAK, " ").splitlines()


def _with_whole_commands(text: str) -> str:
    """A command in backticks stays on one line, so that it can be copied."""
    return re.sub(r"`[^`]+`", lambda command: command[0].replace(" ", _NO_BREAK), text)
