"""From a file of any supported form to a trace."""

from itertools import chain
from pathlib import Path

import numpy as np

from warmline.errors import InputError
from warmline.sim.trace import Floats, RateTrace, RequestTrace, Trace
from warmline.tools.files import Document, TooLargeError, is_json, read_documents, read_objects
from warmline.tools.table import Table, read_numbers, read_table, table_of_objects
from warmline.tools.traces.columns import find_load_columns, find_time_column, is_time_name
from warmline.tools.traces.options import TraceOptions
from warmline.tools.traces.prometheus import is_query_answer, read_query_answer
from warmline.tools.traces.steps import Samples, add_up, fill_gaps, to_steps, with_zeros_as_gaps
from warmline.tools.traces.times import as_epoch_s, read_times_s

# Far above any real service, and far below where sums of rates overflow.
_MAX_REQUESTS_PER_S = 1e15


def read_trace(path: Path | str, options: TraceOptions | None = None) -> Trace:
    """Raises InputError, with a message for the user, where the file is unreadable, ambiguous or too large."""
    name, options = str(path), options or TraceOptions()
    parts = [part for document in read_trace_documents(path, options) for part in _read_document(document, options)]

    series = [part for part in parts if isinstance(part, Samples)]
    if not series:
        arrivals_s = np.sort(np.concatenate([part for part in parts if not isinstance(part, Samples)]))
        return request_trace(arrivals_s)
    if len(series) < len(parts):
        raise InputError(f"{name}: some files have rates and others a row a request; they cannot be added up")
    return _to_rate_trace(name, series, options)


def read_trace_documents(path: Path | str, options: TraceOptions) -> list[Document]:
    try:
        documents = read_documents(Path(path))
    except TooLargeError as error:
        raise InputError(f"{error}; cut it to a shorter time, or count the requests by the second or minute") from error
    if len(documents) > 1 and not options.sum_series:
        raise InputError(f"{path}: the archive has {len(documents)} files; add them up with --sum, or unpack one")
    return documents


def request_trace(sorted_times_s: Floats) -> RequestTrace:
    return RequestTrace(_from_start_s(sorted_times_s), as_epoch_s(float(sorted_times_s[0])))


def _read_document(document: Document, options: TraceOptions) -> list[Samples] | list[Floats]:
    if not is_json(document):
        return _read_table(read_table(document, is_time_name), options)
    objects = read_objects(document)
    first = next(objects, (1, {}))
    if is_query_answer(first[1]):
        if another := next(objects, None):
            raise InputError(f"{document.name}, line {another[0]}: more follows the query's answer; keep one a file")
        return read_query_answer(document.name, first[1], options)
    return _read_table(table_of_objects(document.name, chain([first], objects)), options)


def _read_table(table: Table, options: TraceOptions) -> list[Samples] | list[Floats]:
    """A series for each column of load, or else the requests' times."""
    time_column, rest = find_time_column(table, options)
    times_s = read_times_s(time_column, options)
    columns, meaning = find_load_columns(table, rest, times_s, options)
    if meaning == "none":
        return [times_s]
    is_schedule = set(time_column.words) == {"time", "s"} and meaning == "rate"
    return [
        Samples(times_s, read_numbers(column, options.decimal), meaning, column.place, is_schedule)
        for column in columns
    ]


def _to_rate_trace(name: str, series: list[Samples], options: TraceOptions) -> RateTrace:
    for samples in series:
        if samples.meaning != "counter" and (huge := samples.values > _MAX_REQUESTS_PER_S).any():
            raise InputError(f"{samples.place(int(huge.argmax()))}: the load is too large; correct the row")
    # A pod that lived for one sample of a query has no interval to fill.
    lasting = [samples for samples in series if len(samples.times_s) > 1] or series
    total = add_up(name, [to_steps(samples, options) for samples in lasting])
    total = fill_gaps(with_zeros_as_gaps(name, total) if options.zero_is_gap else total, options.gaps)
    edges_s = _from_start_s(total.edges_s)
    lasts = np.diff(edges_s) > 0
    if not total.requests_per_s[lasts].any():
        raise InputError(f"{name}: the load is 0 throughout; is it the right column, or the right query?")
    epoch_s = as_epoch_s(float(total.edges_s[0]))
    return RateTrace(np.append(edges_s[:-1][lasts], edges_s[-1]), total.requests_per_s[lasts], epoch_s=epoch_s)


def _from_start_s(times_s: Floats) -> Floats:
    # Seconds since 1970 are exact to about a microsecond, so this gives every spelling of a time the same result.
    return np.round(times_s - float(times_s[0]), 6)
