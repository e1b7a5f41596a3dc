"""The HorizontalPodAutoscaler, and KEDA, which scales through one."""

import math
from abc import ABC, abstractmethod
from collections import deque
from typing import Generic, Literal

from warmline.sim.fleet import Fleet
from warmline.sim.peers.signals import read_scrapes
from warmline.sim.replay import FleetT

_TOLERANCE = 0.1

PodSignal = Literal["busy_share", "queue_s_per_request"]
TotalSignal = Literal["pending", "requests_per_s"]


class HpaRule(ABC, Generic[FleetT]):
    def __init__(self, target: float, is_total: bool, tick_s: float = 15.0, stabilisation_s: float = 300.0) -> None:
        """A total is what KEDA gives: one figure for the fleet, with a target for each replica."""
        self.tick_s = tick_s
        self._is_total = is_total
        self._target = target
        self._stabilisation_s = stabilisation_s
        # (time, count), each later and lower than the one before.
        self._advice: deque[tuple[float, int]] = deque()

    @abstractmethod
    def _read(self, fleet: FleetT) -> tuple[int, float]:
        """How many pods have a reading, and the sum of their readings."""

    def decide(self, fleet: FleetT) -> tuple[int, str]:
        current, advice = fleet.replicas, self._advise(fleet)
        while self._advice and self._advice[-1][1] <= advice:
            self._advice.pop()
        self._advice.append((fleet.now_s, advice))
        while self._advice[0][0] <= fleet.now_s - self._stabilisation_s:
            self._advice.popleft()
        if advice > current:
            return min(advice, max(2 * current, current + 4)), "AboveTarget"
        return min(current, self._advice[0][1]), "WithinTarget"

    def _advise(self, fleet: FleetT) -> int:
        current, (pods, total) = fleet.replicas, self._read(fleet)
        if pods == 0:
            return current
        wanted = total / self._target
        if self._is_total:
            return current if abs(wanted / current - 1) <= _TOLERANCE else math.ceil(wanted)
        ratio = wanted / pods
        # Going up, pods without a reading count as 0, and a rise that they cancel is no rise.
        if ratio > 1 and wanted / current <= 1 + _TOLERANCE:
            return current
        return current if abs(ratio - 1) <= _TOLERANCE else math.ceil(wanted)


class Hpa(HpaRule[Fleet]):
    def __init__(
        self, signal: PodSignal | TotalSignal, target: float, tick_s: float = 15.0, stabilisation_s: float = 300.0
    ) -> None:
        super().__init__(target, signal in ("pending", "requests_per_s"), tick_s, stabilisation_s)
        self._signal = signal

    def _read(self, fleet: Fleet) -> tuple[int, float]:
        scraped = read_scrapes(fleet)
        return scraped.pods, getattr(scraped, self._signal)
