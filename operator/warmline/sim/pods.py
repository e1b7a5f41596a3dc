"""What every simulated fleet shares: pods that start, are scraped and drain, and what they cost."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from warmline.sim import kernel
from warmline.sim.server import ClusterModel, SpeedChange
from warmline.sim.spares import SpareNodes
from warmline.sim.trace import Floats, RateTrace, Trace

# Enough for the longest window that a contestant reads.
_KEPT_SCRAPES_S = 120.0
# Queues are sized for one step's arrivals.
LONGEST_STEP_S = 30.0
# A fleet that is there from the start was created this long before, so that nothing about it is new.
_INITIAL_AGE_S = 3600.0
# A Deployment's default maxSurge.
_SURGE_SHARE = 0.25


@dataclass(frozen=True, slots=True)
class SimPod:
    number: int
    # Its row in the fleet's arrays, which is reused once it has gone.
    slot: int
    created_s: float
    ready_s: float
    # The count of rollouts before its creation.
    template: int
    node_wait_s: float
    # At its creation, its work takes this many times as long as the server's model says.
    time_factor: float


class BaseFleet(ABC):
    # The names of the arrays that have a row for each slot.
    _POD_ARRAYS: ClassVar[tuple[str, ...]]
    states: Any
    scrapes: Any
    # It counts at least the requests that have `arrived`, and their `misses`.
    totals: Any

    def __init__(
        self,
        trace: Trace,
        cluster: ClusterModel,
        *,
        replicas: int,
        seed: int,
        scored_from_s: float,
        gpus: float = 1,
        changes: Sequence[SpeedChange] = (),
    ) -> None:
        """The arrays must exist by now, with no rows."""
        self.cluster, self.gpus_per_replica, self.now_s = cluster, gpus, 0.0
        self._trace, self._scored_from_s = trace, scored_from_s
        # Separate random streams, so that autoscalers with different fleets still get the same arrivals.
        randoms = np.random.default_rng(seed).spawn(5)
        self._arrival_random, self._route_random, self._pod_random, self._size_random, self._input_random = randoms
        self._arrivals_s = np.empty(1024)
        self._counted = None
        if isinstance(trace, RateTrace) and trace.is_counted:
            self._counted = _counted_arrivals(trace, self._arrival_random)
        self._counted_s = np.empty(0)
        self._changes, self._time_factor = sorted(changes, key=lambda change: change.at_s), 1.0

        # The count that was asked for. There are more pods during a rollout.
        self.replicas = replicas
        self._template = 0
        self.spares: SpareNodes | None = None
        # Oldest first.
        self.pods: list[SimPod] = []
        self._draining: list[tuple[SimPod, float]] = []
        self._free_slots: list[int] = []
        self._created = 0
        self._paid_s = 0.0
        for _ in range(replicas):
            self._add_pod(-_INITIAL_AGE_S - cluster.cold_start_s)
        self._sort()

    @abstractmethod
    def advance(self, end_s: float) -> None: ...

    @abstractmethod
    def scored(self) -> tuple[int, ...]:
        """The scored requests that have ended, and then their misses of each objective."""

    @abstractmethod
    def take_times_s(self, share: float) -> tuple[float, ...]:
        """For each objective, the time that this share of the requests served since the last call were within."""

    @property
    @abstractmethod
    def _requests_inside(self) -> int: ...

    @abstractmethod
    def _start_pod(self, pod: SimPod, first_scrape_s: float) -> None: ...

    @abstractmethod
    def _slow_down(self, ratio: float) -> None:
        """From now on, the work of every pod takes this many times as long as it did."""

    @abstractmethod
    def _is_serving(self, slot: int) -> bool: ...

    @property
    def ready(self) -> int:
        return int(np.searchsorted(self._ready_times_s, self.now_s, side="right"))

    @property
    def ready_slots(self) -> np.typing.NDArray[np.int64]:
        return self._order[: self.ready]

    @property
    def replica_seconds(self) -> float:
        """Over the scored time. A pod is paid for from its creation until it has drained."""
        alive = (*self.pods, *(pod for pod, _ in self._draining))
        return self._paid_s + sum(self._scored_s(pod, self.now_s) for pod in alive)

    def scale_to(self, replicas: int) -> None:
        """The newest pods go first, and finish their queues."""
        if replicas != self.replicas:
            self.replicas = replicas
            self._reconcile()

    def run_exactly(self, counts: Mapping[float, int]) -> None:
        """Sets the number of pods of each time factor, as in a recorded fleet. The newest are removed first."""
        missing, kept = Counter(counts), []
        for pod in self.pods:
            if missing[pod.time_factor] > 0:
                missing[pod.time_factor] -= 1
                kept.append(pod)
            else:
                self._draining.append((pod, self.now_s))
        if len(kept) == len(self.pods) and not missing.total():
            return
        self.pods, self.replicas = kept, sum(counts.values())
        for time_factor in missing.elements():
            self._time_factor = time_factor
            self._add_pod(self.now_s)
        self._sort()

    def finish(self) -> None:
        """Lets the queues empty after the trace's end, so that every request has an outcome."""
        while self._requests_inside:
            self.advance(self.now_s + _KEPT_SCRAPES_S)

    def _end_step(self, end_s: float) -> None:
        self.now_s = end_s
        if self.pods and self.pods[0].template != self._template:
            self._reconcile()
        elif self._draining and self._retire_drained():
            self._sort()

    def _change_speed(self) -> float:
        """Makes the changes that are due. Returns the time of the next."""
        while self._changes and self._changes[0].at_s <= self.now_s:
            change = self._changes.pop(0)
            before, self._time_factor = self._time_factor, change.time_factor
            if change.is_rollout:
                self._template += 1
                self._reconcile()
            else:
                self._slow_down(change.time_factor / before)
        return self._changes[0].at_s if self._changes else math.inf

    def _reconcile(self) -> None:
        """As a Deployment with a maxUnavailable of 0: a pod of an old template stays until a new one is Ready."""
        old = [pod for pod in self.pods if pod.template != self._template]
        new = self.pods[len(old) :]
        kept_old = max(0, self.replicas - sum(pod.ready_s <= self.now_s for pod in new))
        self._draining += [(pod, self.now_s) for pod in (*old[kept_old:], *new[self.replicas :])]
        self.pods = old[:kept_old] + new[: self.replicas]
        surge = min(len(old), kept_old, math.ceil(_SURGE_SHARE * self.replicas))
        while len(self.pods) < self.replicas + surge:
            self._add_pod(self.now_s)
        self._retire_drained()
        self._sort()

    def _draw(self, start_s: float, end_s: float) -> Floats:
        trace = self._trace
        if not isinstance(trace, RateTrace):
            first, last = np.searchsorted(trace.arrivals_s, (start_s, end_s))
            return trace.arrivals_s[first:last]
        if self._counted:
            while not (len(self._counted_s) and self._counted_s[-1] >= end_s):
                self._counted_s = np.append(self._counted_s, next(self._counted, math.inf))
            due_s, self._counted_s = np.split(self._counted_s, [self._counted_s.searchsorted(end_s)])
            return due_s
        while True:
            count = kernel.draw_arrivals(
                self._arrival_random, trace.edges_s, trace.requests_per_s, trace.burst, start_s, end_s, self._arrivals_s
            )
            if count >= 0:
                return self._arrivals_s[:count]
            self._arrivals_s = np.empty(4 * len(self._arrivals_s))

    def _add_pod(self, created_s: float) -> None:
        if not self._free_slots:
            self._add_slots()
        slot, cluster = self._free_slots.pop(), self.cluster
        spread, phase = self._pod_random.random(2).tolist()
        node_wait_s = self.spares.take(created_s) if self.spares else cluster.node_wait_s
        load_s = (cluster.cold_start_s - cluster.node_wait_s) * (1 + cluster.cold_start_spread * (2 * spread - 1))
        ready_s = created_s + node_wait_s + load_s
        # A pod has no series until it is Ready.
        phase_s = 0.0 if cluster.scrapes_in_step else phase * cluster.scrape_interval_s
        scrape_s = max(0.0, ready_s) + (phase_s - max(0.0, ready_s)) % cluster.scrape_interval_s
        self.pods.append(
            SimPod(self._created, slot, created_s, ready_s, self._template, node_wait_s, self._time_factor)
        )
        self._start_pod(self.pods[-1], scrape_s)
        self._created += 1

    def _add_slots(self) -> None:
        have = len(self.states)
        more = max(8, have)
        for name in self._POD_ARRAYS:
            array = getattr(self, name)
            setattr(self, name, np.concatenate((array, np.zeros((more, *array.shape[1:]), array.dtype))))
        self._free_slots = list(range(have + more - 1, have - 1, -1))

    def _sort(self) -> None:
        by_readiness = sorted(self.pods, key=lambda pod: pod.ready_s)
        self._ready_times_s = np.array([pod.ready_s for pod in by_readiness])
        self._order = np.array([pod.slot for pod in (*by_readiness, *(pod for pod, _ in self._draining))], np.int64)

    def _retire_drained(self) -> bool:
        still_draining = []
        for pod, removed_s in self._draining:
            if self._is_serving(pod.slot):
                still_draining.append((pod, removed_s))
            else:
                self._paid_s += self._scored_s(pod, max(removed_s, float(self.states[pod.slot]["last_end_s"])))
                self._free_slots.append(pod.slot)
        any_retired = len(still_draining) < len(self._draining)
        self._draining = still_draining
        return any_retired

    def _scored_s(self, pod: SimPod, until_s: float) -> float:
        return max(0.0, min(until_s, self._trace.duration_s) - max(pod.created_s, self._scored_from_s))


def _counted_arrivals(trace: RateTrace, random: np.random.Generator) -> Iterator[Floats]:
    """Arrival times. Each step of the trace gets the number that its rate gives, at random times within it."""
    counts = np.diff(np.round(trace.requests_before(trace.edges_s) / trace.burst)).astype(int)
    for start_s, end_s, count in zip(trace.edges_s, trace.edges_s[1:], counts, strict=False):
        yield np.sort(random.uniform(start_s, end_s, count))


def kept_scrapes(cluster: ClusterModel) -> int:
    return math.ceil(_KEPT_SCRAPES_S / cluster.scrape_interval_s) + 2


def time_at_share_s(counts: np.typing.NDArray[np.int64], middles_s: Floats, share: float) -> float:
    """NaN if there are no counts."""
    added_up = np.cumsum(counts)
    return float(middles_s[np.searchsorted(added_up, share * added_up[-1])]) if added_up[-1] else math.nan
