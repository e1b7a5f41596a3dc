"""Triton's metrics as a pod's load."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, pairwise
from typing import TYPE_CHECKING, NamedTuple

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

if TYPE_CHECKING:
    from warmline.api.spec import Server

SUCCESS = "nv_inference_request_success"
FAILURE = "nv_inference_request_failure"
# The one reason of a failure that more replicas cannot cure. REJECTED is a queue timeout, and CANCELED a client that
# left. OTHER is what an ensemble reports for any failure of a step, including a timeout or a full queue.
ERROR_REASON = "BACKEND"
# The key under which failures with that reason are filed. The others stay under FAILURE.
ERRORS = f"{FAILURE}:{ERROR_REASON}"
ITEMS = "nv_inference_count"
BATCHES = "nv_inference_exec_count"
_CACHE_HITS = "nv_cache_num_hits_per_model"
REQUEST_US = "nv_inference_request_duration_us"
QUEUE_US = "nv_inference_queue_duration_us"
COMPUTE_US = tuple(f"nv_inference_compute_{stage}_duration_us" for stage in ("input", "infer", "output"))
_COUNTERS = (SUCCESS, FAILURE, ITEMS, BATCHES, _CACHE_HITS, REQUEST_US, QUEUE_US, *COMPUTE_US)
# Without any one of these, a loaded pod would look idle.
_NEEDED = (ITEMS, BATCHES, REQUEST_US, QUEUE_US, COMPUTE_US[1])
PENDING = "nv_inference_pending_request_count"
SUMMARY_US = "nv_inference_request_summary_us"
# Series that show how long requests go on, where a model returns from `execute` before it has answered.
ENGINE_REQUESTS = "nv_trt_llm_request_metrics"
_OUTPUT_TOKENS = "nv_llm_output_token_len_sum"
_FIRST_RESPONSES_MS = "nv_inference_first_response_histogram_ms_sum"
_LATE_SIGNS = frozenset((ENGINE_REQUESTS, _OUTPUT_TOKENS, _FIRST_RESPONSES_MS))
# Lower bounds on the time of a token and of an answer, and an upper bound on an `execute` that only forwards requests.
_LEAST_TOKEN_US, _LEAST_ANSWER_US, _MOST_HANDOVER_US = 300, 20e3, 250e3
_NO_GROWTH = dict.fromkeys((*_COUNTERS, ERRORS, PENDING), 0.0)
# Handing a request to an idle instance takes longer than this.
_LEAST_REAL_QUEUE_S = 10e-6
_MOST_CANDIDATE_STEPS = 12
# Requests are in flight at a window's ends, so the sums never quite agree.
_STEPS_TOLERANCE = 0.03
# The share of a called model's requests that may come from elsewhere, such as a warm-up.
_OTHER_CALLERS_SHARE = 0.001
_WITHOUT = {PENDING: "Warmline notices a queue later", SUMMARY_US: "attainment is an estimate"}
_CACHE_ADVICE = "a model with the response cache on has no latency summary, so set spec.gateway to measure its latency"
MODEL_LABEL = "model"
KEEP_COUNTERS = "run Triton without counter_latencies=false, and keep its series in Prometheus"


class _Work(NamedTuple):
    """One model's counters between two scrapes or since it was loaded, over all of its versions."""

    growth: Mapping[str, float]
    pending: float | None
    computed: float
    mean_compute_s: float
    # Whether both scrapes have all of `_NEEDED`.
    is_whole: bool

    @property
    def busy_s(self) -> float:
        return self.growth[BATCHES] * self.mean_compute_s

    @property
    def failures(self) -> float:
        return self.growth[FAILURE] + self.growth[ERRORS]

    @property
    def compute_s(self) -> float:
        return self.computed * self.mean_compute_s

    @property
    def never_waits(self) -> bool:
        """An ensemble has no queue, but a thread that is preempted can add milliseconds to its queue time."""
        queued_us = self.growth[QUEUE_US]
        # The time that it waited at its steps. Any other model's requests are either queued or computed.
        elsewhere_us = max(0.0, self.growth[REQUEST_US] - queued_us - 1e6 * self.compute_s)
        return queued_us <= 1e6 * _LEAST_REAL_QUEUE_S * self.growth[SUCCESS] + 0.01 * elsewhere_us

    @property
    def is_ensemble(self) -> bool:
        # A scrape can fall between a request's being counted and its batch's.
        is_unbatched = abs(self.growth[BATCHES] - self.computed) <= 0.01 * self.computed
        return self.computed > 0 and is_unbatched and self.never_waits

    def mean_s(self, metric: str) -> float:
        return _mean_s(self.growth[metric], self.computed)


