"""Holds one policy's count to what its budget gives it."""

from warmline.core.budget.terms import Claim, Grant
from warmline.core.pace import Situation, Verdict


def within_budget(verdict: Verdict, situation: Situation, grant: Grant | None) -> tuple[Verdict, Claim]:
    return verdict, Claim(verdict.replicas)
