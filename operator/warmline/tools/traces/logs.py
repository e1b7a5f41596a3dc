"""Known formats with an entry for each request: access logs, AIBrix's workloads and Mooncake's traces."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from warmline.errors import InputError, format_lines, quote
from warmline.sim.trace import Floats
from warmline.tools.files import Document, Objects
from warmline.tools.table import Column, Table, TimeUnit, table_of_objects
from warmline.tools.traces.columns import named_values, read_times_s
from warmline.tools.traces.options import TraceOptions

# The time in brackets, and then the request in quotes: first as the combined format has it, then as Envoy's does.
_LOG_LINE = re.compile(r'\[(\d\d/\w{3}/\d{4}:[\d:]{8} [-+]\d{4}|\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[-+][\d:]+))\] "')
# The keys of Envoy and Istio, Traefik, nginx and Caddy. Of the times, the best is first.
_STATUS_KEYS = {"response_code", "DownstreamStatus", "status", "status_code"}
_REQUEST_KEYS = {"method", "path", "RequestMethod", "request", "request_method", "request_uri", "uri"}
_TIME_KEYS = ("start_time", "StartUTC", "msec", "ts", "@timestamp", "timestamp", "time", "time_iso8601", "time_local")


@dataclass(frozen=True, slots=True)
class RequestLog:
    # A row a request.
    table: Table
    time_column: str
    time_unit: TimeUnit | None = None
    is_access_log: bool = False

    def times_s(self, options: TraceOptions) -> Floats:
        column = self.table.column(options.time_column or self.time_column, "--time-column")
        # Despite its name, nginx's $msec is in seconds.
        column = replace(column, name="$msec, in s") if column.name == "msec" else column
        times_s = read_times_s(column, options, self.time_unit)
        if self.is_access_log and (times_s % 1 == 0).all():
            # Left on the whole second, each second's requests would be one burst that never happened.
            return times_s + np.random.default_rng(0).random(len(times_s))
        return times_s


def read_text_log(document: Document) -> RequestLog | None:
    """An access log in the common, the combined or Envoy's default format."""
    if not _LOG_LINE.search(document.text, 0, 2**16):
        return None
    found = {at: _LOG_LINE.search(line) for at, line in enumerate(document.text.split("\n"), 1) if line.strip()}
    _refuse_other_lines(document.name, [line for line, match in found.items() if not match])
    column = Column(document.name, 1, "time", [match[1] for match in found.values() if match], list(found))
    return RequestLog(Table(document.name, column.lines[0], [column]), "time", is_access_log=True)


def read_json_log(name: str, head: Sequence[dict[str, Any]], objects: Objects) -> RequestLog | None:
    """`head` is the first few of `objects`. They are not read if the format is none of these."""
    if "timestamp" in head[0] and isinstance(head[0].get("requests"), list):
        return RequestLog(table_of_objects(name, _aibrix_requests(name, objects)), "timestamp", "ms")
    # Mooncake's keys. RAGPulse adds a session, and counts in seconds.
    if head[0].keys() - {"hash_ids"} == {"timestamp", "input_length", "output_length"}:
        return RequestLog(table_of_objects(name, objects), "timestamp", "ms")
    entry = next((each for each in head if each.keys() & _STATUS_KEYS and each.keys() & _REQUEST_KEYS), {})
    # Sums by interval may be labelled with a status and a method too. Traefik's RequestCount is a serial number.
    if "StartUTC" not in entry and ("value" in entry or any(map(named_values, entry))):
        return None
    if key := next((key for key in _TIME_KEYS if key in entry), None):
        return RequestLog(table_of_objects(name, _access_entries(name, objects)), key, is_access_log=True)
    return None


def _aibrix_requests(name: str, objects: Objects) -> Objects:
    """Each line has a time in milliseconds, and the requests to send at that time."""
    for line, fields in objects:
        requests = fields.get("requests")
        if not isinstance(requests, list) or not all(isinstance(each, dict) for each in requests):
            raise InputError(f'{name}, line {line}: "requests" is {quote(requests)}, and not a list of objects')
        yield from ((line, each | {"timestamp": fields.get("timestamp")}) for each in requests)


def _access_entries(name: str, objects: Objects) -> Objects:
    others = []
    for line, fields in objects:
        if fields.keys() & _STATUS_KEYS:
            yield line, fields
        else:
            others.append(line)
    _refuse_other_lines(name, others)


def _refuse_other_lines(name: str, lines: Sequence[int]) -> None:
    if lines:
        raise InputError(
            f"{name}, {format_lines(lines)}: this is not a request, unlike the rest of this access log; "
            "keep only the requests, for example with grep"
        )
