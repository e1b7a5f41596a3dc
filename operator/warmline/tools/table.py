"""A table from CSV or JSON, and its columns as numbers or times. It knows nothing of what they mean."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain, islice, pairwise
from statistics import mode
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from warmline.errors import InputError, quote
from warmline.tools.files import Document, Objects, is_json, read_objects
from warmline.wording import listed

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy"]
TimeUnit = Literal["ns", "us", "ms", "s", "m", "h", "d"]

# What a cell without a value says, in lower case.
MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "undefined"}
UNIT_S: dict[TimeUnit, float] = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "m": 60.0, "h": 3600.0, "d": 86400.0}
_UNIT_WORDS: dict[TimeUnit, str] = {
    "ns": "ns nsec nsecs nanos nanosecond nanoseconds",
    "us": "us \u00b5s \u03bcs usec usecs micros microsecond microseconds",
    "ms": "ms msec msecs millis millisecond milliseconds",
    "s": "s sec secs second seconds",
    "m": "min mins minute minutes",
    "h": "h hr hrs hour hours",
    "d": "day days",
}
UNIT_OF_WORD = {word: unit for unit, words in _UNIT_WORDS.items() for word in words.split()}
SECONDS_OF_WORD = {word: UNIT_S[unit] for word, unit in UNIT_OF_WORD.items()}

_SEPARATORS = ",;\t|"
_MAX_COLUMNS = 1000
_MAX_KEYS = 200
# The separator and the header are looked for in this many rows.
_SAMPLE_ROWS = 50
# How a number or a date starts.
_VALUE = re.compile(r"[-+\[']?[.,]?\d|(\w{3,9},? ){1,2}\d{1,2},? .*\d:\d\d")
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_RULE = re.compile(r"[-=+:|`\s]*")
_UNIT = re.compile(r"[(\[]?(-?|[mun]?s|sec|seconds|min|h|UTC|\w*/\w+)[)\]]?")
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2\d{2}")

Row = tuple[int, list[str]]


def words_of(name: str) -> tuple[str, ...]:
    """`Time (s)`, `time_s` and `timeS` have the same words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("/", " per ").replace("µ", "u")
    plain = " ".join(re.findall(r"[^\W_]+", spaced.lower()))
    # Taken apart, `mS` and `micro-seconds` would be seconds.
    return tuple(re.sub(r"\b([num]|nano|micro|milli) (?=(s|secs?|seconds?)\b)", r"\1", plain).split())


def unit_word(words: Sequence[str], longest: TimeUnit) -> str | None:
    """The unit of the time that `words` name. The s of `images/s` is none, and the min of `latency_ms_min` is not."""
    units = [word for before, word in pairwise(("", *words)) if word in UNIT_OF_WORD and before != "per"]
    fitting = [word for word in reversed(units) if SECONDS_OF_WORD[word] <= UNIT_S[longest]]
    return min(fitting, key=lambda word: SECONDS_OF_WORD[word] > 1, default=None)


@dataclass(frozen=True, slots=True)
class Column:
    source: str
    # Counted from 1.
    number: int
    # Empty in a table without a header.
    name: str
    cells: Sequence[str]
    lines: Sequence[int]
    # Semicolons between cells often come with decimal commas, so 1.234 is then in doubt.
    point_is_decimal: bool = True

    @property
    def words(self) -> tuple[str, ...]:
        return words_of(self.name)

    @property
    def plain_name(self) -> str:
        return " ".join(self.words)

    @property
    def label(self) -> str:
        return f"column {quote(self.name) if self.name else self.number}"

    @property
    def sample(self) -> list[str]:
        """The first cells that have a value."""
        return list(islice((cell for cell in self.cells if cell.lower() not in MISSING), 100))

    def only(self, rows: Sequence[int]) -> "Column":
        return replace(self, cells=[self.cells[row] for row in rows], lines=[self.lines[row] for row in rows])

    def place(self, row: int) -> str:
        return f"{self.source}, line {self.lines[row]}"

    def fault(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.place(row)}: {quote(self.cells[row])} in {self.label} {cause}")


