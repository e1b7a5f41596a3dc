"""Warmline in the simulator: the operator's own `decide`, told only what Prometheus and the API server would show."""

from abc import ABC, abstractmethod
from typing import Any, Generic

import numpy as np

from warmline.api.spec import Spec
from warmline.core.decide import State, decide
from warmline.core.decision import Decision
from warmline.core.observation import Observation, Pod, PodLoad, PodStart
from warmline.sim import layout
from warmline.sim.fleet import Fleet
from warmline.sim.gateway import Gateway
from warmline.sim.pods import SimPod
from warmline.sim.replay import FleetT

_SUMMARY_QUANTILES = (0.5, 0.9, 0.95, 0.99, 0.999)

Scrape = list[Any]
Slots = np.typing.NDArray[np.int64]


class BaseWarmline(ABC, Generic[FleetT]):
    def __init__(self, policy: Spec, tick_s: float = 15.0, epoch_s: float = 0.0) -> None:
        """`epoch_s` is the trace's start in seconds since 1970, which only schedules need."""
        self.tick_s = tick_s
        self.state = State()
        self.last_decision: Decision | None = None
        self._policy, self._epoch_s = policy, epoch_s
        self._gateway = Gateway() if policy.wake else None
        # By pod number: the latest scrape that was read, and the pod as it was then observed.
        self._seen: dict[int, tuple[Scrape | None, Pod]] = {}

    def decide(self, fleet: FleetT) -> tuple[int, str]:
        now_s = self._epoch_s + fleet.now_s
        self.last_decision, self.state = decide(self._policy, self.state, self.observe(fleet), now_s)
        return self.last_decision.desired_replicas, self.last_decision.reason.value

    def observe(self, fleet: FleetT) -> Observation:
        slots = np.array([pod.slot for pod in fleet.pods], np.int64)
        counts = fleet.states["scrape_count"][slots]
        latest = self._read(fleet, slots, (counts - 1) % fleet.scrapes.shape[1])
        for scrape in latest:
            scrape[0] += self._epoch_s
        self._seen = {
            pod.number: self._observe_pod(pod, scrape if count else None, fleet.now_s)
            for pod, count, scrape in zip(fleet.pods, counts.tolist(), latest, strict=True)
        }
        pods = tuple(pod for _, pod in self._seen.values())
        wake = self._gateway.read(fleet, self._epoch_s + fleet.now_s) if self._gateway else None
        return Observation(len(pods), pods, self.tick_s, gpus_per_replica=fleet.gpus_per_replica, wake=wake)

    @abstractmethod
    def _read(self, fleet: FleetT, slots: Slots, rows: Slots) -> list[Scrape]:
        """These rows of these pods' scrapes, each with its time first."""

    @abstractmethod
    def _load_between(self, before: Scrape, after: Scrape) -> PodLoad | None: ...

    def _observe_pod(self, pod: SimPod, scrape: Scrape | None, now_s: float) -> tuple[Scrape | None, Pod]:
        before, last = self._seen.get(pod.number, (None, None))
        is_ready = pod.ready_s <= now_s
        if last is not None and last.is_ready == is_ready:
            if (scrape and scrape[0]) == (before and before[0]):
                return before, last
            name, start = last.name, last.start
        else:
            # The API server gives whole seconds.
            created_s, ready_s = (self._epoch_s + pod.created_s) // 1, (self._epoch_s + pod.ready_s) // 1
            name = f"pod-{pod.number}"
            start = PodStart(created_s, created_s, created_s, ready_s if is_ready else None)
        load = self._load_between(before, scrape) if before and scrape else None
        return scrape, Pod(name, name, "simulated", start, load)


class Warmline(BaseWarmline[Fleet]):
    def _read(self, fleet: Fleet, slots: Slots, rows: Slots) -> list[Scrape]:
        summaries = self._summaries(fleet, slots) if fleet.server.summaries else [()] * len(slots)
        return [[*row, last] for row, last in zip(fleet.scrapes[slots, rows].tolist(), summaries, strict=True)]

    def _summaries(self, fleet: Fleet, slots: Slots) -> list[tuple[tuple[float, float], ...]]:
        # Read at the tick rather than at the scrape, so up to a scrape interval fresher than a real one.
        counts = fleet.summaries[slots].sum(axis=1).cumsum(axis=1)
        ranks = counts[:, -1:] * np.array(_SUMMARY_QUANTILES)
        bins = (counts[:, None, :] < ranks[:, :, None]).sum(axis=2)
        latencies_s = layout.latency_bin_middles_s(float(fleet.totals["slo_s"]))[bins].tolist()
        return [
            tuple(zip(_SUMMARY_QUANTILES, row, strict=True)) if total else ()
            for row, total in zip(latencies_s, counts[:, -1].tolist(), strict=True)
        ]

    def _load_between(self, before: Scrape, after: Scrape) -> PodLoad:
        requests = after[layout.REQUESTS] - before[layout.REQUESTS]
        per_request = 1 / requests if requests else 0.0
        return PodLoad(
            before[layout.TIME_S],
            after[layout.TIME_S],
            requests,
            requests,
            after[layout.FAILURES] - before[layout.FAILURES],
            after[layout.BATCHES] - before[layout.BATCHES],
            (after[layout.LATENCY_S] - before[layout.LATENCY_S]) * per_request,
            (after[layout.QUEUE_S] - before[layout.QUEUE_S]) * per_request,
            (after[layout.COMPUTE_S] - before[layout.COMPUTE_S]) * per_request,
            after[layout.PENDING],
            after[layout.PENDING] - before[layout.PENDING],
            0.0,
            after[-1],
        )
