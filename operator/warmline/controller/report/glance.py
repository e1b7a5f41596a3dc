"""The lines that `kubectl describe` shows first, and the SLO's column in `kubectl get`."""

from warmline.api.reasons import ConditionType
from warmline.api.status import LONGEST_GLANCE, MOST_GLANCES, Condition, SavingsStatus, Status
from warmline.controller.report.conditions import is_warning

BASELINES = {"FixedAtPeak": "a fixed fleet sized for the peak", "WhatRan": "what really ran"}


def with_glance(status: Status) -> Status:
    conditions = {each.type: each for each in status.conditions}
    slo = conditions.get(ConditionType.SLO_MET)
    # Ready repeats another condition.
    others = [each for each in status.conditions if each is not slo and each.type != ConditionType.READY]
    lines = [
        *([f"SLO {_verdict(slo).lower()}: {slo.message}"] if slo else []),
        *([status.last_decision.message] if status.last_decision else []),
        *([describe_savings(status.savings)] if status.savings and status.savings.baseline_gpu_hours else []),
        *(
            f"Warning, {each.reason}: {each.message}"
            for each in others
            if is_warning(each.type, each.status, each.reason)
        ),
    ]
    short = [line if len(line) <= LONGEST_GLANCE else f"{line[: LONGEST_GLANCE - 3]}..." for line in lines]
    state = slo and (f"Missed:{slo.reason}" if slo.status == "False" else _verdict(slo))
    return status.model_copy(update={"at_a_glance": tuple(short[:MOST_GLANCES]), "slo_state": state})


def describe_savings(savings: SavingsStatus) -> str:
    text, saved, digits = compare_gpu_hours("Warmline", savings)
    price = savings.gpu_price
    return text if price is None else f"{text}, worth {abs(saved) * price:,.{digits}f} at {price:g} per GPU-hour"


def compare_gpu_hours(who: str, savings: SavingsStatus) -> tuple[str, float, int]:
    """With the GPU-hours saved, and their decimals. It subtracts rounded figures, so that it adds up as printed."""
    digits = 2 if max(savings.gpu_hours, savings.baseline_gpu_hours) < 100 else 0
    used, baseline = round(savings.gpu_hours, digits), round(savings.baseline_gpu_hours, digits)
    verb = "would have used" if savings.baseline == "WhatRan" else "used"
    text = (
        f"Since {savings.since[:16].replace('T', ' ')} UTC, {who} {verb} {used:,.{digits}f} GPU-hours, against "
        f"{baseline:,.{digits}f} for {BASELINES[savings.baseline]}: "
        f"{abs(baseline - used):,.{digits}f} {'more' if used > baseline else 'fewer'}"
    )
    return text, baseline - used, digits


def _verdict(slo: Condition) -> str:
    return {"True": "Met", "False": "Missed", "Unknown": "Unknown"}[slo.status]
