"""Hugging Face's Text Embeddings Inference. A request is a call, and its items are the call's inputs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from warmline.core.observation import PodLoad, SignalProblem
from warmline.servers.reading.interval import Interval, Parts, by_metric, histogram_series
from warmline.servers.reading.server import (
    Rates,
    RecordQueries,
    Scrape,
    ServerType,
    Timed,
    Values,
    find_unknown_model,
    missing_metrics_problem,
)

if TYPE_CHECKING:
    from warmline.api.spec import Server

_ARRIVALS = "te_request_count"
_LATENCY, _QUEUE, _COMPUTE = (f"te_request_{stage}duration" for stage in ("", "queue_", "inference_"))
# Not te_request_success, which some releases do not count for a /predict of one input.
_SERVED = f"{_LATENCY}_count"
# A model has one of them.
_INPUTS = ("te_embed_success", "te_predict_success")
_FAILURES = "te_request_failure"
# The first counts calls, and the others inputs. A failure of any other kind is an invalid request.
_REFUSED, _DROPPED, _FAILED = "overloaded", "dropped", "inference"
_WAITING = "te_queue_size"
# It has a sample for each poll of the queue. The first bucket, of at most one token, counts the empty polls.
_BATCH_TOKENS = "te_batch_next_tokens"
# Without any one of these, a loaded pod would look idle.
_NEEDED = (
    *(series for name in (_LATENCY, _QUEUE, _COMPUTE) for series in histogram_series(name)[:2]),
    *histogram_series(_BATCH_TOKENS),
)
_COUNTERS = (_ARRIVALS, *_INPUTS, _FAILURES, *(metric for metric in _NEEDED if metric.endswith("_count")))


class Tei(ServerType):
    name = "tei"
    tells = "batches"
    heartbeats = (_ARRIVALS,)
    metrics = frozenset((*_COUNTERS, *_NEEDED, f"{_LATENCY}_bucket", _WAITING))
    series_labels = ("le", "err", "method")
    finished, failures = (_SERVED,), (_FAILURES,)
    work_metric = f"{_COMPUTE}_sum"
    container_words = r"text-embeddings-(?:inference|router)|\btei\b"
    model_flags = ("--model-id",)
    setup = "scrape /metrics on the API's port, or on port 9000 of the gRPC build, and send each pod a request"

    def waiting(self, values: Values) -> float:
        return values.get((_WAITING, ""), 0.0) / _inputs_per_call(values)

    def find_fault(self, server: Server, scrapes: list[Scrape]) -> SignalProblem | None:
        if signal_problem := find_unknown_model(server, scrapes):
            return signal_problem
        missing = max((_lacking(by_metric(scrape.models.get(server.model_key, {}))) for scrape in scrapes), key=len)
        return missing_metrics_problem(missing, "keep the te_* series in Prometheus") if missing else None

    def notes(self, server: Server, scrapes: list[Scrape]) -> list[str]:
        has_queue = any((_WAITING, "") in scrape.models.get(server.model_key, {}) for scrape in scrapes)
        return [] if has_queue else [f"without {_WAITING}, Warmline notices a queue later"]

    def load_between(self, server: Server, before: Scrape, after: Scrape) -> PodLoad | None:
        earlier, later = before.models.get(server.model_key, {}), after.models.get(server.model_key, {})
        seen = Interval(earlier, later, starts_at_zero=True)
        if not earlier or _lacking(by_metric(earlier)) or _lacking(seen.after) or seen.was_reset(_COUNTERS):
            return None
        requests, items = seen.growth(_SERVED), sum(map(seen.growth, _INPUTS))
        size = max(1.0, items / requests) if requests else _inputs_per_call(later)
        refused = seen.growth(_FAILURES, _REFUSED)
        abandoned, errors = (seen.growth(_FAILURES, kind) / size for kind in (_DROPPED, _FAILED))
        looks = seen.histogram(_BATCH_TOKENS)
        return PodLoad(
            start_s=before.at_s,
            end_s=after.at_s,
            requests=requests,
            items=items,
            failures=refused + abandoned + errors,
            errors=errors,
            refused=refused,
            abandoned=abandoned,
            batches=looks.requests - sum(looks.within[:1]) if looks else 0.0,
            mean_latency_s=seen.mean(_LATENCY) or 0.0,
            mean_queue_s=seen.mean(_QUEUE) or 0.0,
            mean_compute_s=seen.mean(_COMPUTE) or 0.0,
            pending=later[_WAITING, ""] / size if (_WAITING, "") in later else None,
            pending_growth=seen.growth(_WAITING) / size,
            end_to_end=seen.histogram(_LATENCY),
        )

    def demand_query(self, server: Server, rates: Rates, items_per_request: float) -> str:
        inputs = " or ".join((*map(rates.total, _INPUTS), f"0 * {rates.total(_ARRIVALS)}"))
        return f"({inputs}) + {_failures(rates, _DROPPED)} + {items_per_request:.3f} * {_failures(rates, _REFUSED)}"

    def record_queries(self, server: Server, rates: Rates, scrape: Scrape) -> RecordQueries:
        size, pod = f"{_inputs_per_call(scrape.models.get(server.model_key, {})):.3f}", rates.pod_label
        errors = f"{_failures(rates, _FAILED)} / {size}"
        return RecordQueries(
            served=rates.total(_SERVED),
            failed=f"{errors} + {_failures(rates, _DROPPED)} / {size} + {_failures(rates, _REFUSED)}",
            errors=errors,
            serving=rates.total(_ARRIVALS, pod),
            resets=f"{rates.total(_ARRIVALS, pod, function='resets')} > 0",
            latency_s=Timed(rates, _LATENCY).mean_s,
            queued=f"{rates.total(_WAITING, function='delta')} / {rates.range_s} / {size}",
            queue_s=Timed(rates, _QUEUE).mean_s,
            histograms={"latency": Timed(rates, _LATENCY)},
        )


def _lacking(parts: Parts) -> list[str]:
    """A series appears when it first counts, so none is needed before a call has been served."""
    has_inputs = any(metric in parts for metric in _INPUTS)
    if not has_inputs and _SERVED not in parts:
        return []
    return [metric for metric in _NEEDED if metric not in parts] + ([] if has_inputs else [" or ".join(_INPUTS)])


def _inputs_per_call(values: Values) -> float:
    """Over the pod's life."""
    inputs = sum(values.get((metric, ""), 0.0) for metric in _INPUTS)
    return max(1.0, inputs / max(1.0, values.get((_SERVED, ""), 0.0)))


def _failures(rates: Rates, kind: str) -> str:
    return f"({rates.among('err', kind).total(_FAILURES)} or vector(0))"


SERVER = Tei()
