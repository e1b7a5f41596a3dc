"""Grafana's CSV exports: a column for each series, or the rows of all series under Series, Time and Value."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from warmline.errors import quote
from warmline.sim.trace import Floats
from warmline.tools.table import MISSING, Column, Table, read_numbers
from warmline.tools.traces.columns import named_values
from warmline.tools.traces.options import TraceOptions, Values
from warmline.tools.traces.prometheus import values_of_series
from warmline.wording import listed

# Formatted data has the panel's unit in each cell, as in 1.25K req/s.
_FORMATTED = re.compile(
    r"([-\d.,\s]*\d)(?=\s?[^\W\d])\s?([kKM]|Mil)?\s?(?:(?:req|c|ops|evts?|msgs?)/([sm])|(reqps|rps|ops|cps))?"
)
_FACTORS = {"k": 1e3, "K": 1e3, "M": 1e6, "Mil": 1e6}


def is_long_export(table: Table) -> bool:
    return sorted(column.plain_name for column in table.columns) == ["series", "time", "value"]


def long_series(table: Table, options: TraceOptions) -> list[tuple[Column, Column]]:
    """The times and the values of each series that was chosen."""
    [names], [times], [values] = (table.named(name) for name in ("series", "time", "value"))
    rows_of = defaultdict(list)
    for row, name in enumerate(names.cells):
        rows_of[name].append(row)
    # --value-column names series here, but it may also name the column that holds them all.
    wanted = [each for each in dict.fromkeys(options.value_columns) if each not in (values.name, str(values.number))]
    if set(wanted) - rows_of.keys() or (not wanted and len(rows_of) > 1 and not options.sum_series):
        known = listed(map(quote, rows_of))
        raise table.fault(f"the series are {known}; choose with --value-column, or add them all up with --sum")
    return [(times.only(rows_of[name]), replace(values.only(rows_of[name]), name=name)) for name in wanted or rows_of]


def read_load(column: Column, options: TraceOptions, *, is_long: bool = False) -> tuple[Floats, Values | None]:
    """The numbers, and what the user, their unit or the column's name says that they are."""
    found = [_FORMATTED.fullmatch(cell) for cell in column.cells]
    units = [each and ("per-minute" if each[3] == "m" else "rate" if each[3] or each[4] else None) for each in found]
    first = next(filter(None, units), None)
    for row, unit in enumerate(units):
        if unit != first and column.cells[row].lower() not in MISSING | {"0"}:
            raise column.fault(row, "has another unit than the rest of its column; export the data without formatting")
    bare = replace(column, cells=[each[1] if each else cell for each, cell in zip(found, column.cells, strict=True)])
    numbers = read_numbers(bare, options.decimal) * np.array(
        [_FACTORS.get(each[2], 1) if each else 1 for each in found]
    )

    named = named_values(column.name) or values_of_series(column.name)
    if is_long:
        # A panel of traffic mostly shows a rate. One that is named as a count may still show one.
        named = None if named == "count" or "increase(" in column.name else named or "rate"
    return numbers, options.values or ("per-minute" if first == "per-minute" else "rate" if first else named)
