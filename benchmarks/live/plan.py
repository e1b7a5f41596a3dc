"""What the cluster and the simulator are both given: the model, the load and the limits."""

from dataclasses import dataclass

import numpy as np

from e2e.testbed.model import Model
from warmline.sim.server import ServerModel
from warmline.sim.trace import Floats, RateTrace

MODEL = Model()
SERVER = ServerModel(MODEL.alpha_s, MODEL.beta_s, MODEL.max_batch_size, MODEL.instances, summaries=MODEL.summaries)
SLO_S = 0.6
SLO = f"{SLO_S * 1000:.0f}ms"
PERCENTILE = 99
NOMINAL_COLD_START_S = 25.0
# Triton itself needs some 3 s to start.
LOAD_DELAY_S = NOMINAL_COLD_START_S - 3
TICK_S = 15
SCRAPE_INTERVAL_S = 5
# Both start at the least. The most is what two cores can run twice over.
MIN_REPLICAS, MAX_REPLICAS = 1, 10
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


# A ramp up, a plateau with a spike on it, and a ramp down.
LOAD = LoadCurve(((0, 10), (30, 10), (150, 90), (210, 90), (220, 130), (260, 130), (270, 90), (360, 20), (420, 20)))
STEADY_S = 75.0
# Enough to make both scale, and too little to leave a queue that would take long to drain.
QUICK_LOAD = LoadCurve(((0, 20), (10, 32), (45, 32)))
QUICK_STEADY_S = 25.0
