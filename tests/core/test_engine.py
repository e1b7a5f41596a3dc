import pytest

from tests.core.builders import Story, counts
from warmline.api.reasons import Reason


def test_activity_that_requests_do_not_explain_vetoes_a_scale_down():
    decisions = Story(4).run(30, 1, activity=0.9)
    assert set(counts(decisions)) == {4}
    assert decisions[-1].reason is Reason.UNEXPLAINED_GPU_ACTIVITY


@pytest.mark.parametrize(
    ("requests_per_s", "fields"),
    [
        (20, {"activity": 1.0}),
        (1, {"activity": None}),
        (1, {"activity": 9e18}),
        (1, {"activity": 0.5, "other_busy_share": 0.3}),
    ],
)
def test_explained_or_unknown_activity_does_not(requests_per_s, fields):
    assert Story(4).run(30, requests_per_s, **fields)[-1].desired_replicas < 4


def test_idle_gpus_never_lower_the_count():
    assert set(counts(Story(4).run(30, 52, activity=0.0))) == {4}


@pytest.mark.parametrize(
    ("activity", "pending", "expected"), [(0.1, 99, True), (0.9, 99, False), (None, 99, False), (0.1, 0, False)]
)
def test_a_queue_on_idle_gpus_names_a_bottleneck_elsewhere(activity, pending, expected):
    assert Story(4).run(1, 48, activity=activity, pending=pending)[0].has_bottleneck_outside_gpu is expected


def test_one_missing_reading_does_not_lift_the_veto_but_a_lasting_absence_does():
    story = Story(8)
    story.run(30, 1, activity=0.9)
    assert story.run(1, 1)[0].reason is Reason.UNEXPLAINED_GPU_ACTIVITY
    assert story.run(6, 1)[-1].desired_replicas < 8
