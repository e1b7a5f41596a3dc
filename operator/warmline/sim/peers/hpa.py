"""The HorizontalPodAutoscaler, and KEDA, which scales through one."""

import math
from collections import deque
from typing import Literal

from warmline.sim.fleet import Fleet
from warmline.sim.peers.signals import read_scrapes

_TOLERANCE = 0.1

PodSignal = Literal["busy_share", "queue_s_per_request"]
TotalSignal = Literal["pending", "requests_per_s"]


class Hpa:
    def __init__(
        self, signal: PodSignal | TotalSignal, target: float, tick_s: float = 15.0, stabilisation_s: float = 300.0
    ) -> None:
        self.tick_s = tick_s
        self._signal = signal
        self._target = target
        self._stabilisation_s = stabilisation_s
        # (time, count), each later and lower than the one before.
        self._advice: deque[tuple[float, int]] = deque()

    def decide(self, fleet: Fleet) -> tuple[int, str]:
        current, advice = len(fleet.pods), self._advise(fleet)
        while self._advice and self._advice[-1][1] <= advice:
            self._advice.pop()
        self._advice.append((fleet.now_s, advice))
        while self._advice[0][0] <= fleet.now_s - self._stabilisation_s:
            self._advice.popleft()
        if advice > current:
            return min(advice, max(2 * current, current + 4)), "AboveTarget"
        return min(current, self._advice[0][1]), "WithinTarget"

    def _advise(self, fleet: Fleet) -> int:
        current, scraped = len(fleet.pods), read_scrapes(fleet)
        if scraped.pods == 0:
            return current
        wanted: float = getattr(scraped, self._signal) / self._target
        if self._signal in ("pending", "requests_per_s"):
            return current if abs(wanted / current - 1) <= _TOLERANCE else math.ceil(wanted)
        ratio = wanted / scraped.pods
        # Going up, pods without a reading count as 0, and a rise that they cancel is no rise.
        if ratio > 1 and wanted / current <= 1 + _TOLERANCE:
            return current
        return current if abs(ratio - 1) <= _TOLERANCE else math.ceil(wanted)
