"""`warmline plan --trace`: a fixed fleet or, with a cold start, a policy that a replay has proven."""

import math
from collections.abc import Sequence

import numpy as np

from warmline.api.duration import format_duration
from warmline.core.timing import Timing
from warmline.errors import InputError
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.llm.model import EngineModel
from warmline.sim.replay import Result, Scenario
from warmline.sim.trace import rates_by_minute
from warmline.tools.plan.flags import PlanFlags
from warmline.tools.plan.policy import changed, policy_of
from warmline.tools.plan.text import fleet_holds
from warmline.tools.plan.trace import (
    MOST_SIMULATED_REPLICAS,
    Bounds,
    Fixed,
    Replays,
    Trial,
    best_of,
    fixed_fleets,
    replays_for,
    search,
)
from warmline.tools.plan.traffic import SPIKE_SHARE, Shape, Spikes, shape_of, spikes_in
from warmline.tools.replay.cost import cost_figures, cost_over_trace, run_columns
from warmline.tools.replay.flags import OnProgress
from warmline.tools.replay.replica import Replica
from warmline.tools.replay.scenario import build_scenario, describe_server
from warmline.tools.replay.traffic import TOKEN_COST, Traffic, refuse_empty
from warmline.tools.report.answer import Answer, Chart, Section, Series, Timeline, table_of
from warmline.wording import format_count, format_rate, format_share, time_unit

_HINDSIGHT = "The plan was fitted to this trace. Traffic that the trace does not show may need more."
# Room for traffic that the trace does not show, and for a backlog.
_MAX_OVER_PEAK = 1.5


def answer(
    flags: PlanFlags, replica: Replica | EngineModel, traffic: Traffic, replica_rps: float, on_progress: OnProgress
) -> Answer:
    """`replica_rps` is what one replica holds within the SLO, and is above 0."""
    triton = replica if isinstance(replica, Replica) else None
    server = replica.server if isinstance(replica, Replica) else replica
    shape, policy = shape_of(traffic.trace, traffic.recorded), policy_of(flags, triton, 1, 1)
    if shape.duration_s < 1:
        raise InputError(f"{flags.trace}: the trace lasts under a second; check --time-unit, or give a longer one")
    if (peak_replicas := math.ceil(shape.peak_rps / replica_rps)) > MOST_SIMULATED_REPLICAS:
        raise InputError(
            f"{flags.trace}: the busiest minute takes about {peak_replicas:,} replicas, over the limit of "
            f"{MOST_SIMULATED_REPLICAS:,} for a trace; scale it down, or plan for --rate {shape.peak_rps:.6g}"
        )
    scenario = build_scenario(flags, policy.spec, server, traffic, 1)
    fewest, for_peak = fixed_fleets(scenario, peak_replicas, on_progress)
    if fewest.requests == 0:
        refuse_empty(flags)
    policy = changed(policy, maxReplicas=math.ceil(_MAX_OVER_PEAK * for_peak.replicas))
    about_traffic = _of_traffic(shape, scenario, replica_rps, has_chart=flags.cold_start_s is None)
    figures, peak_figures = _figures(flags, fewest, shape), {"fixed_for_peak": _figures(flags, for_peak, shape)}
    if not fewest.holds:
        headline = (
            f"No fleet was found that holds the SLO over this trace: with {format_count(fewest.replicas, 'replica')}, "
            f"{format_share(fewest.attainment)} of the requests are within it."
        )
        return Answer(headline, figures=figures | {"replicas": None}, holds=False).followed_by(about_traffic)
    if flags.cold_start_s is None:
        headline = fleet_holds(fewest.replicas, "replica", "the SLO over this trace, as a fixed fleet")
        if for_peak != fewest:
            headline += f" To hold it in the busiest minute too takes {for_peak.replicas:,}."
        return Answer(
            headline,
            [Section("Cost over the trace", table=_costs(flags, fewest, for_peak))],
            figures | peak_figures | {"gpus": fewest.replicas * server.gpus},
            [_HINDSIGHT, "Give --cold-start to plan a fleet that scales with the load."],
            policies=[changed(policy, minWarmReplicas=fewest.replicas)],
            cost=cost_over_trace(fewest.gpu_hours, shape.duration_s, flags.price),
        ).followed_by(about_traffic)

    timing = Timing(flags.cold_start_s, max(flags.scrape_interval_s, flags.tick_s), flags.tick_s)
    spikes = spikes_in(traffic.trace, timing)
    # What the quietest stretch takes costs nothing to keep.
    least = min(fewest.replicas, max(1, math.floor(float(spikes.usual_rates.min()) / replica_rps)))
    replays = Replays(flags, server, traffic, shape.requests, replica_rps, on_progress)
    bounds = Bounds(
        fewest.replicas, for_peak.replicas, max(spikes.steepest_rise_rps, spikes.largest_rise_rps), replica_rps
    )
    most_replays = replays_for(shape.duration_s / flags.tick_s, shape.requests * (1 if triton else TOKEN_COST))
    trials = search(changed(policy, minWarmReplicas=least), replays.play, bounds, most_replays)
    found = _of_policy(flags, shape, replays, best_of(trials), fewest, for_peak)
    found = found.followed_by(Answer("", figures={"fixed": figures} | peak_figures))
    return found.followed_by(about_traffic).followed_by(_of_spikes(spikes, timing, replica_rps))


