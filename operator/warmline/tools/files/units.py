"""Units of time, as a column's name or its cells spell them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Literal

from warmline.tools.files.table import Column

TimeUnit = Literal["ns", "us", "ms", "s", "m", "h", "d"]

UNIT_S: dict[TimeUnit, float] = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "m": 60.0, "h": 3600.0, "d": 86400.0}
_SPELLINGS: dict[TimeUnit, str] = {
    "ns": "ns nsec nsecs nanos nanosecond nanoseconds",
    "us": "us \u00b5s \u03bcs usec usecs micros microsecond microseconds",
    "ms": "ms msec msecs millis millisecond milliseconds",
    "s": "s sec secs second seconds",
    "m": "min mins minute minutes",
    "h": "h hr hrs hour hours",
    "d": "day days",
}
UNIT_OF_WORD = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
SECONDS_OF_WORD = {word: UNIT_S[unit] for word, unit in UNIT_OF_WORD.items()}

_WITH_UNIT = re.compile(r"(.*\d) ?([^\W\d_]{1,12})")


def unit_word(words: Sequence[str], longest: TimeUnit) -> str | None:
    """The unit of the time that `words` name. The s of `images/s` is none, and the min of `latency_ms_min` is not."""
    units = [word for before, word in pairwise(("", *words)) if word in UNIT_OF_WORD and before != "per"]
    fitting = [word for word in reversed(units) if SECONDS_OF_WORD[word] <= UNIT_S[longest]]
    return min(fitting, key=lambda word: SECONDS_OF_WORD[word] > 1, default=None)


def split_units(column: Column) -> tuple[Column, list[float | None]]:
    """The column without the units in its cells, as in 120ms, and each of those in seconds."""
    found = [_WITH_UNIT.fullmatch(cell) for cell in column.cells]
    units_s = [SECONDS_OF_WORD.get(each[2].lower()) if each else None for each in found]
    rows = zip(column.cells, found, units_s, strict=True)
    return replace(column, cells=[each[1] if each and unit_s else cell for cell, each, unit_s in rows]), units_s
