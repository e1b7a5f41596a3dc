"""A plain table's columns: the time, the load, and the token counts. Each is found by its name, or by a flag."""

import re
from dataclasses import replace
from typing import Literal

import numpy as np

from warmline.sim.trace import Floats
from warmline.tools.table import (
    UNIT_OF_WORD,
    UNIT_S,
    Column,
    Table,
    TimeUnit,
    is_numeric,
    read_dates_s,
    read_numbers,
    words_of,
)
from warmline.tools.traces.options import TraceOptions, Values

# The years 2000 to 2100, in seconds since 1970 and in a spreadsheet's days.
EPOCH_RANGE_S = (946_684_800.0, 4_102_444_800.0)
_SPREADSHEET_DAYS = (36_526, 73_051)
_MAX_TOKENS = 10**9

_TIME_WORDS = {"time", "timestamp", "datetime", "date", "ts", "t", "epoch", "unix", "elapsed", "arrival", "start"}
_TIME_WORDS |= {"arrived", "created", "received", "offset"}
_TIME_FILLERS = {"stamp", "utc", "gmt", "local", "at", "iso", "request", "in", "since"}
_REQUESTS = r"(?:http |inference )?(?:requests?|reqs?|queries|calls|hits|inferences|arrivals?)"
_LOAD_NAMES: dict[Values, str] = {
    "per-minute": rf"[rq]pm|(rate |throughput )?({_REQUESTS} )?(rate )?per (min|minute)",
    "rate": rf"({_REQUESTS} )?(rate|throughput)( [rq]ps|( {_REQUESTS})? per (s|sec|second))?"
    rf"|[rq]ps|{_REQUESTS} per (s|sec|second)",
    # `requests_total` may be a running total, and `request` may be its text.
    "count": rf"(n |num |number of )?(?=.*s$){_REQUESTS}|({_REQUESTS} )?count|n",
}
# What a log says about each request.
_LOG_NAME = re.compile(r"tokens|length|latency|duration|status|size|bytes|code|(\b|request|session|user)id\b")
_TOKEN_NAMES = {
    "prompt": r"(prompt|context|input|prefill) ?{amount}|request ?tokens|isl",
    "output": r"(output|generated|completion|decode) ?{amount}|response ?tokens|osl",
}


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
        found = [column for column in table.columns if is_time_name(column.name)]
        found = [column for column in found if _TIME_WORDS & set(column.words)] or found
    rest = [column for column in table.columns if all(column is not time for time in found)]
    if [column.words[:1] for column in found] == [("date",), ("time",)] and not is_numeric(found[1]):
        date, clock = found
        return replace(date, cells=[" ".join(pair) for pair in zip(date.cells, clock.cells, strict=True)]), rest
    if len(found) != 1:
        raise table.fault(f"{'several columns look' if found else 'no column looks'} like the time; give --time-column")
    return found[0], rest


def read_times_s(column: Column, options: TraceOptions, default_unit: TimeUnit | None = None) -> Floats:
    """`default_unit` is for numbers that have no unit in their name, and do not count from 1970."""
    if all(re.fullmatch(r"\d{1,6}:[0-5]\d:[0-5]\d(\.\d+)?", cell) for cell in column.cells):
        times_s: Floats = np.array([cell.split(":") for cell in column.cells], float) @ [3600, 60, 1]
        if (falls := np.diff(times_s) < -12 * 3600).any():
            raise column.fault(int(falls.argmax()) + 1, "may be on the next day; add the dates")
        return times_s
    if not is_numeric(column):
        return read_dates_s(column, options.date_order)
    numbers = read_numbers(column, options.decimal)
    if np.isnan(numbers).any():
        raise column.fault(int(np.isnan(numbers).argmax()), "is not a time; fill it in or remove the row")
    unit = options.time_unit or _find_unit(column, numbers, default_unit)
    if (beyond := np.abs(numbers) > 100 * EPOCH_RANGE_S[1] / UNIT_S[unit]).any():
        raise column.fault(int(beyond.argmax()), f"is thousands of years if its unit is {unit}; see --time-unit")
    # A spreadsheet writes its days with too few digits to be exact below a millisecond.
    return np.round(numbers * UNIT_S[unit], 3) if unit == "d" else numbers * UNIT_S[unit]


