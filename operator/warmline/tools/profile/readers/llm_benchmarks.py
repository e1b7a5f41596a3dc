"""The results of `vllm bench serve`, AIPerf and genai-perf. Each tells the means of one run, at one load."""

import math
import re
from collections.abc import Mapping
from typing import Any

from warmline.errors import InputError, quote
from warmline.tools.files import Document, is_json, read_objects
from warmline.tools.profile.readers.token_runs import TokenRun
from warmline.tools.table import SECONDS_OF_WORD, Column, read_numbers, read_rows, words_of

_AIPERF_HEADER = re.compile(r"(?im)^\W*metric\W+avg\W")
_WANTED = re.compile(
    "time_to_first_token|inter_token_latency|request_throughput|(input|output)_sequence_length|error_request_count"
)
# Each metric's mean and its unit, by its name in lower case with an underscore between words.
_Metrics = Mapping[str, tuple[object, str]]


def read_benchmark_runs(document: Document) -> list[TokenRun]:
    """Empty for a file of any other format."""
    if not is_json(document):
        is_aiperf = _AIPERF_HEADER.search(document.text, 0, 2**12)
        return [_aiperf_run(document.name, _csv_metrics(document))] if is_aiperf else []
    if '"request_throughput"' not in document.text:
        return []
    # With --append-result, vLLM writes a line for each run.
    return [
        _aiperf_run(document.name, _json_metrics(fields))
        if isinstance(fields.get("request_throughput"), dict)
        else _vllm_run(f"{document.name}, line {line}", fields)
        for line, fields in read_objects(document)
    ]


def _vllm_run(place: str, fields: dict[str, Any]) -> TokenRun:
    def number(key: str) -> float:
        return _positive(place, key, fields.get(key), "run `vllm bench serve` with ttft,tpot in --percentile-metrics")

    completed = _positive(place, "completed", fields.get("completed"), "give a run in which requests were answered")
    sent = number("num_prompts") if "num_prompts" in fields else completed
    return TokenRun(
        requests_per_s=number("request_throughput"),
        prompt_tokens=number("total_input_tokens") / completed,
        output_tokens=number("total_output_tokens") / completed,
        first_token_s=number("mean_ttft_ms") / 1000,
        per_token_s=number("mean_tpot_ms") / 1000,
        model=fields["model_id"] if isinstance(fields.get("model_id"), str) else None,
        failed=max(0, round(sent - completed)),
    )


def _aiperf_run(place: str, metrics: _Metrics) -> TokenRun:
    def number(name: str) -> float:
        value, _ = metrics.get(name, (None, ""))
        return _positive(place, name.replace("_", " "), value, "give a language model's run, made with --streaming")

    def seconds(name: str) -> float:
        value = number(name)
        if (unit := metrics[name][1]) not in SECONDS_OF_WORD:
            raise InputError(f"{place}: {name.replace('_', ' ')} has no unit of time; give the file as it was written")
        return value * SECONDS_OF_WORD[unit]

    has_errors = str(metrics.get("error_request_count", (None,))[0]) not in ("None", "0", "0.0")
    return TokenRun(
        first_token_s=seconds("time_to_first_token"),
        per_token_s=seconds("inter_token_latency"),
        requests_per_s=number("request_throughput"),
        prompt_tokens=number("input_sequence_length"),
        output_tokens=number("output_sequence_length"),
        failed=round(number("error_request_count")) if has_errors else 0,
    )


def _csv_metrics(document: Document) -> _Metrics:
    """The CSV has several tables. In those of the requests and of the run, the mean follows the metric's name."""
    separator, rows = read_rows(document)
    found = {line: cells for line, cells in rows if len(cells) > 1 and _WANTED.fullmatch(_name_of(cells[0]))}
    means = Column(document.name, 2, "avg", [cells[1] for cells in found.values()], list(found), separator != ";")
    metrics: dict[str, tuple[object, str]] = {}
    for (line, cells), mean in zip(found.items(), read_numbers(means).tolist(), strict=True):
        if (name := _name_of(cells[0])) in metrics:
            raise InputError(f"{document.name}, line {line}: {quote(cells[0])} is there twice; keep one run in a file")
        metrics[name] = mean, words_of(cells[0])[-1]
    return metrics


def _name_of(cell: str) -> str:
    return "_".join(words_of(cell.partition("(")[0]))


def _json_metrics(fields: dict[str, Any]) -> _Metrics:
    return {name: (each.get("avg"), str(each.get("unit"))) for name, each in fields.items() if isinstance(each, dict)}


def _positive(place: str, name: str, value: object, fix: str) -> float:
    if value is None:
        raise InputError(f"{place}: it lacks {name}; {fix}")
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 1e-6 <= number <= 1e12:
        raise InputError(f"{place}: {name} is {quote(value)}, and not a number above 0; {fix}")
    return number
