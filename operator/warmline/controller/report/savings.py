"""Counts a policy's GPU-hours, and those of its baseline.

The status holds both totals and both present GPU counts. It is rebuilt whenever a count changes, so the sums are exact,
and a restarted operator continues from them.
"""

from warmline.api.reasons import Reason
from warmline.api.spec import Mode, Spec
from warmline.api.status import SavingsStatus
from warmline.controller.outcome import Decided, Fault, Outcome
from warmline.wording import age_s, format_time

# The baseline's peak is reset this often. Otherwise one busy hour would count as a saving forever.
_PEAK_PERIOD_S = 7 * 86_400
_DIGITS = 6


def count_savings(last: SavingsStatus | None, spec: Spec | str, outcome: Outcome, now_s: float) -> SavingsStatus | None:
    now_s = int(now_s)
    savings = last and advance(last, now_s)
    if isinstance(outcome, Fault) or isinstance(spec, str):
        is_gone = isinstance(outcome, Fault) and outcome.reason is Reason.TARGET_NOT_FOUND
        return _without_effect(savings, 0.0) if savings and is_gone else savings
    decision, now = outcome.decision, format_time(now_s)
    each = decision.gpus_per_replica
    if each is None and (decision.current_replicas or decision.desired_replicas):
        return savings and _without_effect(savings, 0.0)
    each = each or 0.0
    if spec.mode is Mode.PAUSED or decision.reason in (Reason.STANDING_DOWN, Reason.SCALING_DISABLED):
        return savings and _without_effect(savings, each * decision.current_replicas)

    baseline = "WhatRan" if spec.mode is Mode.SHADOW else "FixedAtPeak"
    # Another workload's peak is no baseline for this one.
    workload = f"{spec.scale_target_ref.kind}/{spec.scale_target_ref.name}"
    if savings is None or savings.baseline != baseline or savings.workload != workload:
        savings = SavingsStatus(baseline=baseline, workload=workload, since=now, until=now)
    if spec.mode is Mode.SHADOW:
        gpus = {"gpus": each * decision.desired_replicas, "baseline_gpus": each * decision.current_replicas}
        return _with(savings, gpu_price=outcome.gpu_price, **gpus)
    savings = _with_peak(savings, each * min(decision.ready_replicas, decision.current_replicas), now_s)
    return _with(savings, gpu_price=outcome.gpu_price, gpus=each * _replicas_paid(outcome) + outcome.spare_gpus)


def advance(savings: SavingsStatus, now_s: float) -> SavingsStatus:
    """The totals at a later time, if no count has changed."""
    now_s = int(now_s)
    hours = max(0.0, age_s(savings.until, now_s) or 0.0) / 3600
    return _with(
        savings,
        until=format_time(now_s) if hours else savings.until,
        gpu_hours=savings.gpu_hours + hours * savings.gpus,
        baseline_gpu_hours=savings.baseline_gpu_hours + hours * savings.baseline_gpus,
    )


def _replicas_paid(outcome: Decided) -> int:
    """Replicas count from the scale write. In Publish there is no write, and they count from the next tick."""
    is_written = outcome.scaled and outcome.published is None
    return outcome.decision.desired_replicas if is_written else outcome.decision.current_replicas


def _with_peak(savings: SavingsStatus, ready_gpus: float, now_s: float) -> SavingsStatus:
    """A new peak applies to the whole period so far. Only Ready replicas raise it, so Pending ones are a cost."""
    period_s = age_s(savings.peak_since, now_s)
    if period_s is None or not 0 <= period_s < _PEAK_PERIOD_S:
        return _with(savings, peak_since=format_time(now_s), baseline_gpus=ready_gpus)
    rise = max(0.0, ready_gpus - savings.baseline_gpus)
    hours = savings.baseline_gpu_hours + rise * period_s / 3600
    return _with(savings, baseline_gpus=savings.baseline_gpus + rise, baseline_gpu_hours=hours)


def _without_effect(savings: SavingsStatus, gpus: float) -> SavingsStatus:
    """While Warmline does not set the replicas, both totals grow equally, and nothing is saved."""
    return _with(savings, gpus=gpus, baseline_gpus=gpus, peak_since=None)


def _with(savings: SavingsStatus, **fields: float | str | None) -> SavingsStatus:
    rounded = {name: round(value, _DIGITS) if isinstance(value, float) else value for name, value in fields.items()}
    new = savings.model_copy(update=rounded)
    saved = round(new.baseline_gpu_hours - new.gpu_hours, _DIGITS)
    money = None if new.gpu_price is None else round(saved * new.gpu_price, 2)
    return new.model_copy(update={"saved_gpu_hours": saved, "saved_money": money})
