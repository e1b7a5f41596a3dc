"""Reads a server that generates tokens. A type names its series, and leaves out those that it lacks."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from warmline.core.observation import PodLoad, SignalProblem
from warmline.core.token_load import Histogram, TokenLoad
from warmline.servers.reading.interval import Interval, Parts, by_metric, histogram_series, of_mean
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

# Requests without a first token count as abandoned only if the queue is this long. Otherwise they were invalid.
_LEAST_QUEUE = 3
# No gauge counts requests that are in prefill, or that arrived during the running step. Their number varies by about
# this constant plus this share of the arrivals, and by a multiple of that when a queue forms or drains.
_PREFILLING_SWING, _PREFILLING_SHARE, _EDGE_SWINGS = 4, 0.05, 3


class Count(NamedTuple):
    """A counter, or its series with one value of a label. The type files that value as the series' part."""

    metric: str = ""
    label: str = ""
    value: str | None = None

    def growth(self, seen: Interval) -> float:
        return seen.growth(self.metric, self.value)

    def rate(self, rates: Rates, *by: str) -> str:
        return (rates if self.value is None else rates.among(self.label, self.value)).total(self.metric, *by)

    def rate_or_zero(self, rates: Rates) -> str:
        return f"({self.rate(rates)} or vector(0))" if self.metric else "vector(0)"


