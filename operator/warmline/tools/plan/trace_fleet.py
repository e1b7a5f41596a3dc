"""What a plan for a trace says of the fleet: fixed, or under the policy that was found."""

from collections.abc import Sequence

from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.replay import Result, Scenario
from warmline.tools.plan.flags import PlanFlags
from warmline.tools.plan.parts import HOURS_A_MONTH
from warmline.tools.plan.policy_search import Trial, best_of
from warmline.tools.plan.traffic_fleet import Fixed, FixedFleets
from warmline.tools.policy_file import Policy
from warmline.tools.report.answer import MISSED, Answer, Chart, Section, Series, Timeline
from warmline.wording import format_count, format_rate, format_share

HINDSIGHT = "The plan was fitted in hindsight to this trace. Traffic that the trace does not show may need more."
_LEAST_GAIN = 1.005


def of_fixed_fleet(flags: PlanFlags, fleets: FixedFleets, duration_s: float, gpus: float, policy: Policy) -> Answer:
    """`gpus` are a replica's."""
    fewest = fleets.fewest
    figures = (
        _asked(flags) | _figures(flags, fewest, duration_s) | {"replicas": fewest.replicas if fewest.holds else None}
    )
    share = f"{format_share(fewest.attainment)} of the requests"
    if not fewest.holds:
        headline = (
            f"No fleet was found that holds the SLO over this trace: with {format_count(fewest.replicas, 'replica')}, "
            f"{share} are within it."
        )
        return Answer(headline, figures=figures, holds=False)
    figures |= {"gpus": fewest.replicas * gpus, "fixed_for_peak": _fixed_figures(flags, fleets.for_peak, duration_s)}
    headline = (
        f"A fixed fleet of {format_count(fewest.replicas, 'replica')} holds the SLO over this trace, for {share}."
    )
    if fleets.for_peak != fewest:
        headline += f" To hold it in the busiest minute too takes {fleets.for_peak.replicas:,}."
    notes = [HINDSIGHT, "Give --cold-start to plan a fleet that scales with the load."]
    return Answer(headline, [_cost(flags, _fixed_rows(fleets), duration_s)], figures, notes, policies=[policy])


def of_policy(
    flags: PlanFlags, fleets: FixedFleets, trials: Sequence[Trial], scenario: Scenario | LlmScenario
) -> Answer:
    best, duration_s = best_of(trials), scenario.trace.duration_s
    spec, result = best.policy.spec, best.result
    counts = [tick.desired_replicas for tick in result.timeline]
    figures = (
        _asked(flags)
        | _figures(flags, result, duration_s)
        | {
            "min_warm_replicas": spec.min_warm_replicas,
            "max_replicas": spec.max_replicas,
            "declared_spike_rps": best.spike_rps or None,
            "initial_replicas": scenario.initial_replicas,
            "fixed": _fixed_figures(flags, fleets.fewest, duration_s),
            "fixed_for_peak": _fixed_figures(flags, fleets.for_peak, duration_s),
        }
    )
    span = f"{min(counts):,} to {max(counts):,}" if min(counts) < max(counts) else f"{max(counts):,}"
    sections = [
        _trials(trials, best, scenario),
        _cost(flags, [("Policy", span, result), *_fixed_rows(fleets)], duration_s),
    ]
    return Answer(_headline(best, fleets), sections, figures, [HINDSIGHT], best.holds, policies=[best.policy])


def _headline(best: Trial, fleets: FixedFleets) -> str:
    result, fewest = best.result, fleets.fewest
    terms = f"a warm minimum of {best.policy.spec.min_warm_replicas:,}"
    terms += f" and a declared spike of {format_rate(best.spike_rps)}" if best.spike_rps else ""
    outcome = f"{format_share(result.attainment)} of the requests are within it, on {result.gpu_hours:,.1f} GPU-hours"
    fixed = f"a fixed fleet of {fewest.replicas:,} holds it on {fewest.gpu_hours:,.1f}"
    if not best.holds:
        return f"No policy was found that holds the SLO over this trace. With {terms}, {outcome}, but {fixed}."
    beside = f"A fixed fleet for the peak takes {fleets.for_peak.gpu_hours:,.1f}"
    if fewest.gpu_hours <= _LEAST_GAIN * result.gpu_hours:
        beside = f"Scaling gains nothing here: {fixed}"
    return f"A policy with {terms} holds the SLO over this trace: {outcome}. {beside}."


def _trials(trials: Sequence[Trial], best: Trial, scenario: Scenario | LlmScenario) -> Section:
    rows = [["SLO", "Warm minimum", "Declared spike", "Maximum", "Attainment", "GPU-hours"]]
    for trial in sorted(trials, key=lambda trial: (trial.policy.spec.min_warm_replicas, trial.spike_rps)):
        spec, result = trial.policy.spec, trial.result
        verdict = "chosen" if trial is best and trial.holds else "met" if trial.holds else MISSED
        rows.append(
            [
                "dearer" if trial.is_dearer else verdict,
                f"{spec.min_warm_replicas:,}",
                format_rate(trial.spike_rps) if trial.spike_rps else "none",
                f"{spec.max_replicas:,}",
                format_share(result.attainment) if trial.is_whole else "cut short",
                f"{result.gpu_hours:,.1f}" if trial.is_whole else "",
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


def _fixed_rows(fleets: FixedFleets) -> list[tuple[str, str, Result | Fixed]]:
    named = {fleets.fewest: "Fixed, the fewest", fleets.for_peak: "Fixed for the peak"}
    return [(name, f"{fleet.replicas:,}", fleet) for fleet, name in named.items()]


def _cost(flags: PlanFlags, fleets: Sequence[tuple[str, str, Result | Fixed]], duration_s: float) -> Section:
    rows = [["Fleet", "Replicas", "Attainment", "Worst hour", "GPU-hours"]]
    rows[0] += [] if flags.price is None else [f"Cost at {flags.price:,g}", "A month"]
    for name, replicas, run in fleets:
        shares = format_share(run.attainment), format_share(run.worst_hour_attainment)
        figures = _figures(flags, run, duration_s)
        costs = [] if flags.price is None else [f"{figures['cost']:,.2f}", f"{figures['cost_per_month']:,.0f}"]
        rows.append([name, replicas, *shares, f"{run.gpu_hours:,.1f}", *costs])
    bars = Series("GPU-hours", [name for name, *_ in fleets], [run.gpu_hours for *_, run in fleets], "bars")
    charts = [Chart("GPU-hours over the trace", "", "GPU-hours", [bars])] * (len(fleets) > 1)
    return Section("Cost", table=rows, charts=charts)


def _asked(flags: PlanFlags) -> dict[str, object]:
    return {"slo_s": flags.slo_s, "percentile": flags.percentile}


def _fixed_figures(flags: PlanFlags, fleet: Fixed, duration_s: float) -> dict[str, object]:
    return {"replicas": fleet.replicas} | _figures(flags, fleet, duration_s)


def _figures(flags: PlanFlags, run: Result | Fixed, duration_s: float) -> dict[str, object]:
    monthly_gpu_hours = run.gpu_hours * HOURS_A_MONTH * 3600 / duration_s
    return {
        "attainment": run.attainment,
        "worst_hour_attainment": run.worst_hour_attainment,
        "gpu_hours": run.gpu_hours,
        "cost": None if flags.price is None else run.gpu_hours * flags.price,
        "gpu_hours_per_month": monthly_gpu_hours,
        "cost_per_month": None if flags.price is None else monthly_gpu_hours * flags.price,
    }
