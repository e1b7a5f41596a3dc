"""Reads a column of dates with their times of day, as seconds since 1970. A date without a zone is in UTC."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from warmline.errors import InputError
from warmline.tools.files.table import Column

DateOrder = Literal["dmy", "mdy"]

_DAY_AND_MONTH = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d{2})(?!\d),?")
_ELAPSED = re.compile(r"(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_ACCESS_LOG_DATE = re.compile(r"^\[?(\d+/[A-Za-z]{3}/\d{4}):(.*?)\]?$")
# Whatever a cell leaves out is taken from here, which shows in the year.
_NO_DATE = datetime(4, 1, 1)  # noqa: DTZ001


def read_dates_s(column: Column, order: DateOrder | None = None) -> NDArray[np.float64]:
    if _ELAPSED.fullmatch(column.cells[0]):
        return _read_elapsed_s(column)
    if order:
        return _read_s(column, order)
    written = [(row, match) for row, cell in enumerate(column.cells) if (match := _DAY_AND_MONTH.match(cell))]
    for _, match in written:
        # Nobody puts the month first between dots.
        if int(match[1]) > 12 or match[2] == ".":
            return _read_s(column, "dmy")
        if int(match[3]) > 12:
            return _read_s(column, "mdy")
    times_s = _read_s(column, "dmy")
    # Within one day, the order changes no interval.
    if written and np.ptp(times_s - _read_s(column, "mdy")) > 1:
        row = next(row for row, match in written if int(match[1]) != int(match[3]))
        raise column.fault(row, "may have the day or the month first; say which with --date-order dmy or mdy")
    return times_s


def _read_elapsed_s(column: Column) -> NDArray[np.float64]:
    times_s = np.empty(len(column.cells))
    for row, cell in enumerate(column.cells):
        if not (match := _ELAPSED.fullmatch(cell)):
            raise column.fault(row, "is not hours:minutes:seconds, as the first row is")
        times_s[row] = 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3])
        if row and times_s[row] < times_s[row - 1] - 12 * 3600:
            raise column.fault(row, "may be on the next day; add the dates")
    return times_s


def _read_s(column: Column, order: DateOrder) -> NDArray[np.float64]:
    times_s = np.empty(len(column.cells))
    zones, row_without_zone, has_offset = _NamedZones(), None, False
    for row, cell in enumerate(column.cells):
        try:
            moment = _parse(cell, order, zones)
            has_offset = has_offset or bool(moment.utcoffset())
        except InputError as error:
            raise column.fault(row, str(error)) from error
        except (ValueError, ArithmeticError) as error:
            raise column.fault(
                row, "is not a time; write a plain number, or a date like 2025-01-31 14:05:00"
            ) from error
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=UTC)
            row_without_zone = row if row_without_zone is None else row_without_zone
        times_s[row] = moment.timestamp()
    if has_offset and row_without_zone is not None:
        raise column.fault(row_without_zone, "has no time zone, while other rows have one; add it")
    return times_s


class _NamedZones:
    """Names such as IST stand for several offsets. One name throughout shifts every row alike, and does no harm."""

    def __init__(self) -> None:
        self._name: str | None = None

    def __call__(self, name: str | None, offset_s: int | None) -> tzinfo | None:
        if offset_s is None and name is None:
            return None
        if offset_s is None and self._name not in (None, name):
            raise InputError(f"changes the time zone from {self._name}; write offsets, such as +02:00")
        self._name = self._name or (name if offset_s is None else None)
        return timezone(timedelta(seconds=offset_s or 0))


def _parse(cell: str, order: DateOrder, zones: _NamedZones) -> datetime:
    if match := _DAY_AND_MONTH.match(cell):
        day, month = (match[1], match[3]) if order == "dmy" else (match[3], match[1])
        date = datetime(int(match[4]) + 2000 * (len(match[4]) == 2), int(month), int(day), tzinfo=UTC).date()
        cell = f"{date}{cell[match.end() :]}"
    try:
        return datetime.fromisoformat(cell)
    except ValueError:
        moment: datetime = parser.parse(_ACCESS_LOG_DATE.sub(r"\1 \2", cell), default=_NO_DATE, tzinfos=zones)
    if moment.year < 1900:
        raise ValueError(cell)
    return moment
