"""How long a pod takes over its batches, and how that compares with another pod that runs batches of another size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median_high
from typing import NamedTuple

import numpy as np

from warmline.core.observation import PodLoad
from warmline.tools.profile.history.line import Line, fit_line, line_of_unknown_slope
from warmline.tools.profile.history.shape import Shape, has_served

FEWEST_SAMPLES, FEWEST_BATCHES = 4, 20
# Slower than this, a pod is not counted as one of its kind.
MAX_SLOWDOWN = 1.25
_STANDARD_ERRORS = 3.0
# Chance itself carries over a little from one sample to the next.
_JITTER_ALLOWANCE = 1.3
_MOST_SIBLINGS = 15
_LIKE_LOAD = 1.15


class Slowdown(NamedTuple):
    """One time over another. It is sure to be between `least` and `most`."""

    least: float
    likely: float
    most: float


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
    line = fit_line(by_load.tolist(), times_s.tolist())
    if line is None:
        line = line_of_unknown_slope(float(batches.mean()), float(times_s.mean()), float(times_s.std()))
    # From one sample to the next, so that a pod that turned slow halfway is not taken for one that varies by chance.
    jitter_s = math.sqrt(np.mean(np.diff(times_s - line.alpha_s * by_load) ** 2) / 2)
    error = min(line.residual_s, _JITTER_ALLOWANCE * jitter_s) / line.compute_s / math.sqrt(len(served) - 3)
    return Pace(line, 1 + _STANDARD_ERRORS * error, fmean(load.items / load.duration_s for load in loads))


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
