"""The words, tables and JSON that every kind of plan shares."""

import math
from dataclasses import replace
from typing import Any

from warmline.api.duration import format_duration
from warmline.tools.plan.steady import Outcome, Slo
from warmline.tools.replay.cost import HOURS_A_MONTH, cost_of_fixed
from warmline.tools.report.answer import Answer
from warmline.wording import format_count, format_number, format_share

_OUTCOME_KEYS = ("utilisation", "attainment", "attainment_error", "latency_s", "mean_latency_s", "mean_batch")


def as_json(value: Any) -> Any:
    """Plans put their results into an answer's figures as they are. What is infinite or unknown becomes null."""
    if isinstance(value, Outcome):
        value = {"replicas": round(value.replicas)} | {key: getattr(value, key) for key in _OUTCOME_KEYS}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def fleet_holds(count: float, noun: str, what: str, kind: str = "") -> str:
    """A plan's headline."""
    return f"{format_count(count, noun)}{f' of {kind}' * bool(kind)} hold{'s' * (count == 1)} {what}."


def with_fixed_cost(answer: Answer, gpus: float, price: float | None, subject: str = "It") -> Answer:
    hours = gpus * HOURS_A_MONTH
    figures = {"gpus": gpus, "gpu_hours_per_month": hours, "cost_per_month": None if price is None else hours * price}
    return replace(answer, cost=cost_of_fixed(gpus, price, subject), figures={**answer.figures, **figures})


def time_text(seconds: float) -> str:
    """With digits enough that the working can be checked: 3.125ms."""
    return f"{seconds * 1000:.6g}ms" if seconds < 1 else f"{seconds:.6g}s"


def rounded_up(seconds: float, digits: int = 5) -> float:
    """So that an SLO copied from it is not just short."""
    unit_s = 10.0 ** (math.floor(math.log10(seconds)) - digits + 1)
    return math.ceil(seconds / unit_s - 1e-4) * unit_s


def least_text(least_s: float) -> str:
    return f"The least that can be met is {time_text(rounded_up(least_s))}."


def latency_cell(seconds: float | None) -> str:
    return format_duration(seconds) if seconds is not None and math.isfinite(seconds) else "-"


def rate_text(requests_per_s: float) -> str:
    return f"{format_number(requests_per_s, 4)} req/s"


def slo_text(slo: Slo) -> str:
    return f"{time_text(slo.latency_s)} at p{slo.percentile:g}"


def outcome_cells(outcome: Outcome) -> dict[str, str]:
    """By their headers."""
    return {
        "Replicas": f"{outcome.replicas:,.0f}",
        "Load": f"{outcome.utilisation:,.0%}" if outcome.utilisation >= 0.01 else "<1%",
        "In SLO": format_share(outcome.attainment, 2 if outcome.slo.percentile <= 99 else 3),
        f"p{outcome.slo.percentile:g}": latency_cell(outcome.latency_s),
        "Mean": latency_cell(outcome.mean_latency_s),
        "Batch": f"{outcome.mean_batch:.1f}" if outcome.mean_batch else "-",
    }
