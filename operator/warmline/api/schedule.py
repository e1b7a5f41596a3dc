"""A minimum that holds at set times."""

import re
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Annotated, Self
from zoneinfo import available_timezones

from cronsim import CronSim, CronSimError
from pydantic import Field, StrictInt, model_validator
from pydantic_core import PydanticCustomError

from warmline.api.duration import Duration
from warmline.api.rules import Between, PolicyModel, Rule

_FIVE_FIELDS = "^ *[0-9*,/-]+ +[0-9*,/-]+( +[0-9A-Za-z*,/#-]+){3} *$"
_ZONE_NAME = "^[A-Za-z][A-Za-z0-9_+-]*(/[A-Za-z0-9_+-]+)*$"


class Schedule(PolicyModel):
    cron: str = Field(min_length=1, max_length=128)
    """When the pods must be Ready, in cron's five fields."""
    time_zone: str = Field(min_length=1, max_length=64)
    """The zone that `cron` is read in, such as `Europe/Berlin` or `UTC`."""
    duration_s: Annotated[Duration, Between("1s", "168h")]
    """How long the minimum holds."""
    min_warm_replicas: StrictInt = Field(ge=1, le=10_000)
    """The minimum replica count during that time."""

    rules = (
        Rule(
            "cron must have five fields: minute, hour, day of month, month and day of week, such as 0 9 * * 1-5",
            cel=f"self.cron.matches('{_FIVE_FIELDS}')",
            holds=lambda schedule: bool(re.fullmatch(_FIVE_FIELDS, schedule.cron)),
        ),
        Rule(
            "timeZone must be an IANA name, such as Europe/Berlin or UTC",
            cel=f"self.timeZone.matches('{_ZONE_NAME}')",
            holds=lambda schedule: bool(re.fullmatch(_ZONE_NAME, schedule.time_zone)),
        ),
    )

    @model_validator(mode="after")
    def _check_what_cel_cannot(self) -> Self:
        if fault := _cron_fault(self.cron) or _zone_fault(self.time_zone):
            raise PydanticCustomError("schedule", "{fault}", {"fault": fault})
        return self


@lru_cache(maxsize=1024)
def _cron_fault(cron: str) -> str | None:
    try:
        first = next(CronSim(cron, datetime(2000, 1, 1, tzinfo=UTC)), None)
    except CronSimError as error:
        field = str(error).removeprefix("Bad ")
        return f"cron has a bad {field}; the fields take 0-59, 0-23, 1-31 (a day that the month has), 1-12 and 0-7"
    return None if first else "cron names a day that never comes; check its day of month, month and day of week"


@cache
def _zones() -> frozenset[str]:
    # That one is the machine's own, so two replicas of the operator might differ on it.
    return frozenset(available_timezones() - {"localtime"})


@lru_cache(maxsize=1024)
def _zone_fault(name: str) -> str | None:
    if name in _zones():
        return None
    near = get_close_matches(name.title(), _zones(), n=1)
    return f"timeZone {name} is unknown; give an IANA name, such as {near[0] if near else 'Europe/Berlin'}"
