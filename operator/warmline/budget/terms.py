"""Who shares a budget, on what terms, and what each holds."""

from typing import NamedTuple


class Member(NamedTuple):
    namespace: str
    name: str


class Terms(NamedTuple):
    """What the budget says of a namespace. Nothing in a policy has a bearing on it."""

    priority: int = 0
    # None is an even share of the budget.
    max_warm_gpus: float | None = None


class Holding(NamedTuple):
    """What a member's target has."""

    replicas: int
    gpus_per_replica: float
    # Held by its pods, terminating ones too, or ordered and not yet placed.
    gpus: float


def holding_of(replicas: int, unplaced: int, gpus_per_replica: float | None, held_gpus: float) -> Holding:
    # Were an unknown size free of charge, hiding it would be a way out of the budget.
    size = 1.0 if gpus_per_replica is None else gpus_per_replica
    return Holding(replicas, size, max(held_gpus + unplaced * size, replicas * size))
