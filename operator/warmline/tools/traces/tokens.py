"""Reads a log of a language model's requests: when each came, and its prompt's and its output's tokens."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from warmline.sim.trace import Floats, RequestTrace, Sizes
from warmline.tools.table import Column, Table, read_numbers, read_table
from warmline.tools.traces.columns import counts_requests, find_time_column, is_time_name
from warmline.tools.traces.options import TraceOptions
from warmline.tools.traces.read import read_trace_documents, request_trace
from warmline.tools.traces.times import read_times_s

_KINDS = {
    "prompt": {"prompt", "context", "input", "prefill", "request", "isl"},
    "output": {"output", "generated", "generation", "completion", "decode", "response", "osl"},
}
_AMOUNTS = {"tokens", "token", "length", "len", "size", "isl", "osl"}
_FILLERS = {"num", "n", "number", "of", "count", "usage", "seq", "sequence"}
_MAX_TOKENS = 10**9
# Mooncake's traces count in milliseconds, and do not say so.
_MOONCAKE = {"timestamp", "input_length", "output_length"}


def read_token_trace(path: Path | str, options: TraceOptions | None = None) -> tuple[RequestTrace, Sizes]:
    """Raises InputError as `read_trace` does. A count of 0 is taken as 1, the least that an engine does."""
    options = options or TraceOptions()
    parts = [_read_log(read_table(document, is_time_name), options) for document in read_trace_documents(path, options)]
    times_s, prompts, outputs = np.concatenate(parts, axis=1)
    order = np.argsort(times_s, kind="stable")
    sizes = Sizes(*(np.maximum(1, tokens[order]).astype(np.int64) for tokens in (prompts, outputs)))
    return request_trace(times_s[order]), sizes


def _read_log(table: Table, options: TraceOptions) -> Floats:
    prompts = _find_column(table, "prompt", options.prompt_column)
    outputs = _find_column(table, "output", options.output_column)
    time_column, rest = find_time_column(table, options)
    if options.values != "none" and (count := next(filter(counts_requests, rest), None)):
        raise table.fault(f"{count.label} suggests sums by interval; if each row is one request, give --values none")
    if len({time_column.number, prompts.number, outputs.number}) < 3:
        raise table.fault("the time, the prompt and the output must be three different columns")
    if options.time_unit is None and {column.name for column in table.columns} == _MOONCAKE:
        is_from_1970 = np.nanmax(read_numbers(time_column, options.decimal), initial=0) > 9e8
        options = options if is_from_1970 else replace(options, time_unit="ms")
    return np.array([read_times_s(time_column, options), *(_read_tokens(each, options) for each in (prompts, outputs))])


def _find_column(table: Table, kind: str, name: str | None) -> Column:
    if name:
        return table.column(name, f"--{kind}-column")
    found = [column for column in table.columns if _is_named(_words(column), _KINDS[kind])]
    # Beside a count of tokens, a length or a size is in characters or bytes.
    found = [column for column in found if {"token", "tokens"} & _words(column)] or found
    if len(found) != 1:
        raise table.fault(
            f"{'several columns look' if found else 'no column looks'} like the {kind}'s tokens; give --{kind}-column. "
            "A language model's trace has a row for each request, with its time and its token counts"
        )
    return found[0]


def _words(column: Column) -> set[str]:
    """ContextTokens is one word once its case has been changed."""
    return set(re.sub(r"(?<=\w)(tokens?|length)\b", r" \1", " ".join(column.words)).split())


def _is_named(words: set[str], kinds: set[str]) -> bool:
    # A request's or a response's size is in bytes.
    amounts = {"token", "tokens"} if words & {"request", "response"} else _AMOUNTS
    return bool(words & kinds) and bool(words & amounts) and words <= kinds | _AMOUNTS | _FILLERS


def _read_tokens(column: Column, options: TraceOptions) -> Floats:
    tokens = read_numbers(column, options.decimal)
    if (is_wrong := ~((tokens >= 0) & (tokens <= _MAX_TOKENS) & (tokens == np.floor(tokens)))).any():
        raise column.fault(
            int(is_wrong.argmax()),
            f"is not a count of tokens, a whole number from 0 to {_MAX_TOKENS:,}; correct or remove the row",
        )
    return tokens
