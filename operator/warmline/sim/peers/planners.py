"""Contestants that size by the request rate: a forecast, a fixed count, and one that is told the future."""

import math

import numpy as np

from warmline.sim.fleet import Fleet
from warmline.sim.peers.signals import read_scrapes
from warmline.sim.pods import BaseFleet
from warmline.sim.trace import RateTrace, Trace, rates_by_minute


class ForecastPlanner:
    """A Kalman filter on level and trend, one interval ahead, as in NVIDIA Dynamo's slow loop."""

    tick_s = 180.0
    # Variances of the level's and the trend's drift and of the measurement. Only their ratios matter.
    _DRIFT = np.diag([1.0, 0.1])
    _NOISE = 1.0
    _STEP = np.array([[1.0, 1.0], [0.0, 1.0]])

    def __init__(self, requests_per_s_a_replica: float) -> None:
        self._rate = requests_per_s_a_replica
        self._state: np.typing.NDArray[np.floating] | None = None
        self._covariance: np.typing.NDArray[np.floating] = np.eye(2)

    def decide(self, fleet: Fleet) -> tuple[int, str]:
        scraped = read_scrapes(fleet, 120)
        if scraped.pods == 0:
            return fleet.replicas, "NoData"
        state = np.array([scraped.requests_per_s, 0.0]) if self._state is None else self._state
        gain = self._covariance[:, 0] / (self._covariance[0, 0] + self._NOISE)
        self._state = self._STEP @ (state + gain * (scraped.requests_per_s - state[0]))
        covariance = self._covariance - np.outer(gain, self._covariance[0])
        self._covariance = self._STEP @ covariance @ self._STEP.T + self._DRIFT
        return math.ceil(self._state[0] / self._rate), "Forecast"


class Static:
    tick_s = 15.0

    def __init__(self, replicas: int) -> None:
        self._replicas = replicas

    def decide(self, _: BaseFleet) -> tuple[int, str]:
        return self._replicas, "Fixed"


class Clairvoyant:
    """A reference that knows the future: it sizes for the highest rate of the next cold start.

    It may not be optimal.
    """

    tick_s = 15.0

    def __init__(self, trace: Trace, requests_per_s_a_replica: float) -> None:
        if isinstance(trace, RateTrace):
            self._edges_s, self._rates = trace.edges_s, trace.requests_per_s
        else:
            self._rates = rates_by_minute(trace)
            self._edges_s = np.arange(0, 60 * len(self._rates) + 1, 60, dtype=np.float64)
        self._rate = requests_per_s_a_replica

    def decide(self, fleet: Fleet) -> tuple[int, str]:
        first = int(self._edges_s.searchsorted(fleet.now_s, side="right")) - 1
        last = int(self._edges_s.searchsorted(fleet.now_s + fleet.cluster.cold_start_s + self.tick_s))
        return math.ceil(self._rates[first:last].max() / self._rate), "Foreseen"
