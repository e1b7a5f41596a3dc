"""The histograms that were seen at each load. They are the only knowledge of the tails."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from warmline.api.spec import Slo
from warmline.core.observation import PodLoad
from warmline.core.tokens.objectives import Times, bracket, read_times, targets_s
from warmline.core.tokens.report import ObjectiveName
from warmline.core.tokens.shape import Shape
from warmline.core.tokens.speed import Speed

_MOST_LEVELS = 16
# Loads and shapes within these logarithms of each other are one level.
_LOAD_WIDTH, _SHAPE_WIDTH = 0.05, 0.2
_MEMORY_S = 6 * 3600.0
_FORGOTTEN_WEIGHT = 0.02
# An incident, such as a pause, says nothing of the load. So a tick adds at most this many budgets' worth of misses,
# and a few more for a small fleet, whose misses come in clumps anyway.
_INCIDENT_BUDGETS, _CLUMP_MISSES = 10, 20


@dataclass(frozen=True, slots=True)
class Level:
    # On one replica.
    items_per_s: float
    shape: Shape
    times: Mapping[ObjectiveName, Times]
    # Without fading.
    requests: float
    # What is left of the newest of them.
    freshness: float = 1.0

    @property
    def weight(self) -> float:
        return max((times.requests for times in self.times.values()), default=0.0) * self.freshness

    def work_share(self, speed: Speed) -> float:
        return self.items_per_s * speed.item_s(self.shape)

    def distance(self, other: "Level") -> float:
        by_load = abs(math.log(self.items_per_s / other.items_per_s)) / _LOAD_WIDTH
        return max(by_load, self.shape.distance(other.shape) / _SHAPE_WIDTH)


def with_samples(
    levels: Sequence[Level], loads: Sequence[PodLoad], items_per_s: float, shape: Shape, slo: Slo, elapsed_s: float
) -> tuple[Level, ...]:
    """Levels fade only while there are new samples, so a silence loses nothing."""
    times = {name: each for name, target_s in targets_s(slo).items() if (each := _pool(loads, name, target_s, slo))}
    if not times or items_per_s < 1e-9:
        return tuple(levels)
    new = Level(items_per_s, shape, times, max(each.requests for each in times.values()))
    fade = math.exp(-elapsed_s / _MEMORY_S)
    kept = [
        Level(level.items_per_s, level.shape, level.times, level.requests, level.freshness * fade)
        for level in levels
        if level.freshness > _FORGOTTEN_WEIGHT
    ]
    nearest = min(kept, key=new.distance, default=None)
    if nearest is not None and new.distance(nearest) < 1:
        return tuple(_merged(level, new) if level is nearest else level for level in kept)
    if len(kept) >= _MOST_LEVELS:
        # The lightest level that is no outermost one, since those show how far the load may go.
        inner = sorted(kept, key=lambda level: level.items_per_s)[1:-1]
        lightest = min(inner, key=lambda level: level.weight)
        kept = [level for level in kept if level is not lightest]
        nearest = min(kept, key=lightest.distance)
        if lightest.distance(nearest) < 3:
            kept = [_merged(level, lightest) if level is nearest else level for level in kept]
    return (*kept, new)


def _pool(loads: Sequence[PodLoad], name: ObjectiveName, target_s: float, slo: Slo) -> Times | None:
    read = [times for load in loads if (times := read_times(load, name)) and times.requests > 1e-6]
    read = [times for times in read if times.bounds_s == read[0].bounds_s]
    if not read:
        return None
    above = tuple(map(sum, zip(*(times.above for times in read), strict=True)))
    pooled = read[0]._replace(requests=sum(times.requests for times in read), above=above)
    most_misses = _INCIDENT_BUDGETS * slo.miss_budget * pooled.requests + _CLUMP_MISSES
    misses = bracket(pooled, target_s).above_upper
    return pooled if misses <= most_misses else _scaled(pooled, most_misses / misses)


def _scaled(times: Times, share: float) -> Times:
    return times._replace(requests=times.requests * share, above=tuple(count * share for count in times.above))


def _merged(old: Level, new: Level) -> Level:
    freshness = max(old.freshness, new.freshness)
    times = {name: _scaled(each, old.freshness / freshness) for name, each in old.times.items()}
    for name, added in new.times.items():
        added, own = _scaled(added, new.freshness / freshness), times.get(name)
        if own is not None and own.bounds_s == added.bounds_s:
            above = tuple(a + b for a, b in zip(own.above, added.above, strict=True))
            added = own._replace(requests=own.requests + added.requests, above=above)
        times[name] = added
    share = new.weight / max(1e-12, old.weight + new.weight)

    def between(own: float, added: float) -> float:
        return own + share * (added - own)

    shape = replace(
        new.shape,
        prompt_tokens=between(old.shape.prompt_tokens, new.shape.prompt_tokens),
        output_tokens=between(old.shape.output_tokens, new.shape.output_tokens),
    )
    return Level(between(old.items_per_s, new.items_per_s), shape, times, old.requests + new.requests, freshness)