@dataclass(frozen=True, slots=True)
class Table:
    source: str
    # The header's, or else the first row's.
    first_line: int
    columns: Sequence[Column]

    def fault(self, cause: str) -> InputError:
        names = listed(quote(column.name) if column.name else str(column.number) for column in self.columns)
        return InputError(f"{self.source}, line {self.first_line}: {cause} (the columns are {names})")

    def only(self, rows: Sequence[int]) -> "Table":
        return replace(self, columns=[column.only(rows) for column in self.columns])

    def named(self, pattern: str) -> list[Column]:
        """The columns whose whole name matches, in lower case with a space between words."""
        return [column for column in self.columns if re.fullmatch(pattern, column.plain_name)]

    def column(self, name_or_number: str, option: str) -> Column:
        """The column that a user named with `option`."""
        found = (
            [column for column in self.columns if column.name == name_or_number]
            or [column for column in self.columns if str(column.number) == name_or_number]
            or [column for column in self.columns if column.name and column.words == words_of(name_or_number)]
        )
        if len(found) != 1:
            raise self.fault(
                f"{'several columns are' if found else 'no column is'} called {quote(name_or_number)}; "
                f"give {option} a name, or a number counted from 1"
            )
        return found[0]


def read_table(document: Document, is_known_name: Callable[[str], object]) -> Table:
    """`is_known_name` helps to tell the header from a title above it."""
    if is_json(document):
        return table_of_objects(document.name, read_objects(document))
    separator, rows = read_rows(document)
    sample = list(islice(rows, _SAMPLE_ROWS))
    if sample and len(sample[0][1]) == 1 and is_known_name(sample[0][1][0]) and _are_decimals(sample[1:]):
        # Under a header of one name, 0,5 is one number.
        sample, rows = [(line, [separator.join(cells)]) for line, cells in chain(sample, rows)], iter(())
    first_line, names, start = _find_header(sample[:_SAMPLE_ROWS], is_known_name)
    if len(names) > _MAX_COLUMNS:
        raise InputError(f"{document.name}, line {first_line}: over the limit of {_MAX_COLUMNS:,} columns")
    # Files that were joined repeat their header.
    data = [row for row in chain(sample[start:], rows) if row[1] != names]
    if not data:
        raise InputError(f"{document.name}: there are no rows of data")
    for line, cells in data:
        if any(cells[len(names) :]):
            raise InputError(
                f"{document.name}, line {line}: {len(cells)} cells where line {first_line} has {len(names)}; "
                f"put quotes around a value that contains {separator!r}"
            )
        cells += [""] * (len(names) - len(cells))
    lines = [line for line, _ in data]
    columns = (
        Column(document.name, at + 1, name, [cells[at] for _, cells in data], lines, separator != ";")
        for at, name in enumerate(names)
    )
    return Table(document.name, first_line, [column for column in columns if column.name or any(column.cells)])


def read_rows(document: Document) -> tuple[str, Iterator[Row]]:
    """The separator, and each row that is not blank, a rule or a comment, with its line."""
    from clevercsv import Detector

    head = document.text[: 2**16].strip().split("\n")[:_SAMPLE_ROWS]
    # A mark that the header lacks is inside the cells.
    text_lines = "".join(line for line in head if not _VALUE.match(line.lstrip('"')))
    marks = [mark for mark in _SEPARATORS if mark in text_lines] or list(_SEPARATORS)
    dialect = Detector().detect("\n".join(head), delimiters=marks)
    # A space is inside most dates, so it separates only plain numbers.
    separator = (dialect and dialect.delimiter) or (" " if re.fullmatch(r" *\S+( +[\d.]+)+", head[-1]) else "\t")

    def rows() -> Iterator[Row]:
        # A quote that is never closed swallows this last line along with the rest.
        end, line = "\uffff", 1
        reader = csv.reader(chain(io.StringIO(document.text), [end]), delimiter=separator, skipinitialspace=True)
        try:
            for raw in reader:
                cells = [cell.strip() for cell in raw]
                if cells[-1:] and cells[-1].endswith(end):
                    if cells != [end]:
                        raise csv.Error("the file ends inside a value")
                elif not _RULE.fullmatch("".join(cells)) and not (cells[0].startswith("# ") and not any(cells[1:])):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{document.name}, line {line}: a quote is never closed ({error})") from error

    return separator, rows()


