"""What a plan for a trace says of the traffic."""

import math
from collections.abc import Sequence

import numpy as np

from warmline.api.duration import format_duration
from warmline.core.timing import Timing
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.replay import Scenario
from warmline.sim.trace import RateTrace, Trace, rates_by_minute
from warmline.tools.plan.traffic import Dispersion, Shape
from warmline.tools.plan.traffic_spikes import SPIKE_SHARE, Spikes
from warmline.tools.replay.scenario import describe_server
from warmline.tools.report.answer import Answer, Chart, Section, Series
from warmline.tools.report.objectives import objectives_of
from warmline.wording import format_count, format_rate, time_unit

# Dispersions between these are as good as Poisson's.
_SMOOTH, _BURSTY = 0.7, 1.5


def of_traffic(shape: Shape, scenario: Scenario | LlmScenario, replica_rps: float, spikes: Spikes | None) -> Answer:
    trace, slo = scenario.trace, " and ".join(map(str, objectives_of(scenario)))
    facts = [
        ("Length", f"{format_duration(shape.duration_s)}, {shape.requests:,.0f} requests"),
        (
            "Load",
            f"{format_rate(shape.mean_rps)} on average and {format_rate(shape.peak_rps)} in the busiest minute: "
            f"{shape.peak_to_mean:,.1f} to 1",
        ),
        ("Burstiness", _dispersion(shape.dispersions)),
        ("Resolution", _resolution(shape, trace)),
        *describe_server(scenario),
        ("SLO", f"{slo} at p{scenario.percentile:g}: a replica holds it up to {format_rate(replica_rps)}"),
    ]
    figures = {
        "duration_s": shape.duration_s,
        "requests": round(shape.requests),
        "mean_rps": shape.mean_rps,
        "peak_rps": shape.peak_rps,
        "peak_to_mean": shape.peak_to_mean,
        "resolution_s": shape.resolution_s,
        "dispersion": [each._asdict() for each in shape.dispersions],
    }
    section = Section("Traffic and replica", facts=facts, charts=[_load_chart(shape, trace, spikes)])
    return Answer("", [section], {"traffic": figures, "capacity_rps": replica_rps})


def of_spikes(spikes: Spikes, timing: Timing, replica_rps: float) -> Answer:
    lead, durations_s = format_duration(spikes.lead_s), [spike.duration_s for spike in spikes.each]
    warm_replicas = math.ceil(spikes.highest_rps / replica_rps)
    headroom_replicas = math.ceil(spikes.largest_rise_rps / replica_rps)
    facts = [("Lead time", f"{lead}: a cold start of {format_duration(timing.cold_start_s)}, a scrape and a tick")]
    if durations_s:
        facts += [
            (
                "Spikes",
                f"{len(durations_s):,}, of {SPIKE_SHARE:.0%} or more above the usual load; {_lengths(durations_s)}",
            ),
            ("Too short", f"{len(spikes.short):,} of them end before a new replica could arrive"),
            (
                "To cover all",
                f"a warm minimum of {warm_replicas:,} for {format_rate(spikes.highest_rps)}, or headroom of "
                f"{format_rate(spikes.largest_rise_rps)} ({format_count(headroom_replicas, 'replica')})",
            ),
        ]
    else:
        facts += [("Spikes", f"none of {SPIKE_SHARE:.0%} or more above the usual load, but for chance")]
    facts += [("Steepest rise", f"{format_rate(spikes.steepest_rise_rps)} within a lead time")]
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
    is_coarse = spikes.window_s > spikes.lead_s
    coarse = (
        f"The trace's steps of {format_duration(spikes.window_s)} are longer than that, so short spikes are hidden."
    )
    section = Section("Spikes against the cold start", [coarse] * is_coarse, facts, charts=_spike_charts(spikes))
    return Answer("", [section], {"spikes": figures})


def _lengths(durations_s: Sequence[float]) -> str:
    shortest, median, longest = (format_duration(each) for each in np.quantile(durations_s, (0, 0.5, 1)).tolist())
    if shortest == longest:
        return f"{'it lasts' if len(durations_s) == 1 else 'each lasts'} {longest}"
    return f"they last {shortest} to {longest}, and {median} at the median"


def _dispersion(dispersions: Sequence[Dispersion]) -> str:
    if not dispersions:
        return "the trace is too short to tell"
    ratios = ", ".join(
        f"{each.ratio:,.{1 if each.ratio < 100 else 0}f} over {format_duration(each.window_s)}" for each in dispersions
    )
    most = max(each.ratio for each in dispersions)
    verdict = "burstier than" if most > _BURSTY else "smoother than" if most < _SMOOTH else "much like"
    return f"{ratios}: {verdict} Poisson arrivals, which give 1"


def _resolution(shape: Shape, trace: Trace) -> str:
    step = format_duration(shape.resolution_s)
    if isinstance(trace, RateTrace):
        return f"{step}: shorter bursts do not show, and Poisson arrivals fill each step"
    return f"times are rounded to about {step}, which bunches requests" if shape.resolution_s else "each request"


def _load_chart(shape: Shape, trace: Trace, spikes: Spikes | None) -> Chart:
    unit, unit_s = time_unit(shape.duration_s)
    rates, window_s = (spikes.rates, spikes.window_s) if spikes else (rates_by_minute(trace), 60.0)
    times = (np.arange(len(rates) + 1) * window_s / unit_s).tolist()
    series = [Series("Load", times, [*rates.tolist(), rates[-1]], "steps")]
    if spikes:
        series += [Series("Usual load", times, [*spikes.usual_rates.tolist(), spikes.usual_rates[-1]], "steps")]
    title = f"Load over each {format_duration(window_s)}"
    return Chart(title, f"{unit} from the start", "Requests a second", series, levels=[("Mean", shape.mean_rps)])


def _spike_charts(spikes: Spikes) -> list[Chart]:
    short, long = spikes.short, [spike for spike in spikes.each if spike.duration_s > spikes.lead_s]
    series = [
        Series(label, [spike.duration_s / 60 for spike in some], [spike.rise_rps for spike in some], "points")
        for label, some in (("Over before a new replica arrives", short), ("Longer", long))
        if some
    ]
    marks = [(f"Lead time, {format_duration(spikes.lead_s)}", spikes.lead_s / 60)]
    chart = Chart("Each spike", "Minutes that it lasts", "Requests a second above the usual", series, marks=marks)
    return [chart] if series else []
