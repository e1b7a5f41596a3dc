"""Triton's metrics as a pod's load."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from warmline.api.reasons import Reason
from warmline.core.observation import PodLoad, SignalProblem
from warmline.servers.reading.server import (
    Labels,
    ModelChoiceError,
    Rates,
    RecordQueries,
    Scrape,
    ServerType,
    Shutdown,
    Values,
    find_unknown_model,
    list_names,
    missing_metrics_problem,
)
from warmline.servers.reading.triton_counters import (
    BATCHES,
    CACHE_HITS,
    COMPUTE_US,
    COUNTERS,
    ERROR_REASON,
    ERRORS,
    FAILURE,
    ITEMS,
    LEAST_REAL_QUEUE_S,
    NEEDED,
    PENDING,
    QUEUE_US,
    REQUEST_US,
    SUCCESS,
    SUMMARY_US,
    busy_models,
    has_metric,
    latency_quantiles,
    totals_of,
    work_between,
)
from warmline.servers.reading.triton_steps import adding_up, with_other_models

if TYPE_CHECKING:
    from warmline.api.spec import Server

# Series that show how long requests go on, where a model returns from `execute` before it has answered.
ENGINE_REQUESTS = "nv_trt_llm_request_metrics"
_OUTPUT_TOKENS = "nv_llm_output_token_len_sum"
_FIRST_RESPONSES_MS = "nv_inference_first_response_histogram_ms_sum"
_LATE_SIGNS = frozenset((ENGINE_REQUESTS, _OUTPUT_TOKENS, _FIRST_RESPONSES_MS))
# Lower bounds on the time of a token and of an answer, and an upper bound on an `execute` that only forwards requests.
_LEAST_TOKEN_US, _LEAST_ANSWER_US, _MOST_HANDOVER_US = 300, 20e3, 250e3
_WITHOUT = {PENDING: "Warmline notices a queue later", SUMMARY_US: "attainment is an estimate"}
_CACHE_ADVICE = "a model with the response cache on has no latency summary, so set spec.gateway to measure its latency"
MODEL_LABEL = "model"
KEEP_COUNTERS = "run Triton without counter_latencies=false, and keep its series in Prometheus"


class Triton(ServerType):
    name = "triton"
    tells = "batches"
    heartbeats = finished = (SUCCESS,)
    metrics = frozenset((*COUNTERS, PENDING, SUMMARY_US, *_LATE_SIGNS))
    model_label = MODEL_LABEL
    series_labels = ("version", "gpu_uuid", "reason", "quantile")
    failures = (FAILURE, ERRORS)
    # An ensemble's time includes its steps', so it comes before them.
    work_metric = REQUEST_US
    demand_metric = ITEMS
    has_steps = True
    container_words = "triton"
    model_flags = ("--load-model",)
    shutdown = r"(?<![^\s/])tritonserver(?!\S)", Shutdown("--exit-timeout-secs", 30)
    drain_limit = (
        "Triton's metrics do not show open sequences, and a sequence is lost when its pod stops; with a sequence "
        "batcher, make the preStop pause longer than the longest sequence"
    )
    tail_advice = (
        f"run Triton with --metrics-config summary_latencies=true, with quantiles up to 0.999; {_CACHE_ADVICE}"
    )

    def models_read(self, server: Server) -> tuple[str, ...]:
        # Any other model may turn out to be a step.
        return (server.model, *server.steps) if server.steps else ()

    def file_under(self, metric: str, labels: Labels) -> tuple[str, tuple[str, str]]:
        part = labels.get("quantile") or labels.get("version", "")
        if metric == FAILURE and labels.get("reason") == ERROR_REASON:
            metric = ERRORS
        elif metric == BATCHES and "gpu_uuid" in labels:
            # One metric is kept apart by GPU, so that the GPUs can be counted.
            part = f"{part} {labels['gpu_uuid']}"
        elif metric in _LATE_SIGNS:
            part = ""
        return labels.get("model", ""), (metric, part)

    def waiting(self, values: Values) -> float:
        return sum(value for (metric, _), value in values.items() if metric == PENDING)

    def find_fault(self, server: Server, scrapes: list[Scrape]) -> SignalProblem | None:
        if signal_problem := find_unknown_model(server, scrapes):
            return signal_problem
        for metric in NEEDED:
            if not any(has_metric(scrape.models.get(server.model, {}), metric) for scrape in scrapes):
                return missing_metrics_problem([metric], KEEP_COUNTERS)
        is_early = any(_shows_early_return(scrape.models.get(server.model, {})) for scrape in scrapes)
        return early_return_problem(server.model) if is_early else None

    def notes(self, server: Server, scrapes: list[Scrape]) -> list[str]:
        own = [scrape.models.get(server.model, {}) for scrape in scrapes]
        notes = {
            m: f"without {m}, {loss}" for m, loss in _WITHOUT.items() if not any(has_metric(each, m) for each in own)
        }
        if SUMMARY_US in notes and any(has_metric(values, CACHE_HITS) for values in own):
            notes[SUMMARY_US] = f"attainment is an estimate: {_CACHE_ADVICE}"
        return list(notes.values())

    def load_between(self, server: Server, before: Scrape, after: Scrape) -> PodLoad | None:
        """It runs for each pod on each tick, so a pod of one model skips what only several need."""
        work = {
            model: done
            for model, values in after.models.items()
            if model in before.models and (done := work_between(before.models[model], values))
        }
        entry = work.pop(server.model, None)
        if entry is None or not entry.is_whole or _shows_early_return(own := after.models[server.model]):
            return None
        load = PodLoad(
            start_s=before.at_s,
            end_s=after.at_s,
            requests=entry.computed,
            items=entry.growth[ITEMS],
            failures=entry.failures,
            errors=entry.growth[ERRORS],
            batches=entry.growth[BATCHES],
            mean_latency_s=entry.mean_s(REQUEST_US),
            mean_queue_s=entry.mean_s(QUEUE_US),
            mean_compute_s=entry.mean_compute_s,
            pending=entry.pending,
            pending_growth=entry.growth[PENDING],
            latency_quantiles=latency_quantiles(own),
        )
        if not (work or server.steps or entry.growth[FAILURE]):
            return load
        return (
            with_other_models(load, server, entry, work, after) if all(step in work for step in server.steps) else None
        )

    def stages_between(self, model: str, before: Scrape, after: Scrape) -> tuple[float, float] | None:
        """The parts of a request's mean compute time that went to its input and to its output, if Triton gives them."""
        values = after.models[model]
        work = work_between(before.models[model], values)
        if work is None or not all(has_metric(values, metric) for metric in COMPUTE_US):
            return None
        return work.mean_s(COMPUTE_US[0]), work.mean_s(COMPUTE_US[2])

    def demand_query(self, server: Server, rates: Rates, items_per_request: float) -> str:
        # A minute without the items' series has no value, whether or not it has failures.
        return f"{self.of_model(server, rates).total(ITEMS)} + {refused_query(server, rates, items_per_request)}"

    def record_queries(self, server: Server, rates: Rates, scrape: Scrape) -> RecordQueries:
        pod, own = rates.pod_label, self.of_model(server, rates)
        served = own.total(SUCCESS, pod)
        failed, errors = _failure_queries(server, rates)
        return RecordQueries(
            served=own.total(SUCCESS),
            failed=failed,
            errors=_either("min", failed, errors),
            serving=served,
            resets=f"{own.total(SUCCESS, pod, function='resets')} > 0",
            latency_s=f"{own.total(REQUEST_US)} / {own.total(SUCCESS)} / 1e6",
            queued=f"{own.total(PENDING, function='delta')} / {rates.range_s}",
            queue_s=f"{rates.among(MODEL_LABEL, server.model, *server.steps).total(QUEUE_US)}"
            f" / {own.total(SUCCESS)} / 1e6",
            quantile_s=f"max by({pod},quantile)({own.select(SUMMARY_US)} > 0) / 1e6",
        )

    def called_models(self, scrapes: Mapping[str, Sequence[Scrape]]) -> list[str]:
        busy = busy_models(scrapes)
        return [name for name, work in busy.items() if work.is_ensemble] or list(busy)

    def find_steps(self, model: str, scrapes: Mapping[str, Sequence[Scrape]], unread: Iterable[str]) -> Sequence[str]:
        """An ensemble's compute time is the sum of its steps'."""
        busy, unread = busy_models(scrapes), list(unread)
        if model not in busy or not busy[model].is_ensemble or (len(busy) == 1 and not unread):
            return ()
        others = {name: work.compute_s for name, work in busy.items() if not work.is_ensemble}
        if steps := adding_up(others, busy[model].compute_s, range(len(others), 0, -1)):
            return steps
        raise ModelChoiceError(
            f"{model!r} is an ensemble, and the counters do not show which models it calls; "
            f"give --step for each, of: {list_names(others or unread)}"
        )


