"""A simulated fleet of Triton pods."""

import math
from typing import Any, NamedTuple

import numpy as np

from warmline.sim import kernel, layout
from warmline.sim.pods import LONGEST_STEP_S, BaseFleet, kept_scrapes, time_at_share_s
from warmline.sim.server import ClusterModel, ServerModel
from warmline.sim.trace import Floats, RateTrace, RequestTrace, Trace

_DROPS = {"never": layout.DROPS_NEVER, "late": layout.DROPS_LATE, "early": layout.DROPS_EARLY}
# Up to this many places in all, each queue has room for every arrival of a step, which saves counting them.
_MOST_SPARE_PLACES = 2**23


class Fleet(BaseFleet):
    _POD_ARRAYS = ("states", "_running", "_queues", "scrapes", "summaries", "_running_bins")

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
        self._sizes = np.zeros(server.max_batch + 1, layout.BATCH_SIZE)
        self._sizes["preferred"] = sizes = np.arange(server.max_batch + 1)
        self._sizes["took_s"][1:] = (
            server.batch_times_s[: server.max_batch] or server.alpha_s * sizes[1:] + server.beta_s
        )
        for size in preferred:
            self._sizes["preferred"][size:] = size
        self._stretches, self._ends_s = np.empty(0), np.empty(0)
        self._shared = np.zeros(1, layout.FLEET)
        self.totals = self._shared[0]
        for name, value in {
            "concurrent_slowdown": server.concurrent_slowdown,
            "drops": _DROPS[server.drops],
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
        columns = layout.FIRST_QUANTILE + len(layout.SUMMARY_QUANTILES) * server.summaries
        self.scrapes = np.zeros((0, kept_scrapes(cluster), columns))
        self._running_bins = np.zeros((0, server.instances, server.max_batch * server.summaries), np.int16)
        self.summaries = np.zeros((0, layout.SUMMARY_PARTS, layout.LATENCY_BINS * server.summaries), np.int32)
        self.latencies = np.zeros(layout.LATENCY_BINS, np.int64)
        # The mean count of requests inside the pods during the last step.
        self.concurrency = 0.0
        self.bin_middles_s = layout.latency_bin_middles_s(slo_s)
        super().__init__(trace, cluster, replicas=replicas, seed=seed, scored_from_s=scored_from_s, gpus=server.gpus)

    def advance(self, end_s: float) -> None:
        start_s, requests_s = self.now_s, 0.0
        while self.now_s < end_s:
            requests_s += self._step(min(end_s, self.now_s + LONGEST_STEP_S))
        self.concurrency = requests_s / (end_s - start_s)

    def scored(self) -> tuple[int, ...]:
        return int(self.totals["scored"]), int(self.totals["scored_misses"])

    def take_times_s(self, share: float) -> tuple[float, ...]:
        latency_s = time_at_share_s(self.latencies, self.bin_middles_s, share)
        self.latencies[:] = 0
        return (latency_s,)

    def _step(self, end_s: float) -> float:
        """Returns the time that requests spent inside the pods, added up."""
        arrivals_s = self._draw(self.now_s, end_s)
        burst = self._trace.burst if isinstance(self._trace, RateTrace) else 1
        totals = self.totals
        routes = self._route_random.random(self._routed(arrivals_s))
        self._make_room(arrivals_s, routes, burst)
        totals["step_start_s"] = self.now_s
        totals["admitted_times_s"] = totals["left_times_s"] = totals["longest_queue"] = 0
        if self.server.service_spread:
            self._draw_stretches(self._requests_inside + burst * len(arrivals_s))
        kernel.advance(arrivals_s, routes, burst, float(end_s), self._order, len(self.pods), self._shared, self._arrays)
        inside = totals["admitted"] - totals["left"]
        requests_s = float(inside * (end_s - self.now_s) + totals["left_times_s"] - totals["admitted_times_s"])
        self._end_step(end_s)
        return requests_s

    @property
    def _arrays(self) -> tuple[Any, ...]:
        """In the order of `layout.Arrays`."""
        return (
            *(self.states, self._running, self._queues, self.scrapes, self.summaries, self._running_bins),
            *(self.latencies, self._sizes, self._stretches, self._ends_s),
        )

    def _routed(self, arrivals_s: Floats) -> int:
        """How many of these find a Ready pod."""
        first_ready_s = self._ready_times_s[0] if self.pods else math.inf
        return len(arrivals_s) - (0 if first_ready_s <= self.now_s else int(arrivals_s.searchsorted(first_ready_s)))

    def _make_room(self, arrivals_s: Floats, routes: Floats, burst: int) -> None:
        """The kernel does not check that a queue has room."""
        (slots, places), waiting = self._queues.shape, int(self.totals["longest_queue"])
        room = waiting + burst * len(routes)
        if room > places and room * slots > _MOST_SPARE_PLACES:
            ready = self._ready_times_s.searchsorted(arrivals_s[len(arrivals_s) - len(routes) :], side="right")
            room = waiting + burst * int(np.bincount((routes * ready).astype(np.int64)).max(initial=0))
        if room > places:
            wider = np.empty((slots, 2 * room))
            wider[:, :waiting] = self._queues[:, :waiting]
            self._queues = wider

    def _draw_stretches(self, most_batches: int) -> None:
        """Lognormal, with a mean of 1. Those not yet used are kept, so the length of a step changes nothing."""
        unused, sigma = self._stretches[self.totals["stretches_used"] :], self.server.service_sigma
        if len(unused) < most_batches:
            drawn = self._size_random.lognormal(-(sigma**2) / 2, sigma, most_batches)
            self._stretches, self.totals["stretches_used"] = np.concatenate((unused, drawn)), 0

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


class Served(NamedTuple):
    # When each request was answered. Infinite for one that was refused, timed out or dropped.
    ends_s: Floats
    mean_batch: float


def serve_on_one_replica(server: ServerModel, arrivals_s: Floats, *, deadline_s: float, seed: int) -> Served:
    """Plays sorted arrivals to their end in one step, with no scrapes. A server that drops does so by `deadline_s`."""
    end_s = 1e100
    unwatched = ClusterModel(cold_start_s=0.0, scrape_interval_s=2 * end_s, scrapes_in_step=True)
    fleet = Fleet(RequestTrace(arrivals_s), server, unwatched, slo_s=deadline_s, replicas=1, seed=seed)
    fleet._ends_s, fleet._queues = np.zeros(len(arrivals_s)), np.empty((1, len(arrivals_s)))
    fleet._step(end_s)
    return Served(fleet._ends_s, float(fleet.totals["completed"] / max(1, fleet.totals["batches"])))
