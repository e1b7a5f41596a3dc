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
    FixedFleets,
    Replays,
    Trial,
    best_of,
    fixed_fleets,
    replays_for,
    search,
)
from warmline.tools.plan.traffic import SPIKE_SHARE, Shape, Spikes, shape_of, spikes_in
from warmline.tools.policy_file import Policy
from warmline.tools.replay.cost import cost_columns, cost_figures, cost_over_trace
from warmline.tools.replay.flags import OnProgress
from warmline.tools.replay.replica import Replica
from warmline.tools.replay.scenario import build_scenario, describe_server
from warmline.tools.replay.traffic import TOKEN_COST, Traffic, refuse_empty
from warmline.tools.report.answer import MISSED, Answer, Chart, Section, Series, Timeline
from warmline.tools.report.objectives import objectives_of
from warmline.wording import format_count, format_number, format_rate, format_share, time_unit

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
    _check(flags, shape, replica_rps)
    scenario = build_scenario(flags, policy.spec, server, traffic, 1)
    fleets = fixed_fleets(scenario, math.ceil(shape.peak_rps / replica_rps), on_progress)
    if fleets.fewest.requests == 0:
        refuse_empty(flags)
    policy = changed(policy, maxReplicas=math.ceil(_MAX_OVER_PEAK * fleets.for_peak.replicas))
    if flags.cold_start_s is None or not fleets.fewest.holds:
        found = _of_fixed_fleet(flags, fleets, scenario, changed(policy, minWarmReplicas=fleets.fewest.replicas))
        return found.followed_by(_of_traffic(shape, scenario, replica_rps, is_fixed=True))

    timing = Timing(flags.cold_start_s, max(flags.scrape_interval_s, flags.tick_s), flags.tick_s)
    spikes = spikes_in(traffic.trace, timing)
    # What the quietest stretch takes costs nothing to keep.
    least = min(fleets.fewest.replicas, max(1, math.floor(float(spikes.usual_rates.min()) / replica_rps)))
    rise_rps = max(spikes.steepest_rise_rps, spikes.largest_rise_rps)
    replays = Replays(flags, server, traffic, shape.requests, replica_rps, on_progress)
    trials = search(
        changed(policy, minWarmReplicas=least),
        replays.play,
        Bounds(fleets.fewest.replicas, fleets.for_peak.replicas, rise_rps, replica_rps),
        replays_for(shape.duration_s / flags.tick_s, shape.requests * (1 if triton else TOKEN_COST)),
    )
    found = _of_policy(flags, fleets, trials, replays.scenario_for(best_of(trials).policy))
    return found.followed_by(_of_traffic(shape, scenario, replica_rps, is_fixed=False)).followed_by(
        _of_spikes(spikes, timing, replica_rps)
    )


def _check(flags: PlanFlags, shape: Shape, replica_rps: float) -> None:
    if shape.duration_s < 1:
        raise InputError(f"{flags.trace}: the trace lasts under a second; check --time-unit, or give a longer one")
    if (replicas := shape.peak_rps / replica_rps) > MOST_SIMULATED_REPLICAS:
        raise InputError(
            f"{flags.trace}: the busiest minute takes about {replicas:,.0f} replicas, over the limit of "
            f"{MOST_SIMULATED_REPLICAS:,} for a trace; scale it down, or plan for --rate {shape.peak_rps:.6g}"
        )


def _of_fixed_fleet(flags: PlanFlags, fleets: FixedFleets, scenario: Scenario | LlmScenario, policy: Policy) -> Answer:
    fewest, duration_s = fleets.fewest, scenario.trace.duration_s
    figures = {"slo_s": flags.slo_s, "percentile": flags.percentile} | _figures(flags, fewest, duration_s)
    if not fewest.holds:
        headline = (
            f"No fleet was found that holds the SLO over this trace: with {format_count(fewest.replicas, 'replica')}, "
            f"{format_share(fewest.attainment)} of the requests are within it."
        )
        return Answer(headline, figures=figures | {"replicas": None}, holds=False)
    figures |= {
        "gpus": fewest.replicas * scenario.server.gpus,
        "fixed_for_peak": _figures(flags, fleets.for_peak, duration_s),
    }
    headline = fleet_holds(fewest.replicas, "replica", "the SLO", "over this trace, as a fixed fleet")
    if fleets.for_peak != fewest:
        headline += f" To hold it in the busiest minute too takes {fleets.for_peak.replicas:,}."
    notes = [_HINDSIGHT, "Give --cold-start to plan a fleet that scales with the load."]
    cost = cost_over_trace(fewest.gpu_hours, duration_s, flags.price)
    return Answer(headline, [_costs(flags, fleets)], figures, notes, policies=[policy], cost=cost)


