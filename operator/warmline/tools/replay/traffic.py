"""Reads and scales the trace that `replay` or `plan` plays, and refuses one that is empty or too long."""

import math
from dataclasses import fields, replace
from typing import NamedTuple, NoReturn

import numpy as np

from warmline.errors import InputError
from warmline.sim.trace import RateTrace, RequestTrace, Sizes, Trace, rates_by_minute
from warmline.tools.replay.flags import SharedFlags
from warmline.tools.traces import TraceOptions, read_token_trace, read_trace
from warmline.wording import format_rate

MAX_DAYS = 31
MAX_TICKS = 200_000
MAX_REQUESTS = 2_000_000_000
# For a run that plays the trace dozens of times.
MAX_REPEATED_REQUESTS = 200_000_000
MAX_REQUESTS_PER_S = 20_000
# A language model's request takes this many times longer to simulate.
TOKEN_COST = 20


class Traffic(NamedTuple):
    # As it is played, after scaling.
    trace: Trace
    recorded: Trace
    # For a language model.
    sizes: Sizes | None

    @property
    def notes(self) -> list[str]:
        if isinstance(self.recorded, RequestTrace) and isinstance(self.trace, RateTrace):
            return ["To scale the trace, its requests were replaced by Poisson arrivals at each minute's rate."]
        return []


def trace_options(flags: SharedFlags) -> TraceOptions:
    alike = {field.name: getattr(flags, field.name) for field in fields(TraceOptions) if hasattr(flags, field.name)}
    return TraceOptions(value_columns=tuple(flags.value_column or ()), sum_series=flags.sum, **alike)


def read_traffic(flags: SharedFlags, *, has_tokens: bool, repeated_by: str = "") -> Traffic:
    """`repeated_by` names what plays the trace many times, if anything does, as in "with --compare"."""
    assert flags.trace
    recorded: Trace
    if has_tokens:
        recorded, sizes = read_token_trace(flags.trace, trace_options(flags))
    else:
        recorded, sizes = read_trace(flags.trace, trace_options(flags)), None
    _check_length(flags, recorded)
    trace = _scaled(flags, recorded)
    limit = (MAX_REPEATED_REQUESTS if repeated_by else MAX_REQUESTS) // (TOKEN_COST if has_tokens else 1)
    _check_load(flags, trace, limit, f" {repeated_by}".rstrip())
    return Traffic(trace, recorded, sizes)


def refuse_empty(flags: SharedFlags, cause: str = "no request arrived in the simulation") -> NoReturn:
    fix = "raise --scale" if flags.scale else "raise --peak-rate" if flags.peak_rate else "give one with more traffic"
    raise InputError(f"{flags.trace}: {cause}, so nothing can be judged against the SLO; {fix}")


def _check_length(flags: SharedFlags, trace: Trace) -> None:
    if (days := trace.duration_s / 86400) > MAX_DAYS:
        raise InputError(
            f"{flags.trace}: the trace lasts {days:,.1f} days, over the limit of {MAX_DAYS}; "
            "cut it, or check --time-unit and look for a stray time"
        )
    if (ticks := math.ceil(trace.duration_s / flags.tick_s)) > MAX_TICKS:
        raise InputError(
            f"{flags.trace}: the trace takes {ticks:,} ticks, over the limit of {MAX_TICKS:,}; cut it, or raise --tick"
        )


def _scaled(flags: SharedFlags, trace: Trace) -> Trace:
    peak_rps = float(rates_by_minute(trace).max())
    factor = flags.peak_rate / peak_rps if flags.peak_rate and peak_rps else flags.scale
    if factor is None or factor == 1:
        return trace
    if isinstance(trace, RateTrace):
        return replace(trace, requests_per_s=factor * trace.requests_per_s)
    edges_s = np.append(np.arange(0.0, trace.duration_s, 60.0), trace.duration_s)
    return RateTrace(edges_s, factor * rates_by_minute(trace))


def _check_load(flags: SharedFlags, trace: Trace, limit: int, when: str) -> None:
    fix = "scale it down with --peak-rate or --scale"
    before = trace.requests_before(np.append(np.arange(0.0, trace.duration_s, flags.tick_s), trace.duration_s))
    if before[-1] < 1:
        refuse_empty(flags, f"the trace has less than one request ({before[-1]:.2g})")
    if before[-1] > limit:
        raise InputError(
            f"{flags.trace}: the trace has {before[-1]:,.0f} requests, over the limit of {limit:,}{when}; "
            f"cut it, or {fix}"
        )
    # The simulator holds one tick's arrivals at a time.
    if (peak := float(np.diff(before).max()) / flags.tick_s) > MAX_REQUESTS_PER_S:
        raise InputError(
            f"{flags.trace}: the load reaches {format_rate(peak)}, over the limit of {MAX_REQUESTS_PER_S:,}; {fix}"
        )
