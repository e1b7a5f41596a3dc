"""The moments at which a cron expression starts, in Unix time.

Where clocks change, it does as cron does. A set time that is skipped starts when the clocks jump, and one that is
repeated starts the first time. An expression whose minute or hour begins with `*` starts whenever the clock shows it.
"""

import math
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim

_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 - a clock's face has no zone
# No change of the clocks has been larger.
_DAY_S = 86_400


def next_start_s(cron: str, zone: ZoneInfo, after_s: float) -> float:
    found_s = math.inf
    # CronSim gets local times without a zone, because with one it is wrong during a repeated hour.
    for shown in CronSim(cron, min(_faces(zone, after_s))):
        moments_s = _moments_s(cron, zone, shown)
        found_s = min([found_s, *(at_s for at_s in moments_s if at_s > after_s)])
        if moments_s and moments_s[0] > after_s:
            break
    return found_s


def last_start_s(cron: str, zone: ZoneInfo, by_s: float) -> float:
    found_s = -math.inf
    for shown in CronSim(cron, max(_faces(zone, by_s)) + timedelta(seconds=1), reverse=True):
        moments_s = _moments_s(cron, zone, shown)
        found_s = max([found_s, *(at_s for at_s in moments_s if at_s <= by_s)])
        if moments_s and moments_s[-1] <= by_s:
            break
    return found_s


def format_local(zone: ZoneInfo, at_s: float) -> str:
    return f"{datetime.fromtimestamp(at_s, zone):%a %H:%M}"


def _faces(zone: ZoneInfo, at_s: float) -> list[datetime]:
    """What the clock would show at that moment, under each offset that is in force around it."""
    offsets = (datetime.fromtimestamp(at_s + days * _DAY_S, zone).utcoffset() for days in (-1, 0, 1))
    return [_EPOCH + timedelta(seconds=math.floor(at_s)) + (offset or timedelta()) for offset in offsets]


def _moments_s(cron: str, zone: ZoneInfo, shown: datetime) -> tuple[float, ...]:
    first_s, second_s = (shown.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    if first_s == second_s:
        return (first_s,)
    is_repeated = first_s < second_s
    if any(field.startswith("*") for field in cron.split()[:2]):
        return (first_s, second_s) if is_repeated else ()
    if is_repeated:
        return (first_s,)
    # The jump lies between the two readings of a skipped time.
    minutes_s = range(round(second_s), round(first_s) + 60, 60)
    return (next(at_s for at_s in minutes_s if datetime.fromtimestamp(at_s, zone).replace(tzinfo=None) > shown),)
