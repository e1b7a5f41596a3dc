"""Triton's metrics as a pod's load."""

from collections.abc import Mapping
from dataclasses import dataclass

from warmline.api.reasons import Reason
from warmline.api.spec import Server
from warmline.core.observation import Doubt, PodLoad
from warmline.signals.prometheus import Series
from warmline.signals.promql import Scope
from warmline.signals.server import Scrape, Values, find_unknown_model, of_newest_scrape

SUCCESS = "nv_inference_request_success"
FAILURE = "nv_inference_request_failure"
ITEMS = "nv_inference_count"
_BATCHES = "nv_inference_exec_count"
_CACHE_HITS = "nv_cache_num_hits_per_model"
REQUEST_US = "nv_inference_request_duration_us"
QUEUE_US = "nv_inference_queue_duration_us"
_COMPUTE_US = tuple(f"nv_inference_compute_{stage}_duration_us" for stage in ("input", "infer", "output"))
_COUNTERS = (SUCCESS, FAILURE, ITEMS, _BATCHES, _CACHE_HITS, REQUEST_US, QUEUE_US, *_COMPUTE_US)
# Without any one of these, a loaded pod would look idle.
_NEEDED = (ITEMS, _BATCHES, REQUEST_US, QUEUE_US, _COMPUTE_US[1])
PENDING = "nv_inference_pending_request_count"
SUMMARY_US = "nv_inference_request_summary_us"
# Handing a request to an idle instance takes longer than this.
_LEAST_REAL_QUEUE_S = 10e-6

HEARTBEAT_METRIC = SUCCESS


def query(scope: Scope) -> str:
    pod = f"__name__,{scope.namespace_label},{scope.pod_label},model"
    newest = of_newest_scrape(scope, HEARTBEAT_METRIC, "model")
    # The inner max drops copies, from an HA pair or a second scrape job. The sum then joins GPUs and failure reasons.
    distinct = f"max by({pod},version,gpu_uuid,reason)({scope.select(*_COUNTERS, PENDING)} {newest})"
    # The comparison drops the NaN of an idle summary.
    return f"sum by({pod},version)({distinct}) or max by({pod},quantile)({scope.select(SUMMARY_US)} > 0 {newest})"


def file_under(series: Series) -> tuple[str, tuple[str, str]]:
    labels = series.labels
    return labels.get("model", ""), (labels.get("__name__", ""), labels.get("quantile") or labels.get("version", ""))


def find_fault(server: Server, scrapes: list[Scrape]) -> Doubt | None:
    if doubt := find_unknown_model(server, scrapes):
        return doubt
    for metric in _NEEDED:
        if not any(_has(scrape.models.get(server.model, {}), metric) for scrape in scrapes):
            return doubt_of_missing(metric)
    return None


def doubt_of_missing(metric: str) -> Doubt:
    fix = "run Triton without counter_latencies=false, and keep its series in Prometheus"
    return Doubt(Reason.NO_METRICS, f"{metric} is missing; {fix}")


@dataclass(frozen=True, slots=True)
class _Work:
    """One model's counters between two scrapes, over all of its versions."""

    growth: Mapping[str, float]
    pending: float | None
    pending_growth: float

    @property
    def computed(self) -> float:
        # A cache hit succeeds without any compute.
        return max(0.0, self.growth[SUCCESS] - self.growth[_CACHE_HITS])

    @property
    def mean_compute_s(self) -> float:
        return _mean_s(sum(self.growth[metric] for metric in _COMPUTE_US), self.computed)

    @property
    def busy_s(self) -> float:
        return self.growth[_BATCHES] * self.mean_compute_s

    @property
    def is_ensemble(self) -> bool:
        """An ensemble never batches or waits, and its compute time is its steps' over again."""
        return self.growth[_BATCHES] == self.computed and self.mean_s(QUEUE_US) < _LEAST_REAL_QUEUE_S

    def mean_s(self, metric: str) -> float:
        return _mean_s(self.growth[metric], self.computed)


def load_between(server: Server, before: Scrape, after: Scrape) -> PodLoad | None:
    work = {
        model: done
        for model, values in after.models.items()
        if model in before.models and (done := _work_between(before.models[model], values)) is not None
    }
    own = (server.model, *server.steps)
    if any(model not in work for model in own):
        return None
    if not all({name for name, _ in each.models[server.model]}.issuperset(_NEEDED) for each in (before, after)):
        return None
    entry = work[server.model]
    # An ensemble's own queue stays empty. Its steps wait, and the one that has been busiest sets its capacity.
    queues = [work[step] for step in server.steps] or [entry]
    busiest = work[max(server.steps or own, key=lambda model: _lifetime_busy_us(after.models[model]))]

    # A step may be called several times for each request.
    def in_requests(step: _Work, count: float) -> float:
        return count * entry.computed / step.computed if entry.computed and step.computed else count

    pending = [in_requests(step, step.pending) for step in queues if step.pending is not None]
    return PodLoad(
        start_s=before.at_s,
        end_s=after.at_s,
        requests=entry.computed,
        items=entry.growth[ITEMS],
        failures=entry.growth[FAILURE],
        batches=busiest.growth[_BATCHES],
        mean_latency_s=entry.mean_s(REQUEST_US),
        mean_queue_s=busiest.mean_s(QUEUE_US),
        mean_compute_s=busiest.mean_compute_s,
        pending=sum(pending) if pending else None,
        pending_growth=sum(in_requests(step, step.pending_growth) for step in queues),
        other_busy_share=sum(done.busy_s for model, done in work.items() if model not in own and not done.is_ensemble)
        / (after.at_s - before.at_s),
        latency_quantiles=latency_quantiles(after.models[server.model]),
    )


def _work_between(before: Values, after: Values) -> _Work | None:
    growth = dict.fromkeys((*_COUNTERS, PENDING), 0.0)
    pending: float | None = None
    for key, value in after.items():
        metric = key[0]
        if metric == PENDING:
            pending = (pending or 0.0) + value
        # A version that has just appeared has no start to count from.
        if metric in growth and key in before:
            if value < before[key] and metric != PENDING:
                return None
            growth[metric] += value - before[key]
    is_comparable = any(key[0] == SUCCESS and key in before for key in after)
    return _Work(growth, pending, growth[PENDING]) if is_comparable else None


def _has(values: Values, metric: str) -> bool:
    return any(name == metric for name, _ in values)


def _mean_s(total_us: float, requests: float) -> float:
    return total_us / requests / 1e6 if requests > 0 else 0.0


def _lifetime_busy_us(values: Values) -> float:
    def total(*metrics: str) -> float:
        return sum(value for (name, _), value in values.items() if name in metrics)

    return total(*_COMPUTE_US) * total(_BATCHES) / max(1.0, total(SUCCESS))


def latency_quantiles(values: Values) -> tuple[tuple[float, float], ...]:
    quantiles: list[tuple[float, float]] = []
    try:
        found = sorted((float(label), value / 1e6) for (name, label), value in values.items() if name == SUMMARY_US)
    except ValueError:
        return ()
    for quantile, latency_s in found:
        if 0 < quantile < 1 and (not quantiles or quantile > quantiles[-1][0]):
            # Each quantile is approximated by itself, so they can come out of order.
            quantiles.append((quantile, max(latency_s, quantiles[-1][1] if quantiles else 0.0)))
    return tuple(quantiles)
