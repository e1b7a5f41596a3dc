"""What GPU time costs, in words and as JSON. A price is of one GPU for an hour, in the user's currency."""

from warmline.api.duration import format_duration
from warmline.wording import format_count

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


def cost_over_trace(gpu_hours: float, duration_s: float, price: float | None) -> str:
    # Rounded first, so that the sentence adds up as printed.
    gpu_hours = round(gpu_hours, 2)
    used, length = f"{gpu_hours:,.2f} GPU-hours", format_duration(duration_s)
    if price is None:
        return f"It uses {used} in {length}. {_NO_PRICE}"
    monthly = gpu_hours * price * HOURS_A_MONTH * 3600 / duration_s
    return (
        f"It costs {money(gpu_hours * price)} in {length} ({used} at {price:,.10g} each), "
        f"or {money(monthly)} for a month of such traffic."
    )


def cost_of_fixed(gpus: float, price: float | None, subject: str = "It", with_hint: bool = True) -> str:
    working = f"{format_count(gpus, 'GPU')} x {HOURS_A_MONTH} hours"
    if price is None:
        return (
            f"{subject} uses {gpus * HOURS_A_MONTH:,.10g} GPU-hours a month ({working})." + f" {_NO_PRICE}" * with_hint
        )
    return f"{subject} costs {money(gpus * HOURS_A_MONTH * price)} a month ({working} x {price:,.10g} a GPU-hour)."
