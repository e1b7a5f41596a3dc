"""A language model's step times, from the means of `vllm bench serve`, AIPerf or genai-perf at several loads.

An engine's step takes a time for the requests that it decodes, plus a time for each prompt token that it prefills.
A client's time per output token includes both. The simulator adds the prefills itself, so they are taken out here.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from warmline.api.duration import format_duration
from warmline.errors import InputError, quote
from warmline.tools.files import Document, is_json, read_objects
from warmline.tools.profile.format import MAX_SECONDS, Layout, Step, SustainedTokens, TokenProfile
from warmline.tools.table import SECONDS_OF_WORD, Column, read_numbers, read_rows, words_of
from warmline.wording import listed

# Up to this many requests in flight, a first token has hardly waited for other requests.
_LIGHT = 1.5
# The profile may be this much slower than the busiest run, as runs vary by about as much.
_NOISE = 1.05


@dataclass(frozen=True, slots=True)
class TokenRun:
    """The means of one run, on one replica."""

    requests_per_s: float
    prompt_tokens: float
    output_tokens: float
    first_token_s: float
    per_token_s: float
    model: str | None = None
    failed: int = 0

    @property
    def decoding(self) -> float:
        """How many requests a step decodes, by Little's law."""
        return max(1.0, self.requests_per_s * (self.output_tokens - 1) * self.per_token_s)

    @property
    def others_tokens_per_s(self) -> float:
        """The prompt tokens of other requests, which delay this one's output."""
        return self.requests_per_s * self.prompt_tokens * (1 - 1 / self.decoding)


def token_profile(runs: Sequence[TokenRun], source: str, model: str | None = None) -> TokenProfile:
    """`model` chooses among runs that name theirs."""
    models = sorted({run.model for run in runs if run.model})
    if len(models) > 1:
        if model not in models:
            raise InputError(f"{source}: the runs are of {listed(map(quote, models))}; choose one with --model")
        runs = [run for run in runs if run.model == model]
    runs = sorted(runs, key=lambda run: run.decoding)
    lightest, busiest = runs[0], runs[-1]
    if busiest.decoding < _LIGHT * lightest.decoding:
        raise InputError(
            f"{source}: every run had about {busiest.decoding:.0f} in flight, and a profile needs different loads; "
            "give several files, or their folder: a run at concurrency 1, and runs up to the most that a replica serves"
        )
    if any(max(run.first_token_s, run.per_token_s) > MAX_SECONDS for run in runs):
        raise InputError(f"{source}: a token took over 24h; give the files as the benchmark wrote them")

    # A light run's first token takes one step and its prompt's tokens.
    light = [run for run in runs if run.decoding <= _LIGHT] or [lightest]
    longest = max(light, key=lambda run: run.prompt_tokens)
    token_s = max(0.0, longest.first_token_s - longest.per_token_s) / longest.prompt_tokens
    step_s = lightest.per_token_s * max(0.5, 1 - token_s * lightest.others_tokens_per_s)
    # It also takes time outside the engine. The busiest run shows how much of it can really be prefill.
    token_s = min(token_s, max(0.0, 1 - step_s / (_NOISE * busiest.per_token_s)) / busiest.others_tokens_per_s)

    prefill_s = min(step_s + token_s * longest.prompt_tokens, MAX_SECONDS)
    prefill = (Step(size=1, latency_s=step_s), Step(size=max(2, longest.prompt_tokens), latency_s=prefill_s))
    decode_s = [max(step_s, run.per_token_s * (1 - token_s * run.others_tokens_per_s)) for run in runs]
    decode = tuple(Step(size=round(run.decoding, 2), latency_s=each) for run, each in zip(runs, decode_s, strict=True))
    notes = [
        f"Step times are worked out from the client's means in {len(runs)} runs, taken to be on one replica, "
        f"with up to {busiest.decoding:.0f} requests in flight and prompts of {longest.prompt_tokens:,.0f} tokens."
    ]
    if lightest.decoding > _LIGHT:
        notes.append("No run had one request at a time, so the prefill time is rough. Add a run at concurrency 1.")
    elif (outside_s := longest.first_token_s - prefill_s) > 0.1 * longest.first_token_s:
        notes.append(
            f"About {format_duration(outside_s)} of a first token's time is outside the engine, and in no plan. "
            "Take that off the SLO's time to first token."
        )
    if failed := sum(run.failed for run in runs):
        notes.append(f"{failed:,} of the runs' requests failed. The times are those of the others.")
    model = runs[0].model or model
    fastest = max(runs, key=lambda run: run.requests_per_s * (run.prompt_tokens + run.output_tokens))
    prompt, output = (min(max(tokens, 1), 1e8) for tokens in (fastest.prompt_tokens, fastest.output_tokens))
    # The files do not tell whether the server could have served more.
    sustained = SustainedTokens(
        requests_per_s=fastest.requests_per_s, is_limit=False, prompt_tokens=prompt, output_tokens=output
    )
    layout = Layout(name=model or "", model=model, prefill=prefill, decode=decode, sustained=sustained)
    return TokenProfile(model=model, source=source, notes=tuple(notes), layouts=(layout,), under_load=True)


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
