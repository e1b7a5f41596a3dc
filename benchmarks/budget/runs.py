"""Plays each way of sharing the GPUs."""

import itertools
import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from benchmarks.budget.services import TENANTS, Tenant, service
from benchmarks.contest.runs import in_parallel
from warmline.sim.budget import ServiceResult, share_budget
from warmline.sim.peers.planners import Static
from warmline.sim.replay import replay

# With no limit, the three hold 31 GPUs at most at one time, and their own peaks add up to 43.
BUDGETS_GPUS = {"comfortable": 30, "tight": 26}
SHARED, EVEN, TUNED, ALWAYS_ON = "GPUBudget", "even shares", "tuned for priority", "tuned for fewest misses, always on"
SLO_SHARE = 0.99
# Fewer lose most of a day's requests, and each service holds its SLO on less than the most.
_SHARES_REPLICAS = range(3, 11)

# A service's most replicas, in the order of TENANTS.
Split = tuple[int, ...]


class Row(NamedTuple):
    services: list[ServiceResult]
    split: Split | None = None

    @property
    def misses(self) -> int:
        return sum(each.misses for each in self.services)


class Results(NamedTuple):
    unlimited: Row
    # By the budget's GPUs, then by the way of sharing them.
    rows: dict[int, dict[str, Row]]


def play_all() -> Results:
    fixed = in_parallel(_always_on, itertools.product(TENANTS, _SHARES_REPLICAS), "Fixed fleets")
    by_priority, by_misses = partial(_slos_missed, fixed), partial(_misses, fixed)
    splits = {gpus: {EVEN: _even(gpus), TUNED: min(_splits(gpus), key=by_priority)} for gpus in BUDGETS_GPUS.values()}
    shares = [share for own in splits.values() for split in own.values() for share in zip(TENANTS, split, strict=True)]
    played = in_parallel(_play, [math.inf, *splits, *shares], "Budgets and shares")
    rows = {}
    for gpus, own in splits.items():
        rows[gpus] = {SHARED: Row(played[gpus])}
        for name, split in own.items():
            rows[gpus][name] = Row([played[share][0] for share in zip(TENANTS, split, strict=True)], split)
        best = min(_splits(gpus), key=by_misses)
        rows[gpus][ALWAYS_ON] = Row([fixed[share] for share in zip(TENANTS, best, strict=True)], best)
    return Results(Row(played[math.inf]), rows)


def _play(job: float | tuple[Tenant, int]) -> list[ServiceResult]:
    """A budget's GPUs for all three, or one service with its maxReplicas."""
    if isinstance(job, tuple):
        return share_budget([service(*job)])
    return share_budget([service(tenant) for tenant in TENANTS], job)


def _always_on(share: tuple[Tenant, int]) -> ServiceResult:
    tenant, replicas = share
    result = replay(replace(service(tenant).scenario, initial_replicas=replicas), Static(replicas))
    return ServiceResult(
        result.requests,
        result.misses,
        result.gpu_hours * tenant.gpus_per_replica,
        (replicas * tenant.gpus_per_replica,),
        hand_overs=0,
        replica_changes=0,
    )


def _even(gpus: int) -> Split:
    """What a third does not divide goes to the highest priority."""
    others = [gpus // len(TENANTS) // tenant.gpus_per_replica for tenant in TENANTS[1:]]
    return (gpus - _gpus((0, *others))) // TENANTS[0].gpus_per_replica, *others


def _splits(gpus: int) -> list[Split]:
    return [split for split in itertools.product(_SHARES_REPLICAS, repeat=len(TENANTS)) if _gpus(split) <= gpus]


def _slos_missed(fixed: dict[tuple[Tenant, int], ServiceResult], split: Split) -> tuple[int, ...]:
    """The budget's own aim: SLOs held in the order of priority. Then the fewest misses."""
    return *(fixed[share].attainment < SLO_SHARE for share in zip(TENANTS, split, strict=True)), _misses(fixed, split)


def _misses(fixed: dict[tuple[Tenant, int], ServiceResult], split: Split) -> int:
    return sum(fixed[share].misses for share in zip(TENANTS, split, strict=True))


def _gpus(split: Split) -> int:
    return sum(replicas * tenant.gpus_per_replica for tenant, replicas in zip(TENANTS, split, strict=True))
