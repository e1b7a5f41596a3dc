"""A pipeline's fleet for one split of its SLO."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from warmline.tools.plan.floor import Floor, nexus_floor
from warmline.tools.plan.pipeline.model import Stage
from warmline.tools.plan.pipeline.stages import Stages
from warmline.tools.plan.steady import Outcome


@dataclass(frozen=True, slots=True)
class StagePlan:
    stage: Stage
    budget_s: float
    # None if no count holds the budget.
    outcome: Outcome | None
    floor: Floor | None

    @property
    def replicas(self) -> int | None:
        return round(self.outcome.replicas) if self.outcome else None

    @property
    def gpus(self) -> float:
        return round((self.replicas or math.inf) * self.stage.server.gpus, 6)


@dataclass(frozen=True, slots=True)
class Split:
    stages: Sequence[StagePlan]

    @property
    def gpus(self) -> float:
        """Infinite if a stage cannot hold its budget."""
        return round(sum(each.gpus for each in self.stages), 6)

    @property
    def floor_gpus(self) -> float:
        gpus = (each.floor.replicas * each.stage.server.gpus if each.floor else math.inf for each in self.stages)
        return round(sum(gpus), 6)

    @property
    def counts(self) -> list[int]:
        return [each.replicas or 0 for each in self.stages]


def sized(stages: Stages, budgets_s: Sequence[float], guesses: Sequence[int] = (), *, rough: bool = False) -> Split:
    """From the top down, so that each stage gets the calls that its parent's own fleet makes."""
    plans: list[StagePlan] = []
    counts: list[int] = []
    for index, stage in enumerate(stages.pipeline.stages):
        # Whole microseconds, as a policy holds them.
        budget_s = math.floor(budgets_s[index] * 1e6 + 1e-4) / 1e6
        guess = guesses[index] if guesses else 0
        outcome = stages.fewest(index, counts, budget_s, guess, rough=rough)
        plans.append(StagePlan(stage, budget_s, outcome, floor_at(stages, index, stage, budget_s)))
        counts.append(plans[-1].replicas or guess or math.ceil(2 * stages.busy_replicas(index)))
    return Split(plans)


def floor_at(stages: Stages, index: int, stage: Stage, budget_s: float) -> Floor | None:
    return nexus_floor(stage.server, budget_s - stage.host.least_s, stages.calls_per_s(index))
