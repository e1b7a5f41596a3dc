"""Plays requests through every stage of a pipeline, to the end of their last call."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from warmline.sim.fleet import serve_on_one_replica
from warmline.sim.trace import Floats
from warmline.tools.plan.pipeline.model import Pipeline
from warmline.tools.plan.steady import ROUNDING, Slo, attainment_with_error, queue_memory

# The replicas of each stage.
Counts = tuple[int, ...]
# In place of a count: a stage where no call waits, which shows what the other stages need at least.
UNLIMITED = 0

# A larger pipeline is simulated as one of several equal parts, each with about this many busy replicas in a stage.
_MOST_BUSY_REPLICAS = 32
# A run is long enough for this many late requests and batches in a row, unless that takes too many calls.
_LATE_REQUESTS, _BATCHES, _MOST_CALLS = 1500, 200, 1_000_000
# Queues fill at the start of a run and drain at its end, so these shares of it are not scored.
_HEAD, _TAIL = 0.1, 0.02


@dataclass(frozen=True, slots=True)
class Question:
    pipeline: Pipeline
    requests_per_s: float
    slo: Slo
    seed: int = 0

    def calls_per_s(self, index: int) -> float:
        return self.requests_per_s * self.pipeline.calls_per_request(index)

    def busy_replicas(self, index: int) -> float:
        """At full throughput, whatever the latency."""
        return self.calls_per_s(index) / self.pipeline.stages[index].server.max_requests_per_s

    @property
    def parts(self) -> float:
        return max(1.0, max(map(self.busy_replicas, range(len(self.pipeline.stages)))) / _MOST_BUSY_REPLICAS)

    @property
    def run_requests(self) -> int:
        batch_s = max(stage.server.batch_s(stage.server.max_batch) for stage in self.pipeline.stages)
        in_a_batch = min(batch_s, self.slo.latency_s) * self.requests_per_s / self.parts
        wanted = max(_LATE_REQUESTS / min(0.01, 1 - self.slo.share), _BATCHES * in_a_batch)
        return math.ceil(min(wanted, _MOST_CALLS / self.pipeline.all_calls_per_request))


class EndToEnd(NamedTuple):
    attainment: float
    attainment_error: float
    # At the SLO's percentile.
    latency_s: float


class _Calls(NamedTuple):
    """A stage's calls. They are the same whatever the counts, so that chance does not decide between two fleets."""

    # For each call: its parent's place among the calls of the stage above, and its request's place.
    parents: NDArray[np.intp]
    requests: NDArray[np.intp]
    # From 0 to 1. It chooses the replica.
    routes: Floats


