"""Makes the scenario that `warmline replay` plays, and refuses one that would run for too long."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from warmline.api.spec import Spec
from warmline.cli.replay_flags import ReplayFlags
from warmline.cli.replay_notes import notes_on
from warmline.cli.replay_server import engine, triton_server
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.llm.model import Objectives
from warmline.sim.llm.peers import enough_replicas
from warmline.sim.replay import Scenario
from warmline.sim.report.summary import format_rate
from warmline.sim.server import ServerModel
from warmline.sim.trace import RateTrace, Trace, rates_by_minute
from warmline.sim.traces import InputError, read_token_trace, read_trace

MAX_DAYS = 31
MAX_TICKS = 200_000
MAX_REQUESTS = 2_000_000_000
# A comparison plays the trace some seventy times.
MAX_COMPARED_REQUESTS = 200_000_000
MAX_REQUESTS_PER_S = 20_000
_INITIAL_UTILISATION = 0.6
# A language model's request takes this many times longer to simulate.
_TOKEN_COST = 20
_FIRST_TOKENS_S = 300.0


def build_scenario(flags: ReplayFlags, spec: Spec) -> tuple[Scenario | LlmScenario, float, list[str]]:
    """With the trace's start for the decision's clock, and what the user should be told."""
    terms: dict[str, Any] = {
        "min_replicas": spec.min_warm_replicas,
        "max_replicas": spec.max_replicas,
        "percentile": spec.slo.percentile,
        "seed": flags.seed,
    }
    scenario: Scenario | LlmScenario
    recorded: Trace
    if spec.server.generates_tokens:
        model, notes = engine(flags, spec.server.type)
        recorded, sizes = read_token_trace(flags.trace, flags.trace_options)
        trace = _playable(flags, recorded, _TOKEN_COST)
        scenario = LlmScenario(trace, model, flags.cluster, Objectives.of(spec.slo), 1, sizes=sizes, **terms)
        replicas = flags.initial_replicas or enough_replicas(scenario, _FIRST_TOKENS_S)
        scenario = replace(scenario, initial_replicas=replicas)
    else:
        server, notes = triton_server(flags), []
        recorded = read_trace(flags.trace, flags.trace_options)
        trace = _playable(flags, recorded, 1)
        replicas = flags.initial_replicas or _enough_for_the_first_minute(server, spec, trace)
        scenario = Scenario(trace, server, flags.cluster, spec.slo.longest_s, replicas, **terms)
    return scenario, _epoch_s(flags, spec, recorded), notes_on(scenario, spec, recorded, flags.compare) + notes


def _playable(flags: ReplayFlags, recorded: Trace, cost: int) -> Trace:
    _check_length(flags, recorded)
    trace = _scaled(flags, recorded)
    _check_load(flags, trace, cost)
    return trace


def _epoch_s(flags: ReplayFlags, spec: Spec, recorded: Trace) -> float:
    if not spec.schedules:
        return 0.0
    if (epoch_s := flags.start_s or recorded.epoch_s) is None:
        raise InputError(
            f"{flags.trace}: the policy has schedules, and the trace has no dates; "
            "say when it starts, as in --start 2025-01-30T08:00+01:00"
        )
    return epoch_s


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


def _check_load(flags: ReplayFlags, trace: Trace, cost: int) -> None:
    fix = "scale it down with --peak-rate or --scale"
    before = trace.requests_before(np.append(np.arange(0.0, trace.duration_s, flags.tick_s), trace.duration_s))
    limit, when = (MAX_COMPARED_REQUESTS, " with --compare") if flags.compare else (MAX_REQUESTS, "")
    if before[-1] > (limit := limit // cost):
        raise InputError(
            f"{flags.trace}: the trace has {before[-1]:,.0f} requests, over the limit of {limit:,}{when}; "
            f"cut it, or {fix}"
        )
    # The simulator holds one tick's arrivals at a time.
    if (peak := float(np.diff(before).max()) / flags.tick_s) > MAX_REQUESTS_PER_S:
        raise InputError(
            f"{flags.trace}: the load reaches {format_rate(peak)}, over the limit of {MAX_REQUESTS_PER_S:,}; {fix}"
        )


def _enough_for_the_first_minute(server: ServerModel, spec: Spec, trace: Trace) -> int:
    needed = float(rates_by_minute(trace)[0]) / (_INITIAL_UTILISATION * server.max_requests_per_s)
    return min(spec.max_replicas, max(1, spec.min_warm_replicas, math.ceil(round(needed, 6))))
