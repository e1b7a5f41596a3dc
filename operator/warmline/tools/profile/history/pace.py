"""How long a pod takes over its batches, and how that compares with another pod that runs batches of another size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median_high
from typing import NamedTuple

import numpy as np

from warmline.core.models.model import Floats
from warmline.core.observation import PodLoad
from warmline.tools.profile.history.shape import Shape, has_served

FEWEST_SAMPLES, FEWEST_BATCHES = 4, 20
# Slower than this, a pod is not counted as one of its kind.
MAX_SLOWDOWN = 1.25
_STANDARD_ERRORS = 3.0
# Chance itself carries over a little from one sample to the next.
_JITTER_ALLOWANCE = 1.3
_MOST_SIBLINGS = 15
_LIKE_LOAD = 1.15
_FEWEST_POINTS = 8


class Slowdown(NamedTuple):
    """One time over another. It is sure to be between `least` and `most`."""

    least: float
    likely: float
    most: float


@dataclass(frozen=True, slots=True)
class Line:
    """Time against batch size, by least squares: its centre, and its slope as far as the sizes show it."""

    batch: float
    compute_s: float
    alpha_s: float
    least_alpha_s: float
    greatest_alpha_s: float
    residual_s: float

    def compute_range_s(self, batch: float) -> tuple[float, float]:
        flat_s = self.compute_s + self.least_alpha_s * (batch - self.batch)
        steep_s = self.compute_s + self.greatest_alpha_s * (batch - self.batch)
        return (flat_s, steep_s) if flat_s < steep_s else (steep_s, flat_s)


@dataclass(frozen=True, slots=True)
class Pace:
    # Time against batch size: a batch's, or for a language model a token's against the requests that run at once.
    line: Line
    # What chance could add to or take from the line's time, as a factor above 1.
    margin: float
    items_per_s: float


def step_s(load: PodLoad) -> float:
    return load.mean_compute_s if load.tokens is None else load.tokens.mean_token_gap_s or 0.0


def measure_pace(loads: Sequence[PodLoad], shape: Shape) -> Pace | None:
    """None with too little work to tell."""
    served = [load for load in loads if has_served(load)]
    if len(served) < FEWEST_SAMPLES or sum(load.batches or load.requests for load in served) < FEWEST_BATCHES:
        return None
    batches, times_s = np.array([(shape.own_batch(load), step_s(load)) for load in served]).T
    rates = np.array([load.items / load.duration_s for load in served])
    # A batch that is slow by chance makes the next one larger, which would pass for a slope. The load cannot.
    by_load = np.full_like(batches, batches.mean())
    if rates.var() > 0:
        by_load += np.mean((rates - rates.mean()) * batches) / rates.var() * (rates - rates.mean())
    line = _fit_line(by_load, times_s)
    # From one sample to the next, so that a pod that turned slow halfway is not taken for one that varies by chance.
    jitter_s = math.sqrt(np.mean(np.diff(times_s - line.alpha_s * by_load) ** 2) / 2)
    error = min(line.residual_s, _JITTER_ALLOWANCE * jitter_s) / line.compute_s / math.sqrt(len(served) - 3)
    return Pace(line, 1 + _STANDARD_ERRORS * error, fmean(load.items / load.duration_s for load in loads))


def _fit_line(batches: Floats, times_s: Floats) -> Line:
    batch, compute_s = float(batches.mean()), float(times_s.mean())
    # Neither alpha nor beta can be negative.
    steepest_s = compute_s / batch
    (batch_variance, covariance), (_, time_variance) = np.cov(batches, times_s, bias=True).tolist()
    if len(batches) < _FEWEST_POINTS or batch_variance < (0.01 * batch) ** 2:
        return Line(batch, compute_s, steepest_s / 2, 0.0, steepest_s, math.sqrt(time_variance))
    alpha_s = covariance / batch_variance
    residual_s = math.sqrt(max(0.0, time_variance - alpha_s * covariance))
    error_s = 2 * residual_s / math.sqrt(batch_variance * (len(batches) - 2))
    alpha_s, least_s, greatest_s = (min(steepest_s, max(0.0, alpha_s + off_s)) for off_s in (0, -error_s, error_s))
    return Line(batch, compute_s, alpha_s, least_s, greatest_s, residual_s)


def compare(own: Pace, other: Pace) -> Slowdown:
    """At one batch size. Either pod's slope can carry it to the other's size, and a real curve lies between the two."""
    mine, theirs = own.line, other.line
    surer = min(mine, theirs, key=lambda line: (line.greatest_alpha_s - line.least_alpha_s) / line.compute_s)
    if surer is theirs:
        likely = mine.compute_s / (theirs.compute_s + theirs.alpha_s * (mine.batch - theirs.batch))
    else:
        likely = (mine.compute_s + mine.alpha_s * (theirs.batch - mine.batch)) / theirs.compute_s
    least, most = sorted((_least(own, other), 1 / _least(other, own)))
    margin = 1 + math.hypot(own.margin - 1, other.margin - 1)
    return Slowdown(least / margin, min(most, max(least, likely)), most * margin)


def _least(own: Pace, other: Pace) -> float:
    mine, theirs = own.line, other.line
    bounds = (
        mine.compute_s / theirs.compute_range_s(mine.batch)[1],
        mine.compute_range_s(theirs.batch)[0] / theirs.compute_s,
    )
    # With no more load, it is slowness itself that made the batches larger, so they excuse as little as may be.
    is_self_made = mine.batch > theirs.batch and own.items_per_s <= _LIKE_LOAD * other.items_per_s
    return max(bounds) if is_self_made else min(bounds)


def against_siblings(paces: Mapping[str, Pace]) -> dict[str, Slowdown]:
    """Each pod against the others: how much slower it is than at least half of them."""
    names = sorted(paces, key=lambda name: paces[name].line.compute_s)
    siblings = names[:: math.ceil(len(names) / _MOST_SIBLINGS) or 1]
    found = {}
    for name, pace in paces.items():
        if each := [compare(pace, paces[other]) for other in siblings if other != name]:
            found[name] = Slowdown(*map(median_high, zip(*each, strict=True)))
    return found
