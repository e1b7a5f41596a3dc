"""Step 6: engine activity as a cross-check. It cannot size a fleet: a batching server is always busy early on."""

import math
from dataclasses import dataclass
from statistics import fmean

from warmline.core.fleet import Fleet
from warmline.core.timing import Timing

_UNEXPLAINED_MARGIN = 0.3
_IDLE_BELOW = 0.3


@dataclass(frozen=True, slots=True)
class EngineReading:
    activity: float
    # What the request counters explain, on the same pods.
    busy_share: float
    measured_at_s: float

    @property
    def is_unexplained(self) -> bool:
        return self.activity - self.busy_share > _UNEXPLAINED_MARGIN

    @property
    def is_idle(self) -> bool:
        return self.activity < _IDLE_BELOW


def busy_share(fleet: Fleet) -> float | None:
    shares = [sample.load.busy_share for sample in fleet.samples]
    return fmean(shares) if shares else None


def read_engine(last: EngineReading | None, fleet: Fleet, timing: Timing, now_s: float) -> EngineReading | None:
    """Smoothed, because the exporter gives point readings. None is unknown."""
    pairs = [
        (activity, sample.load.busy_share)
        for sample in fleet.samples
        if (activity := sample.pod.engine_activity) is not None and 0 <= activity <= 1
    ]
    if not pairs:
        # One scrape that fails must not lift a veto.
        return last if last and 0 <= now_s - last.measured_at_s <= 4 * timing.sample_s else None
    activity, busy = (fmean(values) for values in zip(*pairs, strict=True))
    if last is None:
        return EngineReading(activity, busy, now_s)
    weight = 1 - math.exp(-max(0.0, now_s - last.measured_at_s) / (2 * timing.sample_s))
    return EngineReading(
        last.activity + weight * (activity - last.activity), last.busy_share + weight * (busy - last.busy_share), now_s
    )
