"""Simulates a pipeline's stages, each behind the fleets that are above it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from warmline.tools.plan.counts import least_count
from warmline.tools.plan.floor import replicas_for
from warmline.tools.plan.pipeline.load import Above, StageLoad
from warmline.tools.plan.pipeline.model import Pipeline
from warmline.tools.plan.steady import Outcome, Service, Slo, simulate
from warmline.tools.plan.steady_load import Load

# The least that a policy's SLO can be.
SHORTEST_BUDGET_S = 1e-3

# A full run is of a stage's share of these calls, and longer if it would see too few late ones.
_ALL_CALLS = 600_000
_LATE_CALLS = 100
_LONGEST_RUN = 600_000
# So light a load that next to no call waits for another.
_IDLE = 1e-6
_CURVE_POINTS = 12
_NEAR = 0.025


@dataclass(frozen=True)
class Stages:
    """`counts` are always the replicas of each stage, as far as the one that is asked about."""

    pipeline: Pipeline
    requests_per_s: float
    slo: Slo
    seed: int = 0

    @cached_property
    def call_percentile(self) -> float:
        return self.pipeline.call_percentile(self.slo.percentile)

    def calls_per_s(self, index: int) -> float:
        return self.requests_per_s * self.pipeline.calls_per_request(index)

    def busy_replicas(self, index: int) -> float:
        """At full throughput, whatever the latency."""
        return self.calls_per_s(index) / self._service(index).max_requests_per_s

    def outcome(self, index: int, counts: Sequence[int], replicas: int, *, rough: bool = False) -> Outcome:
        return simulate(self._service(index), self._load(index, counts), replicas, self._run_calls // (1 + 3 * rough))

    def latency_s(self, index: int, counts: Sequence[int], replicas: int, *, rough: bool = False) -> float:
        return _latency_s(self.outcome(index, counts, replicas, rough=rough))

    def fewest(
        self, index: int, counts: Sequence[int], budget_s: float, guess: int = 0, *, rough: bool = False
    ) -> Outcome | None:
        def holds(replicas: int) -> bool:
            return self.latency_s(index, counts, replicas, rough=rough) <= budget_s * (1 + 1e-6)

        if budget_s < self.least_s[index] * (1 - 1e-9):
            return None
        busy = self.busy_replicas(index)
        # A batcher with a delay may be quick enough only while it is busy, so the search must then start there.
        usual = 1.0 if self.pipeline.stages[index].server.max_queue_delay_s else 0.8
        replicas = least_count(holds, guess or replicas_for(busy, usual), math.ceil(busy / _IDLE))
        return None if replicas is None else self.outcome(index, counts, replicas, rough=rough)

    def curve(self, index: int, counts: Sequence[int], fewest: int, most: int) -> list[tuple[int, float]]:
        """Rough latencies at some counts between these two, closest together at the busy end."""
        tried = {counts[index]}
        for place in range(_CURVE_POINTS):
            spaced = fewest * (most / fewest) ** ((place / (_CURVE_POINTS - 1)) ** 1.5)
            tried.add(min(most, max(fewest + place, round(spaced))))
        return [(count, self.latency_s(index, counts, count, rough=True)) for count in sorted(tried)]

    def curve_near(self, index: int, counts: Sequence[int]) -> list[tuple[int, float]]:
        step = max(1, round(_NEAR * counts[index]))
        tried = (counts[index] + steps * step for steps in range(-2, 3))
        return [(count, self.latency_s(index, counts, count)) for count in tried if count >= 1]

    @cached_property
    def least_s(self) -> list[float]:
        """For each stage, the least budget that any count holds."""
        return [max(SHORTEST_BUDGET_S, self._least_s(index)) for index in range(len(self.pipeline.stages))]

    def _least_s(self, index: int) -> float:
        service = self._service(index)
        if not (service.server.service_spread or service.server.inputs.vary or service.server.max_queue_delay_s):
            return service.server.batch_s(1) + service.host.least_s
        # The same run as the one that `fewest` ends with, so that the two agree.
        load, most = Load(self.calls_per_s(index)), math.ceil(self.busy_replicas(index) / _IDLE)
        shares = (0.9, 0.8, 0.6, 0.4, 0.2) if service.server.max_queue_delay_s else ()
        counts = {most, *(replicas_for(self.busy_replicas(index), share) for share in shares)}
        return min(_latency_s(simulate(service, load, count, self._run_calls)) for count in counts)

    @property
    def is_rough(self) -> bool:
        """Whether late calls are so rare that even the longest run sees few."""
        return self._run_calls * (100 - self.call_percentile) / 100 < _LATE_CALLS - 1

    @property
    def _run_calls(self) -> int:
        wanted = max(_ALL_CALLS / len(self.pipeline.stages), 100 * _LATE_CALLS / (100 - self.call_percentile))
        return round(min(_LONGEST_RUN, wanted))

    def _service(self, index: int) -> Service:
        stage = self.pipeline.stages[index]
        return Service(stage.server, Slo(self.slo.latency_s, self.call_percentile), stage.host, self.seed)

    def _load(self, index: int, counts: Sequence[int]) -> Load:
        path, stages = self.pipeline.path_to(index), self.pipeline.stages
        above = tuple(Above(self._service(each), counts[each], stages[below].fan_out) for each, below in pairwise(path))
        return StageLoad(self.calls_per_s(index), above=above) if above else Load(self.requests_per_s)


def _latency_s(outcome: Outcome) -> float:
    return outcome.latency_s if outcome.is_settled else math.inf
