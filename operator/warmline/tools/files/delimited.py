"""Finds the table in CSV and its relatives: the separator, the header, and the rows that are not data."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice

from warmline.errors import InputError
from warmline.tools.files.files import Document
from warmline.tools.files.table import Column, Table, words_of

# Commas come last, since they also occur inside numbers and dates.
_SEPARATORS = "\t;|,"
# A last line of our own, which a quote that is never closed swallows along with the rest.
_END = "\uffff"
_SAMPLE_ROWS = 200
_MAX_COLUMNS = 1000
_VALUE = re.compile(r"[-+\[']?[.,]?\d|(\w{3,9},? ){1,2}\d{1,2},? .*\d:\d\d")
_RULE = re.compile(r"[-=+:|\s]*")
_UNIT = re.compile(r"[(\[]?(-?|[mun]?s|sec|seconds|min|h|UTC|\w*/\w+)[)\]]?")
_TOTALS = {("total",), ("totals",), ("sum",), ("grand", "total")}

Row = tuple[int, list[str]]


def read_delimited(document: Document, is_known_name: Callable[[str], bool] = lambda _: False) -> Table:
    """`is_known_name` helps to tell the header from a title above it."""
    separator = _find_separator(document)
    rows = _rows(document, separator)
    sample = list(islice(rows, _SAMPLE_ROWS))
    names, header_at, first = _find_names(sample, is_known_name)
    if first == len(sample):
        raise InputError(f"{document.name}: there are no rows of data")
    first_line = sample[header_at][0]
    if len(names) > _MAX_COLUMNS:
        raise InputError(f"{document.name}, line {first_line}: over the limit of {_MAX_COLUMNS:,} columns")

    lines: list[int] = []
    columns: list[list[str]] = [[] for _ in names]
    for line, cells in chain(sample[first:], rows):
        if cells == names or (cells[0][:1].isalpha() and words_of(cells[0]) in _TOTALS):
            continue
        if any(cells[len(names) :]):
            raise InputError(
                f"{document.name}, line {line}: {len(cells)} cells where line {first_line} has {len(names)}; "
                f"put quotes around a value that contains {separator!r}"
            )
        lines.append(line)
        for column, cell in zip(columns, cells + [""] * (len(names) - len(cells)), strict=False):
            column.append(cell)
    if not lines:
        raise InputError(f"{document.name}: there are no rows of data")
    return Table(
        document.name,
        first_line,
        [
            Column(document.name, number, name, cells, lines, point_is_decimal=separator != ";")
            for number, (name, cells) in enumerate(zip(names, columns, strict=True), 1)
            if name or any(cells)
        ],
    )


def _find_names(sample: list[Row], is_known_name: Callable[[str], bool]) -> tuple[list[str], int, int]:
    """The columns' names, where in the sample the table starts, and where its data does."""
    if (at := _find_header(sample, is_known_name)) is None:
        at = next((index for index, (_, cells) in enumerate(sample) if _has_value(cells)), len(sample))
        return [""] * max((len(cells) for _, cells in sample[at:]), default=0), at, at
    names = sample[at][1]
    if at + 1 < len(sample) and _is_units(units := sample[at + 1][1]) and len(units) == len(names):
        # A unit changes what the numbers mean, so it becomes a part of the name.
        names = [f"{name} ({unit})" if words_of(unit) else name for name, unit in zip(names, units, strict=True)]
        return names, at, at + 2
    return names, at, at + 1


def _rows(document: Document, separator: str) -> Iterator[Row]:
    reader = csv.reader(chain(io.StringIO(document.text), [_END]), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for raw in reader:
            if raw == [_END]:
                return
            if raw and raw[-1].endswith(_END):
                raise InputError(f"{document.name}, line {line}: a quote is never closed")
            cells = [cell.strip() for cell in raw]
            if not _RULE.fullmatch("".join(cells)) and not cells[0].startswith("# "):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{document.name}, line {line}: {error}; is a quote never closed?") from error


def _has_value(cells: list[str]) -> bool:
    return any(_VALUE.match(cell) for cell in cells)


def _is_units(cells: list[str]) -> bool:
    return all(_UNIT.fullmatch(cell) for cell in cells)


def _find_separator(document: Document) -> str:
    head = Document(document.name, "\n".join(document.text[: 2**18].split("\n")[:_SAMPLE_ROWS]))
    for separator in _SEPARATORS + " ":
        rows = []
        # The rows before a fault still show the separator, and the fault is met again when the file is read.
        with suppress(InputError):
            for _, cells in _rows(head, separator):
                rows.append(cells)
        data = [cells for cells in rows if _has_value(cells)]
        if 2 * sum(len(cells) > 1 for cells in data) <= len(data):
            continue
        # One column of `2024-05-01 12:00`, or of `0,5` under a header of one word, is not two.
        is_dated = separator == " " and any(":" in cell and "T" not in cell for cell in data[-1])
        is_decimal = separator == "," and _is_one_column_of_decimals(rows)
        if not is_dated and not is_decimal and not (separator in ";|" and _is_inside_cells(rows, data)):
            return separator
    return ";" if '"' not in head.text and re.search(r"\d,\d", head.text) else "\t"


def _is_inside_cells(rows: list[list[str]], data: list[list[str]]) -> bool:
    """As the semicolon of `GPU-0:0.5;` is: it splits no header, and a header has the rows' many commas."""
    headers = [cells for cells in rows if not _has_value(cells)]
    commas = "".join(data[0]).count(",")
    is_split = any(len(cells) > 1 for cells in headers)
    return commas > 2 and not is_split and any(abs(cells[0].count(",") - commas) <= 1 for cells in headers)


def _is_one_column_of_decimals(rows: list[list[str]]) -> bool:
    header, *data = rows
    is_name = len(header) == 1 and header[0].isidentifier()
    return is_name and all(len(cells) <= 2 and _VALUE.match(cells[0]) and cells[-1].isdigit() for cells in data)


def _find_header(sample: list[Row], is_known_name: Callable[[str], bool]) -> int | None:
    widths = Counter(sum(map(bool, cells)) for _, cells in sample if _has_value(cells))
    width = max(widths, key=lambda filled: (widths[filled], filled), default=1)
    best, full_rows = None, 0
    for index, (_, cells) in enumerate(sample):
        filled = sum(map(bool, cells))
        is_known = any(map(is_known_name, cells))
        if _has_value(cells):
            # A title may hold a date, and a preamble a few numbers, but a run of full rows is the data.
            full_rows += filled >= width and not cells[0][:1].isalpha()
            if full_rows > 1:
                break
        elif best and _is_units(cells):
            continue
        elif (is_known and len(cells) >= width) or (not full_rows and filled >= max(width - 1, min(width, 2))):
            # Among equals, the one nearest to the data, unless it only repeats the header.
            score = (is_known, filled >= width)
            if best is None or (score >= best[0] and cells != sample[best[1]][1]):
                best = (score, index)
    return None if best is None else best[1]
