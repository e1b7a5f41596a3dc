"""Turns samples of load into rates that hold from one time to the next, and deals with the gaps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from warmline.api.duration import format_duration
from warmline.errors import InputError
from warmline.sim.trace import Floats
from warmline.tools.traces.options import Gaps, TraceOptions, Values

# Samples further apart than this many usual intervals have one missing between them.
_GAP_INTERVALS = 1.5
_GAP_HINT = "fill it with --gaps hold (the rate before it) or --gaps zero"


@dataclass(frozen=True, slots=True)
class Samples:
    """In the file's order. A value that is missing is NaN."""

    times_s: Floats
    values: Floats
    meaning: Values
    # Where in the file a sample is, by its index.
    place: Callable[[int], str]
    # Whether each rate holds until the next row, however far off that is.
    is_schedule: bool = False


@dataclass(frozen=True, slots=True)
class Steps:
    """`requests_per_s[i]` holds from `edges_s[i]` to `edges_s[i + 1]`. It is NaN in a gap."""

    edges_s: Floats
    requests_per_s: Floats
    # Where the gap at a time is, and its cause.
    explain_gap: Callable[[float], str]


def to_steps(samples: Samples, options: TraceOptions) -> Steps:
    if (negative := samples.values < 0).any():
        row = int(negative.argmax())
        raise InputError(f"{samples.place(row)}: the load is negative ({samples.values[row]:g}); correct the row")
    times_s, first_rows, groups = np.unique(samples.times_s, return_index=True, return_inverse=True)
    if len(times_s) < len(groups) and (not options.sum_series or samples.meaning == "counter"):
        row = int((first_rows[groups] != np.arange(len(groups))).argmax())
        earlier = samples.place(int(first_rows[groups[row]])).rpartition(", ")[2]
        fix = "" if samples.meaning == "counter" else ", or add such rows up with --sum"
        raise InputError(f"{samples.place(row)}: the time is the same as at {earlier}; remove one{fix}")
    if len(times_s) < 2:
        raise InputError(f"{samples.place(0)}: one time alone does not say how long the load lasts; add a later row")
    values = np.bincount(groups, samples.values)

    spans_s = np.diff(times_s)
    usual_s = float(np.sort(spans_s)[(len(spans_s) - 1) // 2])
    is_gap = (spans_s > _GAP_INTERVALS * usual_s) & (not samples.is_schedule)

    def explain_gap(time_s: float) -> str:
        index = int(times_s.searchsorted(time_s, side="right")) - 1
        if time_s > times_s[index] and index < len(spans_s):
            return (
                f"{samples.place(int(first_rows[index + 1]))}: there is a gap, since this comes "
                f"{format_duration(spans_s[index])} after the time before it "
                f"and most are {format_duration(usual_s)} apart"
            )
        index += samples.meaning == "counter" and not math.isnan(values[index])
        return f"{samples.place(int(first_rows[index]))}: there is a gap, since the value is missing"

    if samples.meaning == "counter":
        # A counter that falls has restarted from zero. It also covers the time between distant samples.
        increases = np.where(np.diff(values) < 0, values[1:], np.diff(values))
        return Steps(times_s, increases / spans_s, explain_gap)
    held_s = np.where(is_gap, usual_s, spans_s)
    held_s = np.append(held_s, held_s[-1])
    rates = values / (held_s if samples.meaning == "count" else 60.0 if samples.meaning == "per-minute" else 1.0)
    gaps = np.flatnonzero(is_gap)
    edges_s = np.insert(np.append(times_s, times_s[-1] + held_s[-1]), gaps + 1, times_s[gaps] + usual_s)
    return Steps(edges_s, np.insert(rates, gaps + 1, math.nan), explain_gap)


def add_up(name: str, series: Sequence[Steps]) -> Steps:
    """A series adds nothing where it has no data, as with pods that come and go. A gap is where none has any."""
    if len(series) == 1:
        return series[0]
    edges_s = np.unique(np.concatenate([steps.edges_s for steps in series]))
    total, is_covered = np.zeros(len(edges_s) - 1), np.zeros(len(edges_s) - 1, bool)
    for steps in series:
        positions = edges_s.searchsorted(steps.edges_s)
        rates = np.repeat(steps.requests_per_s, np.diff(positions))
        total[positions[0] : positions[-1]] += np.nan_to_num(rates)
        is_covered[positions[0] : positions[-1]] |= ~np.isnan(rates)

    def explain_gap(time_s: float) -> str:
        for steps in series:
            if steps.edges_s[0] <= time_s < steps.edges_s[-1]:
                return steps.explain_gap(time_s)
        return f"{name}: there is a gap {format_duration(time_s - edges_s[0])} after the start, which no series covers"

    return Steps(edges_s, np.where(is_covered, total, math.nan), explain_gap)


def fill_gaps(steps: Steps, gaps: Gaps) -> Steps:
    is_gap = np.isnan(steps.requests_per_s)
    if not is_gap.any():
        return steps
    if gaps == "refuse":
        raise InputError(f"{steps.explain_gap(float(steps.edges_s[is_gap.argmax()]))}; {_GAP_HINT}")
    rates = steps.requests_per_s
    if gaps == "hold":
        # A gap at the very start takes the first rate after it.
        rates = rates[np.maximum.accumulate(np.where(is_gap, is_gap.argmin(), np.arange(len(rates))))]
    return Steps(steps.edges_s, np.nan_to_num(rates), steps.explain_gap)


def with_zeros_as_gaps(name: str, steps: Steps) -> Steps:
    return Steps(
        steps.edges_s,
        np.where(steps.requests_per_s == 0, math.nan, steps.requests_per_s),
        lambda time_s: f"{name}: the load is 0 at {format_duration(time_s - steps.edges_s[0])}, which counts as a gap",
    )
