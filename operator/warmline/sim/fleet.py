"""A simulated fleet of Triton pods."""

import math

import numpy as np

from warmline.sim import kernel, layout
from warmline.sim.pods import LONGEST_STEP_S, BaseFleet, kept_scrapes, time_at_share_s
from warmline.sim.server import ClusterModel, ServerModel
from warmline.sim.trace import RateTrace, Trace


class Fleet(BaseFleet):
    _POD_ARRAYS = ("states", "_running", "_queues", "scrapes", "summaries")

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
        self.server = server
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
        self.scrapes = np.zeros((0, kept_scrapes(cluster), layout.SCRAPE_COLUMNS))
        self.summaries = np.zeros((0, layout.SUMMARY_PARTS, layout.LATENCY_BINS * server.summaries), np.int32)
        self.latencies = np.zeros(layout.LATENCY_BINS, np.int64)
        # The mean count of requests inside the pods during the last step.
        self.concurrency = 0.0
        self._bin_middles_s = layout.latency_bin_middles_s(slo_s)
        super().__init__(trace, cluster, replicas=replicas, seed=seed, scored_from_s=scored_from_s, gpus=server.gpus)

    def advance(self, end_s: float) -> None:
        start_s, requests_s = self.now_s, 0.0
        while self.now_s < end_s:
            requests_s += self._step(min(end_s, self.now_s + LONGEST_STEP_S))
        self.concurrency = requests_s / (end_s - start_s)

    def scored(self) -> tuple[int, ...]:
        return int(self.totals["scored"]), int(self.totals["scored_misses"])

    def take_times_s(self, share: float) -> tuple[float, ...]:
        latency_s = time_at_share_s(self.latencies, self._bin_middles_s, share)
        self.latencies[:] = 0
        return (latency_s,)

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
        self._end_step(end_s)
        return requests_s

    @property
    def _requests_inside(self) -> int:
        return int(self.totals["admitted"] - self.totals["left"])

    def _start_pod(self, slot: int, ready_s: float, first_scrape_s: float) -> None:
        self.states[slot], self._running[slot], self.summaries[slot] = 0, 0, 0
        state = self.states[slot]
        state["ready_s"], state["dispatch_s"] = ready_s, math.inf
        state["scrape_s"] = state["next_event_s"] = first_scrape_s

    def _is_serving(self, slot: int) -> bool:
        state = self.states[slot]
        return bool(state["tail"] > state["head"] or state["in_flight"])
