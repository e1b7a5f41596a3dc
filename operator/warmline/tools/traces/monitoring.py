"""The JSON answer to a Prometheus range query, and Grafana's CSV exports."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from warmline.errors import InputError, quote
from warmline.sim.trace import Floats
from warmline.tools.table import MISSING, Column, Table, read_numbers
from warmline.tools.traces.columns import named_values
from warmline.tools.traces.options import VALUES_HINT, TraceOptions, Values
from warmline.tools.traces.steps import Samples
from warmline.wording import listed

_COUNTER = re.compile(r"(sum ?\()?(\w+_(total|count)|nv_inference_request_success)(\{.*\})?\)?")
# A query with arithmetic in it may be anything.
_RATE = re.compile(r"[\w:]+[:_](i?rate\w*|rps|qps|per_second)(\{.*\})?|[\w (),]*\bi?rate\(.*\]\)[\w (),]*")


def values_of_series(name: str) -> Values | None:
    """What a series holds, by its metric's name or by its query."""
    return "rate" if _RATE.fullmatch(name) else "counter" if _COUNTER.fullmatch(name) else None


def is_query_answer(value: dict[str, Any]) -> bool:
    is_failure = value.get("status") == "error" and "errorType" in value
    return is_failure or "resultType" in (value["data"] if isinstance(value.get("data"), dict) else value)


def read_query_answer(name: str, answer: dict[str, Any], options: TraceOptions) -> list[Samples]:
    if answer.get("status") == "error":
        raise InputError(f"{name}: the query failed with {quote(answer.get('error'))}; correct it and save it again")
    data = answer["data"] if isinstance(answer.get("data"), dict) else answer
    if data["resultType"] != "matrix":
        raise InputError(f"{name}: the result is a {quote(data['resultType'])}; query /api/v1/query_range for a matrix")
    result = data.get("result")
    if not result or not isinstance(result, list):
        raise InputError(f"{name}: the query matched no series; check its labels and its time range")
    if len(result) > 1 and not options.sum_series:
        raise InputError(f"{name}: there are {len(result)} series; add them up with --sum, or query sum(...)")
    return [_read_series(f"{name}, series {number}", series, options) for number, series in enumerate(result, 1)]


def _read_series(name: str, series: Any, options: TraceOptions) -> Samples:
    pairs = series.get("values") if isinstance(series, dict) else None
    if not pairs or not isinstance(pairs, list):
        raise InputError(f'{name}: there are no "values"; save the answer of /api/v1/query_range as it is')
    samples = np.empty((len(pairs), 2))
    for index, pair in enumerate(pairs):
        try:
            time_s, value = map(float, pair if isinstance(pair, list) else ())
        except (TypeError, ValueError):
            time_s = value = np.inf
        if not abs(time_s) < 1e18 or np.isinf(value):
            raise InputError(f"{name}, sample {index + 1}: {quote(pair)} is not a time and a finite number")
        samples[index] = time_s, value
    # Prometheus writes seconds, but tools that pass its answers on may write milliseconds.
    times_s = samples[:, 0] / (1000 if samples[0, 0] > 1e11 else 1)
    labels = series.get("metric")
    metric = labels.get("__name__") if isinstance(labels, dict) else None
    # rate() drops the metric's name.
    meaning = options.values or ("rate" if metric is None else values_of_series(str(metric)))
    if meaning is None:
        raise InputError(f"{name}: cannot tell what the numbers of {quote(metric)} are; {VALUES_HINT}")
    if meaning == "none":
        raise InputError(f"{name}: a query's samples are not single requests; leave out --values none")
    return Samples(times_s, samples[:, 1], meaning, lambda index: f"{name}, sample {index + 1}")


# Formatted data has the panel's unit in each cell, as in 1.25K req/s.
_FORMATTED = re.compile(
    r"([-\d.,\s]*\d)(?=\s?[^\W\d])\s?([kKM]|Mil)?\s?(?:(?:req|c|ops|evts?|msgs?)/([sm])|(reqps|rps|ops|cps))?"
)
_FACTORS = {"k": 1e3, "K": 1e3, "M": 1e6, "Mil": 1e6}


def is_long_export(table: Table) -> bool:
    """Grafana writes a column for each series, or else the rows of all series under these three."""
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