def _find_unit(column: Column, numbers: Floats, default: TimeUnit | None) -> TimeUnit:
    earliest_s, latest_s = EPOCH_RANGE_S
    named = next((UNIT_OF_WORD[word] for word in reversed(column.words) if word in UNIT_OF_WORD), None)
    if named in ("m", "h") and np.all((numbers >= _SPREADSHEET_DAYS[0]) & (numbers <= _SPREADSHEET_DAYS[1])):
        raise column.fault(0, "may be a spreadsheet's date; if so give --time-unit d, or else its own unit")
    if named and np.median(numbers) * UNIT_S[named] <= latest_s:
        return named
    for unit in ("s", "ms", "us", "ns"):
        is_epoch = (earliest_s <= numbers * UNIT_S[unit]) & (numbers * UNIT_S[unit] <= latest_s)
        if is_epoch.all():
            return unit
        if 2 * is_epoch.sum() > len(numbers):
            cause = f"is not in {unit} since 1970, as most rows are; see --time-unit"
            raise column.fault(int(is_epoch.argmin()), cause)
    if default is None:
        raise column.fault(len(numbers) - 1, "has no unit; give --time-unit, such as s, ms, or d for a spreadsheet")
    return default


def named_values(name: str) -> Values | None:
    plain = re.sub(r"^(mean|avg|average) ", "", " ".join(words_of(name)))
    return next((values for values, pattern in _LOAD_NAMES.items() if re.fullmatch(pattern, plain)), None)


def find_load_columns(table: Table, rest: list[Column], times_s: Floats, options: TraceOptions) -> list[Column]:
    """Empty if each row is one request."""
    if options.values == "none":
        return []
    if options.value_columns:
        return [table.column(name, "--value-column") for name in dict.fromkeys(options.value_columns)]
    found = (
        [column for column in rest if named_values(column.name)]
        or [column for column in rest if column.plain_name in ("value", "values", "load")]
        or [column for column in rest if is_numeric(column) or any(map(_has_unit, column.sample))]
    )
    if not options.values and _is_request_log(found, times_s):
        return []
    # Grafana's wide export has a column for each series, after one called Time.
    if options.sum_series and table.columns[0].name == "Time" and len(found) > 1:
        return found
    if len(found) != 1:
        raise table.fault(
            "cannot tell which column holds the load; give --value-column, once for each column to add up, "
            "or --values none if each row is one request"
        )
    return found


def _has_unit(cell: str) -> bool:
    """As 1.2K req/s has."""
    return re.fullmatch(r"[\d.,]+([kKM]|[kKM]?\s\D+|\w+/[sm])", cell) is not None


def _is_request_log(candidates: list[Column], times_s: Floats) -> bool:
    """Evenly spaced rows are more likely sums by interval. Without any numbers, that takes intervals of 15 s."""
    steps_s = np.diff(np.sort(times_s)).round(3)
    usual_s = float(np.median(steps_s)) if len(steps_s) > 1 else 0.0
    is_even = usual_s > 0 and bool(np.mean(steps_s == usual_s) >= 0.9)
    if not candidates:
        return not (is_even and usual_s >= 15)
    is_about_requests = any(_LOG_NAME.search(column.plain_name) for column in candidates)
    return is_about_requests and not is_even


def find_token_column(table: Table, kind: Literal["prompt", "output"], name: str | None) -> Column:
    if name:
        return table.column(name, f"--{kind}-column")
    # Beside a count of tokens, a length or a size is in characters or bytes.
    amounts = ("(tokens?|token count)", "(seq |sequence )?(length|len|size)")
    named = (table.named(rf"(n |num |usage )?({_TOKEN_NAMES[kind].format(amount=each)})") for each in amounts)
    if len(found := next(filter(None, named), [])) != 1:
        raise table.fault(
            f"{'several columns look' if found else 'no column looks'} like the {kind}'s tokens; give --{kind}-column. "
            "A language model's trace has a row for each request, with its time and its token counts"
        )
    return found[0]


def read_tokens(column: Column, options: TraceOptions) -> Floats:
    tokens = read_numbers(column, options.decimal)
    if (is_wrong := ~((tokens >= 0) & (tokens <= _MAX_TOKENS) & (tokens == np.floor(tokens)))).any():
        cause = f"is not a count of tokens, a whole number from 0 to {_MAX_TOKENS:,}; correct or remove the row"
        raise column.fault(int(is_wrong.argmax()), cause)
    return tokens