def refused_query(server: Server, rates: Rates, items_per_request: float) -> str:
    failed, errors = _failure_queries(server, rates)
    return f"({items_per_request:.3f} * clamp_min({failed} - {errors}, 0))"


def _failure_queries(server: Server, rates: Rates) -> tuple[str, str]:
    """A fleet's failures a second, as `counted_once` has them, and the errors that may be among them.

    Where no steps are named, any other model is taken for one.
    """
    own = rates.among(MODEL_LABEL, server.model)
    both = rates.among(MODEL_LABEL, server.model, *server.steps) if server.steps else rates
    queued, served = (own.total(metric, function="") for metric in (QUEUE_US, SUCCESS))
    least_us, counted = f"{1e6 * LEAST_REAL_QUEUE_S:g} * {served}", f"({own.total(FAILURE)} or vector(0))"
    if_ensemble = f"unless ({queued} > {least_us})" if server.steps else f"and ({queued} < {least_us})"
    of_steps = f"max({both.where(MODEL_LABEL, '!=', server.model).total(FAILURE, MODEL_LABEL)})"
    most = f"(({_either('max', f'{counted} / 2', of_steps)} {if_ensemble}) or vector(Inf))"
    own_errors, all_errors = (each.among("reason", ERROR_REASON).total(FAILURE) for each in (own, both))
    return _either("min", counted, most), f"(({all_errors} {if_ensemble}) or {own_errors} or vector(0))"


