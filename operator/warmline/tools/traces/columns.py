"""Works out which columns hold the time and the load, and what the load's numbers mean."""

import re
from dataclasses import replace

import numpy as np

from warmline.sim.trace import Floats
from warmline.tools.table import UNIT_OF_WORD, Column, Table, is_numeric, words_of
from warmline.tools.traces.options import TraceOptions, Values

VALUES_HINT = (
    "say with --values: rate (requests a second), per-minute, count (requests in the row's interval), "
    "counter (requests so far) or none (each row is one request)"
)

_TIME_WORDS = {"time", "timestamp", "timestamps", "datetime", "date", "ts", "t", "epoch", "unix", "unixtime", "elapsed"}
_TIME_WORDS |= {"arrival", "arrivals", "arrived", "start", "created", "received", "offset"}
_TIME_FILLERS = {"stamp", "utc", "gmt", "local", "at", "iso", "request", "interval", "window", "bucket", "in", "since"}
_REQUEST_WORDS = {"requests", "request", "req", "reqs", "queries", "calls", "hits", "inferences", "arrivals"}
_COUNT_WORDS = {"count", "counts", "n", "num", "number"}
_RATE_WORDS = {"rate", "rps", "qps", "throughput"}
_LOAD_FILLERS = {"of", "arrival", "mean", "avg", "average", "total", "http", "inference", "query", "per"}
# What a log says about each request.
_LOG_NAME = re.compile(r"tokens|length|latency|duration|status|size|bytes|code|(\b|request|session|user)id\b")
# Times alone, evenly spaced this far apart or more, are rather a table of rates that has lost its other column.
_SAMPLING_INTERVAL_S = 15.0


def is_time_name(name: str) -> bool:
    words = set(words_of(name))
    return bool(words - _TIME_FILLERS) and words <= _TIME_WORDS | _TIME_FILLERS | UNIT_OF_WORD.keys()


def find_time_column(table: Table, options: TraceOptions) -> tuple[Column, list[Column]]:
    """The times, and the columns that are left."""
    if options.time_column:
        found = [table.column(options.time_column, "--time-column")]
    elif not any(column.name for column in table.columns) or len(table.columns) == 1:
        found = [table.columns[0]]
    else:
        found = [column for column in table.columns if is_time_name(column.name) and not _named_values(column)]
        found = [column for column in found if _TIME_WORDS & set(column.words)] or found
    rest = [column for column in table.columns if all(column is not time for time in found)]
    if [column.words[:1] for column in found] == [("date",), ("time",)] and not is_numeric(found[1]):
        date, clock = found
        return replace(date, cells=[" ".join(pair) for pair in zip(date.cells, clock.cells, strict=True)]), rest
    if len(found) != 1:
        raise table.fault(f"{'several columns look' if found else 'no column looks'} like the time; give --time-column")
    return found[0], rest


def find_load_columns(
    table: Table, rest: list[Column], times_s: Floats, options: TraceOptions
) -> tuple[list[Column], Values]:
    if options.values == "none":
        return [], "none"
    found = [table.column(name, "--value-column") for name in dict.fromkeys(options.value_columns)]
    if not found:
        numeric = [column for column in rest if is_numeric(column)]
        found = (
            [column for column in rest if _named_values(column)]
            or [column for column in rest if column.words in (("value",), ("values",), ("load",))]
            or numeric
        )
        if not options.values and _is_request_log(found, times_s):
            return [], "none"
        if len(found) != 1:
            raise table.fault(
                "cannot tell which column holds the load; give --value-column, once for each column to add up, "
                "or --values none if each row is one request"
            )
    meanings = {options.values or _named_values(column) for column in found}
    if len(meanings) > 1 or (values := meanings.pop()) is None:
        raise table.fault(f"cannot tell what the numbers in {found[0].label} are; {VALUES_HINT}")
    return found, values


def counts_requests(column: Column) -> bool:
    return _named_values(column) is not None


def _named_values(column: Column) -> Values | None:
    words = set(column.words)
    units = {UNIT_OF_WORD[word] for word in words if word in UNIT_OF_WORD}
    said = words - _LOAD_FILLERS - UNIT_OF_WORD.keys()
    if not said or not said <= _REQUEST_WORDS | _COUNT_WORDS | _RATE_WORDS | {"rpm", "qpm"}:
        return None
    is_rate = bool(said & _RATE_WORDS) or "per" in words
    if said & {"rpm", "qpm"} or (is_rate and units == {"m"}):
        return "per-minute"
    if is_rate:
        return "rate" if units <= {"s"} else None
    # `requests_total` may be a running total, and `request` may be its text or its number.
    is_count = not units and "total" not in words and said not in ({"request"}, {"req"}, {"request", "number"})
    return "count" if is_count else None


def _is_request_log(candidates: list[Column], times_s: Floats) -> bool:
    # Rows that come like clockwork are more likely sums by interval.
    steps_s = np.diff(np.sort(times_s)).round(3)
    usual_s = float(np.median(steps_s)) if len(steps_s) > 1 else 0.0
    is_even = usual_s > 0 and bool(np.mean(steps_s == usual_s) >= 0.9)
    if not candidates:
        return not (is_even and usual_s >= _SAMPLING_INTERVAL_S)
    is_about_requests = any(_LOG_NAME.search(" ".join(column.words)) for column in candidates)
    return is_about_requests and not any(map(_named_values, candidates)) and not is_even
