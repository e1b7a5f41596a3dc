"""An answer as text for a terminal."""

import textwrap

from warmline.cli.text import columns, printable, printable_block
from warmline.tools.report.answer import Answer, Section

_WIDTH = 100


def as_text(answer: Answer) -> str:
    notes = "\n".join(map(_fill, answer.notes))
    parts = (_fill(answer.headline), *map(_section, answer.sections), notes)
    return printable_block("\n\n".join(filter(None, parts)))


def _section(section: Section) -> str:
    width = max((len(name) for name, _ in section.facts), default=0) + 2
    facts = "\n".join(_fill(words, name.ljust(width), _WIDTH - 2) for name, words in section.facts)
    table = columns(section.table, section.word_columns)
    text = "\n".join(_fill(paragraph, width=_WIDTH - 2) for paragraph in section.text)
    indented = textwrap.indent("\n\n".join(filter(None, (facts, table, text))), "  ")
    # Code is not indented, as YAML's `---` must start its line.
    body = "\n\n".join(filter(None, (indented, section.code.rstrip())))
    # One with nothing but charts is for the page.
    return f"{printable(section.title)}\n{body}" if body else ""


def _fill(text: str, lead: str = "", width: int = _WIDTH) -> str:
    return textwrap.fill(
        text,
        width,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_on_hyphens=False,
        break_long_words=False,
    )
