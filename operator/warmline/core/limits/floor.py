"""The fewest replicas that a policy keeps at one moment: its warm minimum, a schedule's, or a count set by hand."""

import math
from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

from warmline.api.cron import format_local, last_start_s, next_start_s
from warmline.api.reasons import Reason
from warmline.api.schedule import Schedule
from warmline.api.spec import Spec
from warmline.core.observation import ManualFloor
from warmline.core.timing import Timing
from warmline.wording import format_count

# Dates can be worked out from 1970 to about the year 8000.
_LATEST_S = 2e11


@dataclass(frozen=True, slots=True)
class Calendar:
    """What the schedules ask for at present, so that no date is worked out until that changes."""

    schedules: tuple[Schedule, ...]
    replicas: int
    note: str
    # It holds from `read_at_s` to `ends_s`, unless the next start comes within a lead time before that.
    read_at_s: float
    ends_s: float
    next_start_s: float
    # Schedules that start by this time are already in effect, and stay so if the lead time shrinks.
    ordered_until_s: float


@dataclass(frozen=True, slots=True)
class Floor:
    replicas: int
    calendar: Calendar | None = None
    manual: ManualFloor | None = None

    def raised_to(self, manual: ManualFloor | None, max_replicas: int) -> "Floor":
        if manual is None or min(manual.replicas, max_replicas) <= self.replicas:
            return self
        return Floor(min(manual.replicas, max_replicas), self.calendar, manual)

    @property
    def reason(self) -> Reason:
        if self.manual:
            return Reason.MANUAL_SCALE
        return Reason.SCHEDULE if self.calendar and self.calendar.replicas == self.replicas > 0 else Reason.WARM_MINIMUM

    @property
    def note(self) -> str:
        if self.manual:
            return self.manual.note
        if self.calendar and self.reason is Reason.SCHEDULE:
            return self.calendar.note
        return f"minWarmReplicas is {self.replicas}, so no fewer replicas may run"


def find_floor(policy: Spec, timing: Timing, now_s: float, last: Floor | None = None) -> Floor:
    if not policy.schedules or not 0 <= now_s < _LATEST_S:
        return Floor(policy.min_warm_replicas)
    calendar, until_s = last.calendar if last else None, min(_LATEST_S, now_s + timing.lead_s)
    if calendar is None or now_s < calendar.read_at_s:
        calendar = _read_calendar(policy.schedules, until_s, now_s)
    elif now_s >= calendar.ends_s or until_s >= calendar.next_start_s or calendar.schedules != policy.schedules:
        calendar = _read_calendar(policy.schedules, max(until_s, calendar.ordered_until_s), now_s)
    return Floor(max(policy.min_warm_replicas, calendar.replicas), calendar)


def _read_calendar(schedules: tuple[Schedule, ...], until_s: float, now_s: float) -> Calendar:
    next_s = min(next_start_s(each.cron, ZoneInfo(each.time_zone), until_s) for each in schedules)
    calendar = Calendar(schedules, 0, "", now_s, math.inf, next_s, until_s)
    for each in schedules:
        zone = ZoneInfo(each.time_zone)
        start_s = last_start_s(each.cron, zone, until_s)
        end_s = start_s + each.duration_s
        if end_s > now_s and (each.min_warm_replicas, end_s) > (calendar.replicas, calendar.ends_s):
            start, end = format_local(zone, start_s), format_local(zone, end_s)
            replicas = each.min_warm_replicas
            least = format_count(replicas, "replica")
            note = f'the schedule "{each.cron}" keeps at least {least} Ready from {start} to {end}, {zone.key} time'
            calendar = replace(calendar, replicas=replicas, note=note, ends_s=end_s)
    return calendar
