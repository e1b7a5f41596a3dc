"""A simulated fleet of language-model replicas behind a balancer that picks at random."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from warmline.errors import InputError
from warmline.sim.llm import kernel, layout
from warmline.sim.llm.model import EngineModel, Objectives
from warmline.sim.pods import LONGEST_STEP_S, BaseFleet, SimPod, kept_scrapes, time_at_share_s
from warmline.sim.replay import BaseScenario
from warmline.sim.trace import RateTrace, Sizes

_MOST_QUEUE_BYTES = 2**29


@dataclass(frozen=True)
class LlmScenario(BaseScenario[EngineModel, Objectives, "LlmFleet"]):
    sizes: Sizes = field(kw_only=True)
    keeps_events: bool = field(default=False, kw_only=True)

    def new_fleet(self) -> "LlmFleet":
        return LlmFleet(self)


class LlmFleet(BaseFleet):
    _POD_ARRAYS = ("states", "_engines", "_queues", "_running", "_metrics", "scrapes")

    def __init__(self, scenario: LlmScenario) -> None:
        self._sizes, self._objectives = scenario.sizes, scenario.slo_s
        self._common = layout.new_common(scenario.server, scenario.slo_s)
        self.totals = self._common.shared[0]
        self.totals["scrape_interval_s"] = scenario.cluster.scrape_interval_s
        self.totals["scored_from_s"] = scenario.scored_from_s
        self.states = np.zeros(0, layout.POD)
        engines, self._prefixes = scenario.server.engines, scenario.server.prefixes.count
        self._prefix_random = np.random.default_rng([scenario.seed, self._prefixes])
        self._engines = np.zeros((0, engines), layout.ENGINE)
        self._queues = np.zeros((0, engines, 64), layout.REQUEST)
        self._running = np.zeros((0, engines, scenario.server.max_running), layout.REQUEST)
        self._metrics = np.zeros((0, engines, *layout.METRICS_SHAPE))
        # What each client saw, a step at a time. Requests are numbered as they arrive.
        self.events: list[Any] | None = [] if scenario.keeps_events else None
        self.scrapes = np.zeros((0, kept_scrapes(scenario.cluster), *layout.METRICS_SHAPE))
        super().__init__(
            scenario.trace,
            scenario.cluster,
            replicas=scenario.initial_replicas,
            seed=scenario.seed,
            scored_from_s=scenario.scored_from_s,
            gpus=scenario.server.gpus,
            changes=scenario.changes,
        )

    def advance(self, end_s: float, longest_step_s: float = LONGEST_STEP_S) -> None:
        """A step's arrivals are all held in memory."""
        while self.now_s < end_s:
            self._step(min(end_s, self._change_speed(), self.now_s + longest_step_s))

    def scored(self) -> tuple[int, ...]:
        return int(self.totals["scored"]), *self.totals["scored_misses"].tolist()

    def take_times_s(self, share: float) -> tuple[float, ...]:
        times_s = tuple(
            time_at_share_s(counts, layout.time_bin_middles_s(objective_s), share)
            for counts, objective_s in zip(self._common.times, self._objectives, strict=True)
        )
        # They are kept from the first call on, so that a search does not pay for them.
        self._common.times[:], self.totals["keeps_times"] = 0, True
        return times_s

    def _step(self, end_s: float) -> None:
        times_s = self._draw(self.now_s, end_s)
        if isinstance(self._trace, RateTrace):
            times_s = times_s.repeat(self._trace.burst)
            rows = self._size_random.integers(len(self._sizes.prompts), size=len(times_s))
        else:
            rows = self._trace.arrivals_s.searchsorted(self.now_s) + np.arange(len(times_s))
        prefixes, routes = (
            self._prefix_random.integers(self._prefixes, size=len(rows)),
            self._route_random.random(len(rows)),
        )
        arrivals = (times_s, self._sizes.prompts[rows], self._sizes.outputs[rows], prefixes, routes)
        if self.events is not None:
            self._common = self._common._replace(events=np.zeros(2 * (self._requests_inside + len(rows)), layout.EVENT))
        first = 0
        while True:
            if self._queues.nbytes > _MOST_QUEUE_BYTES:
                raise InputError(
                    f"{self._requests_inside:,} requests are queued after {self.now_s:,.0f} s, too many to simulate; "
                    "start with more replicas, scale the trace down, or shorten --timeout"
                )
            arrays = (self.states, self._engines, self._queues, self._running, self._metrics, self.scrapes)
            first = kernel.route(arrivals, first, end_s, self._order, len(self.pods), self._common, arrays)
            if first < 0:
                break
            self._queues = layout.doubled(self._queues)
        if self.events is not None:
            self.events.append(self._common.events[: self.totals["event_count"]].copy())
            self.totals["event_count"] = 0
        self._end_step(end_s)

    @property
    def engines(self) -> int:
        """In each pod."""
        return int(self._engines.shape[1])

    @property
    def _requests_inside(self) -> int:
        return int(self.totals["arrived"] - self.totals["left"])

    def _start_pod(self, pod: SimPod, first_scrape_s: float) -> None:
        self.states[pod.slot], self._engines[pod.slot], self._metrics[pod.slot] = 0, 0, 0
        state = self.states[pod.slot]
        state["ready_s"], state["scrape_s"] = pod.ready_s, first_scrape_s
        self._engines["time_factor"][pod.slot] = pod.time_factor

    def _slow_down(self, ratio: float) -> None:
        self._engines["time_factor"] *= ratio

    def _is_serving(self, slot: int) -> bool:
        engines = self._engines[slot]
        return bool((engines["tail"] - engines["head"] + engines["running"]).any())
