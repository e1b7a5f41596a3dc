"""Makes the scenario that `warmline replay` plays, and refuses one that would run for too long."""

import math

import numpy as np

from warmline.api.duration import format_duration
from warmline.api.spec import Mode, Spec
from warmline.cli.replay_flags import ReplayFlags
from warmline.sim.replay import Scenario
from warmline.sim.report.summary import format_rate
from warmline.sim.trace import RateTrace, RequestTrace, Trace, rates_by_minute
from warmline.sim.traces import InputError

MAX_DAYS = 31
MAX_TICKS = 200_000
MAX_REQUESTS = 2_000_000_000
# A comparison plays the trace some seventy times.
MAX_COMPARED_REQUESTS = 200_000_000
MAX_REQUESTS_PER_S = 20_000
_INITIAL_UTILISATION = 0.6


def build_scenario(flags: ReplayFlags, spec: Spec, recorded: Trace) -> Scenario:
    _check_length(flags, recorded)
    trace = _scaled(flags, recorded)
    _check_load(flags, trace)
    return Scenario(
        trace,
        flags.server,
        flags.cluster,
        slo_s=spec.slo.longest_s,
        initial_replicas=flags.initial_replicas or _enough_for_the_first_minute(flags, spec, trace),
        min_replicas=spec.min_warm_replicas,
        max_replicas=spec.max_replicas,
        percentile=spec.slo.percentile,
        seed=flags.seed,
    )


def notes_on(scenario: Scenario, spec: Spec, recorded: Trace) -> list[str]:
    notes, server = [], scenario.server
    if spec.mode != Mode.ACTIVE:
        notes.append(f"The policy's mode is {spec.mode}. It is replayed as Active, to show what it would do.")
    if isinstance(recorded, RequestTrace) and isinstance(scenario.trace, RateTrace):
        notes.append("To scale the trace, its requests were replaced by Poisson arrivals at each minute's rate.")
    if not spec.min_warm_replicas <= scenario.initial_replicas <= spec.max_replicas:
        notes.append("--initial-replicas is outside the policy's bounds, which apply from the first decision.")
    if server.alpha_s + server.beta_s > scenario.slo_s:
        notes.append(
            f"One request alone takes {format_duration(server.alpha_s + server.beta_s)}, "
            f"so no count of replicas can meet an SLO of {format_duration(scenario.slo_s)}."
        )
    if rates_by_minute(scenario.trace).max() > (most := spec.max_replicas * server.max_requests_per_s):
        notes.append(
            f"The busiest minute is above the {format_rate(most)} that {spec.max_replicas} replicas can serve: "
            "raise maxReplicas, or scale the trace with --peak-rate."
        )
    if scenario.trace.duration_s < scenario.cluster.cold_start_s:
        notes.append("The trace is shorter than the cold start, so no added replica becomes Ready in time.")
    return notes


def _check_length(flags: ReplayFlags, trace: Trace) -> None:
    if (days := trace.duration_s / 86400) > MAX_DAYS:
        raise InputError(
            f"{flags.trace}: the trace lasts {days:,.1f} days, over the limit of {MAX_DAYS}; "
            "cut it, or check --time-unit and look for a stray time"
        )
    if (ticks := math.ceil(trace.duration_s / flags.tick_s)) > MAX_TICKS:
        raise InputError(
            f"{flags.trace}: the trace takes {ticks:,} ticks, over the limit of {MAX_TICKS:,}; cut it, or raise --tick"
        )


def _scaled(flags: ReplayFlags, trace: Trace) -> Trace:
    factor = flags.peak_rate / float(rates_by_minute(trace).max()) if flags.peak_rate else flags.scale
    if factor is None or factor == 1:
        return trace
    if isinstance(trace, RateTrace):
        return RateTrace(trace.edges_s, factor * trace.requests_per_s)
    edges_s = np.append(np.arange(0.0, trace.duration_s, 60.0), trace.duration_s)
    return RateTrace(edges_s, factor * rates_by_minute(trace))


def _check_load(flags: ReplayFlags, trace: Trace) -> None:
    fix = "scale it down with --peak-rate or --scale"
    before = trace.requests_before(np.append(np.arange(0.0, trace.duration_s, flags.tick_s), trace.duration_s))
    limit, when = (MAX_COMPARED_REQUESTS, " with --compare") if flags.compare else (MAX_REQUESTS, "")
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


def _enough_for_the_first_minute(flags: ReplayFlags, spec: Spec, trace: Trace) -> int:
    needed = float(rates_by_minute(trace)[0]) / (_INITIAL_UTILISATION * flags.server.max_requests_per_s)
    return min(spec.max_replicas, max(spec.min_warm_replicas, math.ceil(round(needed, 6))))