class Triton(ServerType):
    name = "triton"
    tells = "batches"
    heartbeats = finished = (SUCCESS,)
    metrics = frozenset((*_COUNTERS, PENDING, SUMMARY_US, *_LATE_SIGNS))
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
        for metric in _NEEDED:
            if not any(_has(scrape.models.get(server.model, {}), metric) for scrape in scrapes):
                return missing_metrics_problem([metric], KEEP_COUNTERS)
        is_early = any(_shows_early_return(scrape.models.get(server.model, {})) for scrape in scrapes)
        return early_return_problem(server.model) if is_early else None

    def notes(self, server: Server, scrapes: list[Scrape]) -> list[str]:
        own = [scrape.models.get(server.model, {}) for scrape in scrapes]
        notes = {m: f"without {m}, {loss}" for m, loss in _WITHOUT.items() if not any(_has(each, m) for each in own)}
        if SUMMARY_US in notes and any(_has(values, _CACHE_HITS) for values in own):
            notes[SUMMARY_US] = f"attainment is an estimate: {_CACHE_ADVICE}"
        return list(notes.values())

    def load_between(self, server: Server, before: Scrape, after: Scrape) -> PodLoad | None:
        """It runs for each pod on each tick, so a pod of one model skips what only several need."""
        work = {
            model: done
            for model, values in after.models.items()
            if model in before.models and (done := _work_between(before.models[model], values))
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
        return _with_others(load, server, entry, work, after) if all(step in work for step in server.steps) else None

    def stages_between(self, model: str, before: Scrape, after: Scrape) -> tuple[float, float] | None:
        """The parts of a request's mean compute time that went to its input and to its output, if Triton gives them."""
        values = after.models[model]
        work = _work_between(before.models[model], values)
        if work is None or not all(_has(values, metric) for metric in COMPUTE_US):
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
        busy = _busy_models(scrapes)
        return [name for name, work in busy.items() if work.is_ensemble] or list(busy)

    def find_steps(self, model: str, scrapes: Mapping[str, Sequence[Scrape]], unread: Iterable[str]) -> Sequence[str]:
        """An ensemble's compute time is the sum of its steps'."""
        busy, unread = _busy_models(scrapes), list(unread)
        if model not in busy or not busy[model].is_ensemble or (len(busy) == 1 and not unread):
            return ()
        others = {name: work.compute_s for name, work in busy.items() if not work.is_ensemble}
        if steps := _adding_up(others, busy[model].compute_s, range(len(others), 0, -1)):
            return steps
        raise ModelChoiceError(
            f"{model!r} is an ensemble, and the counters do not show which models it calls; "
            f"give --step for each, of: {list_names(others or unread)}"
        )


def _busy_models(scrapes: Mapping[str, Sequence[Scrape]]) -> dict[str, _Work]:
    """What each model that served any request did, over all pods."""
    growths: dict[str, dict[str, float]] = {}
    for before, after in (pair for own in scrapes.values() for pair in pairwise(own)):
        for model in before.models.keys() & after.models.keys():
            if work := _work_between(before.models[model], after.models[model]):
                growth = growths.setdefault(model, _NO_GROWTH.copy())
                for metric, value in work.growth.items():
                    growth[metric] += value
    totals = {model: _work_of(growth, None, True) for model, growth in sorted(growths.items())}
    return {model: work for model, work in totals.items() if work.computed > 0}


def _with_others(load: PodLoad, server: Server, entry: _Work, work: Mapping[str, _Work], after: Scrape) -> PodLoad:
    """Adds what the pod's other models did, each as a step or as a neighbour."""
    life = lifetime(after.models[server.model])
    lives = {model: lifetime(after.models[model]) for model in server.steps or work}
    names = server.steps or _called_by(entry, life, work, lives, load.duration_s)
    steps, busiest = [work[name] for name in names], entry
    failures, errors, waited_s = load.failures, load.errors, 0.0
    if _is_ensemble_of(life, [lives[name] for name in names]):
        most = max((step.failures for step in steps), default=0.0)
        failures, errors = counted_once(failures, most, errors + sum(step.growth[ERRORS] for step in steps))
        # Its steps wait, and the one that has been busiest sets its capacity.
        busiest = work[max(names, key=lambda name: lives[name].busy_s)] if names else entry
    else:
        waited_s = _wait_for_calls_s(entry, steps)
    queues = [(entry, 1.0), *((step, _calls_per_request(entry, step, steps)) for step in steps)]
    counts = [each.pending / calls for each, calls in queues if each.pending is not None]
    other_busy_s = 0.0
    for model, done in work.items():
        if model in names or not done.busy_s or done.is_ensemble:
            continue
        # One window may have too few requests to show an ensemble.
        if not (lives.get(model) or lifetime(after.models[model])).is_ensemble:
            gpus = _gpus(after.models[model])
            shared = gpus and gpus.union(*(_gpus(after.models[name]) for name in (server.model, *names)))
            other_busy_s += done.busy_s / max(1, len(shared))
    return replace(
        load,
        failures=failures,
        errors=errors,
        batches=busiest.growth[BATCHES],
        mean_queue_s=busiest.mean_s(QUEUE_US) + waited_s,
        mean_compute_s=busiest.mean_compute_s - waited_s,
        pending=sum(counts) if counts else None,
        pending_growth=sum(each.growth[PENDING] / calls for each, calls in queues),
        other_busy_share=other_busy_s / load.duration_s,
    )


def _called_by(
    entry: _Work, life: _Work, work: Mapping[str, _Work], lives: Mapping[str, _Work], duration_s: float
) -> Sequence[str]:
    """The models that the entry calls, as far as the counters show. `life` and `lives` are since each was loaded."""
    if not life.computed or not lives:
        return ()
    is_ensemble = life.is_ensemble
    # A called model's count is ahead by the requests that have begun, and have failed or not yet ended.
    running = 2 + 2 * max(entry.compute_s / duration_s, life.computed / max(1.0, life.growth[BATCHES]))
    ahead = running + life.failures
    if is_ensemble:
        ahead += sum((each.pending or 0.0) + max(0.0, -each.growth[PENDING]) for each in work.values())
    calls = {name: _calls(entry, life, work[name], each, running, ahead) for name, each in lives.items()}
    if not is_ensemble:
        # The steps of one ensemble also have matching counts, although neither calls the other.
        if any(count and lives[name].is_ensemble for name, count in calls.items()):
            return ()
        return [name for name, count in calls.items() if count and lives[name].mean_s(REQUEST_US) < life.mean_compute_s]

    # An ensemble's compute time is the sum of its steps'.
    others = {name: each for name, each in lives.items() if each.computed and not each.is_ensemble}
    once = {name: each.compute_s / each.growth[SUCCESS] for name, each in others.items()}
    kept = {name: _part_s(life, work[name], each, calls[name]) for name, each in others.items() if calls[name]}
    if steps := _adding_up(kept, life.mean_compute_s, range(len(kept), 0, -1)):
        return steps
    # The rest is a step that is called a varying number of times, or one that has other callers too.
    left_s = life.mean_compute_s - sum(kept.values())
    rest = [name for name in others if name not in kept and others[name].growth[SUCCESS] >= life.computed - running]
    for parts in ({name: others[name].compute_s / life.computed for name in rest}, {name: once[name] for name in rest}):
        if steps := _adding_up(parts, left_s, range(1, min(3, len(parts)) + 1), life.mean_compute_s):
            return [*kept, *steps]
    return list(kept)


def _part_s(life: _Work, step: _Work, its_life: _Work, calls: int) -> float:
    """A step's part of an ensemble's mean compute time. The calls that it is ahead by took as long as the latest."""
    latest = step if step.growth[SUCCESS] else its_life
    ahead = its_life.growth[SUCCESS] - calls * life.computed
    return (its_life.compute_s - ahead * latest.compute_s / latest.growth[SUCCESS]) / life.computed


def _calls(entry: _Work, life: _Work, other: _Work, its_life: _Work, running: float, ahead: float) -> int:
    """How often the other model runs for each request, batch or item of the entry. 0 if that is no whole number."""
    for own, its in ((SUCCESS, SUCCESS), (BATCHES, SUCCESS), (ITEMS, ITEMS)):
        base, lately = (each.computed if own == SUCCESS else each.growth[own] for each in (life, entry))
        size = max(1.0, base / life.computed)
        count, stray = its_life.growth[its], _OTHER_CALLERS_SHARE * base
        calls = math.ceil(count / (base + size * ahead + stray))
        # Among too few requests, any count is near some multiple.
        is_clear = 0 < 4 * calls * size * (running if calls == 1 else ahead) <= base
        # A batch is counted just after it has answered.
        behind = 1 + count / max(1.0, its_life.growth[BATCHES])
        is_multiple = is_clear and count >= calls * (base - stray) - behind
        if is_multiple and abs(other.growth[its] - calls * lately) <= calls * size * ahead:
            return calls
    return 0


def _adding_up(parts: Mapping[str, float], total: float, sizes: range, whole: float = 0.0) -> Sequence[str]:
    """Those that make the total, of the first size that has any. The tolerance is of `whole`, if that is more."""
    for size in sizes if len(parts) <= _MOST_CANDIDATE_STEPS else ():
        gap, names = min((abs(sum(map(parts.__getitem__, each)) - total), each) for each in combinations(parts, size))
        if gap <= _STEPS_TOLERANCE * max(total, whole):
            return names
    return ()


def _is_ensemble_of(life: _Work, steps: Sequence[_Work]) -> bool:
    """Otherwise it calls its steps from inside `execute`, as a BLS model does."""
    if not steps:
        return life.is_ensemble
    # Looking in the cache counts as queue time.
    is_cached = life.growth[_CACHE_HITS] > 0
    return life.never_waits or (is_cached and life.compute_s <= 1.001 * sum(step.compute_s for step in steps))


def _wait_for_calls_s(entry: _Work, steps: Sequence[_Work]) -> float:
    """The part of a batch's compute time in which its calls were queued. Calls may overlap, so it is bounded."""
    queued_us, total_us = (sum(step.growth[metric] for step in steps) for metric in (QUEUE_US, REQUEST_US))
    share = min(1.0, queued_us / total_us) if total_us else 0.0
    return min(_mean_s(queued_us, entry.growth[BATCHES]), share * entry.mean_compute_s)


def _gpus(values: Values) -> set[str]:
    return {part.partition(" ")[2] for metric, part in values if metric == BATCHES} - {""}


def counted_once(counted: float, step_failures: float, step_errors: float) -> tuple[float, float]:
    """An ensemble's failures and errors. Triton counts each twice, so they are halved unless a step counts more."""
    failures = max(counted / 2, min(counted, step_failures))
    return failures, min(failures, step_errors)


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
    least_us, counted = f"{1e6 * _LEAST_REAL_QUEUE_S:g} * {served}", f"({own.total(FAILURE)} or vector(0))"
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
    totals = _totals(values)
    served, held_us = totals[SUCCESS], totals[REQUEST_US] - totals[QUEUE_US]
    least_us = _LEAST_TOKEN_US * totals[_OUTPUT_TOKENS]
    if ENGINE_REQUESTS in totals and not _has(values, _OUTPUT_TOKENS):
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


def _calls_per_request(entry: _Work, step: _Work, steps: Sequence[_Work]) -> float:
    """A step that is called once also does more than the entry, by what has queued up at later steps."""
    begun = entry.computed + sum(max(0.0, each.growth[PENDING]) for each in steps if each is not step)
    return step.computed / entry.computed if entry.computed and step.computed > 1.25 * begun else 1.0


def _work_between(before: Values, after: Values) -> _Work | None:
    growth, compared = _NO_GROWTH.copy(), set()
    pending: float | None = None
    for key, value in after.items():
        metric = key[0]
        if metric == PENDING:
            pending = (pending or 0.0) + value
        # A version that has just appeared has no start to count from.
        if metric in growth and (start := before.get(key)) is not None:
            if value < start and metric != PENDING:
                return None
            growth[metric] += value - start
            compared.add(metric)
    if SUCCESS not in compared:
        return None
    is_whole = compared.issuperset(_NEEDED) or all(_has(each, name) for each in (before, after) for name in _NEEDED)
    return _work_of(growth, pending, is_whole)


def _work_of(growth: Mapping[str, float], pending: float | None, is_whole: bool) -> _Work:
    # A cache hit succeeds without any compute.
    computed = max(0.0, growth[SUCCESS] - growth[_CACHE_HITS])
    return _Work(growth, pending, computed, _mean_s(sum(map(growth.__getitem__, COMPUTE_US)), computed), is_whole)


def _has(values: Values, metric: str) -> bool:
    return any(name == metric for name, _ in values)


def _mean_s(total_us: float, requests: float) -> float:
    return total_us / requests / 1e6 if requests > 0 else 0.0


def _totals(values: Values) -> defaultdict[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for (metric, _), value in values.items():
        totals[metric] += value
    return totals


def lifetime(values: Values) -> _Work:
    return _work_of(_totals(values), None, True)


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


SERVER = Triton()
