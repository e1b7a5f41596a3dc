"""Knative and Ray Serve. Both count the requests inside their replicas themselves, with no scrape delay."""

import math
from collections import deque

from warmline.sim.fleet import Fleet


class _Mean:
    def __init__(self, window_s: float, tick_s: float) -> None:
        self._values: deque[float] = deque(maxlen=max(1, round(window_s / tick_s)))

    def add(self, value: float) -> float:
        self._values.append(value)
        return sum(self._values) / len(self._values)


class Knative:
    def __init__(self, target: float, tick_s: float = 2.0) -> None:
        self.tick_s = tick_s
        self._target = target
        self._stable, self._panic = _Mean(60, tick_s), _Mean(6, tick_s)
        self._panic_until_s = -math.inf

    def decide(self, fleet: Fleet) -> tuple[int, str]:
        current, ready = fleet.replicas, fleet.ready
        if fleet.now_s == 0:
            return current, "Stable"
        stable = math.ceil(self._stable.add(fleet.concurrency) / self._target)
        panic = math.ceil(self._panic.add(fleet.concurrency) / self._target)
        if panic >= 2 * ready:
            self._panic_until_s = fleet.now_s + 60
        if fleet.now_s < self._panic_until_s:
            return max(current, stable, panic), "Panic"
        return max(stable, ready // 2), "Stable"


class RayServe:
    def __init__(self, target: float, tick_s: float = 5.0) -> None:
        self.tick_s = tick_s
        self._target = target
        self._ongoing = _Mean(30, tick_s)
        self._direction, self._direction_since_s = 0, 0.0

    def decide(self, fleet: Fleet) -> tuple[int, str]:
        current = fleet.replicas
        if fleet.now_s == 0:
            return current, "Waiting"
        wanted = math.ceil(self._ongoing.add(fleet.concurrency) / self._target)
        direction = (wanted > current) - (wanted < current)
        if direction != self._direction:
            self._direction, self._direction_since_s = direction, fleet.now_s
        if direction and fleet.now_s - self._direction_since_s >= (30 if direction > 0 else 600):
            self._direction = 0
            return wanted, "Held"
        return current, "Waiting"
