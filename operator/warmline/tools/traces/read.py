"""From a file of any supported format to a trace. Raises InputError where it is unreadable, ambiguous or too large."""

from itertools import chain, islice
from pathlib import Path

import numpy as np

from warmline.errors import InputError
from warmline.sim.trace import Floats, RateTrace, RequestTrace, Sizes, Trace
from warmline.tools.files import Document, TooLargeError, is_json, read_documents, read_objects
from warmline.tools.table import Table, read_table, table_of_objects
from warmline.tools.traces import columns, monitoring
from warmline.tools.traces.logs import RequestLog, read_json_log, read_text_log
from warmline.tools.traces.options import VALUES_HINT, TraceOptions
from warmline.tools.traces.steps import Samples, add_up, fill_gaps, to_steps, with_zeros_as_gaps

# Far above any real service, and far below where sums of rates overflow.
_MAX_REQUESTS_PER_S = 1e15


def read_trace(path: Path | str, options: TraceOptions | None = None) -> Trace:
    options = options or TraceOptions()
    series: list[Samples] = []
    arrivals: list[Floats] = []
    for document in _documents(path, options):
        found = _open(document, options)
        load = _read_load(found, options) if isinstance(found, Table) else found
        if isinstance(load, list):
            series += load
        else:
            arrivals.append(load.times_s(options) if isinstance(load, RequestLog) else load)
    if series and arrivals:
        raise InputError(f"{path}: some files have rates and others a row a request; they cannot be added up")
    return _to_rate_trace(str(path), series, options) if series else _request_trace(np.sort(np.concatenate(arrivals)))


def read_token_trace(path: Path | str, options: TraceOptions | None = None) -> tuple[RequestTrace, Sizes]:
    """A language model's requests. A count of 0 tokens is taken as 1, the least that an engine does."""
    options = options or TraceOptions()
    parts = [_read_token_log(document, options) for document in _documents(path, options)]
    times_s, prompts, outputs = np.concatenate(parts, axis=1)
    order = np.argsort(times_s, kind="stable")
    sizes = Sizes(*(np.maximum(1, tokens[order]).astype(np.int64) for tokens in (prompts, outputs)))
    return _request_trace(times_s[order]), sizes


def _documents(path: Path | str, options: TraceOptions) -> list[Document]:
    try:
        documents = read_documents(Path(path))
    except TooLargeError as error:
        raise InputError(f"{error}; cut it to a shorter time, or count the requests by the second or minute") from error
    if len(documents) > 1 and not options.sum_series:
        raise InputError(f"{path}: the archive has {len(documents)} files; add them up with --sum, or unpack one")
    return documents


def _open(document: Document, options: TraceOptions) -> RequestLog | Table | list[Samples]:
    """A log of a known format, a plain table, or the series of a Prometheus query."""
    if not is_json(document):
        return read_text_log(document) or read_table(document, columns.is_time_name)
    objects = read_objects(document)
    head = list(islice(objects, 50)) or [(1, {})]
    if monitoring.is_query_answer(head[0][1]):
        if len(head) > 1:
            raise InputError(f"{document.name}, line {head[1][0]}: more follows the query's answer; keep one a file")
        return monitoring.read_query_answer(document.name, head[0][1], options)
    objects = chain(head, objects)
    is_log = options.values in (None, "none") and not options.value_columns
    log = read_json_log(document.name, [fields for _, fields in head], objects) if is_log else None
    return log or table_of_objects(document.name, objects)


def _read_load(table: Table, options: TraceOptions) -> list[Samples] | Floats:
    """A series for each column of load, or else the requests' times."""
    if is_long := monitoring.is_long_export(table) and options.values != "none":
        pairs = monitoring.long_series(table, options)
        timed = [(columns.read_times_s(times, options), values) for times, values in pairs]
        is_schedule = False
    else:
        times, rest = columns.find_time_column(table, options)
        times_s = columns.read_times_s(times, options)
        if not (loads := columns.find_load_columns(table, rest, times_s, options)):
            return times_s
        timed, is_schedule = [(times_s, each) for each in loads], set(times.words) == {"time", "s"}
    series = []
    for times_s, column in timed:
        numbers, meaning = monitoring.read_load(column, options, is_long=is_long)
        if meaning is None:
            raise table.fault(f"cannot tell what the numbers in {column.label} are; {VALUES_HINT}")
        series.append(Samples(times_s, numbers, meaning, column.place, is_schedule and meaning == "rate"))
    return series


def _read_token_log(document: Document, options: TraceOptions) -> Floats:
    """Three rows: the times, the prompts' tokens and the outputs'."""
    if isinstance(found := _open(document, options), list):
        raise InputError(f"{document.name}: a query's answer has no token counts; give a log with a row a request")
    table = found.table if isinstance(found, RequestLog) else found
    prompts = columns.find_token_column(table, "prompt", options.prompt_column)
    outputs = columns.find_token_column(table, "output", options.output_column)
    if isinstance(found, RequestLog):
        times_s = found.times_s(options)
    else:
        times, rest = columns.find_time_column(table, options)
        if options.values != "none" and (counts := [each for each in rest if columns.named_values(each.name)]):
            raise table.fault(
                f"{counts[0].label} suggests sums by interval; if a row is one request, give --values none"
            )
        if len({times.number, prompts.number, outputs.number}) < 3:
            raise table.fault("the time, the prompt and the output must be three different columns")
        times_s = columns.read_times_s(times, options)
    return np.array([times_s, columns.read_tokens(prompts, options), columns.read_tokens(outputs, options)])


def _request_trace(sorted_times_s: Floats) -> RequestTrace:
    return RequestTrace(_from_start_s(sorted_times_s), _as_epoch_s(float(sorted_times_s[0])))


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
        raise InputError(f"{name}: every value of the load is 0. Check the export, or choose another --value-column")
    epoch_s = _as_epoch_s(float(total.edges_s[0]))
    return RateTrace(np.append(edges_s[:-1][lasts], edges_s[-1]), total.requests_per_s[lasts], epoch_s=epoch_s)


def _from_start_s(times_s: Floats) -> Floats:
    # Seconds since 1970 are exact to about a microsecond, so this gives every spelling of a time the same result.
    return np.round(times_s - float(times_s[0]), 6)


def _as_epoch_s(time_s: float) -> float | None:
    """None for a time that is counted from some other start than 1970."""
    return time_s if columns.EPOCH_RANGE_S[0] <= time_s <= columns.EPOCH_RANGE_S[1] else None
