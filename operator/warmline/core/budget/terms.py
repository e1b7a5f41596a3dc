"""What a policy asks of its budget, and what it is given."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Claim:
    wanted_replicas: int


@dataclass(frozen=True, slots=True)
class Grant:
    budget: str
    replicas: int
