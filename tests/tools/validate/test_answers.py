import numpy as np
import pytest

from tests.tools.validate.noisy_models import OUTPUTS, verdicts
from warmline.tools.serving.cases import Case
from warmline.tools.validate.answers.answer import Outcome, checks_of
from warmline.tools.validate.answers.asking import Answer
from warmline.tools.validate.answers.judge import Flaw, Reference
from warmline.tools.validate.check import Verdict


def floats(*values):
    return np.array(values, np.float32)


def reference_of(*runs, tolerance=0.0):
    return Reference([Case({}, [{"OUT": each} for each in runs])], tolerance)


def judge(reference, *outputs, sizes=(1, 1, 8)):
    """One output stands for all three answers."""
    outputs = outputs * 3 if len(outputs) == 1 else outputs
    return reference.judge([Answer(0, {"OUT": each}, size) for each, size in zip(outputs, sizes, strict=True)])


def check(reference, *outputs):
    [only] = checks_of([Outcome("pod", version="1", judgement=judge(reference, *outputs))], reference, "1")
    return only


def test_the_tolerance_is_four_times_the_reference_s_own_spread():
    # The median is 10, so an error counts against 10 + 10, and the furthest run is 0.2 / 20 away.
    reference = reference_of(floats(9.9), floats(10), floats(10.2))
    assert reference.baselines["OUT"].tolerance == pytest.approx(0.04, rel=1e-4)
    assert not judge(reference, floats(10.79)).findings
    assert judge(reference, floats(10.81)).is_wrong


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_reference_that_never_varies_allows_rounding_and_no_more(dtype):
    right = np.array([0.3, -7, 0], dtype)
    reference = reference_of(right, right)
    assert not judge(reference, np.nextafter(right, dtype(9))).findings
    assert judge(reference, right * dtype(1.02)).is_wrong


def test_a_given_tolerance_only_ever_widens():
    assert not judge(reference_of(floats(1), tolerance=0.02), floats(1.02)).findings
    assert not judge(reference_of(floats(1), floats(1.1), tolerance=1e-6), floats(1.2)).findings


def test_a_mask_of_huge_values_hides_no_error_in_the_others():
    reference = reference_of(floats(-3e38, -np.inf, 0.5))
    assert not judge(reference, floats(-3e38, -np.inf, 0.5)).findings
    assert judge(reference, floats(-3e38, -np.inf, 0.6)).is_wrong
    assert judge(reference, floats(-3e38, 1, 0.5)).is_wrong


@pytest.mark.parametrize("mask", [-10_000, -65_504])
def test_nor_does_a_mask_in_half_precision(mask):
    right, wrong = (np.array([mask, mask, 1, logit], np.float16) for logit in (3, 3.5))
    assert judge(reference_of(right), wrong).worst.distance.error == pytest.approx(0.5 / (3 + 2))


@pytest.mark.parametrize(
    ("bad", "flaw"),
    [
        (floats(1, np.nan), Flaw.NAN),
        (floats(1, np.inf), Flaw.INFINITY),
        (floats(1, 3), Flaw.VALUES),
        (np.array([1.0, 2]), Flaw.DATATYPE),
    ],
)
def test_one_plainly_bad_answer_is_enough(bad, flaw):
    judgement = judge(reference_of(floats(1, 2)), floats(1, 2), bad, floats(1, 2))
    assert judgement.is_wrong
    assert judgement.worst.flaw is flaw


def test_a_wrong_shape_and_a_missing_output_are_faults():
    reference = reference_of(floats(1, 2))
    assert check(reference, floats(1, 2, 3)).measured == "3 of 3 differ, OUT of input 1 is 3, not 2"
    assert check(reference, floats(1, 2, 3)).verdict is Verdict.FAULT
    assert reference.judge([Answer(0, {"OTHER": floats(1, 2)})]).worst.flaw is Flaw.MISSING


@pytest.mark.parametrize(
    ("right", "wrong"),
    [([2**60], [2**60 + 1]), ([True], [False]), (np.array([b"cat"], object), np.array([b"car"], object))],
)
def test_labels_must_be_equal_however_near(right, wrong):
    reference = reference_of(np.array(right), np.array(right))
    assert check(reference, np.array(right)).verdict is Verdict.OK
    assert check(reference, np.array(wrong)).verdict is Verdict.FAULT
    assert check(reference, np.array(right), np.array(wrong), np.array(right)).verdict is Verdict.CONDITIONAL


def test_either_side_of_a_tie_is_right_and_a_third_label_is_not():
    reference = reference_of(*(np.array([label]) for label in (3, 5, 3, 5)))
    assert check(reference, np.array([5])).verdict is Verdict.OK
    assert check(reference, np.array([4])).verdict is Verdict.FAULT


def test_a_reference_that_samples_gives_no_pass():
    reference = reference_of(*(np.array([text], object) for text in (b"a", b"b", b"c")))
    assert check(reference, np.array([b"d"], object)).verdict is Verdict.UNKNOWN


def test_where_the_reference_s_shapes_vary_a_new_one_is_not_judged():
    reference = reference_of(floats(1), floats(1, 2))
    assert check(reference, floats(1), floats(1, 2), floats(1, 2, 3)).verdict is Verdict.CONDITIONAL
    assert check(reference, floats(1, 5)).verdict is Verdict.FAULT


def test_causes_follow_the_evidence():
    reference = reference_of(floats(1))
    right = Outcome("right", version="1", judgement=judge(reference, floats(1)), latency_s=0.1)

    def cause(*outputs, version="1", latency_s=0.1, beside=right):
        wrong = Outcome("wrong", "node-7", version, judge(reference, *outputs), latency_s)
        return checks_of([beside, wrong], reference, "1", source="right")[1].cause

    assert cause(floats(2), latency_s=0.02).endswith(
        "fast but wrong: it takes 20% of the others' time. Its node is node-7."
    )
    assert "fast" not in cause(floats(2))
    assert "version 2" in cause(floats(2), version="2")
    assert "rounding" in cause(floats(1.001))
    assert "wrong in a batch" in cause(floats(1), floats(1), floats(2))
    assert "reference may be the wrong one" in cause(
        floats(2), beside=Outcome("also", judgement=judge(reference, floats(2)))
    )


def test_failed_requests_are_a_fault_even_if_the_rest_is_right():
    reference = reference_of(floats(1))
    outcome = Outcome("pod", judgement=judge(reference, floats(1)), requests=4, failures=["CUDA error"])
    [only] = checks_of([outcome], reference, None)
    assert (only.verdict, only.measured, only.cause) == (
        Verdict.FAULT,
        "1 of 4 requests failed",
        "The server said: CUDA error.",
    )


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_noisy_healthy_fleet_passes_and_a_wrong_one_does_not(output):
    assert verdicts(output, "normal", fleets=4, replicas=5)["fault"] == 0
    assert verdicts(output, "normal", fleets=2, replicas=2, error=2)["fault"] == 4
