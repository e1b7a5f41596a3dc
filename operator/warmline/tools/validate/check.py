"""What `validate` and `doctor` find: checks, each with a verdict and a cause, and how they are shown."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import NamedTuple

from warmline.tools.report.answer import Answer, Section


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


class Result(NamedTuple):
    """A check without its name and subject."""

    measured: str
    expected: str
    verdict: Verdict = Verdict.OK
    cause: str | None = None


def overall(checks: Iterable[Check]) -> Verdict:
    """A check that could not be made does not spoil those that could, but with no other it is no pass either."""
    verdicts = {check.verdict for check in checks}
    return next(
        (each for each in (Verdict.FAULT, Verdict.CONDITIONAL, Verdict.OK) if each in verdicts), Verdict.UNKNOWN
    )


def conclusion(
    checks: Sequence[Check], figures: Mapping[str, object], sections: Sequence[Section] = (), headline: str = ""
) -> Answer:
    """The command's own sections, then the checks by subject. Subjects with a fault stand last, by the verdict."""
    whole = {"verdict": overall(checks), **figures, "checks": list(map(asdict, checks))}
    at_fault = [check.subject for check in checks if check.verdict is Verdict.FAULT]
    listed = sorted(by_subject(checks), key=lambda section: section.title in at_fault)
    return Answer(headline, [*sections, *listed], whole, [verdict_line(checks, at_fault)])


def by_subject(checks: Sequence[Check]) -> list[Section]:
    """A section for each subject, with a row for each of its checks and the cause under it."""
    # So that the sections' columns line up.
    verdict_width = max((len(check.verdict) for check in checks), default=0)
    name_width = max((len(check.name) for check in checks), default=0)
    rows: dict[str, list[list[str]]] = {}
    for check in checks:
        verdict = check.verdict.upper() if check.verdict is Verdict.FAULT else check.verdict
        found = f"{check.measured}; expected {check.expected}" if check.expected else check.measured
        own = rows.setdefault(check.subject, [])
        own.append([verdict.ljust(verdict_width), check.name.ljust(name_width), found])
        if check.cause:
            own.append(["", "", check.cause])
    return [Section(subject, table=own, word_columns=(0, 1, 2)) for subject, own in rows.items()]


def verdict_line(checks: Sequence[Check], at_fault: Iterable[str]) -> str:
    if faults := dict.fromkeys(at_fault):
        return f"Verdict: fault in {', '.join(faults)}"
    if (verdict := overall(checks)) is Verdict.UNKNOWN:
        return "Verdict: unknown, as nothing could be checked"
    unknown = sum(check.verdict is Verdict.UNKNOWN for check in checks)
    return f"Verdict: {verdict}" + (f", with {unknown} of {len(checks)} checks not made" if unknown else "")
