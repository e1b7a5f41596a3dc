"""What every validation gives: checks, each with what was measured, what was expected, a verdict and a cause."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    """From the best to the worst."""

    OK = "ok"
    # It holds if something that could not be checked does.
    CONDITIONAL = "conditional"
    # There was too little to judge by.
    UNKNOWN = "unknown"
    FAULT = "fault"


@dataclass(frozen=True, slots=True)
class Check:
    # A stable identifier, as in "throughput".
    name: str
    # What it is of: a pod, a run, or the whole.
    subject: str
    measured: str
    expected: str
    verdict: Verdict
    # The likely cause and what to do, unless the verdict is OK.
    cause: str | None = None


def overall(checks: Iterable[Check]) -> Verdict:
    """A check that could not be made does not spoil those that could, but with no other it is no pass either."""
    verdicts = {check.verdict for check in checks}
    return next(
        (each for each in (Verdict.FAULT, Verdict.CONDITIONAL, Verdict.OK) if each in verdicts), Verdict.UNKNOWN
    )