def _are_decimals(rows: list[Row]) -> bool:
    return all(len(cells) <= 2 and all(map(str.isdigit, cells)) for _, cells in rows)


def _find_header(sample: list[Row], is_known_name: Callable[[str], object]) -> tuple[int, list[str], int]:
    """The table's first line, its columns' names, and the row at which its data starts. Rows above are titles."""
    filled = [[cell for cell in cells if cell] for _, cells in sample]
    has_value = [any(map(_VALUE.match, cells)) for cells in filled]
    is_units = [at > 0 and len(cells) > 1 and all(map(_UNIT.fullmatch, cells)) for at, (_, cells) in enumerate(sample)]
    width = mode([len(cells) for cells, has in zip(filled, has_value, strict=True) if has][::-1] or [1])
    wide = [at for at, cells in enumerate(filled) if len(cells) >= min(width, 2)]
    data_at = next((at for at in wide if _VALUE.match(filled[at][0])), len(sample))
    above = [at for at in wide if at < data_at and len(filled[at]) >= width - 1 and not is_units[at]]
    known = [at for at in above if any(map(is_known_name, filled[at]))]
    # The header is wholly text, unless it has a name that the reader knows, and no more text follows it.
    headers = known or [at for at in above if not has_value[at]]
    at = next((at for at in headers if has_value[at + 1 : at + 2] != [False]), headers[-1] if headers else None)
    if at is None:
        at = has_value.index(True) if any(has_value) else len(sample)
        return sample[at][0] if sample[at:] else 1, [""] * max((len(row[1]) for row in sample[at:]), default=0), at
    line, names = sample[at]
    if any(is_units[at + 1 : at + 2]) and len(units := sample[at + 1][1]) == len(names):
        return line, [f"{name} {unit}".strip() for name, unit in zip(names, units, strict=True)], at + 2
    return line, names, at + 1


def table_of_objects(source: str, objects: Objects) -> Table:
    """Keys become columns. Nested values are left out."""
    lines: list[int] = []
    cells: dict[str, list[str]] = {}
    for line, fields in objects:
        for key, value in fields.items():
            if key not in cells and isinstance(value, str):
                if len(cells) == _MAX_KEYS:
                    raise InputError(f"{source}, line {line}: over the limit of {_MAX_KEYS} different keys")
                cells[key] = [""] * len(lines)
        for key, column in cells.items():
            value = fields.get(key)
            column.append(value.strip() if isinstance(value, str) else "")
        lines.append(line)
    if not cells:
        raise InputError(f"{source}: there are no rows of data")
    columns = [Column(source, number, key, column, lines) for number, (key, column) in enumerate(cells.items(), 1)]
    return Table(source, lines[0], columns)


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(_tidy(cell)) is not None and cell.count(".") * (cell.count(",") == 0) < 2


def is_numeric(column: Column) -> bool:
    """By most of its first cells, so that a stray one is reported when the column is read."""
    return 2 * sum(map(is_number, column.sample)) > len(column.sample)


def _tidy(cell: str) -> str:
    """Without spaces between thousands, or the apostrophe with which a spreadsheet marks text."""
    return re.sub(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))|^'", "", unicodedata.normalize("NFKC", cell))


def read_numbers(column: Column, mark: DecimalMark | None = None) -> NDArray[np.float64]:
    """NaN where a cell says that it has no value. Without `mark`, only one must fit, or both must give the same."""
    from babel import Locale
    from babel.numbers import parse_decimal

    def parse(cell: str, locale: Locale) -> float:
        """Infinite if it is no number."""
        try:
            return float(parse_decimal(_tidy(cell), locale, strict=True)) if cell.lower() not in MISSING else math.nan
        except (ValueError, ArithmeticError):
            return math.inf

    in_doubt = not column.point_is_decimal or any("," in cell for cell in column.cells)
    readings = []
    for each in [mark] if mark else ["point", "comma"] if in_doubt else ["point"]:
        locale = Locale("en" if each == "point" else "de")
        known = {cell: parse(cell, locale) for cell in set(column.cells)}
        readings.append(np.array([known[cell] for cell in column.cells]))
    numbers, *other = sorted(readings, key=lambda reading: int(np.isinf(reading).sum()))
    if np.isinf(numbers).any():
        row = int(np.isinf(numbers).argmax())
        if is_number(column.cells[row]):
            raise column.fault(row, "is too large, or has another decimal mark than its column; see --decimal")
        raise column.fault(row, "is not a number; write the number alone, or remove the row")
    if other and not np.isinf(other[0]).any() and (differs := np.abs(numbers - other[0]) > 0).any():
        cause = "may have decimals or thousands; say which with --decimal point or comma"
        raise column.fault(int(differs.argmax()), cause)
    return numbers


