"""Averages GPU activity over a window. One NVML reading covers at most a second of each scrape interval."""

from collections import deque
from statistics import fmean


class ActivityMean:
    def __init__(self, window_s: float) -> None:
        self._window_s = window_s
        self._samples: deque[tuple[float, float]] = deque()
        self._holders: object = None

    def add(self, at_s: float, ratio: float, holders: object) -> float:
        """Returns the mean. It starts afresh when the holders change, so that no pod is given another's work."""
        if holders != self._holders:
            self._samples.clear()
            self._holders = holders
        self._samples.append((at_s, ratio))
        while at_s - self._samples[0][0] >= self._window_s:
            self._samples.popleft()
        return fmean(ratio for _, ratio in self._samples)
