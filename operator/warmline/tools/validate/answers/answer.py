"""What `warmline validate answers` says: the tolerances, each replica's greatest difference, and the checks."""

from collections.abc import Sequence
from dataclasses import dataclass

from warmline.api.duration import format_duration
from warmline.tools.report.answer import Answer, Section
from warmline.tools.serving.cases import Case
from warmline.tools.serving.model import ServedModel
from warmline.tools.validate.answers.checks import Outcome, checks_of, percent
from warmline.tools.validate.answers.judge import Flaw, Judgement, Reference
from warmline.tools.validate.check import Check, Verdict, conclusion
from warmline.wording import format_count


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
    return conclusion(checks, figures, [] if known.nan_in else _tables(reference, outcomes), headline)


def _check_reference(known: Known, reference: Reference) -> Check:
    if known.nan_in:
        cause = "Nothing can be compared with it. Choose another"
        cause += ", or give real --inputs if made-up ones are the cause." if known.is_made_up else "."
        return Check("reference", known.source, f"{known.nan_in} has NaN", "numbers", Verdict.FAULT, cause)
    answers = sum(len(case.runs) for case in known.cases)
    doubt = known.doubt
    if reference.too_noisy:
        doubt = f"{', '.join(reference.too_noisy)} varies so much that anything would pass. Turn sampling off."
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


def _tables(reference: Reference, outcomes: Sequence[Outcome]) -> list[Section]:
    rows = [["Output", "Compared by", "Reference's spread", "Tolerance"]]
    for name, each in reference.baselines.items():
        measure = "greatest error" if each.is_float else "values that differ"
        rows.append([name, measure, percent(each.spread), percent(each.tolerance)])
    replicas = [["Replica", "Version", "Greatest difference", "Latency"]] + [
        [
            each.name,
            each.version or "",
            _greatest(each.judgement),
            format_duration(each.latency_s) if each.latency_s else "",
        ]
        for each in outcomes
        if each.judgement
    ]
    return [Section("", table=table) for table in (rows, replicas) if table[1:]]


def _greatest(judgement: Judgement) -> str:
    if judgement.worst and judgement.worst.flaw not in (Flaw.VALUES, Flaw.LABELS):
        return judgement.worst.flaw.replace("_", " ").replace("nan", "NaN")
    return percent(max(judgement.errors.values(), default=0))
