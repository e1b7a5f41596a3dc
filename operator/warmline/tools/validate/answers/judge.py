"""Judges a replica's answers against the reference's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from warmline.tools.serving.cases import Case
from warmline.tools.serving.client import Tensors
from warmline.tools.serving.inputs import spell_shape
from warmline.tools.validate.answers.asking import Answer
from warmline.tools.validate.answers.tolerance import MARGIN, Array, Baseline, Distance, is_float

# One stray answer may be the tail of the noise. One that is this many tolerances away is not.
_GROSS = 10
# Near ties that the reference did not happen to show may flip so many answers' labels; and never more than this share.
_MAX_STRAYS = 2
_MAX_EXCUSED = 0.25
# With a tolerance of this share, almost anything passes.
_USELESS_TOLERANCE = 0.5


class Flaw(StrEnum):
    """From the plainest."""

    NAN = "nan"
    INFINITY = "infinity"
    MISSING = "missing_output"
    DATATYPE = "wrong_datatype"
    SHAPE = "wrong_shape"
    VALUES = "wrong_values"
    # The same for integers, booleans and BYTES.
    LABELS = "wrong_labels"


@dataclass(frozen=True, slots=True)
class Finding:
    flaw: Flaw
    output: str
    case: int
    batch_size: int
    # What is wrong, unless it is a distance.
    detail: str = ""
    distance: Distance | None = None

    @property
    def is_proof(self) -> bool:
        """Whether noise cannot explain it, even once. A near tie can flip a label, or add a detection."""
        if self.flaw is Flaw.VALUES and self.distance:
            return self.distance.error > _GROSS * self.distance.tolerance
        return self.flaw not in (Flaw.SHAPE, Flaw.LABELS)


@dataclass(frozen=True, slots=True)
class Judgement:
    answers: int
    # The plainest finding of each answer that has one.
    findings: Sequence[Finding]
    # Answers whose shape the reference never gave, where its own shapes vary.
    unjudged: int
    # The greatest finite error of each output.
    errors: dict[str, float]
    # How many findings the reference's own strays account for.
    excused: float
    # How often each input was answered.
    times: int

    @property
    def is_wrong(self) -> bool:
        """Each input is sent several times, so what is wrong with one of them shows more than once."""
        if any(each.is_proof for each in self.findings) or sum(each.flaw is Flaw.VALUES for each in self.findings) > 1:
            return True
        is_steady = any(count >= self.times for count in Counter(each.case for each in self.findings).values())
        return len(self.findings) > self.excused + _MAX_STRAYS or (is_steady and not self.excused)

    @property
    def is_doubtful(self) -> bool:
        return len(self.findings) > self.excused

    @property
    def worst(self) -> Finding | None:
        return min(self.findings, key=_rank, default=None)


class Reference:
    def __init__(self, cases: Sequence[Case], least_tolerance: float = 0.0) -> None:
        names = dict.fromkeys(name for case in cases for run in case.runs for name in run)
        self.baselines = {
            name: Baseline([[run[name] for run in case.runs if name in run] for case in cases], least_tolerance)
            for name in names
        }

    @property
    def too_noisy(self) -> list[str]:
        """The outputs that vary too much for a wrong one to show."""
        return [name for name, each in self.baselines.items() if each.tolerance >= _USELESS_TOLERANCE]

    def judge(self, answers: Sequence[Answer]) -> Judgement:
        findings, unjudged = [], 0
        worst = dict.fromkeys(self.baselines, 0.0)
        for answer in answers:
            case, size = answer.case, answer.batch_size
            found = [Finding(Flaw.NAN, name, case, size, "has NaN") for name in outputs_with_nan(answer.outputs)]
            is_judged = True
            for name, baseline in self.baselines.items():
                if baseline.shape_of(case) is None:
                    continue
                data = answer.outputs.get(name)
                is_comparable = data is not None and data.dtype == baseline.dtype
                distance = baseline.distance(case, data) if data is not None and is_comparable else None
                if distance and np.isfinite(distance.error):
                    worst[name] = max(worst[name], distance.error)
                if is_comparable and distance is None and baseline.shape_varies:
                    is_judged = False
                elif distance is None or not distance.is_within:
                    flaw, detail = _flaw(baseline, case, data, distance)
                    found.append(Finding(flaw, name, case, size, detail, distance))
            findings += sorted(found, key=_rank)[:1]
            unjudged += not is_judged
        excused = MARGIN * len(answers) * sum(each.stray_share for each in self.baselines.values())
        times = max([2, *Counter(answer.case for answer in answers).values()])
        return Judgement(len(answers), findings, unjudged, worst, min(excused, _MAX_EXCUSED * len(answers)), times)


def outputs_with_nan(outputs: Tensors) -> list[str]:
    return [name for name, data in outputs.items() if is_float(data) and np.isnan(data).any()]


def _flaw(baseline: Baseline, case: int, data: Array | None, distance: Distance | None) -> tuple[Flaw, str]:
    if data is None:
        return Flaw.MISSING, "is missing"
    if data.dtype != baseline.dtype:
        return Flaw.DATATYPE, f"is {data.dtype.name}, not {baseline.dtype.name}"
    if distance is None:
        return Flaw.SHAPE, f"is {spell_shape(data.shape)}, not {spell_shape(baseline.shape_of(case) or ())}"
    if not np.isfinite(distance.error) and np.isinf(data).any():
        return Flaw.INFINITY, "has an infinity"
    return Flaw.VALUES if baseline.is_float else Flaw.LABELS, ""


def _rank(finding: Finding) -> tuple[int, float]:
    return list(Flaw).index(finding.flaw), -finding.distance.error if finding.distance else 0.0
