"""The cases. The cluster and the simulator are both given their model, load and limits."""

from dataclasses import dataclass, replace

import numpy as np

from e2e.testbed.model import WITH_KNEE_AND_GAPS, Model
from warmline.sim.trace import Floats, RateTrace

SLO_S = 0.6
SLO = f"{SLO_S * 1000:.0f}ms"
PERCENTILE = 99
NOMINAL_COLD_START_S = 25.0
# Triton itself needs some 3 s to start.
LOAD_DELAY_S = NOMINAL_COLD_START_S - 3
TICK_S = 15
# What two cores can run twice over.
MAX_REPLICAS = 10
SEED = 1


@dataclass(frozen=True)
class LoadCurve:
    """Straight lines between (seconds, requests a second), from 0 s."""

    points: tuple[tuple[float, float], ...]

    @property
    def duration_s(self) -> float:
        return self.points[-1][0]

    def then_silence(self) -> list[tuple[float, float]]:
        """For the load generator, which would keep the last rate."""
        return [*self.points, (self.duration_s, 0)]

    def requests_per_s(self, times_s: Floats) -> Floats:
        return np.interp(times_s, *zip(*self.points, strict=True))

    def trace(self) -> RateTrace:
        edges_s = np.append(np.arange(0.0, self.duration_s), self.duration_s)
        return RateTrace(edges_s, self.requests_per_s((edges_s[:-1] + edges_s[1:]) / 2))


@dataclass(frozen=True)
class Rollout:
    at_s: float
    slowdown: float
    """How many times as long the new model's batches take."""


@dataclass(frozen=True)
class Case:
    name: str
    model: Model
    load: LoadCurve
    scrape_interval_s: int
    min_replicas: int
    """Both autoscalers start with these."""
    least_attainment: float
    """Warmline's target, 0 to 1, at the client."""
    most_cost_ratio: float | None = None
    """Warmline's target for its replica-seconds over the HPA's."""
    rollout: Rollout | None = None
    steady_s: float | None = None
    """How long the simulator is compared with Triton at steady loads, if it is."""

    @property
    def hpa_window_s(self) -> int:
        """The range of the HPA's query. It must hold three scrapes to span 30 s, as the simulated HPA's does."""
        return max(30, 3 * self.scrape_interval_s)

    def shortened(self) -> "Case":
        """For debugging. It has every step of the case, and too little load to leave a long queue."""
        load = ((0, 20), (10, 32), (100 if self.rollout else 45, 32))
        return replace(
            self,
            load=LoadCurve(load),
            rollout=self.rollout and replace(self.rollout, at_s=45),
            steady_s=self.steady_s and 25.0,
        )


# A new policy on a steep ramp, then a plateau with a spike on it, and a ramp down.
RAMP = Case(
    "ramp",
    Model(),
    LoadCurve(((0, 10), (30, 10), (150, 90), (210, 90), (220, 130), (260, 130), (270, 90), (360, 20), (420, 20))),
    scrape_interval_s=5,
    min_replicas=1,
    least_attainment=0.95,
    steady_s=75.0,
)
# The same wave twice. Between them comes a slower model, so the capacity learned on the first is wrong for the second.
_WAVE = ((45, 20), (225, 60), (270, 60), (315, 20))
WAVES = Case(
    "waves",
    WITH_KNEE_AND_GAPS,
    LoadCurve(((0, 20), *_WAVE, *((405 + at_s, rate) for at_s, rate in _WAVE), (780, 20))),
    scrape_interval_s=15,
    min_replicas=2,
    least_attainment=0.99,
    most_cost_ratio=1.05,
    rollout=Rollout(at_s=360, slowdown=1.3),
)
CASES = {case.name: case for case in (RAMP, WAVES)}
