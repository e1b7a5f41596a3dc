"""Who led when, by the API server's account, and how steadily the leaders ticked."""

from bisect import bisect_right
from itertools import pairwise

from e2e.soak.plan import Kind
from e2e.soak.record import Fault, Record, Renewal
from e2e.testbed.release import pod_of_holder


def last_renewal(record: Record, time_s: float) -> Renewal | None:
    index = bisect_right(record.renewals, time_s, key=lambda renewal: renewal.time_s)
    return record.renewals[index - 1] if index else None


def leader_at(record: Record, time_s: float) -> str | None:
    """The pod that the Lease names, unless it has run out."""
    renewal = last_renewal(record, time_s)
    if renewal is None or time_s > renewal.time_s + renewal.duration_s:
        return None
    return pod_of_holder(renewal.holder) or None


def takeover_s(record: Record, fault: Fault) -> float | None:
    """From a kill or a freeze until another process holds the Lease. None if the fault hit no leader, or none came."""
    held = last_renewal(record, fault.begun_s)
    if held is None or pod_of_holder(held.holder) != fault.pod:
        return None
    later = (found for found in record.renewals if found.time_s > fault.begun_s)
    taken_s = next((found.time_s for found in later if found.holder not in ("", held.holder)), None)
    if taken_s is None or (fault.kind is Kind.LEADER_FROZEN and taken_s > fault.ended_s):
        return None
    return taken_s - fault.begun_s


def tick_gaps(record: Record) -> list[tuple[float, float]]:
    """(from, to) between the ticks of whichever pod led. The start and the end count, so no silence is missed."""
    ticks = {(found.last_tick_s, found.pod) for found in record.readings if found.last_tick_s is not None}
    led_s = sorted(time_s for time_s, pod in ticks if 0 < time_s < record.ended_s and leader_at(record, time_s) == pod)
    return list(pairwise([0.0, *led_s, record.ended_s]))


def longest_gap_s(record: Record, apart_from: tuple[Kind, ...] = ()) -> float:
    """Leaves out the gaps that overlap a fault of the given kinds, or the takeover that follows it."""
    spans = [
        (fault.begun_s, max(fault.ended_s, fault.begun_s + (takeover_s(record, fault) or 0)))
        for fault in record.faults
        if fault.kind in apart_from
    ]
    gaps = [gap for gap in tick_gaps(record) if not any(gap[0] <= to_s and from_s <= gap[1] for from_s, to_s in spans)]
    return max((to_s - from_s for from_s, to_s in gaps), default=0.0)
