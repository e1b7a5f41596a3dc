"""The metrics of TensorRT-LLM's backend, and Triton's own around it, as a pod's load."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from warmline.api.reasons import Reason
from warmline.core.observation import PodLoad, SignalProblem
from warmline.core.token_load import TokenLoad
from warmline.servers import triton
from warmline.servers.reading.interval import Interval, Parts, by_metric, histogram_series, of_mean
from warmline.servers.reading.server import (
    Labels,
    Rates,
    RecordQueries,
    Scrape,
    ServerType,
    Timed,
    Values,
    find_unknown_model,
    list_names,
    missing_metrics_problem,
)
from warmline.servers.reading.triton_counters import (
    ERROR_REASON,
    FAILURE,
    PENDING,
    QUEUE_US,
    REQUEST_US,
    SUCCESS,
    SUMMARY_US,
    latency_quantiles,
    lifetime,
)
from warmline.servers.reading.triton_steps import counted_once

if TYPE_CHECKING:
    from warmline.api.spec import Server

REQUESTS = triton.ENGINE_REQUESTS
PROMPT_LENGTH = "nv_llm_input_token_len"
OUTPUT_LENGTH = "nv_llm_output_token_len"
_KV_CACHE = "nv_trt_llm_kv_cache_block_metrics"
_BATCHER = "nv_trt_llm_inflight_batcher_metrics"
_FIRST_RESPONSE_MS = "nv_inference_first_response_histogram_ms"
# Each of the backend's gauges mixes units, which one of these labels tells apart.
_PART_LABELS = ("le", "quantile", "request_type", "kv_cache_block_type", "inflight_batcher_specific_metric")
_COUNTERS = (
    *(SUCCESS, FAILURE, REQUEST_US, QUEUE_US),
    *histogram_series(_FIRST_RESPONSE_MS),
    *(series for name in (PROMPT_LENGTH, OUTPUT_LENGTH) for series in histogram_series(name)[:2]),
)
# Requests that do not stream have their first response at their end, which leaves no time to divide among tokens.
_LEAST_DECODE_SHARE = 0.05
MODEL_LABEL = triton.MODEL_LABEL


class TensorRtLlm(ServerType):
    name = "tensorrt-llm"
    tells = "tokens"
    depth = 2
    heartbeats = finished = (SUCCESS,)
    signature = REQUESTS
    metrics = frozenset((*_COUNTERS, PENDING, SUMMARY_US, REQUESTS, _KV_CACHE, _BATCHER))
    model_label = MODEL_LABEL
    series_labels = tuple(dict.fromkeys((*triton.SERVER.series_labels, *_PART_LABELS)))
    failures = (FAILURE,)
    work_metric = REQUEST_US
    container_words = "triton.*trtllm|trtllm.*triton"
    shutdown = triton.SERVER.shutdown

    def models_read(self, server: Server) -> tuple[str, ...]:
        # The engine's model has a name of its own, which the policy need not give.
        return ()

    def file_under(self, metric: str, labels: Labels) -> tuple[str, tuple[str, str]]:
        if metric == FAILURE and labels.get("reason") == ERROR_REASON:
            return labels.get("model", ""), (metric, ERROR_REASON)
        part = next((labels[label] for label in _PART_LABELS if label in labels), "")
        return labels.get("model", ""), (metric, part)

    def waiting(self, values: Values) -> float:
        return _waiting(by_metric(values))

    def find_fault(self, server: Server, scrapes: list[Scrape]) -> SignalProblem | None:
        if not any(_engines(server, scrape.models) for scrape in scrapes):
            fix = "keep the nv_trt_llm_* series in Prometheus, or for another backend set server.type to triton"
            return SignalProblem(Reason.NO_METRICS, f"{REQUESTS} is missing; {fix}")
        if signal_problem := find_unknown_model(server, scrapes):
            return signal_problem
        for scrape in scrapes:
            if len(engines := _engines(server, scrape.models)) > 1:
                fix = f"set server.model to the one to scale for: {list_names(engines)}"
                return SignalProblem(
                    Reason.UNKNOWN_MODEL, f"{server.model!r} may call any of several TensorRT-LLM models; {fix}"
                )
            if server.model in scrape.models and (REQUEST_US, "") not in scrape.models[server.model]:
                return missing_metrics_problem([REQUEST_US], triton.KEEP_COUNTERS)
            if engines and triton.returns_early(scrape.models[engines[0]]):
                return triton.early_return_problem(engines[0])
        return None

    def load_between(self, server: Server, before: Scrape, after: Scrape) -> PodLoad | None:
        if len(engines := _engines(server, after.models)) != 1 or triton.returns_early(after.models[engines[0]]):
            return None
        entry, engine = (
            Interval(before.models.get(m, {}), after.models.get(m, {})) for m in (server.model, engines[0])
        )
        for seen in (entry, engine):
            if not seen.has(SUCCESS, REQUEST_US) or seen.was_reset(_COUNTERS):
                return None
        if not engine.has(REQUESTS):
            return None

        first_response = engine.histogram(_FIRST_RESPONSE_MS, 1e-3)
        requests = engine.growth(SUCCESS)
        if first_response is not None:
            # An error is a response too.
            requests = max(0.0, first_response.requests - engine.growth(FAILURE))
        prompt, output = _mean_length(engine, PROMPT_LENGTH), _mean_length(engine, OUTPUT_LENGTH)
        if prompt is None or output is None:
            prompt = output = None
        elif requests and not prompt:
            # The pod's very first requests have not ended, so their size is unknown.
            return None

        waited, queued = _waiting(engine.before), _waiting(engine.after)
        pending = max(queued, _hidden_backlog(engine, after.at_s - before.at_s))
        # A queue is inside the time to the first response, and makes it differ from that of the requests that ended.
        prefill_s = engine.mean(_FIRST_RESPONSE_MS) if max(waited, pending) <= 1 else None
        prefill_s = prefill_s and prefill_s / 1e3
        gap_s = _token_gap_s(_mean_s(engine, REQUEST_US), prefill_s, output)
        failures, errors = entry.growth(FAILURE), entry.growth(FAILURE, ERROR_REASON)
        if failures and server.model != engines[0] and lifetime(after.models[server.model]).never_waits:
            steps = [Interval(before.models.get(m, {}), after.models[m]) for m in after.models if m != server.model]
            errors += sum(step.growth(FAILURE, ERROR_REASON) for step in steps)
            failures, errors = counted_once(failures, max(s.growth(FAILURE) for s in steps), errors)
        finished, latency_s = entry.growth(SUCCESS), _mean_s(entry, REQUEST_US)
        queue_s = min(latency_s, _mean_s(engine, QUEUE_US))
        return PodLoad(
            start_s=before.at_s,
            end_s=after.at_s,
            requests=requests,
            items=requests if prompt is None or output is None else requests * (prompt + output),
            failures=failures,
            errors=errors,
            mean_latency_s=latency_s,
            mean_queue_s=queue_s,
            mean_compute_s=latency_s - queue_s,
            pending=pending,
            pending_growth=queued - waited,
            latency_quantiles=latency_quantiles(after.models[server.model]),
            tokens=TokenLoad(
                prompt_tokens=None if prompt is None else requests * prompt,
                output_tokens=None if output is None else requests * output,
                mean_token_gap_s=gap_s,
                mean_prefill_s=prefill_s,
                running=_running(engine.after[REQUESTS]),
                kv_cache_share=_kv_cache_share(engine.after.get(_KV_CACHE, {})),
                # Those of the latest step. Nothing counts them all.
                preemptions=engine.after.get(_BATCHER, {}).get("paused_requests", 0.0),
                first_token=entry.histogram(_FIRST_RESPONSE_MS, 1e-3) or first_response,
                per_output_token=None if first_response is None or output is None else of_mean(finished, gap_s),
            ),
            end_to_end=of_mean(finished, latency_s),
        )

    def demand_query(self, server: Server, rates: Rates, items_per_request: float) -> str:
        """Tokens where the release counts them, and otherwise requests."""
        tokens = f"{_rate(rates, f'{PROMPT_LENGTH}_sum')} + {_rate(rates, f'{OUTPUT_LENGTH}_sum')}"
        work = _of_engine(server, rates, f"{tokens} or {items_per_request:.3f} * {_rate(rates, SUCCESS)}")
        return f"{work} + {triton.refused_query(server, rates, items_per_request)}"

    def record_queries(self, server: Server, rates: Rates, scrape: Scrape) -> RecordQueries:
        engine = rates.among(MODEL_LABEL, *(_engines(server, scrape.models) or [server.model]))
        first_response = Timed(engine, _FIRST_RESPONSE_MS, 1e-3)
        running, waiting = (engine.among("request_type", each) for each in ("scheduled", "waiting"))
        now_running, now_waiting = (each.total(REQUESTS, rates.pod_label, function="") for each in (running, waiting))
        return triton.SERVER.record_queries(server, rates, scrape)._replace(
            histograms={"timeToFirstToken": first_response},
            tokens=f"{engine.total(f'{PROMPT_LENGTH}_sum')} + {engine.total(f'{OUTPUT_LENGTH}_sum')}",
            output_tokens=engine.total(f"{OUTPUT_LENGTH}_sum"),
            first_token_s=first_response.mean_s,
            running=f"max({running.total(REQUESTS, rates.pod_label, function='max_over_time')})",
            running_with_queue=f"max({now_running} and ({now_waiting} > 0))",
        )

    def called_models(self, scrapes: Mapping[str, Sequence[Scrape]]) -> list[str]:
        return sorted({name for own in scrapes.values() for name in _holders(own[-1].models)})


def _rate(rates: Rates, metric: str) -> str:
    return rates.total(metric, rates.pod_label, MODEL_LABEL)


def _of_engine(server: Server, rates: Rates, query: str) -> str:
    """The model that is called if it holds an engine, and otherwise the engine on the pods that have that model."""
    pod, called = rates.pod_label, rates.among(MODEL_LABEL, server.model)
    own, any_engine = (each.among("request_type", "active").select(REQUESTS) for each in (called, rates))
    engine = f"({own} or on({pod}) ({any_engine} and on({pod}) {called.select(SUCCESS)}))"
    return f"sum(({query}) and on({pod},{MODEL_LABEL}) {engine})"


def _holders(models: Mapping[str, Values]) -> list[str]:
    """The gauges carry the name of the model that holds the engine, and not that of an ensemble which calls it."""
    return [model for model, values in models.items() if any(metric == REQUESTS for metric, _ in values)]


def _engines(server: Server, models: Mapping[str, Values]) -> list[str]:
    engines = _holders(models)
    return [server.model] if server.model in engines else engines


def _mean_s(seen: Interval, metric_us: str) -> float:
    finished = seen.growth(SUCCESS)
    return seen.growth(metric_us) / finished / 1e6 if finished else 0.0


def _mean_length(engine: Interval, histogram: str) -> float | None:
    """Tokens are counted when a request ends, so new requests are taken to be like those that ended last."""
    count, total, _ = histogram_series(histogram)
    if not engine.has(count, total):
        return None
    mean = engine.mean(histogram)
    return engine.after[total].get("", 0.0) / max(1.0, engine.after[count].get("", 0.0)) if mean is None else mean


def _running(requests: Mapping[str, float]) -> float | None:
    """The gauges keep the last step's values, so an idle engine still shows the request that it finished then."""
    return min(requests["scheduled"], requests.get("active", math.inf)) if "scheduled" in requests else None


