"""How fast a pod runs its batches, compared with other pods and other times that had batches of another size."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median_high
from typing import NamedTuple

import numpy as np

from warmline.core.models.model import Floats
from warmline.core.observation import PodLoad
from warmline.servers.reading.server import list_names
from warmline.tools.profile.format import Batching
from warmline.tools.profile.history.shape import Loads, Shape, has_served, read_shape
from warmline.wording import format_minute

FEWEST_SAMPLES, FEWEST_BATCHES = 4, 20
# Slower than this, a pod is not counted as one of its kind.
MAX_SLOWDOWN = 1.25
_STANDARD_ERRORS = 3.0
# Chance itself carries over a little from one sample to the next.
_JITTER_ALLOWANCE = 1.3
_MOST_SIBLINGS = 15
_LIKE_LOAD = 1.15
_FEWEST_POINTS = 8
_MOST_PERIODS, _FEWEST_SAMPLES_A_PERIOD = 24, 20
_SPEED_CHANGE = 1.12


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


def at_usual_speed(loads: Loads, sample_s: float, batching: Batching) -> tuple[Loads, list[str]]:
    """Without the samples of a slow pod or a slow spell, and with a note on each that was left out."""
    periods, shape, sick = _periods(loads), read_shape(loads, sample_s, batching), set[str]()
    for period in periods:
        paces = {pod: pace for pod, own in period.items() if (pace := measure_pace(own, shape))}
        sick |= {pod for pod, slowdown in against_siblings(paces).items() if slowdown.least > MAX_SLOWDOWN}
    # A pod is left out for good, since it falls ill and recovers within periods. But all may have had their turn.
    if len(sick) == len(loads):
        sick.clear()
    periods = [{pod: own for pod, own in period.items() if pod not in sick} for period in periods]
    notes = [f"Left out as slower than their siblings: {list_names(sick)}."] if sick else []
    odd = _odd_periods([measure_pace([load for own in period.values() for load in own], shape) for period in periods])
    if odd_ends_s := [own[-1].end_s for index in odd for own in periods[index].values()]:
        when = f"{format_minute(max(odd_ends_s))} UTC"
        notes.append(
            f"Left out {len(odd) / len(periods):.0%} of the time, up to {when}, "
            "when the whole fleet ran at another speed than it does at the end."
        )
    kept: defaultdict[str, list[PodLoad]] = defaultdict(list)
    for index, period in enumerate(periods):
        for pod, own in period.items():
            kept[pod] += own if index not in odd else ()
    return kept, notes


def _periods(loads: Loads) -> list[dict[str, list[PodLoad]]]:
    """In order, each with as many samples."""
    samples = sorted(((load, pod) for pod, own in loads.items() for load in own), key=lambda each: each[0].end_s)
    longest = max(map(len, loads.values()), default=0)
    count = max(1, min(_MOST_PERIODS, longest // _FEWEST_SAMPLES_A_PERIOD))
    periods: list[dict[str, list[PodLoad]]] = [{} for _ in range(count)]
    for index, (load, pod) in enumerate(samples):
        periods[index * count // len(samples)].setdefault(pod, []).append(load)
    return periods


def _odd_periods(paces: list[Pace | None]) -> set[int]:
    """Goes back in time, holding each period against the later one whose batches are most like its own."""
    usual: list[Pace] = []
    odd: set[int] = set()
    is_odd = False
    for index, pace in reversed(list(enumerate(paces))):
        if pace is not None and usual:
            batch = pace.line.batch
            slowdown = compare(pace, min(usual, key=lambda other: abs(math.log(other.line.batch / batch))))
            is_like = slowdown.least > 1 / _SPEED_CHANGE and slowdown.most < _SPEED_CHANGE
            # One that cannot be told goes with the period after it.
            is_odd = slowdown.least > _SPEED_CHANGE or slowdown.most < 1 / _SPEED_CHANGE or (is_odd and not is_like)
        if is_odd:
            odd.add(index)
        elif pace is not None:
            usual.append(pace)
    # The change itself fell within a neighbour. The last period stays, as all were judged by it.
    return odd | {near for index in odd for near in (index - 1, index + 1) if 0 <= near < len(paces) - 1}
