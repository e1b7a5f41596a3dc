"""What GPU time costs, in words and as JSON. A price is of one GPU for an hour, in the user's currency."""

from typing import Any

from warmline.api.duration import format_duration
from warmline.wording import format_count, format_share

# A twelfth of a year, as clouds bill it.
HOURS_A_MONTH = 730
_NO_PRICE = "Give --price, the price of one GPU-hour, to see the cost."


def money(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 1000 else f"{amount:,.2f}"


def cost_figures(gpu_hours: float, duration_s: float, price: float | None) -> dict[str, float | None]:
    monthly_gpu_hours = gpu_hours * HOURS_A_MONTH * 3600 / duration_s
    return {
        "gpu_hours": gpu_hours,
        "cost": None if price is None else gpu_hours * price,
        "gpu_hours_per_month": monthly_gpu_hours,
        "cost_per_month": None if price is None else monthly_gpu_hours * price,
    }


def _cost_columns(gpu_hours: float, price: float | None) -> dict[str, str]:
    """Cells for a table, by their headers. The hours are rounded first, so that the figures add up as printed."""
    hours = f"{gpu_hours:.2f}" if gpu_hours >= 10 else f"{gpu_hours:#.4g}"
    cost = {} if price is None else {"Cost": money(float(hours) * price)}
    return {"GPU-hours": f"{gpu_hours:,.2f}" if gpu_hours >= 10 else hours} | cost


def run_columns(run: Any, price: float | None) -> dict[str, str]:
    """For a replay's result, or a fixed fleet's."""
    shares = {"Attainment": format_share(run.attainment), "Worst hour": format_share(run.worst_hour_attainment)}
    return shares | _cost_columns(run.gpu_hours, price)


def cost_over_trace(gpu_hours: float, duration_s: float, price: float | None) -> str:
    cells, length = _cost_columns(gpu_hours, price), format_duration(duration_s)
    if price is None:
        return f"It uses {cells['GPU-hours']} GPU-hours in {length}. {_NO_PRICE}"
    return (
        f"It costs {cells['Cost']} in {length} ({cells['GPU-hours']} GPU-hours at {price:,.10g} each), "
        f"or {money(gpu_hours * price * HOURS_A_MONTH * 3600 / duration_s)} for a month of such traffic."
    )


def cost_of_fixed(gpus: float, price: float | None, subject: str = "It", with_hint: bool = True) -> str:
    working = f"{format_count(gpus, 'GPU')} x {HOURS_A_MONTH} hours"
    if price is None:
        return (
            f"{subject} uses {gpus * HOURS_A_MONTH:,.10g} GPU-hours a month ({working})." + f" {_NO_PRICE}" * with_hint
        )
    return f"{subject} costs {money(gpus * HOURS_A_MONTH * price)} a month ({working} x {price:,.10g} a GPU-hour)."
