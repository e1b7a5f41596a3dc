"""A bar chart in text, over the whole length of the demo."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rich.text import Text

_EIGHTHS = " ▁▂▃▄▅▆▇█"


class Bar(NamedTuple):
    time_s: float
    value: float
    style: str


def bar_chart(bars: Sequence[Bar], *, span_s: float, top: float, width: int, height: int) -> list[Text]:
    """Rows from the top down. A column shows the highest bar in its time, so that no spike is hidden."""
    highest: dict[int, Bar] = {}
    for bar in bars:
        column = min(width - 1, int(bar.time_s / span_s * width))
        if column not in highest or bar.value > highest[column].value:
            highest[column] = bar

    rows = [Text(no_wrap=True) for _ in range(height)]
    shown = Bar(0, 0, "")
    for column in range(max(highest, default=-1) + 1):
        # A wide terminal has more columns than there are bars.
        shown = highest.get(column, shown)
        eighths = math.ceil(min(shown.value / top, 1) * height * 8)
        for level, row in enumerate(reversed(rows)):
            row.append(_EIGHTHS[max(0, min(8, eighths - 8 * level))], shown.style)
    return rows
