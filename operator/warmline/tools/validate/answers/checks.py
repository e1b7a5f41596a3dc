"""What was found of each replica, as a check with its likely cause."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from warmline.tools.validate.answers.judge import Finding, Flaw, Judgement, Reference
from warmline.tools.validate.check import Check, Verdict

# Another precision or type of GPU moves floats by less than this share.
_ROUNDING = 0.01
# A replica that takes less than this share of the others' time skips work.
_FAST = 0.7
_CAUSES = {
    Flaw.NAN: "An overflow in half precision, damaged weights, or a failing GPU; see its node's log for Xid errors.",
    Flaw.MISSING: "It serves another version or configuration of the model.",
    Flaw.LABELS: "Other weights, labels or preprocessing, or a failing GPU; compare its image and model files.",
    Flaw.VALUES: "Other weights or preprocessing, or a failing GPU; compare its image and model files.",
}
_CAUSES |= {Flaw.INFINITY: _CAUSES[Flaw.NAN], Flaw.DATATYPE: _CAUSES[Flaw.MISSING], Flaw.SHAPE: _CAUSES[Flaw.MISSING]}


@dataclass(frozen=True, slots=True)
class Outcome:
    name: str
    node: str | None = None
    version: str | None = None
    judgement: Judgement | None = None
    # The median, for one item, at the client.
    latency_s: float | None = None
    requests: int = 0
    failures: Sequence[str] = ()
    # Why it could not be asked; and why it was not.
    error: str | None = None
    skipped: str | None = None
    # Why a pass says less than it seems to.
    doubt: str | None = None

    @property
    def is_wrong(self) -> bool:
        return self.judgement is not None and self.judgement.is_wrong


@dataclass(frozen=True, slots=True)
class _Fleet:
    reference_version: str | None
    # Of the replicas that are right.
    latency_s: float | None
    is_all_wrong: bool


def checks_of(outcomes: Sequence[Outcome], reference: Reference, version: str | None, source: str = "") -> list[Check]:
    """`version` is the reference's, if it is known; and `source` its name, since it may be among the replicas."""
    others = [each.is_wrong for each in outcomes if each.judgement and each.name != source]
    right_s = [each.latency_s for each in outcomes if each.latency_s and not each.is_wrong]
    fleet = _Fleet(version, median(right_s) if right_s else None, len(others) > 1 and all(others))
    return [_check(each, fleet, reference) for each in outcomes]


def percent(share: float) -> str:
    """To two digits, and without an exponent."""
    return np.format_float_positional(min(share, 1e6) * 100, 2, unique=False, fractional=False, trim="-") + "%"


def _check(outcome: Outcome, fleet: _Fleet, reference: Reference) -> Check:
    def check(measured: str, expected: str, verdict: Verdict, cause: str | None = None) -> Check:
        return Check("answers", outcome.name, measured, expected, verdict, cause)

    if outcome.skipped:
        return check("not asked", "answers", Verdict.UNKNOWN, outcome.skipped)
    if (judgement := outcome.judgement) is None:
        return check("no answer", "answers", Verdict.FAULT, _sentence(outcome.error or ""))
    if judgement.is_wrong and judgement.worst:
        cause = _cause(outcome, judgement, judgement.worst, fleet)
        return check(*_differences(judgement, judgement.worst), Verdict.FAULT, cause)
    if outcome.failures:
        measured = f"{len(outcome.failures)} of {outcome.requests} requests failed"
        return check(measured, "none", Verdict.FAULT, f"The server said: {outcome.failures[0]}.")
    if judgement.is_doubtful and judgement.worst:
        cause = "So few differences may be random variation. Run again with more --repeats."
        return check(*_differences(judgement, judgement.worst), Verdict.CONDITIONAL, cause)

    judged = judgement.answers - judgement.unjudged
    measured = f"{judged - len(judgement.findings)} of {judgement.answers} match"
    expected = f"all but {int(judgement.excused)}, as the reference varies too" if judgement.excused >= 1 else "all"
    if reference.too_noisy:
        verdict = Verdict.UNKNOWN if len(reference.too_noisy) == len(reference.baselines) else Verdict.CONDITIONAL
        cause = (
            f"The tolerance for {', '.join(reference.too_noisy)} would pass anything. Turn sampling off, or seed it."
        )
        return check(measured, expected, verdict, cause)
    if judgement.unjudged:
        cause = "The others have shapes that the reference did not give, though its own shapes vary."
        return check(measured, expected, Verdict.CONDITIONAL if judged else Verdict.UNKNOWN, cause)
    return check(measured, expected, Verdict.CONDITIONAL if outcome.doubt else Verdict.OK, outcome.doubt)


def _differences(judgement: Judgement, worst: Finding) -> tuple[str, str]:
    count = f"{len(judgement.findings)} of {judgement.answers} differ"
    place = f"{worst.output} of input {worst.case + 1}"
    if worst.distance and worst.flaw is Flaw.VALUES:
        within = f"within {percent(worst.distance.tolerance)}"
        return f"{count}, {place} by {percent(worst.distance.error)}", within
    if worst.distance and worst.flaw is Flaw.LABELS:
        most = f"at most {percent(worst.distance.tolerance)}" if worst.distance.tolerance else "the same values"
        return f"{count}, {place} in {percent(worst.distance.error)} of its values", most
    found, expected = {
        Flaw.NAN: ("has NaN", "numbers"),
        Flaw.INFINITY: ("has an infinity", "the reference's numbers"),
        Flaw.MISSING: ("is missing", "the reference's outputs"),
        Flaw.DATATYPE: (f"is {worst.detail}", "the reference's datatype"),
        Flaw.SHAPE: (f"is {worst.detail}", "the reference's shape"),
    }[worst.flaw]
    return f"{count}, {place} {found}", expected


def _cause(outcome: Outcome, judgement: Judgement, worst: Finding, fleet: _Fleet) -> str:
    if (version := fleet.reference_version) and outcome.version != version:
        cause = f"It serves version {outcome.version} of the model, and the reference version {version}."
    elif judgement.is_only_in_batches:
        cause = "It is right for one item and wrong in a batch, so items affect each other, or are mixed up."
    elif worst.flaw is Flaw.VALUES and worst.distance and worst.distance.error < _ROUNDING:
        cause = (
            "So small a difference may be rounding: another type of GPU, precision or engine build, or expected "
            "outputs with few digits. If it is harmless, give --tolerance."
        )
    else:
        cause = _CAUSES[worst.flaw]
    if fleet.is_all_wrong:
        cause = f"The others differ too, so the reference may be the wrong one. {cause}"
    if fleet.latency_s and outcome.latency_s and outcome.latency_s < _FAST * fleet.latency_s:
        cause += f" It is fast but wrong: it takes {outcome.latency_s / fleet.latency_s:.0%} of the others' time."
    return cause + (f" Its node is {outcome.node}." if outcome.node else "")


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}{'' if text.endswith('?') else '.'}"
