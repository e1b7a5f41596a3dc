"""Picks the pods' samples that can be used, and reports a signal problem when too few can."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import median
from typing import NamedTuple

from warmline.api.reasons import Reason
from warmline.core.observation import Observation, Pod, PodLoad, SignalProblem
from warmline.core.timing import Timing
from warmline.wording import format_count, listed

# A sample is stale once the next two should have come.
_STALE_AFTER_SAMPLES = 2.5
# Without a pending gauge, arrivals are taken to be at most this multiple of the completions.
_MOST_INFERRED_OVERLOAD = 3.0


@dataclass(frozen=True, slots=True)
class FleetMemory:
    sample_periods_s: tuple[float, ...] = ()
    # By pod UID, so that a sample seen on several ticks is learned from once.
    last_loads: Mapping[str, PodLoad] = field(default_factory=dict)
    ever_ready: frozenset[str] = frozenset()
    last_ready: frozenset[str] = frozenset()
    last_tick_s: float = 0.0
    departures_s: tuple[float, ...] = ()


class Sample(NamedTuple):
    pod: Pod
    load: PodLoad
    is_new: bool
    # The pod was Ready before any sample of the fleet began.
    is_established: bool
    previous: PodLoad | None


@dataclass(frozen=True, slots=True)
class Fleet:
    ready: int
    samples: tuple[Sample, ...]
    sample_s: float
    # When pods came and went while the samples were taken. Both move load between pods.
    joins_s: tuple[float, ...]
    departures_s: tuple[float, ...]
    signal_problem: SignalProblem | None
    ready_uids: frozenset[str] = frozenset()
    # While pods of several templates live side by side: when the last one was created.
    rolled_at_s: float | None = None

    def is_rolling_out(self, timing: Timing, now_s: float) -> bool:
        """Whether templates are mixed and pods are still being replaced. A stable canary is not a rollout."""
        return (
            self.rolled_at_s is not None and abs(now_s - self.rolled_at_s) < timing.signal_hold_s + timing.few_samples_s
        )

    def mean_ready_during(self, load: PodLoad) -> float:
        def share_before(time_s: float) -> float:
            return min(1.0, max(0.0, (time_s - load.start_s) / load.duration_s))

        return self.ready - sum(map(share_before, self.joins_s)) + sum(map(share_before, self.departures_s))


def whole_replicas(replicas: float) -> int:
    """Rounded up, but not for an error in the last digits."""
    return math.ceil(replicas - 1e-9)


def read_fleet(memory: FleetMemory, observation: Observation, now_s: float) -> tuple[Fleet, FleetMemory]:
    ready = [pod for pod in observation.pods if pod.is_ready]
    loads = [(pod, pod.load) for pod in ready if pod.load is not None and pod.load.is_plausible]
    fresh_periods_s = [load.duration_s for pod, load in loads if _is_new(memory, pod, load)]
    periods_s = memory.sample_periods_s
    if fresh_periods_s:
        periods_s = (*periods_s[-4:], median(fresh_periods_s))
    sample_s = max(observation.tick_s, median(periods_s) if periods_s else 0.0)

    stale_s = _STALE_AFTER_SAMPLES * sample_s + observation.tick_s + observation.delay_s
    loads = [
        (pod, load if load.pending is not None else _with_inferred_growth(load, memory.last_loads.get(pod.uid)))
        for pod, load in loads
        if now_s - load.end_s <= stale_s
    ]
    first_start_s = max(min((load.start_s for _, load in loads), default=now_s), now_s - stale_s - sample_s)
    samples = tuple(
        Sample(pod, load, _is_new(memory, pod, load), _ready_by(pod, first_start_s), memory.last_loads.get(pod.uid))
        for pod, load in loads
    )
    # A pod that has gone since the last tick most likely went right after it, on that tick's decision.
    ready_uids = frozenset(pod.uid for pod in ready)
    departures_s = (*memory.departures_s, *[memory.last_tick_s] * len(memory.last_ready - ready_uids))
    departures_s = tuple(at_s for at_s in departures_s if first_start_s - observation.tick_s / 2 <= at_s <= now_s)
    lapsed = sum(pod.uid in memory.ever_ready and not pod.is_ready for pod in observation.pods)
    fleet = Fleet(
        ready=len(ready),
        samples=samples,
        sample_s=sample_s,
        joins_s=tuple(at_s for pod in ready if (at_s := pod.start.ready_s) is not None and at_s > first_start_s),
        departures_s=departures_s,
        signal_problem=observation.signal_problem
        or _find_signal_problem(ready, samples, lapsed, now_s - stale_s - sample_s),
        ready_uids=ready_uids,
        rolled_at_s=_last_roll_s(observation.pods),
    )
    last_loads = {pod.uid: memory.last_loads[pod.uid] for pod in ready if pod.uid in memory.last_loads}
    return fleet, FleetMemory(
        sample_periods_s=periods_s,
        last_loads=last_loads | {sample.pod.uid: sample.load for sample in samples},
        ever_ready=frozenset(pod.uid for pod in observation.pods if pod.is_ready or pod.uid in memory.ever_ready),
        last_ready=ready_uids,
        last_tick_s=now_s,
        departures_s=departures_s,
    )


def _with_inferred_growth(load: PodLoad, previous: PodLoad | None) -> PodLoad:
    """In a backlog, the wait grows by 1 - completions / arrivals each second."""
    if previous is not None and previous.end_s == load.end_s:
        return replace(load, pending_growth=previous.pending_growth)
    if previous is None or previous.end_s > load.end_s or not previous.requests or not load.is_backlogged:
        return load
    slope = (load.mean_queue_s - previous.mean_queue_s) / max(load.end_s - previous.end_s, load.duration_s)
    overload = 1 / max(1 - slope, 1 / _MOST_INFERRED_OVERLOAD)
    return replace(load, pending_growth=(overload - 1) * load.requests)


def _last_roll_s(pods: tuple[Pod, ...]) -> float | None:
    if len({pod.template for pod in pods}) < 2:
        return None
    return max(pod.start.created_s for pod in pods)


def _is_new(memory: FleetMemory, pod: Pod, load: PodLoad) -> bool:
    last = memory.last_loads.get(pod.uid)
    return last is None or load.end_s != last.end_s


def _ready_by(pod: Pod, time_s: float) -> bool:
    return pod.start.ready_s is not None and pod.start.ready_s <= time_s


def _find_signal_problem(
    ready: list[Pod], samples: tuple[Sample, ...], lapsed: int, overdue_before_s: float
) -> SignalProblem | None:
    if not ready:
        return SignalProblem(
            Reason.PODS_NOT_READY,
            "no pod of the target is Ready; if this lasts longer than a start, check the pods' events and logs",
        )
    if lapsed >= len(ready):
        message = f"{lapsed} of {lapsed + len(ready)} pods were Ready and no longer are; check their events and logs"
        return SignalProblem(Reason.PODS_NOT_READY, message)
    reporting = {sample.pod.uid for sample in samples}
    # A pod that has just become Ready needs two scrapes before it has a sample.
    silent = sorted(pod.name for pod in ready if pod.uid not in reporting and _ready_by(pod, overdue_before_s))
    if not samples and silent:
        return SignalProblem(
            Reason.NO_METRICS, "Prometheus has no recent sample from any Ready pod; check that it scrapes them"
        )
    if not samples:
        return SignalProblem(Reason.LEARNING, "waiting for two scrapes of the new pods, to measure the load")
    if silent:
        return SignalProblem(
            Reason.PARTIAL_METRICS,
            f"Prometheus has no recent sample from {len(silent)} of {len(ready)} Ready pods ({listed(silent, 3)}); "
            "check that it scrapes them",
        )
    stalled = sum(sample.load.is_stalled for sample in samples)
    if 2 * stalled >= len(samples):
        return SignalProblem(
            Reason.REQUESTS_STALLED,
            f"on {stalled} of {format_count(len(samples), 'pod')}, requests are queued and none finishes; "
            "check the pods' logs",
        )
    if sum(sample.load.failures - sample.load.requests for sample in samples) > 0:
        return SignalProblem(Reason.REQUESTS_FAILING, "over half of the requests fail; check the pods' logs")
    return None
