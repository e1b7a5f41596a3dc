"""Numbers and times, as every command, status and page writes them. Durations are in `api.duration`."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import overload


@overload
def significant(value: float, digits: int = 4) -> float: ...
@overload
def significant(value: None, digits: int = 4) -> None: ...
def significant(value: float | None, digits: int = 4) -> float | None:
    return None if value is None else float(f"{value:.{digits}g}")


def format_number(value: float, digits: int = 3) -> str:
    """To so many significant digits, but every one before the point."""
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def format_count(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'s' * (count != 1)}"


def listed(items: Iterable[str], most: int = 12) -> str:
    whole = list(items)
    return ", ".join(whole[:most]) + (f" and {len(whole) - most} more" if len(whole) > most else "")


def format_rate(requests_per_s: float, digits: int = 3) -> str:
    return f"{format_number(requests_per_s, digits)} req/s"


def format_share(share: float, decimals: int = 2) -> str:
    """Rounded down, so that a miss never reads as the target."""
    return f"{math.floor(round(share * 10 ** (decimals + 2), 6)) / 10**decimals:.{decimals}f}%"


def format_time(at_s: float) -> str:
    """As Kubernetes writes it."""
    return datetime.fromtimestamp(at_s, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def age_s(time: str | None, now_s: float) -> float | None:
    """How long ago a time in a status was. None if it is missing, or is not a time."""
    try:
        then = datetime.fromisoformat(time or "")
    except ValueError:
        return None
    return now_s - then.replace(tzinfo=then.tzinfo or UTC).timestamp()


def format_minute(at_s: float) -> str:
    """For a sentence, which must say that it is UTC."""
    return datetime.fromtimestamp(at_s, UTC).strftime("%Y-%m-%d %H:%M")


def time_unit(duration_s: float) -> tuple[str, int]:
    """For the axis of so long a trace: its name, and its seconds."""
    units = (("Days", 86400), ("Hours", 3600), ("Minutes", 60))
    return next((unit for unit in units if duration_s >= 3 * unit[1]), ("Seconds", 1))


def printable(text: str) -> str:
    """One line. Names come from files and servers, and must neither command the terminal nor forge a line of ours."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def printable_block(text: str) -> str:
    """Keeps line breaks, so a name inside the text should have been through `printable`."""
    return "\n".join(map(printable, text.split("\n")))
