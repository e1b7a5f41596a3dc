"""What replicas did at each load that they have run at, in bands a tenth wide."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from warmline.core.observation import PodLoad

# Fewer than this say too little of a load's queue time.
ENOUGH_BATCHES = 100
_BAND_RATIO = 1.1
_MOST_BATCHES_A_BAND = 5000
_HALF_LIFE_S = 86_400.0


class Level(NamedTuple):
    """Sums over pods' samples."""

    duration_s: float = 0.0
    requests: float = 0.0
    items: float = 0.0
    batches: float = 0.0
    total_latency_s: float = 0.0
    total_queue_s: float = 0.0
    total_compute_s: float = 0.0
    # The latency at the SLO's percentile, where summaries gave it. Logarithms keep one incident from ruling the mean.
    tail_batches: float = 0.0
    total_log_tail: float = 0.0

    @property
    def items_per_s(self) -> float:
        return self.items / self.duration_s

    @property
    def items_per_request(self) -> float:
        return max(1.0, self.items / self.requests)

    @property
    def requests_per_batch(self) -> float:
        return max(1.0, self.requests / self.batches)

    @property
    def items_per_batch(self) -> float:
        return max(1.0, self.items / self.batches)

    @property
    def mean_queue_s(self) -> float:
        return self.total_queue_s / self.requests

    @property
    def mean_compute_s(self) -> float:
        return self.total_compute_s / self.requests

    @property
    def mean_overhead_s(self) -> float:
        return max(0.0, self.total_latency_s - self.total_queue_s - self.total_compute_s) / self.requests

    @property
    def tail_s(self) -> float:
        return math.exp(self.total_log_tail / self.tail_batches)

    def scaled(self, factor: float) -> "Level":
        return Level(*(value * factor for value in self))


def level_of(load: PodLoad, tail_s: float | None) -> Level:
    return Level(
        load.duration_s,
        load.requests,
        load.items,
        load.batches,
        load.requests * load.mean_latency_s,
        load.requests * load.mean_queue_s,
        load.requests * load.mean_compute_s,
        load.batches if tail_s else 0.0,
        load.batches * math.log(tail_s) if tail_s else 0.0,
    )


def merge(levels: Iterable[Level]) -> Level:
    return Level(*map(sum, zip(*levels, strict=True)))


@dataclass(frozen=True, slots=True)
class Levels:
    bands: Mapping[int, Level]
    faded_at_s: float

    def with_level(self, items_per_s: float, level: Level, now_s: float) -> "Levels":
        """`items_per_s` is the fleet's mean. Filing a pod under its own rate would sort luck, not load."""
        bands, faded_at_s = dict(self.bands), self.faded_at_s
        if now_s - faded_at_s > _HALF_LIFE_S / 24:
            factor = 0.5 ** ((now_s - faded_at_s) / _HALF_LIFE_S)
            bands = {band: old.scaled(factor) for band, old in bands.items() if old.batches * factor >= 1}
            faded_at_s = now_s
        band = round(math.log(max(items_per_s, 1e-3), _BAND_RATIO))
        merged = merge((bands.get(band, Level()), level))
        if merged.batches > _MOST_BATCHES_A_BAND:
            merged = merged.scaled(_MOST_BATCHES_A_BAND / merged.batches)
        return Levels(bands | {band: merged}, faded_at_s)

    def without_tails(self) -> "Levels":
        bands = {band: level._replace(tail_batches=0.0, total_log_tail=0.0) for band, level in self.bands.items()}
        return Levels(bands, self.faded_at_s)

    def highest(self, batches: float, *, up_to_items_per_s: float = math.inf, tails: bool = False) -> Level | None:
        """The heaviest load with this many batches behind it, with the next band down. None if there is none."""
        chosen: list[Level] = []
        seen, last_band = 0.0, -math.inf
        for band in sorted(self.bands, reverse=True):
            level = self.bands[band]
            if band < last_band:
                break
            if level.batches <= 0 or level.items_per_s > up_to_items_per_s or (tails and level.tail_batches <= 0):
                continue
            chosen.append(level.scaled(level.tail_batches / level.batches) if tails else level)
            if tails:
                chosen[-1] = chosen[-1]._replace(tail_batches=level.tail_batches, total_log_tail=level.total_log_tail)
            if seen < batches <= seen + chosen[-1].batches:
                last_band = band - 1
            seen += chosen[-1].batches
        return merge(chosen) if seen >= batches else None
