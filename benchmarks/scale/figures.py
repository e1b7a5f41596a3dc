"""From a run's record to its figures."""

import math
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass

from benchmarks.scale.plan import PODS, TICK_S
from benchmarks.scale.record import Record, Request

FIVE_MINUTES_S = 300


@dataclass(frozen=True)
class Figures:
    record: Record
    cores: float
    queries_per_tick: float
    # Sorted, one for each surge; infinite where no write answered it.
    reactions_s: list[float]
    # For each policy whose count, reason and conditions stayed the same, its most writes in any five minutes.
    quiet_writes: dict[str, int]
    writes_per_minute: float
    reads_per_minute: float
    policies_never_scaled: int
    # From the operator's start until the first policy, and until the last, had a status.
    first_status_s: float
    last_status_s: float

    def reaction_s(self, share: float) -> float:
        """By nearest rank, so it is always a time that was measured."""
        return self.reactions_s[math.ceil(share * len(self.reactions_s) - 1e-9) - 1] if self.reactions_s else math.inf


def figures(record: Record) -> Figures:
    writes: defaultdict[str, list[Request]] = defaultdict(list)
    for request in sorted(record.requests, key=lambda each: each.at_s):
        if request.is_write and request.policy:
            writes[request.policy].append(request)
    in_window = [each for each in record.requests if record.window_start_s <= each.at_s <= record.window_end_s]
    first_statuses_s = [
        next((each.at_s - record.started_at_s for each in own if each.state), math.inf) for own in writes.values()
    ]
    first_statuses_s += [math.inf] * (record.policies - len(writes))
    # An operator that ticks less often than it should must not get fewer queries a tick for it.
    ticks = min(record.ticks, record.window_s / TICK_S)
    return Figures(
        record=record,
        cores=record.cpu_s / record.window_s,
        queries_per_tick=record.queries / ticks if ticks else math.inf,
        reactions_s=sorted(_reaction_s(writes.get(policy, []), at_s) for policy, at_s in record.surges_at_s.items()),
        quiet_writes={
            policy: _most_in_five_minutes(own, record) for policy, own in writes.items() if _is_quiet(own, record)
        },
        writes_per_minute=sum(each.is_write for each in in_window) / record.window_s * 60,
        reads_per_minute=sum(not each.is_write for each in in_window) / record.window_s * 60,
        policies_never_scaled=record.policies
        - sum(any(each.replicas not in (None, PODS) for each in own) for own in writes.values()),
        first_status_s=min(first_statuses_s),
        last_status_s=max(first_statuses_s),
    )


def _reaction_s(writes: list[Request], surge_at_s: float | None) -> float:
    replicas = PODS
    for write in writes:
        if write.replicas is not None:
            if surge_at_s is not None and write.at_s >= surge_at_s and write.replicas > replicas:
                return write.at_s - surge_at_s
            replicas = write.replicas
    return math.inf


def _is_quiet(writes: list[Request], record: Record) -> bool:
    before = [each for each in writes if each.at_s < record.window_start_s]
    during = [each for each in writes if record.window_start_s <= each.at_s <= record.window_end_s]
    state = next((each.state for each in reversed(before) if each.state), None)
    replicas = next((each.replicas for each in reversed(before) if each.replicas is not None), PODS)
    return state is not None and all(
        each.state in (None, state) and each.replicas in (None, replicas) for each in during
    )


def _most_in_five_minutes(writes: list[Request], record: Record) -> int:
    times_s = [each.at_s for each in writes if record.window_start_s <= each.at_s <= record.window_end_s]
    return max((bisect_left(times_s, at_s + FIVE_MINUTES_S) - first for first, at_s in enumerate(times_s)), default=0)
