"""Reads a column of numbers, with either decimal mark and with thousands grouped or not."""

import math
import re
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from warmline.tools.files.table import Column

DecimalMark = Literal["point", "comma"]

# What a cell without a value says, in lower case.
MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "undefined"}
_GROUPING = re.compile("(?<=\\d)[ '\u2019\u00a0\u202f\u2009](?=\\d{3}(?!\\d))")
_PLAIN_SIGNS = str.maketrans("\u2212\uff0e\uff0c", "-.,")
_SPELLINGS: dict[DecimalMark, re.Pattern[str]] = {
    "point": re.compile(r"[-+]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)([eE][-+]?\d+)?"),
    "comma": re.compile(r"[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][-+]?\d+)?"),
}


def is_number(cell: str) -> bool:
    return any(spelling.fullmatch(_tidy(cell)) for spelling in _SPELLINGS.values())


def is_numeric(column: Column) -> bool:
    """By most of its first cells, so that a stray one is reported as such when the column is read."""
    cells = [cell for cell in column.cells[:100] if cell.lower() not in MISSING]
    return 2 * sum(map(is_number, cells)) > len(cells)


def read_numbers(column: Column, mark: DecimalMark | None = None) -> NDArray[np.float64]:
    """NaN where a cell is empty, or says that it has no value."""
    cells = [_tidy(cell) for cell in column.cells]
    mark = mark or _find_mark(column, cells)
    spelling, numbers = _SPELLINGS[mark], np.full(len(cells), math.nan)
    for row, cell in enumerate(cells):
        if spelling.fullmatch(cell):
            number = float(cell.replace(",", "") if mark == "point" else cell.replace(".", "").replace(",", "."))
            if math.isinf(number):
                raise column.fault(row, "is too large")
            numbers[row] = number
        elif is_number(cell):
            raise column.fault(row, f"does not have a decimal {mark}; use one mark throughout, or see --decimal")
        elif cell.lower() not in MISSING:
            raise column.fault(row, "is not a number; write the number alone")
    return numbers


def _tidy(cell: str) -> str:
    if cell.isdigit():
        return cell
    # A spreadsheet marks a number that it keeps as text with an apostrophe.
    return _GROUPING.sub("", cell).removeprefix("'").translate(_PLAIN_SIGNS)


def _find_mark(column: Column, cells: list[str]) -> DecimalMark:
    doubtful = None
    for row, cell in enumerate(cells):
        if "," in cell or "." in cell:
            marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
            if marks and doubtful is None and ("," in cell or not column.point_is_decimal):
                doubtful = row
    if doubtful is not None:
        raise column.fault(doubtful, "may have decimals or thousands; say which with --decimal point or comma")
    return "point"