def _either(function: str, one: str, other: str) -> str:
    """The min or max of two queries without labels, each of which is written only once."""
    return f'{function}({one} or label_replace({other}, "side", "other", "", ""))'


def returns_early(values: Values) -> bool:
    """Whether a model's requests outlast the time that Triton counts, which ends when `execute` returns."""
    totals = totals_of(values)
    served, held_us = totals[SUCCESS], totals[REQUEST_US] - totals[QUEUE_US]
    least_us = _LEAST_TOKEN_US * totals[_OUTPUT_TOKENS]
    if ENGINE_REQUESTS in totals and not has_metric(values, _OUTPUT_TOKENS):
        least_us = _LEAST_ANSWER_US * served
    # A failure is a first response too, and its time is in no other counter.
    if totals[FAILURE] + totals[ERRORS] <= 0.01 * served:
        least_us = max(least_us, (1e3 * totals[_FIRST_RESPONSES_MS] - totals[QUEUE_US]) / 4)
    return 0 < held_us < min(least_us, _MOST_HANDOVER_US * served)


def _shows_early_return(values: Values) -> bool:
    return ((ENGINE_REQUESTS, "") in values or (_FIRST_RESPONSES_MS, "") in values) and returns_early(values)


def early_return_problem(model: str) -> SignalProblem:
    return SignalProblem(
        Reason.NO_METRICS,
        f"the model {model[:64]!r} returns from execute before it has answered, so Triton's metrics leave out its "
        "work. For TensorRT-LLM, use the backend tensorrtllm instead of python. Otherwise set server.type to "
        "generic, with spec.gateway",
    )


SERVER = Triton()
