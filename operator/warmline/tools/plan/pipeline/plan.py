"""Finds the fleet with the fewest GPUs that holds a pipeline's SLO from end to end, and a budget for each stage."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice, permutations
from typing import NamedTuple

from warmline.tools.plan.pipeline.simulation import UNLIMITED, Counts, EndToEnd, Question, Simulation
from warmline.tools.plan.pipeline.split import even_split
from warmline.tools.plan.search import least_confirmed, least_count, replicas_for
from warmline.tools.plan.steady import ROUNDING
from warmline.tools.plan.text import rounded_up
from warmline.wording import significant

# So light a load that almost no call waits for another.
_IDLE = 1e-6
# Every cheaper fleet is ruled out if that takes no more runs than this.
_MOST_RIVALS = 200
# Otherwise these shares of a stage's GPUs are moved to another stage, for as long as that saves some.
_EXCHANGES = (0.08, 0.02, 0.005)


class StagePlan(NamedTuple):
    # The latency that its policy is to hold, at the percentile that all stages share.
    budget_s: float
    # None if no count holds the budget.
    replicas: int | None
    latency_s: float | None


@dataclass(frozen=True, slots=True)
class PipelinePlan:
    question: Question
    # The least SLO that can be met, which takes idle replicas.
    least_s: float
    # The rest is None or empty if no fleet holds the SLO.
    predicted: EndToEnd | None = None
    best: Sequence[StagePlan] = ()
    # What each stage needs to hold an equal part of the SLO by itself.
    even: Sequence[StagePlan] = ()
    # Whether every fleet with fewer GPUs was ruled out.
    is_proven: bool = False


def plan_pipeline(question: Question) -> PipelinePlan:
    plan = _plan(question, question.run_requests)
    attainment, error, _ = plan.predicted or (1, 0, 0)
    # Rare long queues make a run noisy, and the search would then choose a fleet that was lucky.
    if attainment - error < question.slo.share:
        return _plan(question, 4 * question.run_requests)
    return plan


def _plan(question: Question, requests: int) -> PipelinePlan:
    search = _FleetSearch(question, requests)
    least_s = significant(search.run.end_to_end(search.idle).latency_s, 6)
    if (found := search.cheapest()) is None:
        return PipelinePlan(question, least_s)
    counts, is_proven = found
    predicted = search.run.end_to_end(counts)
    # Each policy keeps its stage as quick as it is in the plan, plus a share of any time that the plan has to spare.
    spare = max(1.0, question.slo.latency_s / predicted.latency_s)
    best = []
    for index, stage in enumerate(question.pipeline.stages):
        latency_s = search.run.stage_latency_s(index, counts, search.stage_percentile)
        # A budget of just the time of one batch would be missed by any jitter.
        budget_s = max(latency_s * spare, stage.least_s + 0.02 * question.slo.latency_s)
        budget_s = significant(rounded_up(budget_s if budget_s < math.inf else question.slo.latency_s, 3), 3)
        # Within what a policy's SLO can be.
        best.append(StagePlan(min(3600.0, max(1e-3, budget_s)), counts[index], latency_s))
    return PipelinePlan(question, min(least_s, predicted.latency_s), predicted, best, search.even(counts), is_proven)


class _FleetSearch:
    """It takes for given that a replica more does no harm, except that it never starts from an idle fleet."""

    def __init__(self, question: Question, requests: int) -> None:
        self._question, self._stages = question, question.pipeline.stages
        self._indexes = range(len(self._stages))
        self.stage_percentile = question.pipeline.stage_percentile(question.slo.percentile)
        self.run = Simulation(question, requests)
        self._short_run = Simulation(question, requests // 8 + 1)
        self.idle = tuple(replicas_for(question.busy_replicas(index), _IDLE) for index in self._indexes)
        self.holds = cache(self._holds)

    def cheapest(self) -> tuple[Counts, bool] | None:
        """With whether every cheaper fleet was ruled out."""
        lowest = tuple(map(self._least_alone, self._indexes))
        if 0 in lowest or (best := self._enlarged(lowest)) is None:
            return None
        while True:
            best = self._trimmed(best, lowest)
            rivals = list(islice(self._cheaper(lowest, self._gpus(best) - self._gpus(lowest)), _MOST_RIVALS + 1))
            is_all = len(rivals) <= _MOST_RIVALS
            better = next(filter(self.holds, rivals if is_all else self._exchanges(best, lowest)), None)
            if better is None:
                return best, is_all
            best = better

    def even(self, guesses: Counts) -> list[StagePlan]:
        """From the top down, so that each stage gets the calls that its parent's own fleet makes."""
        plans, counts = [], list(guesses)

        def latency_s(index: int, count: int) -> float:
            fleet = _changed(counts, index, count)
            is_settled = self.run.is_settled(index, count)
            return self.run.stage_latency_s(index, fleet, self.stage_percentile) if is_settled else math.inf

        def fits(index: int, budget_s: float, count: int) -> bool:
            return latency_s(index, count) <= budget_s * (1 + ROUNDING)

        for index, budget_s in enumerate(even_split(self._question.pipeline.parents, self._question.slo.latency_s)):
            most = self.idle[index] if budget_s >= self._stages[index].least_s else 0
            count = least_count(partial(fits, index, budget_s), counts[index], most, step_share=0.2, resolution=0.01)
            counts[index] = count or counts[index]
            plans.append(StagePlan(budget_s, count, latency_s(index, count) if count else None))
        return plans

    def _may_hold(self, counts: Counts, margin: float = 1.0) -> bool:
        is_settled = all(self.run.is_settled(index, count) for index, count in enumerate(counts) if count != UNLIMITED)
        return is_settled and self._short_run.misses(counts) <= margin * self._short_run.allowed_misses + 50 * (
            margin - 1
        )

    def _holds(self, counts: Counts) -> bool:
        # The short run only rules out fleets that miss by far more than chance explains.
        return self._may_hold(counts, margin=3) and self.run.holds(counts)

    def _gpus(self, counts: Counts) -> float:
        return self._question.pipeline.gpus(counts)

    def _least_alone(self, index: int) -> int:
        """What the stage needs even if no call waits at any other. 0 if no count will do."""
        with_count = partial(_changed, (UNLIMITED,) * len(self._stages), index)
        busy = replicas_for(self._question.busy_replicas(index), 1)
        found = least_confirmed(
            lambda count: self._may_hold(with_count(count), margin=1.1),
            lambda count: self.holds(with_count(count)),
            busy,
            max(self.idle[index], 1000 * busy),
            resolution=0.005,
        )
        return found or 0

    def _enlarged(self, lowest: Counts) -> Counts | None:
        """A fleet that holds, from growing all stages alike, or else only those whose batcher has no delay."""

        def at(grows: Sequence[bool], percent: int) -> Counts:
            return tuple(math.ceil(count * percent / 100) if grows[at] else count for at, count in enumerate(lowest))

        without_delay = tuple(not stage.server.max_queue_delay_s for stage in self._stages)
        for grows in dict.fromkeys([(True,) * len(lowest), without_delay]):
            fleet = partial(at, grows)
            if percent := least_count(lambda each: self.holds(fleet(each)), 100, 10**8, fewest=100, resolution=0.05):  # noqa: B023
                return fleet(percent)
        return None

    def _trimmed(self, counts: Counts, lowest: Counts) -> Counts:
        """Takes from each stage what it can spare, the one with the most GPUs first."""

        def holds_with(index: int, count: int) -> bool:
            return self.holds(_changed(counts, index, count))

        for index in sorted(self._indexes, key=lambda index: -counts[index] * self._stages[index].server.gpus):
            count = least_count(
                partial(holds_with, index), counts[index], counts[index], fewest=lowest[index], step_share=0.01
            )
            counts = _changed(counts, index, count or counts[index])
        return counts

    def _cheaper(self, counts: Counts, spare_gpus: float, index: int = 0) -> Iterator[Counts]:
        """The fleets that add less than `spare_gpus` to the stages from `index` on, with all that fits in the last."""
        gpus = self._stages[index].server.gpus
        most = math.ceil(round(spare_gpus / gpus, 6)) - 1
        if index == len(counts) - 1:
            yield from [_changed(counts, index, counts[index] + most)] * (most >= 0)
            return
        for more in range(most + 1):
            yield from self._cheaper(_changed(counts, index, counts[index] + more), spare_gpus - more * gpus, index + 1)

    def _exchanges(self, best: Counts, lowest: Counts) -> Iterator[Counts]:
        """Fleets where one stage gains replicas, and another loses more GPUs than those have."""
        for share in _EXCHANGES:
            for gains, loses in permutations(self._indexes, 2):
                more = math.ceil(share * best[gains])
                added_gpus = 1.1 * more * self._stages[gains].server.gpus
                left = best[loses] - math.ceil(added_gpus / self._stages[loses].server.gpus)
                if left >= lowest[loses]:
                    yield _changed(_changed(best, gains, best[gains] + more), loses, left)


def _changed(counts: Sequence[int], index: int, count: int) -> Counts:
    return (*counts[:index], count, *counts[index + 1 :])