def _waiting(parts: Parts) -> float:
    requests = parts.get(REQUESTS, {})
    # The backend's own definition, for the releases that leave it to the reader.
    in_engine = requests.get("waiting", requests.get("active", 0.0) - requests.get("scheduled", 0.0))
    return max(0.0, in_engine) + parts.get(PENDING, {}).get("", 0.0)


def _hidden_backlog(engine: Interval, duration_s: float) -> float:
    """No gauge has the requests that a full engine has not yet taken in. Little's law gives them, a little late."""
    requests = engine.after[REQUESTS]
    if not 0 < requests.get("max", 0.0) <= requests.get("active", 0.0):
        return 0.0
    return engine.growth(REQUEST_US) / 1e6 / duration_s - requests.get("scheduled", 0.0)


def _token_gap_s(latency_s: float, prefill_s: float | None, output_tokens: float | None) -> float | None:
    if prefill_s is None or output_tokens is None or output_tokens <= 1:
        return None
    decode_s = latency_s - prefill_s
    return decode_s / (output_tokens - 1) if decode_s > _LEAST_DECODE_SHARE * latency_s else None


def _kv_cache_share(blocks: Mapping[str, float]) -> float | None:
    # Not `fraction` first, as it would add up over the versions of a model.
    share = blocks["used"] / blocks["max"] if "used" in blocks and blocks.get("max") else blocks.get("fraction")
    return None if share is None else min(1.0, max(0.0, share))


SERVER = TensorRtLlm()
