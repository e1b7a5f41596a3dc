"""A simulated fleet: pods that start, serve and drain, and what they cost."""

import math
from dataclasses import dataclass

import numpy as np

from warmline.sim import kernel, layout
from warmline.sim.server import ClusterModel, ServerModel
from warmline.sim.trace import Floats, RateTrace, Trace

# Enough for the longest window that a contestant reads.
_KEPT_SCRAPES_S = 120.0
# Queues are sized for one step's arrivals.
_LONGEST_STEP_S = 30.0
# A fleet that is there from the start was created this long before, so that nothing about it is new.
_INITIAL_AGE_S = 3600.0


@dataclass(frozen=True, slots=True)
class SimPod:
    number: int
    # Its row in the fleet's arrays, which is reused once it has gone.
    slot: int
    created_s: float
    ready_s: float


class Fleet:
    def __init__(
        self,
        trace: Trace,
        server: ServerModel,
        cluster: ClusterModel,
        *,
        slo_s: float,
        replicas: int,
        seed: int,
        scored_from_s: float = 0.0,
    ) -> None:
        self.server, self.cluster, self.now_s = server, cluster, 0.0
        self._trace, self._scored_from_s = trace, scored_from_s
        # Apart, so that contestants with different fleets still get the same arrivals.
        self._arrival_random, self._route_random, self._pod_random = np.random.default_rng(seed).spawn(3)
        self._arrivals_s = np.empty(1024)

        preferred = sorted({min(size, server.max_batch) for size in server.preferred_batches} | {server.max_batch})
        self._batch_for = np.arange(server.max_batch + 1)
        for size in preferred:
            self._batch_for[size:] = size
        self._shared = np.zeros(1, layout.FLEET)
        self.totals = self._shared[0]
        for name, value in {
            "alpha_s": server.alpha_s,
            "beta_s": server.beta_s,
            "max_queue_delay_s": server.max_queue_delay_s,
            "timeout_s": server.timeout_s,
            "max_queue_size": server.max_queue_size or 2**62,
            "least_preferred": preferred[0] if server.max_queue_delay_s > 0 else 1,
            "scrape_interval_s": cluster.scrape_interval_s,
            "slo_s": slo_s,
            "bins_per_s": layout.LINEAR_BINS / (2 * slo_s),
            "scored_from_s": scored_from_s,
        }.items():
            self.totals[name] = value

        self.states = np.zeros(0, layout.POD)
        self._running = np.zeros((0, server.instances), layout.RUNNING_BATCH)
        self._queues = np.zeros((0, 1024))
        self.scrapes = np.zeros((0, math.ceil(_KEPT_SCRAPES_S / cluster.scrape_interval_s) + 2, layout.SCRAPE_COLUMNS))
        self.summaries = np.zeros((0, layout.SUMMARY_PARTS, layout.LATENCY_BINS * server.summaries), np.int32)
        self.latencies = np.zeros(layout.LATENCY_BINS, np.int64)

        # Oldest first.
        self.pods: list[SimPod] = []
        self._draining: list[tuple[SimPod, float]] = []
        self._free_slots: list[int] = []
        self._created = 0
        self._paid_s = 0.0
        # The mean count of requests inside the pods during the last step.
        self.concurrency = 0.0
        for _ in range(replicas):
            self._add_pod(-_INITIAL_AGE_S - cluster.cold_start_s)
        self._sort()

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
        if replicas == len(self.pods):
            return
        while len(self.pods) < replicas:
            self._add_pod(self.now_s)
        self._draining += [(pod, self.now_s) for pod in self.pods[replicas:]]
        del self.pods[replicas:]
        self._retire_drained()
        self._sort()

    def advance(self, end_s: float) -> None:
        start_s, requests_s = self.now_s, 0.0
        while self.now_s < end_s:
            requests_s += self._step(min(end_s, self.now_s + _LONGEST_STEP_S))
        self.concurrency = requests_s / (end_s - start_s)

    def _step(self, end_s: float) -> float:
        """Returns the time that requests spent inside the pods, added up."""
        arrivals_s = self._draw(self.now_s, end_s)
        burst = self._trace.burst if isinstance(self._trace, RateTrace) else 1
        totals = self.totals
        # The worst case, in which every arrival goes to the pod with the longest queue.
        room = int(totals["longest_queue"]) + burst * len(arrivals_s)
        if room > self._queues.shape[1]:
            wider = np.empty((len(self._queues), 2 * room))
            wider[:, : totals["longest_queue"]] = self._queues[:, : totals["longest_queue"]]
            self._queues = wider
        totals["step_start_s"] = self.now_s
        totals["admitted_times_s"] = totals["left_times_s"] = totals["longest_queue"] = 0
        kernel.advance(
            self._route_random,
            arrivals_s,
            burst,
            end_s,
            self._order,
            len(self.pods),
            self._shared,
            self.states,
            self._running,
            self._queues,
            self.scrapes,
            self.latencies,
            self.summaries,
            self._batch_for,
        )
        inside = totals["admitted"] - totals["left"]
        requests_s = float(inside * (end_s - self.now_s) + totals["left_times_s"] - totals["admitted_times_s"])
        self.now_s = end_s
        if self._draining and self._retire_drained():
            self._sort()
        return requests_s

    def finish(self) -> None:
        """Lets the queues empty after the trace's end, so that every request has an outcome."""
        while self.totals["admitted"] > self.totals["left"]:
            self.advance(self.now_s + _KEPT_SCRAPES_S)

    def _draw(self, start_s: float, end_s: float) -> Floats:
        trace = self._trace
        if not isinstance(trace, RateTrace):
            first, last = np.searchsorted(trace.arrivals_s, (start_s, end_s))
            return trace.arrivals_s[first:last]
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
        ready_s = created_s + cluster.cold_start_s * (1 + cluster.cold_start_spread * (2 * spread - 1))
        # A pod has no series until it is Ready.
        phase_s = 0.0 if cluster.scrapes_in_step else phase * cluster.scrape_interval_s
        scrape_s = max(0.0, ready_s) + (phase_s - max(0.0, ready_s)) % cluster.scrape_interval_s
        self.states[slot], self._running[slot], self.summaries[slot] = 0, 0, 0
        state = self.states[slot]
        state["ready_s"], state["dispatch_s"] = ready_s, math.inf
        state["scrape_s"] = state["next_event_s"] = scrape_s
        self.pods.append(SimPod(self._created, slot, created_s, ready_s))
        self._created += 1

    def _add_slots(self) -> None:
        have = len(self.states)
        more = max(8, have)
        for name in ("states", "_running", "_queues", "scrapes", "summaries"):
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
            state = self.states[pod.slot]
            if state["tail"] > state["head"] or state["in_flight"]:
                still_draining.append((pod, removed_s))
            else:
                self._paid_s += self._scored_s(pod, max(removed_s, float(state["last_end_s"])))
                self._free_slots.append(pod.slot)
        any_retired = len(still_draining) < len(self._draining)
        self._draining = still_draining
        return any_retired

    def _scored_s(self, pod: SimPod, until_s: float) -> float:
        return max(0.0, min(until_s, self._trace.duration_s) - max(pod.created_s, self._scored_from_s))