def split_units(column: Column) -> tuple[Column, list[float | None]]:
    """The column without the units of time in its cells, as in 120ms, and each of those in seconds."""
    found = [re.fullmatch(r"(.*\d)\s?([^\W\d_]{1,12})", cell) for cell in column.cells]
    units_s = [SECONDS_OF_WORD.get(each[2].lower()) if each else None for each in found]
    rows = zip(column.cells, found, units_s, strict=True)
    return replace(column, cells=[each[1] if each and unit_s else cell for cell, each, unit_s in rows]), units_s


def read_dates_s(column: Column, order: DateOrder | None = None) -> NDArray[np.float64]:
    """Seconds since 1970. A date without a zone is in UTC."""
    order = order or _date_order(column)
    times_s: dict[str, float] = {}
    # A name such as IST stands for several offsets, but one name throughout shifts every row alike.
    zones: set[str] = set()
    for row, cell in enumerate(column.cells):
        if cell not in times_s:
            try:
                moment = _parse_date(cell, order)
                times_s[cell] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            except (ValueError, ArithmeticError) as error:
                cause = "is not a time; write a plain number, or a date like 2025-01-31 14:05:00, or remove the row"
                raise column.fault(row, cause) from error
            # A row in UTC fits beside rows with an offset, and beside rows with no zone.
            zones |= {"offset" if moment.utcoffset() else moment.tzname() or "none"} - {"UTC", "GMT"}
            if len(zones) > 1:
                cause = "does not give its time zone as the rows above do; give every row an offset, such as +02:00"
                raise column.fault(row, cause)
    return np.array([times_s[cell] for cell in column.cells])


def _date_order(column: Column) -> DateOrder:
    dates = {found[0]: (row, found) for row, cell in enumerate(column.cells) if (found := _DAY_AND_MONTH.match(cell))}
    for _, found in dates.values():
        # Nobody puts the month first between dots.
        if int(found[1]) > 12 or found[2] == ".":
            return "dmy"
        if int(found[3]) > 12:
            return "mdy"
    # Within one day, the order changes no interval.
    if len(dates) > 1:
        row = next((row for row, found in dates.values() if int(found[1]) != int(found[3])), 0)
        raise column.fault(row, "may have the day or the month first; say which with --date-order dmy or mdy")
    return "dmy"


def _parse_date(cell: str, order: DateOrder) -> datetime:
    from dateutil import parser, tz

    # These two are most rows of long files, and the standard library reads them many times faster.
    if re.match(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:[\d:.,]+(?:Z|[-+][\d:]+)?)?$", cell):
        return datetime.fromisoformat(cell)
    if found := re.fullmatch(r"\[?(\d\d/\w{3}/\d{4}:[\d:]+ [-+]\d{4})\]?", cell):
        return datetime.strptime(found[1], "%d/%b/%Y:%H:%M:%S %z")
    found = _DAY_AND_MONTH.match(cell)
    moment: datetime = parser.parse(
        cell,
        default=datetime(4, 1, 1),  # noqa: DTZ001
        dayfirst=found is not None and order == "dmy",
        tzinfos=lambda name, offset_s: tz.tzoffset(name or "UTC", offset_s or 0) if name or offset_s else None,
    )
    # The parser fills in a year that is missing, and swaps a day and a month that do not fit.
    if moment.year < 1900 or (found and moment.day != int(found[1 if order == "dmy" else 3])):
        raise ValueError(cell)
    return moment
