"""GPU-hours beside a baseline, against sums worked out by hand."""

from dataclasses import replace

import pytest

from tests.controller.reported import Reported
from warmline.api.reasons import Reason
from warmline.api.spec import Mode
from warmline.api.status import Status
from warmline.controller.index import Index
from warmline.controller.outcome import Decided, Fault
from warmline.controller.report.reporter import Reporter

HOUR_TICKS = 240


def hold(reported, hours, replicas, *, desired=None, ready=None, reason=Reason.STEADY, **outcome):
    decision = replace(
        reported.steady,
        current_replicas=replicas,
        ready_replicas=replicas if ready is None else ready,
        desired_replicas=replicas if desired is None else desired,
        gpus_per_replica=2.0,
        reason=reason,
    )
    for _ in range(round(hours * HOUR_TICKS)):
        reported.of(Decided(decision, **outcome))


def totals(reported):
    """A change of the count has the status written."""
    hold(reported, 1 / HOUR_TICKS, 1, ready=0)
    savings = reported.status["savings"]
    return pytest.approx((savings["gpuHours"], savings["baselineGPUHours"], savings["savedGPUHours"]), abs=1e-3)


def test_an_active_policy_is_compared_with_a_fixed_fleet_at_its_peak():
    reported = Reported()
    for hours, replicas in ((2, 1), (1, 5), (1, 2)):
        hold(reported, hours, replicas, gpu_price=2.5)
    assert reported.metric("savings_gpus", baseline="FixedAtPeak", fleet="baseline") == 10
    assert reported.metric("savings_gpu_hours", baseline="FixedAtPeak", fleet="warmline") == pytest.approx(18, abs=0.02)
    hold(reported, 1 / HOUR_TICKS, 1, gpu_price=2.5)
    assert reported.status["savings"]["savedMoney"] == 55
    said = (
        "used 18.00 GPU-hours, against 40.00 for a fixed fleet sized for the peak: "
        "22.00 fewer, worth 55.00 at 2.5 per GPU-hour"
    )
    assert reported.status["atAGlance"][-1].endswith(said)


def test_a_shadow_that_would_run_more_shows_a_cost():
    reported = Reported(mode=Mode.SHADOW)
    hold(reported, 1, 4, desired=3)
    hold(reported, 1, 4, desired=7)
    assert totals(reported) == (20, 16, -4)
    assert "would have used 20.00 GPU-hours, against 16.00 for what really ran: 4.00 more" in str(reported.status)


def test_another_workload_is_not_compared_with_the_first_ones_peak():
    reported = Reported()
    hold(reported, 1, 10)
    spec = reported.policy.spec
    other = spec.model_copy(update={"scale_target_ref": spec.scale_target_ref.model_copy(update={"name": "small"})})
    reported.policy = replace(reported.policy, spec=other)
    hold(reported, 1, 2)
    assert totals(reported) == (4, 4, 0)


def test_replicas_that_never_became_ready_and_spare_nodes_are_costs():
    reported = Reported()
    hold(reported, 1, 10, ready=2)
    hold(reported, 1, 2, spare_gpus=1.5)
    assert totals(reported) == (25.5, 8, -17.5)


def test_nothing_is_saved_while_another_tool_sets_the_count():
    reported = Reported()
    hold(reported, 1, 4)
    hold(reported, 1, 2)
    hold(reported, 3, 1, reason=Reason.STANDING_DOWN)
    hold(reported, 1, 1)
    assert totals(reported) == (20, 24, 4)


def test_a_missing_target_adds_nothing():
    reported = Reported()
    hold(reported, 1, 4)
    for _ in range(HOUR_TICKS):
        reported.of(Fault(Reason.TARGET_NOT_FOUND, "gone"))
    assert totals(reported) == (8, 8, 0)


def test_a_peak_counts_only_for_its_own_week():
    reported = Reported()
    hold(reported, 1, 10)
    hold(reported, 1, 1)
    reported.now_s += 166 * 3600
    hold(reported, 10, 1)
    assert totals(reported) == (2 * (10 + 177), 2 * (1680 + 10), 2 * 9 * 167)


def test_the_next_operator_goes_on_from_the_status():
    reported = Reported()
    hold(reported, 1, 4)
    hold(reported, 1, 2)
    reported.now_s += 3600
    reported.policy = replace(reported.policy, status=Status.model_validate(reported.status))
    reported.reporter = Reporter(reported.policy, reported, Index(lambda: reported.now_s), 15)
    hold(reported, 1, 2)
    assert totals(reported) == (20, 32, 12)
