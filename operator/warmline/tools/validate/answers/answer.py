"""What `warmline validate answers` says: the tolerances, and each replica's check with its likely cause."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from warmline.tools.report.answer import Answer, Section
from warmline.tools.serving.cases import Case
from warmline.tools.serving.model import ServedModel
from warmline.tools.validate.answers.judge import Finding, Flaw, Judgement, Reference
from warmline.tools.validate.check import Check, Result, Verdict, conclusion
from warmline.wording import format_count

# Another precision or type of GPU moves floats by less than this share.
_ROUNDING = 0.01
# A replica that takes less than this share of the others' time skips work.
_FAST = 0.7
_TOO_NOISY = "The reference's {} varies so much that anything would pass. Turn sampling off, or seed it."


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
class Known:
    """The inputs and their right answers, from a server or a file."""

    source: str
    model: ServedModel
    cases: Sequence[Case]
    # Those above 1 that the answers cover.
    batch_sizes: Sequence[int]
    # Of the model that gave them, where that is known.
    version: str | None
    is_made_up: bool = False
    # An output in which the server itself gave NaN.
    nan_in: str | None = None
    doubt: str | None = None


def answer_of(known: Known, reference: Reference, outcomes: Sequence[Outcome]) -> Answer:
    checks = checks_of(outcomes, reference, known.version, known.source)
    if known.nan_in or known.doubt or not outcomes:
        checks.insert(0, _check_reference(known, reference))
    outputs = [
        {"name": name, "is_float": each.is_float, "spread": each.spread, "tolerance": each.tolerance}
        for name, each in reference.baselines.items()
    ]
    figures = {
        "model": known.model.name,
        "reference": known.source,
        "inputs": len(known.cases),
        "outputs": outputs,
        "replicas": [_figures(each) for each in outcomes],
    }
    inputs = format_count(len(known.cases), "made-up input" if known.is_made_up else "input")
    runs = min(len(case.runs) for case in known.cases)
    spread = f"{runs} answers to each" if runs > 1 else "one answer to each, so its own variation is not known"
    headline = f"{known.model.name}: {inputs}. The reference is {known.source}, with {spread}."
    return conclusion(checks, figures, [] if known.nan_in else [_tolerances(reference)], headline)


def _check_reference(known: Known, reference: Reference) -> Check:
    if known.nan_in:
        cause = "Nothing can be compared with it. Choose another, or give real --inputs in place of made-up ones."
        return Check("reference", known.source, f"{known.nan_in} has NaN", "numbers", Verdict.FAULT, cause)
    answers = sum(len(case.runs) for case in known.cases)
    doubt = _TOO_NOISY.format(", ".join(reference.too_noisy)) if reference.too_noisy else known.doubt
    verdict = Verdict.CONDITIONAL if doubt else Verdict.OK
    return Check("reference", known.source, f"{answers} answers without NaN", "no NaN or error", verdict, doubt)


def _figures(outcome: Outcome) -> dict[str, object]:
    judgement = outcome.judgement
    return {
        "name": outcome.name,
        "node": outcome.node,
        "model_version": outcome.version,
        "answers": judgement.answers if judgement else 0,
        "differing_answers": len(judgement.findings) if judgement else 0,
        "failed_requests": len(outcome.failures),
        "flaw": judgement.worst.flaw if judgement and judgement.worst else None,
        "greatest_differences": judgement.errors if judgement else {},
        "latency_s": outcome.latency_s,
    }


def _tolerances(reference: Reference) -> Section:
    rows = [["Output", "Compared by", "Reference's spread", "Tolerance"]]
    for name, each in reference.baselines.items():
        measure = "greatest error" if each.is_float else "values that differ"
        rows.append([name, measure, percent(each.spread), percent(each.tolerance)])
    return Section("", table=rows)


def percent(share: float) -> str:
    """To two digits, and without an exponent."""
    return np.format_float_positional(min(share, 1e6) * 100, 2, unique=False, fractional=False, trim="-") + "%"


def checks_of(outcomes: Sequence[Outcome], reference: Reference, version: str | None, source: str = "") -> list[Check]:
    """`version` is the reference's, if it is known; and `source` its name, since it may be among the replicas."""
    others = [each.is_wrong for each in outcomes if each.judgement and each.name != source]
    right_s = [each.latency_s for each in outcomes if each.latency_s and not each.is_wrong]
    checks = []
    for each in outcomes:
        if not (each.judgement and each.is_wrong and (worst := each.judgement.worst)):
            checks.append(Check("answers", each.name, *_unless_wrong(each, reference)))
            continue
        cause = _cause(each.judgement, worst)
        if version and each.version != version:
            cause = f"It serves version {each.version} of the model, and the reference version {version}."
        if len(others) > 1 and all(others):
            cause = f"The others differ too, so the reference may be the wrong one. {cause}"
        if right_s and each.latency_s and (share := each.latency_s / median(right_s)) < _FAST:
            cause += f" It is fast but wrong: it takes {share:.0%} of the others' time."
        cause += f" Its node is {each.node}." if each.node else ""
        checks.append(Check("answers", each.name, *_differences(each.judgement, worst), Verdict.FAULT, cause))
    return checks