def _of_policy(
    flags: PlanFlags, fleets: FixedFleets, trials: Sequence[Trial], scenario: Scenario | LlmScenario
) -> Answer:
    best, duration_s, fewest = best_of(trials), scenario.trace.duration_s, fleets.fewest
    spec, result = best.policy.spec, best.result
    figures = {
        "slo_s": flags.slo_s,
        "percentile": flags.percentile,
        **_figures(flags, result, duration_s),
        "min_warm_replicas": spec.min_warm_replicas,
        "max_replicas": spec.max_replicas,
        "declared_spike_rps": best.spike_rps or None,
        "initial_replicas": scenario.initial_replicas,
        "fixed": _figures(flags, fewest, duration_s),
        "fixed_for_peak": _figures(flags, fleets.for_peak, duration_s),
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
    sections = [_costs(flags, fleets, ("Policy", span, result)), _trials(trials, best, scenario)]
    cost = cost_over_trace(result.gpu_hours, duration_s, flags.price)
    return Answer(headline, sections, figures, [_HINDSIGHT], best.holds, policies=[best.policy], cost=cost)


def _trials(trials: Sequence[Trial], best: Trial, scenario: Scenario | LlmScenario) -> Section:
    rows = [["Result", "Warm minimum", "Declared spike", "Maximum", "Attainment", "GPU-hours"]]
    for trial in sorted(trials, key=lambda trial: (trial.policy.spec.min_warm_replicas, trial.spike_rps)):
        spec, result = trial.policy.spec, trial.result
        verdict = "chosen" if trial is best and trial.holds else "met" if trial.holds else MISSED
        rows.append(
            [
                "costs more" if trial.is_dearer else verdict,
                f"{spec.min_warm_replicas:,}",
                format_rate(trial.spike_rps) if trial.spike_rps else "none",
                f"{spec.max_replicas:,}",
                format_share(result.attainment) if trial.is_whole else "ended early",
                f"{result.gpu_hours:,.2f}" if trial.is_whole else "",
            ]
        )
    text = "The headroom that the operator chooses by itself is enough. " * (len(trials) == 1 and best.holds)
    text += (
        f"To repeat the run, give warmline replay the policy, the same trace, replica "
        f"and cold start, and --initial-replicas {scenario.initial_replicas}."
    )
    return Section(
        "Policies replayed under the operator's own decision",
        [text],
        table=rows,
        charts=[Timeline(best.result.timeline, scenario)],
    )


def _figures(flags: PlanFlags, run: Result | Fixed, duration_s: float) -> dict[str, object]:
    return {
        **({"replicas": run.replicas} if isinstance(run, Fixed) else {}),
        "attainment": run.attainment,
        "worst_hour_attainment": run.worst_hour_attainment,
        **cost_figures(run.gpu_hours, duration_s, flags.price),
    }


def _costs(flags: PlanFlags, fleets: FixedFleets, *scaled: tuple[str, str, Result]) -> Section:
    named = {fleets.fewest: "Fixed, the fewest", fleets.for_peak: "Fixed for the peak"}
    runs: list[tuple[str, str, Result | Fixed]] = [
        *scaled,
        *((name, f"{each.replicas:,}", each) for each, name in named.items()),
    ]
    rows = [["Fleet", "Replicas", "Attainment", "Worst hour", *cost_columns(0, flags.price)]]
    for name, replicas, run in runs:
        shares = format_share(run.attainment), format_share(run.worst_hour_attainment)
        rows.append([name, replicas, *shares, *cost_columns(run.gpu_hours, flags.price).values()])
    return Section("Cost over the trace", table=rows)


def _of_traffic(shape: Shape, scenario: Scenario | LlmScenario, replica_rps: float, *, is_fixed: bool) -> Answer:
    slo, peak = " and ".join(map(str, objectives_of(scenario))), format_rate(shape.peak_rps)
    facts = [
        ("Length", f"{format_duration(shape.duration_s)}, {shape.requests:,.0f} requests"),
        ("Load", f"{format_rate(shape.mean_rps)} on average, and {peak} in the busiest minute"),
        *describe_server(scenario),
        ("SLO", f"{slo} at p{scenario.percentile:g}: a replica holds it up to {format_rate(replica_rps)}"),
    ]
    text = []
    if shape.dispersions:
        window_s, ratio = max(shape.dispersions, key=lambda each: each.ratio)
        text.append(
            f"The count of requests in {format_duration(window_s)} has {format_number(ratio, 2)} times the variance "
            "that random arrivals would give."
        )
    if shape.resolution_s:
        text.append(f"Bursts shorter than {format_duration(shape.resolution_s)} do not show in this trace.")
    names = ("duration_s", "mean_rps", "peak_rps", "peak_to_mean", "resolution_s")
    figures = {name: getattr(shape, name) for name in names}
    figures |= {"requests": round(shape.requests), "dispersion": [each._asdict() for each in shape.dispersions]}
    (unit, unit_s), rates = time_unit(shape.duration_s), rates_by_minute(scenario.trace).tolist()
    load = Series("Load", [60 * minute / unit_s for minute in range(len(rates) + 1)], [*rates, rates[-1]], "steps")
    # A policy's timeline has the load already.
    charts = [Chart("Load", f"{unit} from the start", "Requests a second", [load])] * is_fixed
    section = Section("Traffic and replica", text, facts, charts=charts)
    return Answer("", [section], {"traffic": figures, "capacity_rps": replica_rps})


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
