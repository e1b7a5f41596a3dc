"""Reads the JSON answer to a Prometheus range query."""

import re
from typing import Any

import numpy as np

from warmline.errors import InputError, quote
from warmline.tools.traces.options import VALUES_HINT, TraceOptions, Values
from warmline.tools.traces.steps import Samples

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
