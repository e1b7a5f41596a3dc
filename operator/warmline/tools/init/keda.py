"""KEDA's cron trigger as a policy's schedule. KEDA holds its count from each `start` to the next `end`."""

from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from cronsim import CronSim, CronSimError

from warmline.api.duration import format_duration
from warmline.api.schedule import Schedule

# Over a year of daily starts.
_STARTS_COMPARED = 400
_LONG_AGO = datetime(2024, 1, 1, tzinfo=UTC)


def schedule_of(metadata: Mapping[str, Any], most_replicas: int) -> dict[str, str | int] | None:
    """None if no schedule says the same."""
    try:
        start, end = (metadata[name].replace("?", "*") for name in ("start", "end"))
        schedule: dict[str, str | int] = {
            "cron": start,
            "timeZone": metadata["timezone"],
            "duration": format_duration(_length_s(start, end)),
            "minWarmReplicas": min(most_replicas, int(metadata["desiredReplicas"])),
        }
        Schedule.model_validate(schedule)
    except (KeyError, ValueError, CronSimError):
        return None
    return schedule


def _length_s(start: str, end: str) -> float:
    """By the clock's face. Raises ValueError unless every window has the same."""
    starts = list(islice(CronSim(start, _LONG_AGO), _STARTS_COMPARED))
    (length,) = {next(CronSim(end, each), each) - each for each in starts}
    if (starts[-1] - starts[0]).days <= 366 and start.split()[2:] != end.split()[2:]:
        raise ValueError("a later window may differ")
    return length.total_seconds()
