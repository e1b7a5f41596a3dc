"""What was measured at each load that replicas have run at. Everything else in this package is worked out from it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from warmline.core.latency import ObjectiveName, Times
from warmline.core.means import Means, added
from warmline.core.shape import Shape

# Bounds the time of a decision and the size of the saved state.
_MOST_LEVELS = 18
# Loads, request sizes and speeds within these logarithms of each other are one level.
LOAD_WIDTH, _SHAPE_WIDTH, _SPEED_WIDTH = 0.05, 0.2, 0.02
# Levels fade over this long, or over the requests for this many misses if that is longer.
_MEMORY_S, _LEAST_MEMORY_MISSES = 6 * 3600.0, 10
# A level keeps the requests for this many misses, so that it follows a server that changes.
_MOST_MISSES = 300
_FORGOTTEN = 0.02


@dataclass(frozen=True, slots=True)
class Level:
    # The load per replica, as the mean over pods of one speed. A single pod's rate is too noisy.
    items_per_s: float
    shape: Shape
    slowness: float
    means: Means
    times: Mapping[ObjectiveName, Times] = field(default_factory=dict)
    # The weight of its counts: 1 when it was last added to, and decaying after that.
    freshness: float = 1.0
    # Measured on an earlier pod template, which may have had other instances or another batch limit at the same speed.
    is_inherited: bool = False
    # The latency's tail from `means`, where `times` has too little; and the requests that it was worked out from.
    estimate: Times | None = field(default=None, compare=False)

    @property
    def weight(self) -> float:
        return self.means.requests * self.freshness

    @property
    def scaled_load(self) -> float:
        """The load that is as heavy for a pod of slowness 1."""
        return self.items_per_s * self.slowness

    def distance(self, items_per_s: float, shape: Shape, slowness: float) -> float:
        """1 is the width of a level."""
        return max(
            abs(math.log(self.items_per_s / items_per_s)) / LOAD_WIDTH,
            self.shape.distance(shape) / _SHAPE_WIDTH,
            abs(math.log(self.slowness / slowness)) / _SPEED_WIDTH,
        )

    def scaled(self, weight: float) -> "Level":
        times = {name: each.scaled(weight) for name, each in self.times.items()}
        return replace(self, means=self.means.scaled(weight), times=times)

    def limited_to(self, requests: float) -> "Level":
        return self if self.means.requests <= requests else self.scaled(requests / self.means.requests)


def faded(levels: Sequence[Level], elapsed_s: float, requests: float, miss_budget: float) -> tuple[Level, ...]:
    """Decays the levels' weights. Only new requests do so, and an idle time loses nothing."""
    fade = math.exp(-min(elapsed_s / _MEMORY_S, requests * miss_budget / _LEAST_MEMORY_MISSES))
    return tuple(
        Level(
            old.items_per_s,
            old.shape,
            old.slowness,
            old.means,
            old.times,
            old.freshness * fade,
            old.is_inherited,
            old.estimate,
        )
        for old in levels
        if old.freshness > _FORGOTTEN
    )


def with_level(levels: Sequence[Level], new: Level, noise_share: float, miss_budget: float) -> tuple[Level, ...]:
    """`noise_share` is the error of the new level's load. Loads that cannot be told apart are one level."""
    nearest = _nearest(levels, new)
    if nearest is not None and _distance(nearest, new) < min(4.0, max(1.0, 1.5 * noise_share / LOAD_WIDTH)):
        merged = _merged(nearest, new).limited_to(_MOST_MISSES / miss_budget)
        return tuple(merged if level is nearest else level for level in levels)
    if len(levels) >= _MOST_LEVELS:
        # The lightest and the heaviest load stay, since they show how far the load may go.
        dropped = min(sorted(levels, key=lambda level: level.scaled_load)[1:-1], key=lambda level: level.weight)
        levels = [level for level in levels if level is not dropped]
        nearest = _nearest(levels, dropped)
        if nearest is not None and _distance(nearest, dropped) < 3:
            levels = [_merged(level, dropped) if level is nearest else level for level in levels]
    return (*levels, new)


def _distance(one: Level, other: Level) -> float:
    return one.distance(other.items_per_s, other.shape, other.slowness)


def _nearest(levels: Sequence[Level], other: Level) -> Level | None:
    alike = (level for level in levels if level.is_inherited == other.is_inherited)
    near = [level for level in alike if 0.8 < level.items_per_s / other.items_per_s < 1.25]
    return min(near, key=lambda level: _distance(level, other), default=None)


def _merged(old: Level, new: Level) -> Level:
    freshness = max(old.freshness, new.freshness)
    old, new = (each if each.freshness == freshness else each.scaled(each.freshness / freshness) for each in (old, new))
    times = dict(old.times)
    for name, each in new.times.items():
        times[name] = times[name].plus(each) if name in times else each
    means = added((old.means, new.means))
    share = new.means.duration_s / means.duration_s

    def between(own: float, other: float) -> float:
        return own + share * (other - own)

    shape = Shape(
        between(old.shape.prompt_tokens, new.shape.prompt_tokens),
        between(old.shape.output_tokens, new.shape.output_tokens),
    )
    load = between(old.items_per_s, new.items_per_s)
    return Level(load, shape, old.slowness, means, times, freshness, old.is_inherited, old.estimate)