def _of_policy(flags: PlanFlags, shape: Shape, replays: Replays, best: Trial, fewest: Fixed, for_peak: Fixed) -> Answer:
    spec, result, scenario = best.policy.spec, best.result, replays.scenario_for(best.policy)
    figures = _figures(flags, result, shape) | {
        "min_warm_replicas": spec.min_warm_replicas,
        "max_replicas": spec.max_replicas,
        "declared_spike_rps": best.spike_rps or None,
        "initial_replicas": scenario.initial_replicas,
    }
    counts = [tick.desired_replicas for tick in result.timeline]
    span = f"{min(counts):,} to {max(counts):,}" if min(counts) < max(counts) else f"{max(counts):,}"
    terms = f"{span} replica{'s' * (max(counts) != 1)}"
    outcome = f"{format_share(result.attainment)} of the requests are within it."
    fixed = f"a fixed fleet of {fewest.replicas:,} holds it on {fewest.gpu_hours:,.2f} GPU-hours."
    headline = f"A policy that runs {terms} holds the SLO over this trace: {outcome}"
    if not best.holds:
        headline = f"No policy was found that holds the SLO over this trace. With {terms}, {outcome} But {fixed}"
    elif fewest.gpu_hours <= 1.005 * result.gpu_hours:
        headline += f" Scaling saves nothing here: {fixed}"
    text = (
        "To repeat the policy's run, give warmline replay the policy, the same trace, replica and cold start, and "
        f"--initial-replicas {scenario.initial_replicas}."
    )
    table = _costs(flags, fewest, for_peak, [("Policy", span, result)])
    section = Section("Cost over the trace", [text], table=table, charts=[Timeline(result.timeline, scenario)])
    cost = cost_over_trace(result.gpu_hours, shape.duration_s, flags.price)
    return Answer(headline, [section], figures, [_HINDSIGHT], best.holds, policies=[best.policy], cost=cost)


def _figures(flags: PlanFlags, run: Result | Fixed, shape: Shape) -> dict[str, object]:
    return {
        **({"replicas": run.replicas} if isinstance(run, Fixed) else {}),
        "attainment": run.attainment,
        "worst_hour_attainment": run.worst_hour_attainment,
        **cost_figures(run.gpu_hours, shape.duration_s, flags.price),
    }


def _costs(
    flags: PlanFlags, fewest: Fixed, for_peak: Fixed, scaled: Sequence[tuple[str, str, Result | Fixed]] = ()
) -> list[list[str]]:
    named = {fewest: "Fixed, the fewest", for_peak: "Fixed for the peak"}
    runs = [*scaled, *((name, f"{each.replicas:,}", each) for each, name in named.items())]
    return table_of({"Fleet": name, "Replicas": count} | run_columns(run, flags.price) for name, count, run in runs)


def _of_traffic(shape: Shape, scenario: Scenario | LlmScenario, replica_rps: float, *, has_chart: bool) -> Answer:
    """A policy's timeline has the load already, and needs no chart of it."""
    facts = [
        ("Length", f"{format_duration(shape.duration_s)}, {shape.requests:,.0f} requests"),
        ("Load", f"{format_rate(shape.mean_rps)} on average, and {format_rate(shape.peak_rps)} in the busiest minute"),
        *describe_server(scenario),
        ("Capacity", f"a replica holds the SLO up to {format_rate(replica_rps)}"),
    ]
    unseen = [f"Bursts shorter than {format_duration(shape.resolution_s)} do not show in this trace."]
    (unit, unit_s), rates = time_unit(shape.duration_s), rates_by_minute(scenario.trace).tolist()
    load = Series("Load", [60 * minute / unit_s for minute in range(len(rates) + 1)], [*rates, rates[-1]], "steps")
    charts = [Chart("Load", f"{unit} from the start", "Requests a second", [load])] * has_chart
    section = Section("Traffic and replica", unseen if shape.resolution_s else [], facts, charts=charts)
    traffic = shape._asdict() | {"requests": round(shape.requests)}
    return Answer("", [section], {"traffic": traffic, "capacity_rps": replica_rps})


def _of_spikes(spikes: Spikes, timing: Timing, replica_rps: float) -> Answer:
    durations_s, warm_replicas = [each.duration_s for each in spikes.each], math.ceil(spikes.highest_rps / replica_rps)
    found = f"{len(durations_s) or 'none'} of {SPIKE_SHARE:.0%} or more above the usual load"
    lead = f"{format_duration(spikes.lead_s)}: a cold start of {format_duration(timing.cold_start_s)}"
    facts = [
        ("Lead time", f"{lead}, a scrape and a tick"),
        ("Steepest rise", f"{format_rate(spikes.steepest_rise_rps)} within a lead time"),
        ("Spikes", found + f"; {len(spikes.short):,} end before a new replica could arrive" * bool(durations_s)),
    ]
    if durations_s:
        warm = f"a warm minimum of {warm_replicas:,} for {format_rate(spikes.highest_rps)}"
        facts.append(("To cover all", f"{warm}, or headroom of {format_rate(spikes.largest_rise_rps)}"))
    figures = {
        "lead_time_s": spikes.lead_s,
        "window_s": spikes.window_s,
        "count": len(durations_s),
        "shorter_than_lead_time": len(spikes.short),
        "median_duration_s": float(np.median(durations_s)) if durations_s else None,
        "longest_duration_s": max(durations_s, default=None),
        "covering_warm_replicas": warm_replicas,
        "covering_headroom_rps": spikes.largest_rise_rps,
        "steepest_rise_rps": spikes.steepest_rise_rps,
    }
    return Answer("", [Section("Spikes against the cold start", facts=facts)], {"spikes": figures})