def _unless_wrong(outcome: Outcome, reference: Reference) -> Result:
    if outcome.skipped:
        return Result("not asked", "answers", Verdict.UNKNOWN, outcome.skipped)
    if (judgement := outcome.judgement) is None:
        return Result("no answer", "answers", Verdict.FAULT, outcome.error)
    if outcome.failures:
        measured = f"{len(outcome.failures)} of {outcome.requests} requests failed"
        return Result(measured, "none", Verdict.FAULT, f"The server said: {outcome.failures[0]}.")
    if judgement.is_doubtful and judgement.worst:
        cause = "So few differences may be random variation. Run again with more --repeats."
        return Result(*_differences(judgement, judgement.worst), Verdict.CONDITIONAL, cause)
    judged = judgement.answers - judgement.unjudged
    measured = f"{judged - len(judgement.findings)} of {judgement.answers} match"
    expected = f"all but {int(judgement.excused)}, as the reference varies too" if judgement.excused >= 1 else "all"
    if reference.too_noisy:
        verdict = Verdict.UNKNOWN if len(reference.too_noisy) == len(reference.baselines) else Verdict.CONDITIONAL
        return Result(measured, expected, verdict, _TOO_NOISY.format(", ".join(reference.too_noisy)))
    if judgement.unjudged:
        cause = "The others have shapes that the reference did not give, though its own shapes vary."
        return Result(measured, expected, Verdict.CONDITIONAL if judged else Verdict.UNKNOWN, cause)
    return Result(measured, expected, Verdict.CONDITIONAL if outcome.doubt else Verdict.OK, outcome.doubt)


def _differences(judgement: Judgement, worst: Finding) -> tuple[str, str]:
    """What was measured, and what was expected."""
    place = f"{len(judgement.findings)} of {judgement.answers} differ, {worst.output} of input {worst.case + 1}"
    if worst.detail or worst.distance is None:
        return f"{place} {worst.detail}", "the reference's outputs"
    error, expected = percent(worst.distance.error), f"within {percent(worst.distance.tolerance)}"
    return f"{place} by {error}" if worst.flaw is Flaw.VALUES else f"{place} in {error} of its values", expected


def _cause(judgement: Judgement, worst: Finding) -> str:
    if all(each.batch_size > 1 for each in judgement.findings):
        return "It is right for one item and wrong in a batch, so items affect each other, or are mixed up."
    if worst.flaw in (Flaw.NAN, Flaw.INFINITY):
        return "An overflow in half precision, damaged weights, or a failing GPU; see its node's log for Xid errors."
    if worst.distance is None:
        return "It serves another version or configuration of the model."
    if worst.flaw is Flaw.VALUES and worst.distance.error < _ROUNDING:
        return "So small a difference may be rounding, as on another type of GPU. If it is harmless, give --tolerance."
    return "Other weights or preprocessing, or a failing GPU; compare its image and model files."
