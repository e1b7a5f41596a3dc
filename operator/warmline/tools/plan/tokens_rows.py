"""A layout with its plan: which is best, and its JSON."""

from collections.abc import Sequence
from dataclasses import dataclass

from warmline.tools.plan.figures import figure
from warmline.tools.plan.parts import HOURS_A_MONTH
from warmline.tools.plan.tokens import TokenPlan
from warmline.tools.plan.tokens_layouts import Candidate


@dataclass(frozen=True, slots=True, eq=False)
class Row:
    candidate: Candidate
    plan: TokenPlan

    @property
    def cost_per_month(self) -> float | None:
        price, gpus = self.candidate.price, self.plan.gpus
        return None if price is None or gpus is None else price * gpus * HOURS_A_MONTH

    @property
    def enough_kv_tokens(self) -> int | None:
        """The most that a replica cached, rounded up to two digits."""
        if self.plan.outcome is None:
            return None
        unit: int = 10 ** max(0, len(str(self.plan.outcome.most_kv_tokens)) - 2)
        return -(-self.plan.outcome.most_kv_tokens // unit) * unit


def in_order(rows: Sequence[Row]) -> list[Row]:
    """Each model's best first.

    One whose cache is not known may have no room for its requests, so it comes after all that are known to hold,
    however cheap it looks. Of equals, the one with most to spare is first.
    """

    def rank(row: Row) -> tuple[str, bool, bool, float, float, float]:
        spare = min(row.plan.outcome.attainments) if row.plan.outcome else 0.0
        is_unsure, gpus = row.candidate.kv_cache_tokens is None, row.plan.gpus
        return row.candidate.model or "", gpus is None, is_unsure, row.cost_per_month or 0.0, gpus or 0.0, -spare

    return sorted(rows, key=rank)


def best_rows(rows: Sequence[Row]) -> list[Row]:
    """One for each model that any layout holds the SLO for."""
    best: dict[str | None, Row] = {}
    for row in in_order(rows):
        if row.plan.outcome:
            best.setdefault(row.candidate.model, row)
    return list(best.values())


def figures_of(row: Row) -> dict[str, object]:
    plan, service, outcome = row.plan, row.plan.service, row.plan.outcome
    objectives = [
        {
            "name": name,
            "target_s": service.objectives[at],
            "attainment": figure(outcome.attainments[at]) if outcome else None,
            "latency_s": figure(outcome.times_s[at]) if outcome else None,
            "least_latency_s": figure(service.idle_times_s[at]),
        }
        for name, at in service.objectives.named.items()
    ]
    return {
        "layout": row.candidate.name or None,
        "model": row.candidate.model,
        "replicas": plan.replicas,
        "gpus": plan.gpus,
        "gpus_per_replica": service.model.gpus,
        "cost_per_month": row.cost_per_month,
        "capacity_rps": figure(plan.replica_rps),
        "binding": plan.binding,
        "objectives": objectives,
        "kv_cache_tokens": row.candidate.kv_cache_tokens,
        "peak_kv_cache_tokens": outcome.most_kv_tokens if outcome else None,
    }
