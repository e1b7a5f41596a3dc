"""Reads the time column, in seconds."""

import numpy as np

from warmline.sim.trace import Floats
from warmline.tools.table import UNIT_OF_WORD, UNIT_S, Column, TimeUnit, is_numeric, read_dates_s, read_numbers
from warmline.tools.traces.options import TraceOptions

# The years 2000 to 2100.
_EPOCH_RANGE_S = (946_684_800.0, 4_102_444_800.0)
_SPREADSHEET_DAYS = (36_526, 73_051)


def read_times_s(column: Column, options: TraceOptions) -> Floats:
    if not is_numeric(column):
        return read_dates_s(column, options.date_order)
    numbers = read_numbers(column, options.decimal)
    if np.isnan(numbers).any():
        raise column.fault(int(np.isnan(numbers).argmax()), "is not a time; fill it in or remove the row")
    unit = options.time_unit or _find_unit(column, numbers)
    if (beyond := np.abs(numbers) > 100 * _EPOCH_RANGE_S[1] / UNIT_S[unit]).any():
        raise column.fault(int(beyond.argmax()), f"is thousands of years if its unit is {unit}; see --time-unit")
    # A spreadsheet writes its days with too few digits to be exact below a millisecond.
    return np.round(numbers * UNIT_S[unit], 3) if unit == "d" else numbers * UNIT_S[unit]


def as_epoch_s(time_s: float) -> float | None:
    """None for a time that is counted from some other start than 1970."""
    return time_s if _EPOCH_RANGE_S[0] <= time_s <= _EPOCH_RANGE_S[1] else None


def _find_unit(column: Column, numbers: Floats) -> TimeUnit:
    typical, (earliest_s, latest_s) = float(np.median(numbers)), _EPOCH_RANGE_S
    named = next((UNIT_OF_WORD[word] for word in reversed(column.words) if word in UNIT_OF_WORD), None)
    if named in (None, "m", "h") and np.all((numbers >= _SPREADSHEET_DAYS[0]) & (numbers <= _SPREADSHEET_DAYS[1])):
        raise column.fault(0, "may be a spreadsheet's date; if so give --time-unit d, or else its own unit")
    if named and typical * UNIT_S[named] <= latest_s:
        return named
    for unit in ("s", "ms", "us", "ns"):
        is_epoch = (earliest_s <= numbers * UNIT_S[unit]) & (numbers * UNIT_S[unit] <= latest_s)
        if is_epoch.all():
            return unit
        if 2 * is_epoch.sum() > len(numbers):
            raise column.fault(
                int(is_epoch.argmin()), f"is not in {unit} since 1970, as most rows are; see --time-unit"
            )
    raise column.fault(len(numbers) - 1, "has no unit; give one with --time-unit, such as s or ms")