class TokenServer(ServerType):
    """Where there are several names, the first that a pod has is read."""

    tells = "tokens"
    model_label: str | None = "model_name"
    # Empty is `running`.
    heartbeats: tuple[str, ...] = ()

    # Gauges. The queues are added up, and the first is needed.
    running: str
    queues: tuple[str, ...]
    kv_cache: tuple[str, ...] = ()
    # Of prompts: those computed; or else all, less those that a cache or another pod gave.
    computed_tokens = Count()
    prompt_tokens: str
    cached_tokens = ""
    # Pairs of a cache's hits and lookups. Only their ratio holds: some count blocks, or repeat a lookup.
    cache_lookups: tuple[tuple[str, str], ...] = ()
    transferred_tokens = Count()
    output_tokens: tuple[Count, ...]
    # Those after each request's first, as they are generated. For a server whose `output_tokens` wait for the end.
    later_tokens = Count()
    preemptions = Count()
    # Requests that reached the server, and those that ended in an error, were refused, or whose client left.
    # `errors` and `aborts` may be one counter, which is then taken for aborts while a queue stands.
    arrivals = Count()
    errors = Count()
    refusals = Count()
    aborts = Count()
    # Those that ran to their end. It tells the aborts that came after a first token from the others.
    completions = Count()
    # Histograms. The gaps have a sample for each token, or each step, of a request.
    first_token: str
    end_to_end: str
    per_output_token = ""
    token_gaps: tuple[str, ...] = ()
    queue_time = ""
    prefill_time = ""
    lengths: tuple[str, ...] = ()
    # The gaps have exactly one sample for each token that they span, which may not be all.
    gaps_count_tokens = False
    # A request that ends in an error, or is aborted, is timed like any other.
    times_failures = False
    # A counter has no series before it first counts, nor a gauge before the first request.
    counters_start_absent = False

    def __init__(self) -> None:
        self._present = self.heartbeats or (self.running,)
        self.heartbeats = tuple(name for metric in self._present for name in self.spellings(metric))
        self.work_metric = self.output_tokens[-1].metric
        self.finished, self.failures = (f"{self.end_to_end}_count",), (self.errors.metric,)
        bucketed = (self.first_token, self.per_output_token, self.end_to_end)
        read = (
            *(*self._present, self.running, *self.queues, *self.kv_cache, *self._counters),
            *(f"{name}_sum" for name in (*self.token_gaps, self.queue_time, self.prefill_time) if name),
            *(series for name in bucketed if name for series in histogram_series(name)),
        )
        self.metrics = frozenset(name for metric in read for name in self.spellings(metric))

    @cached_property
    def _counters(self) -> frozenset[str]:
        counts = (self.computed_tokens, self.transferred_tokens, *self.output_tokens, self.later_tokens)
        outcomes = (self.arrivals, self.errors, self.refusals, self.aborts, self.completions, self.preemptions)
        timed = (self.first_token, self.per_output_token, self.end_to_end, self.queue_time, self.prefill_time)
        names = (
            *(each.metric for each in (*counts, *outcomes)),
            *(self.prompt_tokens, self.cached_tokens, *(metric for pair in self.cache_lookups for metric in pair)),
            *(f"{name}_count" for name in (*timed, *(self.token_gaps if self.gaps_count_tokens else ())) if name),
        )
        return frozenset(filter(None, names))

    def of_gauges(self, rates: Rates) -> Rates:
        """Leaves out any series of `running` and `queues` that would count a request twice."""
        return rates

    def waiting(self, values: Values) -> float:
        return self._waiting(by_metric(values))

    def find_fault(self, server: Server, scrapes: list[Scrape]) -> SignalProblem | None:
        if signal_problem := find_unknown_model(server, scrapes):
            return signal_problem
        own = [by_metric(each.models[server.model_key]) for each in scrapes if server.model_key in each.models]
        fix = "keep the server's metrics in Prometheus, and check that no relabelling drops or renames them"
        missing = max((self._lacking(server, parts) for parts in own), key=len)
        return missing_metrics_problem(missing, f"{self.setup}; {fix}" if self.setup else fix) if missing else None

    def load_between(self, server: Server, before: Scrape, after: Scrape) -> PodLoad | None:
        earlier, later = before.models.get(server.model_key, {}), after.models.get(server.model_key, {})
        seen = Interval(earlier, later, starts_at_zero=self.counters_start_absent)
        if not earlier or not later or seen.was_reset(self._counters):
            return None
        # A series that was only left out of the earlier scrape must not count from zero.
        if self._lacking(server, by_metric(earlier)) or self._lacking(server, seen.after):
            return None
        first_token = self._first_token(server, seen.after)
        first_tokens, errors = seen.growth(f"{first_token}_count"), self.errors.growth(seen)
        output = next((each for each in self.output_tokens if seen.has(each.metric)), Count()).growth(seen)
        if seen.has(self.later_tokens.metric):
            output = first_tokens + self.later_tokens.growth(seen)
        if output and not self.counters_start_absent and not seen.has(f"{first_token}_count"):
            return None
        waited, waiting = self._waiting(seen.before), self._waiting(seen.after)
        refused = self.refusals.growth(seen)
        # A refusal may come after the request was counted as an arrival.
        abandoned = max(0.0, self._count_lost(seen, first_tokens, waited, waiting) - refused)
        errors = max(0.0, errors - abandoned) if self.errors == self.aborts else errors
        aborted = self.aborts.growth(seen) if abandoned and self.times_failures else 0.0
        prompt, transferred = self._prompts(seen, server)

        # By tokens and not by samples, since a speculative step gives several tokens at once.
        gaps = seen.first_of(*(f"{name}_sum" for name in self.token_gaps), "")
        later_tokens = seen.growth(gaps.replace("_sum", "_count")) if self.gaps_count_tokens else output - first_tokens
        gap_s = seen.growth(gaps) / later_tokens if later_tokens > 0 and seen.growth(gaps) > 0 else None
        per_token = _without_fastest(seen.histogram(self.per_output_token), aborted)
        if per_token is None and seen.has(gaps):
            # The mean alone. The gaps' buckets would count each stall as a miss, where a request's mean evens it out.
            per_token = of_mean(first_tokens, gap_s)
        elif per_token and per_token.requests and per_token.total_s and not self.token_gaps:
            gap_s = per_token.total_s / per_token.requests
        latency_s = max(0.0, seen.mean(self.end_to_end) or 0.0)
        queue_s = _stage_s(seen, self.queue_time, latency_s) or 0.0
        kv_cache = seen.after.get(seen.first_of(*self.kv_cache, ""))
        return PodLoad(
            start_s=before.at_s,
            end_s=after.at_s,
            requests=max(0.0, first_tokens - errors * self.times_failures),
            items=prompt + output,
            failures=errors + refused + abandoned,
            errors=errors,
            refused=refused,
            abandoned=abandoned,
            mean_latency_s=latency_s,
            mean_queue_s=queue_s,
            mean_compute_s=latency_s - queue_s,
            pending=waiting,
            pending_growth=waiting - waited,
            end_to_end=_without_fastest(seen.histogram(self.end_to_end), aborted),
            tokens=TokenLoad(
                prompt_tokens=prompt,
                output_tokens=output,
                transferred_tokens=transferred,
                is_prefill_only=server.role == "prefill",
                mean_token_gap_s=gap_s,
                mean_prefill_s=_stage_s(seen, self.prefill_time, latency_s),
                running=sum(seen.after[self.running].values()) if self.running in seen.after else None,
                # The fullest engine is the first to preempt.
                kv_cache_share=min(1.0, max(0.0, *kv_cache.values())) if kv_cache else None,
                preemptions=self.preemptions.growth(seen),
                engines=len(seen.after.get(self.queues[0], {})) or 1,
                first_token=seen.histogram(first_token),
                per_output_token=per_token,
            ),
        )

    def demand_query(self, server: Server, rates: Rates, items_per_request: float) -> str:
        rates = self.of_model(server, rates)
        # An idle pod may have no counters yet.
        idle = [f"0 * {rates.total(each, function='max_over_time')}" for each in self._present]
        work = " or ".join((self._tokens_query(server, rates), *(idle if self.counters_start_absent else ())))
        return f"({work}) + {items_per_request:.3f} * {self._unserved_query(rates)}"

    def record_queries(self, server: Server, rates: Rates, scrape: Scrape) -> RecordQueries:
        rates, pod = self.of_model(server, rates), rates.pod_label
        first_token = self._first_token(server, by_metric(scrape.models.get(server.model_key, {})))
        errors, first_tokens = self.errors.rate_or_zero(rates), rates.total(f"{first_token}_count")
        if self.errors.metric and self.errors == self.aborts:
            errors = f"clamp_min({errors} - {self._unserved_query(rates)}, 0)"
        running, waiting = self._running_query(rates, "max_over_time"), self._waiting_query(rates, "max_over_time")
        now_running, now_waiting = self._running_query(rates, ""), self._waiting_query(rates, "")
        growth = self._waiting_query(rates, "delta")
        idle = [rates.total(each, pod, function="delta") for each in self._present if self.counters_start_absent]
        timed = {"timeToFirstToken": first_token, "timePerOutputToken": self.per_output_token}
        return RecordQueries(
            served=f"{first_tokens} - {errors}" if self.times_failures else first_tokens,
            failed=f"{errors} + {self._unserved_query(rates)}",
            errors=errors,
            serving=" or ".join((growth, *idle)),
            resets=f"{rates.total(self.work_metric, pod, function='resets')} > 0",
            latency_s=Timed(rates, self.end_to_end).mean_s,
            queued=f"sum({growth}) / {rates.range_s}",
            histograms={name: Timed(rates, each) for name, each in (timed | {"latency": self.end_to_end}).items()},
            tokens=self._tokens_query(server, rates),
            output_tokens=f"sum({self._output_query(rates)})",
            first_token_s=Timed(rates, first_token).mean_s,
            running=f"max({running} and {waiting})",
            running_with_queue=f"max({now_running} and ({now_waiting} > 0))",
            lengths=tuple(Timed(rates, each) for each in self.lengths),
        )

    def _lacking(self, server: Server, parts: Parts) -> list[str]:
        """Without any one of these, a loaded pod would look idle."""
        outputs = [each.metric for each in self.output_tokens]
        prompts = self.computed_tokens.metric if self.computed_tokens.metric in parts else self.prompt_tokens
        output = next((metric for metric in outputs if metric in parts), outputs[-1])
        has_ended = any(parts.get(self.finished[0], {}).values())
        if self.counters_start_absent and not has_ended:
            return []
        needed = [self.queues[0], prompts, output]
        # Old releases create a histogram with its first sample.
        if has_ended or any(parts.get(output, {}).values()):
            needed += histogram_series(self._first_token(server, parts))[:2]
        return [metric for metric in needed if metric not in parts]

    def _first_token(self, server: Server, parts: Parts) -> str:
        """A pod that only prefills may time no first token. Each of its requests ends with that token."""
        if not self.counters_start_absent or f"{self.first_token}_count" in parts:
            return self.first_token
        tokens, ended = (sum(parts.get(metric, {}).values()) for metric in (self.work_metric, self.finished[0]))
        return self.end_to_end if server.role == "prefill" or 0 < tokens <= ended else self.first_token

    def _waiting(self, parts: Parts) -> float:
        return sum(sum(parts.get(metric, {}).values()) for metric in self.queues)

    def _count_lost(self, seen: Interval, first_tokens: float, waited: float, waiting: float) -> float:
        """The requests whose clients gave up before the first token."""
        if max(waited, waiting) < _LEAST_QUEUE:
            return 0.0
        if not seen.has(self.arrivals.metric):
            cut_short = first_tokens - self.completions.growth(seen) - seen.growth(self.running)
            return max(0.0, self.aborts.growth(seen) - max(0.0, cut_short) * seen.has(self.completions.metric))
        arrivals = self.arrivals.growth(seen)
        lost = arrivals - first_tokens - (waiting - waited)
        swings = 1 if min(waited, waiting) >= _LEAST_QUEUE else _EDGE_SWINGS
        return lost if lost > swings * (_PREFILLING_SWING + _PREFILLING_SHARE * arrivals) else 0.0

    def _prompts(self, seen: Interval, server: Server) -> tuple[float, float]:
        """The tokens that this pod computed, and those that another pod did."""
        tokens, transferred = seen.growth(self.prompt_tokens), self.transferred_tokens.growth(seen)
        if server.role == "decode" and not seen.has(self.transferred_tokens.metric):
            return 0.0, tokens
        if seen.has(self.computed_tokens.metric):
            return self.computed_tokens.growth(seen), transferred
        if seen.has(self.cached_tokens):
            return max(0.0, tokens - max(transferred, seen.growth(self.cached_tokens))), transferred
        for hits, lookups in self.cache_lookups:
            if seen.has(hits, lookups) and seen.growth(lookups) > 0:
                return tokens * max(0.0, 1 - seen.growth(hits) / seen.growth(lookups)), transferred
        return tokens, transferred

    def _output_query(self, rates: Rates) -> str:
        pod = rates.pod_label
        ways = [each.rate(rates, pod) for each in self.output_tokens]
        if self.later_tokens.metric:
            ways.insert(0, f"{self.later_tokens.rate(rates, pod)} + {rates.total(f'{self.first_token}_count', pod)}")
        return " or ".join(ways)

    def _running_query(self, rates: Rates, function: str) -> str:
        return self.of_gauges(rates).total(self.running, rates.pod_label, function=function)

    def _waiting_query(self, rates: Rates, function: str) -> str:
        """By pod. Any queue but the first may be absent."""
        pod = rates.pod_label
        first, *others = (self.of_gauges(rates).total(each, pod, function=function) for each in self.queues)
        return f"({' + '.join((first, *(f'({each} or 0 * {first})' for each in others)))})"

    def _tokens_query(self, server: Server, rates: Rates) -> str:
        """As `_prompts`. Each pod takes the first that its release has."""
        pod = rates.pod_label
        prompt = rates.total(self.prompt_tokens, pod)
        cached = [rates.total(self.cached_tokens, pod)] if self.cached_tokens else []
        # The comparison drops the NaN of a cache that nobody asked.
        cached += (f"{prompt} * ({rates.total(a, pod)} / {rates.total(b, pod)} >= 0)" for a, b in self.cache_lookups)
        ways = [f"clamp_min({prompt} - ({' or '.join(cached)}), 0)", prompt] if cached else [prompt]
        if self.computed_tokens.metric:
            ways.insert(0, self.computed_tokens.rate(rates, pod))
        if server.role == "decode":
            told = (
                f"({ways[0]} and {self.transferred_tokens.rate(rates, pod)})" if self.transferred_tokens.metric else ""
            )
            ways = [*filter(None, [told]), f"0 * {prompt}"]
        return f"sum(({' or '.join(ways)}) + ({self._output_query(rates)}))"

    def _unserved_query(self, rates: Rates) -> str:
        """As `_count_lost`, with the refusals."""
        pod, lost = rates.pod_label, self.aborts.rate(rates, rates.pod_label) if self.aborts.metric else ""
        first_tokens = rates.total(f"{self.first_token}_count", pod)
        if self.completions.metric:
            started = f"{self._running_query(rates, 'delta')} / {rates.range_s}"
            cut_short = f"clamp_min({first_tokens} - {self.completions.rate(rates, pod)} - {started}, 0)"
            lost = f"clamp_min({lost} - {cut_short}, 0) or {lost}"
        if self.arrivals.metric:
            arrivals = self.arrivals.rate(rates, pod)
            queued = f"{self._waiting_query(rates, 'delta')} / {rates.range_s}"
            swing = f"{_PREFILLING_SWING / rates.range_s:.6f} + {_PREFILLING_SHARE} * {arrivals}"
            counted = f"({arrivals} - {first_tokens} - {queued} > {swing}) or 0 * {arrivals}"
            lost = " or ".join(filter(None, (counted, lost)))
        refused = self.refusals.rate_or_zero(rates)
        if not lost:
            return refused
        has_queue = f"{self._waiting_query(rates, 'max_over_time')} >= {_LEAST_QUEUE}"
        return f"((sum(({lost}) and ({has_queue})) > {refused}) or {refused})"


def _without_fastest(histogram: Histogram | None, requests: float) -> Histogram | None:
    return histogram.without_fastest(requests) if histogram and requests else histogram


def _stage_s(seen: Interval, histogram: str, latency_s: float) -> float | None:
    """A request that ends before it is scheduled has its stages timed from the clock's zero."""
    mean_s = seen.mean(histogram)
    return mean_s if mean_s is not None and 0 <= mean_s <= latency_s else None
