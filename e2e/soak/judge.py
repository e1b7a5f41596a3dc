"""From a record to a verdict. docs/reference/results.md states these rules in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from e2e.soak import memory, plan
from e2e.soak.leadership import leader_at, takeover_s, tick_gaps
from e2e.soak.plan import Kind
from e2e.soak.record import Fault, Record, Scaling, Write
from e2e.testbed.load import Request

PROMETHEUS_FAULTS = (Kind.PROMETHEUS_STOPPED, Kind.PROMETHEUS_EMPTIED)
LEADER_FAULTS = (Kind.LEADER_KILLED, Kind.LEADER_FROZEN)
# What must have been seen afresh before data can be trusted again.
_WINDOW_S = 4 * plan.SCRAPE_INTERVAL_S
# Clients go on sending to a killed pod until the kubelet has reported it.
_KILL_NOTICED_S = 15
_LONGEST_WAIT_FOR_A_PEAK_S = 120
_LONGEST_FINAL_SILENCE_S = 5 * plan.TICK_S


class Cause(Enum):
    SCALE_DOWN = auto()
    KILLED_POD = auto()
    RELEASE = auto()
    OTHER = auto()


@dataclass(frozen=True)
class Verdict:
    scale_downs: list[Scaling]
    wrong_scale_downs: dict[Scaling, str]
    harms: list[str]
    """What the operator got wrong during a Job or after a release."""
    stale_writes: list[Write]
    lost: dict[Cause, list[Request]]
    drained_requests: int
    """Those that a pod still had to finish when it was told to go."""
    growths: list[memory.Growth]
    blind_spots: list[str]
    """Why this run could have missed a fault of the operator."""

    @property
    def failures(self) -> list[str]:
        return [
            *(
                f"Wrong scale-down {step.before} -> {step.after} at {step.time_s:.1f} s: {why}"
                for step, why in self.wrong_scale_downs.items()
            ),
            *self.harms,
            *(
                f"{write.pod} wrote to {write.resource} at {write.time_s:.1f} s without holding the Lease"
                for write in self.stale_writes
            ),
            *(
                f"A request to {request.pod} at {request.due_s:.1f} s was lost to a scale-down"
                for request in self.lost[Cause.SCALE_DOWN]
            ),
            *(f"Memory grew by {growth.mib:.1f} MiB" for growth in self.growths if growth.mib > memory.FLAT_MIB),
            *(f"The run proves too little: {why}" for why in self.blind_spots),
        ]


def judge(record: Record) -> Verdict:
    scale_downs = [step for step in record.own_scalings if step.after < step.before]
    failed = [request for request in record.requests if not request.succeeded]
    drained = sum(_outlasts_deletion(record, request) for request in record.requests)
    growths = memory.growths(record)
    return Verdict(
        scale_downs=scale_downs,
        wrong_scale_downs={step: why for step in scale_downs if (why := _why_wrong(record, step))},
        harms=[f"{each.kind} at {each.begun_s:.0f} s: {why}" for each in record.faults if (why := _harm(record, each))],
        stale_writes=[write for write in record.writes if leader_at(record, write.time_s) != write.pod],
        lost={cause: [request for request in failed if _cause(record, request) is cause] for cause in Cause},
        drained_requests=drained,
        growths=growths,
        blind_spots=[*_gaps_in_the_run(record), *_gaps_in_the_evidence(record, scale_downs, drained, growths)],
    )


def replicas_at(record: Record, time_s: float) -> int:
    earlier = [step.after for step in record.scalings if step.time_s <= time_s]
    return earlier[-1] if earlier else next((step.before for step in record.scalings), 0)


def _why_wrong(record: Record, step: Scaling) -> str | None:
    if leader_at(record, step.time_s) != step.writer:
        return f"{step.writer} did not hold the Lease"
    for fault in record.faults:
        # A tick that read Prometheus just before it went may still be writing.
        is_in_doubt = fault.in_force_s + plan.TICK_S <= step.time_s <= fault.ended_s + _WINDOW_S
        if fault.kind in PROMETHEUS_FAULTS and is_in_doubt:
            return f"the data was doubtful ({fault.kind})"
        if fault.kind is Kind.PERSON and fault.in_force_s <= step.time_s <= fault.ended_s:
            return "a person had raised the count"
    rate = record.plan.lowest_rate(step.time_s - 2 * _WINDOW_S, step.time_s)
    if step.after * plan.POD_LIMIT_PER_S < rate:
        return f"so few pods cannot serve the {rate:.0f} requests a second that were being sent"
    return None


def _harm(record: Record, fault: Fault) -> str:
    if fault.kind is not Kind.RELEASE:
        return fault.harm
    # The next peak needs more replicas than the manifest has.
    until_s = fault.ended_s + _LONGEST_WAIT_FOR_A_PEAK_S
    later = [step for step in record.own_scalings if fault.in_force_s < step.time_s < until_s]
    has_risen = any(step.after > step.before for step in later)
    return "" if has_risen or until_s > record.plan.duration_s else "no scale-up followed it"


def _outlasts_deletion(record: Record, request: Request) -> bool:
    deleted_s = record.pod_deleted_s.get(request.pod)
    return deleted_s is not None and deleted_s <= request.due_s + request.latency_s


def _cause(record: Record, request: Request) -> Cause:
    for fault in record.faults:
        overlaps = fault.begun_s - request.latency_s <= request.due_s <= fault.ended_s + _KILL_NOTICED_S
        if fault.kind is Kind.POD_KILLED and fault.pod == request.pod and overlaps:
            return Cause.KILLED_POD
        if fault.kind is Kind.RELEASE and overlaps:
            return Cause.RELEASE
    # Apart from a release, nothing but a scale-down deletes a pod.
    return Cause.SCALE_DOWN if _outlasts_deletion(record, request) else Cause.OTHER


def why_no_effect(record: Record, fault: Fault) -> str:
    if not fault.failure and fault.kind in LEADER_FAULTS and takeover_s(record, fault) is None:
        return "the Lease did not pass on"
    return fault.failure


def _gaps_in_the_run(record: Record) -> Iterator[str]:
    yield from record.errors
    if len(record.faults) < len(record.plan.faults):
        yield f"only {len(record.faults)} of {len(record.plan.faults)} faults were set off"
    for fault in record.faults:
        if why := why_no_effect(record, fault):
            yield f"{fault.kind} at {fault.begun_s:.0f} s: {why}"
    outages = [fault for fault in record.faults if fault.kind in PROMETHEUS_FAULTS]
    if not any(replicas_at(record, fault.in_force_s) > 1 for fault in outages):
        yield "there was no replica to lose while Prometheus was away"
    if record.ended_s - tick_gaps(record)[-1][0] > _LONGEST_FINAL_SILENCE_S:
        yield "no leader was ticking at the end"
    if max((request.due_s for request in record.requests), default=0) < record.plan.duration_s - _WINDOW_S:
        yield "the load ended early"


def _gaps_in_the_evidence(
    record: Record, scale_downs: list[Scaling], drained_requests: int, growths: list[memory.Growth]
) -> Iterator[str]:
    if not scale_downs:
        yield "there was no scale-down"
    elif not drained_requests:
        yield "no pod had a request in flight when it was told to go"
    if record.changes_by_generation != len(record.scalings):
        yield f"the audit log has {len(record.scalings)} of the target's {record.changes_by_generation} changes"
    least_life_s = memory.LEAST_LIFE_SHARE * record.plan.duration_s
    if not any(growth.is_leader and growth.life_s >= least_life_s for growth in growths):
        yield f"the last leader lived for less than {least_life_s:.0f} s, too short to judge its memory"
