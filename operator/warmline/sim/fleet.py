"""A simulated fleet of Triton pods."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from warmline.sim import kernel, layout
from warmline.sim.pods import LONGEST_STEP_S, BaseFleet, SimPod, kept_scrapes, time_at_share_s
from warmline.sim.server import Balancer, Clients, ClusterModel, ServerModel, SpeedChange
from warmline.sim.trace import Floats, RateTrace, RequestTrace, Trace

_DROPS = {"never": layout.DROPS_NEVER, "late": layout.DROPS_LATE, "early": layout.DROPS_EARLY}
_BALANCING = {"random": layout.RANDOM, "round-robin": layout.ROUND_ROBIN, "least-requests": layout.LEAST_REQUESTS}
# Up to this many places in all, each queue has room for every arrival of a step, which saves counting them.
_MOST_SPARE_PLACES = 2**23


class Fleet(BaseFleet):
    _POD_ARRAYS = ("states", "_running", "_queues", "_sent", "scrapes", "summaries", "_running_bins")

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
        balancer: Balancer = Balancer(),
        clients: Clients = Clients(),
        changes: Sequence[SpeedChange] = (),
    ) -> None:
        self.server, self._balancer, self._clients = server, balancer, clients
        # Whether the balancer or the clients react to what the pods do.
        self._is_coupled = bool(balancer.method == "least-requests" or balancer.max_in_flight or clients.closed_loop)
        # The times of requests that no pod has yet: those in the gateway's queue, and closed-loop clients' next ones.
        self._sends_s: Floats = np.linspace(0.0, clients.think_s, clients.closed_loop, endpoint=False)
        self.gateway_pending = 0
        preferred = sorted({min(size, server.max_batch) for size in server.preferred_batches} | {server.max_batch})
        self._sizes = np.zeros(server.max_batch + 1, layout.BATCH_SIZE)
        self._sizes["preferred"] = sizes = np.arange(server.max_batch + 1)
        self._sizes["took_s"][1:] = (
            server.batch_times_s[: server.max_batch] or server.alpha_s * sizes[1:] + server.beta_s
        )
        for size in preferred:
            self._sizes["preferred"][size:] = size
        self._stretches, self._inputs, self._ends_s = np.empty(0), np.empty(0), np.empty(0)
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
            "gap_s": server.gap_s,
            "gap_share": server.whole_gap_share,
            "has_queue_policy": server.has_queue_policy,
            "pads_inputs": server.inputs.padded,
            "new_pod_time_factor": server.new_pod_time_factor,
            "balancing": _BALANCING[balancer.method],
            "max_in_flight": balancer.max_in_flight,
            "gateway_timeout_s": min(balancer.queue_timeout_s, clients.timeout_s),
            "client_timeout_s": clients.timeout_s,
            "miss_s": min(slo_s, clients.timeout_s),
            "is_closed_loop": clients.closed_loop > 0,
            "think_s": clients.think_s,
            "last_send_s": trace.duration_s,
            "invalid_per_request": clients.invalid_per_request,
        }.items():
            self.totals[name] = value

        self.states = np.zeros(0, layout.POD)
        self._running = np.zeros((0, server.instances), layout.RUNNING_BATCH)
        self._queues = np.zeros((0, 1024))
        self._sent = np.zeros((0, 1024 if balancer.max_in_flight else 0))
        self.quantiles = np.array(server.summary_quantiles if server.summaries else (), float)
        self.scrapes = np.zeros((0, kept_scrapes(cluster), layout.FIRST_QUANTILE + len(self.quantiles)))
        self._running_bins = np.zeros((0, server.instances, server.max_batch * server.summaries), np.int16)
        self.summaries = np.zeros((0, layout.SUMMARY_PARTS, layout.LATENCY_BINS * server.summaries), np.int32)
        self.latencies = np.zeros(layout.LATENCY_BINS, np.int64)
        # The mean count of requests inside the pods during the last step.
        self.concurrency = 0.0
        self._taken = self.latencies.copy()
        self.bin_middles_s = layout.latency_bin_middles_s(slo_s)
        super().__init__(
            trace, cluster, replicas=replicas, seed=seed, scored_from_s=scored_from_s, gpus=server.gpus, changes=changes
        )

    def advance(self, end_s: float, longest_step_s: float = LONGEST_STEP_S) -> None:
        start_s, requests_s = self.now_s, 0.0
        while self.now_s < end_s:
            requests_s += self._step(min(end_s, self._change_speed(), self.now_s + longest_step_s))
        self.concurrency = requests_s / (end_s - start_s)

    def scored(self) -> tuple[int, ...]:
        return int(self.totals["scored"]), int(self.totals["scored_misses"])

    def take_times_s(self, share: float) -> tuple[float, ...]:
        latency_s = time_at_share_s(self.latencies - self._taken, self.bin_middles_s, share)
        self._taken = self.latencies.copy()
        return (latency_s,)

    def _slow_down(self, ratio: float) -> None:
        self.states["time_factor"] *= ratio

    def _step(self, end_s: float) -> float:
        """Returns the time that requests spent inside the pods, added up."""
        arrivals_s = np.empty(0) if self._clients.closed_loop else self._draw(self.now_s, end_s)
        burst = self._trace.burst if isinstance(self._trace, RateTrace) else 1
        totals = self.totals
        totals["step_start_s"] = self.now_s
        totals["admitted_times_s"] = totals["left_times_s"] = 0
        if self._is_coupled:
            self._play_in_order(arrivals_s.repeat(burst), float(end_s))
        else:
            self._play(arrivals_s, burst, float(end_s))
        inside = totals["admitted"] - totals["left"]
        requests_s = float(inside * (end_s - self.now_s) + totals["left_times_s"] - totals["admitted_times_s"])
        self._end_step(end_s)
        return requests_s

    def _play(self, arrivals_s: Floats, burst: int, end_s: float) -> None:
        routes = self._route_random.random(self._routed(arrivals_s))
        self._make_room(self._most_for_one_pod(arrivals_s, routes, burst))
        self._draw_times(burst * len(arrivals_s))
        kernel.advance(arrivals_s, routes, burst, end_s, self._order, len(self.pods), self._shared, self._arrays)

    def _play_in_order(self, arrivals_s: Floats, end_s: float) -> None:
        clients = self._clients.closed_loop
        ring = np.concatenate((self._sends_s, arrivals_s, np.zeros(clients + 1)))
        count = len(self._sends_s) + len(arrivals_s)
        self._make_room(self._balancer.max_in_flight or count + clients)
        expected = count + math.ceil(clients * (end_s - self.now_s) / (self._clients.think_s + self.server.batch_s(1)))
        self._draw_times(expected)
        routes = self._route_random.random(expected + 1)
        first, last = kernel.advance_in_order(
            ring, count, routes, end_s, self._order, len(self.pods), self._shared, self._arrays
        )
        self._sends_s = ring[np.arange(first, last) % len(ring)]
        pending = int(self._sends_s.searchsorted(end_s, side="right"))
        self.totals["arrived"] += first + pending - self.gateway_pending
        self.gateway_pending = pending

    @property
    def _arrays(self) -> tuple[Any, ...]:
        """In the order of `layout.Arrays`."""
        sent = self._sent if self._balancer.max_in_flight else self._queues
        return (
            *(self.states, self._running, self._queues, sent, self.scrapes, self.summaries, self._running_bins),
            *(self.latencies, self._sizes, self._stretches, self._inputs, self.quantiles, self._ends_s),
        )

    def _routed(self, arrivals_s: Floats) -> int:
        """How many of these find a Ready pod."""
        first_ready_s = self._ready_times_s[0] if self.pods else math.inf
        return len(arrivals_s) - (0 if first_ready_s <= self.now_s else int(arrivals_s.searchsorted(first_ready_s)))

    def _most_for_one_pod(self, arrivals_s: Floats, routes: Floats, burst: int) -> int:
        slots, places = self._queues.shape
        room = int(self.totals["longest_queue"]) + burst * len(routes)
        if room <= places or room * slots <= _MOST_SPARE_PLACES:
            return burst * len(routes)
        ready = self._ready_times_s.searchsorted(arrivals_s[len(arrivals_s) - len(routes) :], side="right")
        is_in_turn = self._balancer.method == "round-robin"
        chosen = (self.totals["turns"] + 1 + np.arange(len(routes))) % ready if is_in_turn else routes * ready
        return burst * int(np.bincount(chosen.astype(np.int64)).max(initial=0))

    def _make_room(self, more: int) -> None:
        """The kernel does not check that a queue has room."""
        waiting, self.totals["longest_queue"] = int(self.totals["longest_queue"]), 0
        if waiting + more > self._queues.shape[1]:
            for name in ("_queues", "_sent") if self._balancer.max_in_flight else ("_queues",):
                wider = np.empty((len(self._queues), 2 * (waiting + more)))
                wider[:, :waiting] = getattr(self, name)[:, :waiting]
                setattr(self, name, wider)

    def _draw_times(self, arrivals: int) -> None:
        """Enough for each request. Those not yet used are kept, so the length of a step changes nothing."""
        server, totals = self.server, self.totals
        if server.service_spread:
            unused, sigma = self._stretches[totals["stretches_used"] :], server.service_sigma
            if len(unused) < (most := self._requests_inside + arrivals):
                drawn = self._size_random.lognormal(-(sigma**2) / 2, sigma, most)
                self._stretches, totals["stretches_used"] = np.concatenate((unused, drawn)), 0
        if server.inputs.vary:
            unused = self._inputs[totals["inputs_used"] :]
            if len(unused) < (most := self._requests_inside + arrivals):
                drawn = server.inputs.draw(self._input_random, most)
                self._inputs, totals["inputs_used"] = np.concatenate((unused, drawn)), 0

    @property
    def _requests_inside(self) -> int:
        return int(self.totals["admitted"] - self.totals["left"]) + self.gateway_pending

    def _start_pod(self, pod: SimPod, first_scrape_s: float) -> None:
        self.states[pod.slot], self._running[pod.slot], self.summaries[pod.slot] = 0, 0, 0
        state, gpu_factors = self.states[pod.slot], self.server.gpu_time_factors
        state["ready_s"], state["dispatch_s"] = pod.ready_s, math.inf
        state["scrape_s"] = state["next_event_s"] = first_scrape_s
        state["time_factor"] = pod.time_factor * gpu_factors[pod.number % len(gpu_factors)]
        state["new_until_s"] = pod.ready_s + self.server.new_pod_s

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
