"""The words and JSON that every kind of plan shares."""

import math
from dataclasses import replace

from warmline.api.duration import format_duration
from warmline.tools.plan.steady import Outcome, Slo
from warmline.tools.replay.cost import HOURS_A_MONTH, cost_of_fixed
from warmline.tools.report.answer import Answer
from warmline.wording import format_count, format_number, format_share, significant


def fleet_holds(count: float, noun: str, goal: str, load: str, kind: str = "") -> str:
    """A plan's headline."""
    return f"{format_count(count, noun)}{f' of {kind}' * bool(kind)} hold{'s' * (count == 1)} {goal} {load}."


def with_fixed_cost(answer: Answer, gpus: float, price: float | None, subject: str = "It") -> Answer:
    gpu_hours = gpus * HOURS_A_MONTH
    figures = {
        "gpus": gpus,
        "gpu_hours_per_month": gpu_hours,
        "cost_per_month": None if price is None else gpu_hours * price,
    }
    return replace(answer, cost=cost_of_fixed(gpus, price, subject), figures={**answer.figures, **figures})


def least_text(least_s: float) -> str:
    return f"The least that can be met is {rounded_up_text(least_s)}."


def time_text(seconds: float) -> str:
    """With digits enough that the working can be checked: 3.125ms."""
    return f"{seconds * 1000:.6g}ms" if seconds < 1 else f"{seconds:.6g}s"


def rounded_up_text(seconds: float) -> str:
    """To five digits, so that an SLO copied from it is not just short."""
    unit_s = 10.0 ** (math.floor(math.log10(seconds)) - 4)
    return time_text(math.ceil(seconds / unit_s - 1e-6) * unit_s)


def number_text(number: float) -> str:
    return format_number(number, 4)


def slo_text(slo: Slo) -> str:
    return f"{time_text(slo.latency_s)} at p{slo.percentile:g}"


def attainment_text(outcome: Outcome) -> str:
    return format_share(outcome.attainment, 2 if outcome.slo.percentile <= 99 else 3)


def outcome_header(slo: Slo) -> list[str]:
    return ["Replicas", "Load", "In SLO", f"p{slo.percentile:g}", "Mean", "Batch"]


def outcome_cells(outcome: Outcome) -> list[str]:
    percent = 100 * outcome.utilisation
    return [
        f"{outcome.replicas:,.0f}",
        f"{percent:,.0f}%" if percent >= 1 else "<1%",
        attainment_text(outcome),
        *(format_duration(s) if s < math.inf else "-" for s in (outcome.latency_s, outcome.mean_latency_s)),
        f"{outcome.mean_batch:.1f}" if outcome.mean_batch else "-",
    ]


def outcome_json(outcome: Outcome | None) -> dict[str, float | None] | None:
    if outcome is None:
        return None
    figures = {
        "utilisation": outcome.utilisation,
        "attainment": outcome.attainment,
        "attainment_error": outcome.attainment_error,
        "latency_s": outcome.latency_s,
        "mean_latency_s": outcome.mean_latency_s,
        "mean_batch": outcome.mean_batch,
    }
    return {"replicas": round(outcome.replicas)} | {name: figure(value) for name, value in figures.items()}


def figure(value: float | None) -> float | None:
    """For JSON: without digits that are only noise, and null for what is infinite."""
    return significant(value, 8) if value is not None and math.isfinite(value) else None
