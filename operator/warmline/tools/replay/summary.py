"""What a replay found: as an answer with its JSON, and as a CSV timeline."""

import csv
import io
import math
import os
from collections.abc import Sequence

from warmline.api.duration import format_duration
from warmline.sim.compare import Entry
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.replay import Scenario, Tick
from warmline.sim.trace import RateTrace, rates_by_minute
from warmline.tools.replay.cost import cost_figures, cost_over_trace, run_columns
from warmline.tools.replay.flags import ReplayFlags
from warmline.tools.replay.scenario import describe_server
from warmline.tools.report.answer import MISSED, SIMULATED, Answer, Contest, Section, Timeline, table_of
from warmline.tools.report.objectives import ABOUT_ENGINE, objectives_of
from warmline.wording import format_rate, format_share

_ABOUT_PEERS = (
    "The peers are models of published rules, not the programs themselves. Each has the cheapest target that a search "
    "found to meet the SLO on this very run, or else its most generous one."
)
_ABOUT_CLAIRVOYANT = " Clairvoyant is told the future: it shows what is possible, but is not proven to be the best."
_COLUMNS = ("time_s", "desired_replicas", "ready_replicas", "reason", "rate_rps", "latency_s", "misses")
# A language model's further columns, with the tick's field for each.
_TOKEN_TIMES = {"time_to_first_token_s": "first_token_s", "time_per_output_token_s": "per_output_token_s"}


def summarise(
    flags: ReplayFlags,
    name: str,
    scenario: Scenario | LlmScenario,
    own: Entry,
    peers: Sequence[Entry],
    notes: list[str],
) -> Answer:
    """`name` is the policy's, and `own` is Warmline's run."""
    result, objectives, has_tokens = own.result, objectives_of(scenario), isinstance(scenario, LlmScenario)
    targets = [str(each) if has_tokens else format_duration(each.target_s) for each in objectives]
    shares = [format_share(result.objective_attainments[each.place]) for each in objectives]
    shares[0] += f" of {result.requests:,} requests"
    within = ", ".join(f"{share} within {target}" for share, target in zip(shares, targets, strict=True))
    # Those that meet the SLO come first, the cheapest at the top.
    entries = [own, *sorted(peers, key=lambda entry: (not entry.meets_slo, entry.result.gpu_hours))]
    table = table_of(_cells(entry, flags.price, own if peers else None) for entry in entries)
    policy = (
        f"{name}: {scenario.percentile:g}% within {' and '.join(targets)}, {scenario.min_replicas} to "
        f"{scenario.max_replicas} replicas, starting from {scenario.initial_replicas}"
    )
    sections = [
        Section(
            "Cost and attainment",
            [] if peers else ["--compare adds other autoscalers."],
            table=table,
            charts=[Contest(entries, scenario.percentile)],
            word_columns=(0, 1, len(table[0]) - 1) if peers else (0, 1),
        ),
        Section("Warmline over time", charts=[Timeline(result.timeline, scenario)]),
        Section("What was replayed", facts=[("Policy", policy), *_settings(flags, scenario)]),
    ]
    notes = [*notes, SIMULATED, *[ABOUT_ENGINE] * has_tokens]
    figures = _results(own, scenario, flags.price) | {
        "simulated": True,
        "policy_name": name,
        "slo_s": next((each.target_s for each in objectives if each.name == "latency"), None),
        "percentile": scenario.percentile,
        "duration_s": scenario.trace.duration_s,
        "initial_replicas": scenario.initial_replicas,
        "gpus_per_replica": scenario.server.gpus,
        "seed": scenario.seed,
    }
    if peers:
        notes.append(_ABOUT_PEERS + ("" if has_tokens else _ABOUT_CLAIRVOYANT))
        figures["peers"] = [
            {"key": entry.key, "name": entry.title, "target": entry.target, "target_unit": entry.target_unit}
            | _results(entry, scenario, flags.price)
            for entry in peers
        ]
    headline = f"Warmline {'meets' if own.meets_slo else 'misses'} the SLO: {within}."
    cost = cost_over_trace(result.gpu_hours, scenario.trace.duration_s, flags.price)
    return Answer(headline, sections, figures | {"notes": notes}, notes, cost=cost, title=f"Warmline replay: {name}")


def timeline_csv(ticks: Sequence[Tick], has_tokens: bool) -> str:
    token_times = _TOKEN_TIMES if has_tokens else {}
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow([*_COLUMNS, *token_times])
    for tick in ticks:
        times_s = (getattr(tick, field) for field in ("latency_s", *token_times.values()))
        latency, *others = ("" if math.isnan(time_s) else f"{time_s:.4g}" for time_s in times_s)
        decision = (f"{tick.time_s:.12g}", tick.desired_replicas, tick.ready_replicas, tick.reason)
        writer.writerow((*decision, f"{tick.requests_per_s:.6g}", latency, tick.misses, *others))
    return out.getvalue()


def _settings(flags: ReplayFlags, scenario: Scenario | LlmScenario) -> list[tuple[str, str]]:
    trace, name = scenario.trace, os.fsencode(flags.trace.name).decode(errors="replace")
    arrivals = f"{format_duration(trace.duration_s)} of {'Poisson' if isinstance(trace, RateTrace) else 'recorded'}"
    peak = format_rate(float(rates_by_minute(trace).max()))
    spread = f" give or take {flags.cold_start_spread:.0%}" if flags.cold_start_spread else ""
    intervals = f"scrape {format_duration(flags.scrape_interval_s)}, tick {format_duration(flags.tick_s)}"
    return [
        ("Trace", f"{name}: {arrivals} arrivals, {peak} in the busiest minute"),
        *describe_server(scenario),
        ("Cluster", f"cold start {format_duration(flags.cold_start_s)}{spread}, {intervals}, seed {flags.seed}"),
    ]


def _cells(entry: Entry, price: float | None, compared_with: Entry | None) -> dict[str, str]:
    cells = {"Autoscaler": entry.title, "SLO": "met" if entry.meets_slo else MISSED, **run_columns(entry.result, price)}
    cells["Changes"] = f"{entry.result.replica_changes:,}"
    if compared_with:
        own_hours = compared_with.result.gpu_hours
        cells["Cost vs Warmline"] = f"{entry.result.gpu_hours / own_hours:.2f}" if own_hours else ""
        cells["Target"] = "none" if entry.target is None else f"{entry.target:g} {entry.target_unit}"
    return cells


def _results(entry: Entry, scenario: Scenario | LlmScenario, price: float | None) -> dict[str, object]:
    result, keys = entry.result, ("requests", "attainment", "misses", "worst_hour_attainment", "replica_changes")
    return {
        "meets_slo": entry.meets_slo,
        **{key: getattr(result, key) for key in keys},
        **cost_figures(result.gpu_hours, scenario.trace.duration_s, price),
        "objectives": [
            {
                "name": each.name,
                "target_s": each.target_s,
                "attainment": result.objective_attainments[each.place],
                "misses": result.objective_misses[each.place],
                "meets_slo": result.objective_attainments[each.place] >= scenario.percentile / 100,
            }
            for each in objectives_of(scenario)
        ],
    }