class Simulation:
    def __init__(self, question: Question, requests: int) -> None:
        self._question, self._stages, self._parts = question, question.pipeline.stages, question.parts
        random = np.random.default_rng([question.seed, 2])
        delays_s = sum(stage.server.max_queue_delay_s + stage.server.batch_s(1) for stage in self._stages)
        # Longer gaps are cut to this, so that a trickle keeps the times precise.
        self._idle_s = 20 * (question.slo.latency_s + delays_s)
        gaps_s = random.exponential(self._parts / question.requests_per_s, requests)
        self._sent_s = np.minimum(gaps_s, 50 * self._idle_s).cumsum()
        self._scored = slice(math.floor(_HEAD * requests), math.ceil((1 - _TAIL) * requests))
        self._calls: list[_Calls] = []
        for stage in self._stages:
            above = np.arange(requests) if stage.parent is None else self._calls[stage.parent].requests
            parents = np.arange(len(above)).repeat((stage.fan_out + random.random(len(above))).astype(np.intp))
            self._calls.append(_Calls(parents, above[parents], random.random(len(parents))))
        self._elapsed_on_path = lru_cache(maxsize=max(24, 4 * len(self._stages)))(self._play)

    @property
    def allowed_misses(self) -> float:
        return (self._scored.stop - self._scored.start) * (1 - self._question.slo.share)

    def misses(self, counts: Counts) -> int:
        return int(np.count_nonzero(~self._is_within(counts)))

    def holds(self, counts: Counts) -> bool:
        """With room for the run's error. That room is bounded, or a short run could never show that p99.99 holds."""
        attainment, error = attainment_with_error(self._is_within(counts))
        share = self._question.slo.share
        return attainment - min(error, (1 - share) / 2) >= share

    def end_to_end(self, counts: Counts) -> EndToEnd:
        latencies_s = np.zeros(len(self._sent_s))
        for index, calls in enumerate(self._calls):
            np.maximum.at(latencies_s, calls.requests, self._elapsed_s(index, counts))
        latency_s = np.quantile(latencies_s[self._scored], self._question.slo.share, method="inverted_cdf")
        return EndToEnd(*attainment_with_error(self._is_within(counts)), float(latency_s))

    def stage_latency_s(self, index: int, counts: Sequence[int], percentile: float) -> float:
        """Of that stage's own calls. `counts` need not go past it."""
        stage, requests = self._stages[index], self._calls[index].requests
        before_s = self._before_s(index, counts)
        is_scored = (requests >= self._scored.start) & (requests < self._scored.stop) & (before_s < math.inf)
        if not is_scored.any():
            return stage.least_s
        latencies_s = self._elapsed_s(index, counts)[is_scored] - before_s[is_scored]
        return float(np.quantile(latencies_s, percentile / 100, method="inverted_cdf"))

    def is_settled(self, index: int, count: int) -> bool:
        """Whether the stage's queues reach their usual length within the start of the run, which is not scored."""
        server = self._stages[index].server
        variance = 1 + server.service_spread**2 * server.max_batch
        calls_each = max(2000, len(self._calls[index].requests) / math.ceil(count / self._parts))
        return queue_memory(self._question.busy_replicas(index) / count, variance) <= _HEAD * calls_each

    def _is_within(self, counts: Counts) -> NDArray[np.bool_]:
        is_within, slo_s = np.ones(len(self._sent_s), np.bool_), self._question.slo.latency_s * (1 + ROUNDING)
        for index, calls in enumerate(self._calls):
            is_within[calls.requests[self._elapsed_s(index, counts) > slo_s]] = False
        return is_within[self._scored]

    def _elapsed_s(self, index: int, counts: Sequence[int]) -> Floats:
        """From the sending of each call's request to the call's end. Infinite if it, or a call above it, failed."""
        # Only the stages on the way to this one matter, so fleets that differ elsewhere share the result.
        path = self._question.pipeline.path_to(index)
        return self._elapsed_on_path(tuple(counts[each] if each in path else UNLIMITED for each in range(index + 1)))

    def _before_s(self, index: int, counts: Sequence[int]) -> Floats:
        parent = self._stages[index].parent
        return (
            np.zeros(len(self._sent_s))
            if parent is None
            else self._elapsed_s(parent, counts)[self._calls[index].parents]
        )

    def _play(self, counts: Counts) -> Floats:
        """Plays the last of these stages. Its replicas take turns on one simulated replica, which is quicker."""
        index, count = len(counts) - 1, counts[-1]
        stage, calls, before_s = self._stages[index], self._calls[index], self._before_s(index, counts)
        if count == UNLIMITED or not len(before_s):
            return before_s + stage.least_s
        arrivals_s = self._sent_s[calls.requests] + np.where(before_s < math.inf, before_s, 0.0)
        simulated = math.ceil(count / self._parts)
        replicas = (calls.routes * simulated).astype(np.min_scalar_type(simulated))
        order = arrivals_s.argsort(kind="stable")
        order = order[replicas[order].argsort(kind="stable")]
        # A part has a whole number of replicas, so its clock runs faster until each has its true load.
        gaps_s = np.diff(arrivals_s[order], prepend=0.0) * (count / self._parts / simulated)
        gaps_s[np.flatnonzero(np.diff(replicas[order])) + 1] = math.inf
        starts_s = np.minimum(gaps_s, self._idle_s).cumsum()
        served = serve_on_one_replica(stage.server, starts_s, deadline_s=1.0, seed=self._question.seed + index)
        before_s[order] += served.ends_s - starts_s + stage.host.least_s
        return before_s
