"""Who shares a budget, on what terms, and what each holds."""

from typing import NamedTuple


class Member(NamedTuple):
    namespace: str
    name: str


class Terms(NamedTuple):
    """The budget's settings for a namespace. A policy cannot change them."""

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
    # A replica of unknown size is charged one GPU, or hiding the size would be a way around the budget.
    size = 1.0 if gpus_per_replica is None else gpus_per_replica
    return Holding(replicas, size, max(held_gpus + unplaced * size, replicas * size))
