"""`warmline plan` for a language model: a plan for each layout, and a policy for each model's best."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from warmline.errors import InputError
from warmline.sim.llm.model import Objectives
from warmline.sim.trace import Sizes, rates_by_minute
from warmline.tools.plan.flags import PlanFlags
from warmline.tools.plan.layouts import WHY, Row, best_rows, candidates_in, in_order
from warmline.tools.plan.policy import policy_of
from warmline.tools.plan.text import fleet_holds, latency_cell, rounded_up, time_text, with_fixed_cost
from warmline.tools.plan.tokens import TokenPlan, TokenService, plan_at_rate, plan_on_trace, replica_rps
from warmline.tools.profile.format import Profile
from warmline.tools.replay.cost import cost_of_fixed, money
from warmline.tools.replay.flags import OnProgress
from warmline.tools.replay.replica import fit_notes, refuse_tritons_flags
from warmline.tools.replay.traffic import Traffic, read_traffic, refuse_empty, trace_options
from warmline.tools.report.answer import Answer, Chart, Section, Series, table_of
from warmline.tools.report.objectives import ABOUT_ENGINE
from warmline.tools.traces import read_token_trace
from warmline.wording import format_rate, format_share

_NAMES = {
    "timeToFirstToken": "TTFT",
    "timePerOutputToken": "TPOT",
    "latency": "Latency",
    "kvCache": "KV cache",
    "throughput": "throughput",
}
_UNKNOWN_CACHE = (
    "A KV cache marked ? has no known size, so it was taken never to fill: the size shown would be enough. Give "
    "--kv-cache-tokens or --layout-kv-cache: vLLM logs it as it starts, as its GPU KV cache size."
)


def answer(flags: PlanFlags, profile: Profile | None, on_progress: OnProgress) -> tuple[Answer, TokenPlan | None]:
    """With the best layout's plan, or the first model's if there are several."""
    refuse_tritons_flags(flags, WHY)
    times_s = (flags.ttft_s, flags.tpot_s, flags.slo_s)
    if not any(times_s):
        raise InputError("give a language model's SLO: any of --ttft, --tpot and --slo, as in --ttft 1s --tpot 75ms")
    objectives = Objectives(*(time_s or np.inf for time_s in times_s))
    candidates, notes = candidates_in(flags, profile)
    if len(models := {candidate.model for candidate in candidates}) > 1:
        example = f"--profile-layout '{candidates[0].model}/*'"
        purpose = f"for one model, and the profile has {len(models)} (choose one, as in {example})"
        flags.refuse(purpose, "--name", "--model", "--verify", *["--cold-start"] * bool(flags.trace))
    sizes, traffic = _load(flags)
    rate_rps, rows = flags.rate_rps or 0.0, []
    for done, each in enumerate(candidates):
        on_progress("Simulating the layouts", done / len(candidates))
        service = TokenService(each.engine, sizes, objectives, flags.percentile, flags.seed)
        plan = plan_on_trace(service, traffic.trace) if traffic else plan_at_rate(service, rate_rps, rough=True)
        rows.append(Row(each, plan))
    if any(row.plan.outcome and not row.plan.outcome.requests for row in rows):
        refuse_empty(flags)
    if not traffic:
        chosen = best_rows(rows)
        rows = [Row(row.candidate, plan_at_rate(row.plan.service, rate_rps)) if row in chosen else row for row in rows]
    rows, best = in_order(rows), best_rows(rows)
    if best and traffic and flags.cold_start_s:
        found = _autoscaled(flags, best[0], traffic, on_progress)
    else:
        found = _fixed(flags, rows, best)
    notes += [*(traffic.notes if traffic else ()), *found.notes, *_notes(flags, rows, best)]
    figures = {"layout": best[0].candidate.name or None if best else None, **found.figures}
    figures["layouts"] = [_figures(row) | {"is_best": row in best} for row in rows]
    sections = [*_tables(rows, best), *found.sections]
    return replace(found, sections=sections, figures=figures, notes=notes), best[0].plan if best else None


def _load(flags: PlanFlags) -> tuple[Sizes, Traffic | None]:
    """There is no traffic at a fixed rate, though a trace may give the sizes."""
    if flags.trace is None:
        if flags.rate_rps is None:
            raise InputError("give a load: --rate, or --trace with token counts")
        if flags.prompt_tokens is None or flags.output_tokens is None:
            raise InputError(
                "give the requests' sizes: --prompt-tokens and --output-tokens, or --trace to draw them from"
            )
        return Sizes(np.array([flags.prompt_tokens]), np.array([flags.output_tokens])), None
    flags.refuse("for use without --trace, which has the sizes", "--prompt-tokens", "--output-tokens")
    if flags.rate_rps is None:
        traffic = read_traffic(flags, has_tokens=True, repeated_by="for a plan")
        assert traffic.sizes
        return traffic.sizes, traffic
    flags.refuse("for a trace's own load, which --rate replaces", "--scale", "--peak-rate", "--cold-start")
    return read_token_trace(flags.trace, trace_options(flags))[1], None


def _flags_for(flags: PlanFlags, row: Row) -> PlanFlags:
    return replace(flags, model=flags.model or (row.candidate.model or "")[:253] or None, price=row.candidate.price)


def _autoscaled(flags: PlanFlags, row: Row, traffic: Traffic, on_progress: OnProgress) -> Answer:
    # The operator's whole decision would slow the start of every other plan.
    from warmline.tools.plan import trace_answer

    # A cache that is not known is given just the size that the plan says it must have.
    model = replace(row.candidate.engine, kv_cache_tokens=row.candidate.kv_cache_tokens or row.enough_kv_tokens or 2)
    holds_rps = replica_rps(replace(row.plan.service, model=model))
    # A trace's arrivals may be more even than random ones.
    holds_rps = holds_rps or float(rates_by_minute(traffic.trace).mean()) / (row.plan.replicas or 1)
    found = trace_answer.answer(_flags_for(flags, row), model, traffic, holds_rps, on_progress)
    layout = f" The layout is {row.candidate.name}." * bool(row.candidate.name)
    return replace(found, headline=found.headline + layout + _cache_needed(row))


def _fixed(flags: PlanFlags, rows: Sequence[Row], best: Sequence[Row]) -> Answer:
    service, nearest = rows[0].plan.service, best[0] if best else min(rows, key=_shortfall)
    goal = f"{_times(service, service.objectives)} at p{service.percentile:g}"
    load = f"for {format_rate(flags.rate_rps)}" if flags.rate_rps else "over the trace, as a fixed fleet"
    has_one_model = len({row.candidate.model for row in rows}) == 1
    figures = _figures(nearest) if has_one_model else dict.fromkeys(_figures(nearest))
    if not best:
        return Answer(f"No fleet can hold {goal}. {_least(nearest)}", figures=figures, holds=False)
    headlines, costs, policies = [], [], []
    for row in best:
        count, name = row.plan.replicas or 1, row.candidate.name
        headlines.append(fleet_holds(count, "replica", f"{goal} {load}", name) + _cache_needed(row))
        costs.append(cost_of_fixed(row.plan.gpus or 0.0, row.candidate.price, name, with_hint=row is best[-1]))
        policies.append(policy_of(_flags_for(flags, row), None, count, 2 * count))
    sections = [_details(row, flags.report is not None) for row in best]
    found = Answer(" ".join(headlines), sections, figures, policies=policies, cost=" ".join(costs))
    return with_fixed_cost(found, nearest.plan.gpus or 0.0, nearest.candidate.price) if len(best) == 1 else found


def _cache_needed(row: Row) -> str:
    return "" if row.candidate.kv_cache_tokens else f" Each replica must cache {row.enough_kv_tokens:,} tokens."


def _shortfall(row: Row) -> float:
    service = row.plan.service
    return max(service.idle_times_s[at] / service.objectives[at] for at in service.objectives.named.values())


def _least(row: Row) -> str:
    service, name = row.plan.service, row.candidate.name
    if row.plan.binding == "kvCache":
        return "Too many requests are longer than the KV cache."
    if row.plan.most_tried:
        return f"Even {row.plan.most_tried:,} replicas, the most that are simulated on a trace, miss it."
    times = _times(service, [rounded_up(max(1e-6, time_s)) for time_s in service.idle_times_s])
    return f"The least that can be met is {times}, on idle replicas{f' of {name}' if name else ''}."


def _times(service: TokenService, times_s: Sequence[float]) -> str:
    return " and ".join(f"{_NAMES[name]} {time_text(times_s[at])}" for name, at in service.objectives.named.items())


def _notes(flags: PlanFlags, rows: Sequence[Row], best: Sequence[Row]) -> list[str]:
    notes = [_UNKNOWN_CACHE] * any(row.plan.outcome and not row.candidate.kv_cache_tokens for row in rows)
    if best and flags.prompt_tokens:
        notes.append("All requests have one size here. Sizes that vary have longer tails: --trace draws real ones.")
    for row in best:
        if (layout := row.candidate.layout) and row.plan.outcome:
            notes += fit_notes(flags, layout, row.plan.outcome.most_running)
    return [*notes, ABOUT_ENGINE]


def _tables(rows: Sequence[Row], best: Sequence[Row]) -> list[Section]:
    holding, failing, service = [], [], rows[0].plan.service
    named = {_NAMES[name]: at for name, at in service.objectives.named.items()}
    for row in sorted(rows, key=lambda row: (row.candidate.model or "", row.cost_per_month or 0, row.plan.gpus or 0)):
        plan, name, cache = row.plan, row.candidate.name or "the one given", row.candidate.kv_cache_tokens
        if plan.outcome is None:
            least = {f"Least {title}": latency_cell(plan.service.idle_times_s[at]) for title, at in named.items()}
            cause = f"over {plan.most_tried:,} replicas" if plan.most_tried else _NAMES[plan.binding]
            failing.append({"Layout": name, **least, "Fails on": cause})
            continue
        cells = {"Layout": name + " *" * (row in best), "Replicas": f"{plan.replicas:,}", "GPUs": f"{plan.gpus:,.10g}"}
        if row.cost_per_month is not None:
            cells["Cost a month"] = money(row.cost_per_month)
        cells |= {title: format_share(plan.outcome.attainments[at]) for title, at in named.items()}
        cells |= {
            "Limited by": _NAMES[plan.binding],
            "KV cache": f"{cache:,}" if cache else f"{row.enough_kv_tokens:,}?",
        }
        holding.append(cells)
    about_holding = (
        "* is the cheapest for its model; a layout whose KV cache size is known goes first. The shares are of requests "
        "within each objective. TTFT is the time to the first token, and TPOT the time per output token."
    )
    about_failing = f"The least is p{service.percentile:g} with a replica for each request."
    sections = [
        Section("Layouts, each as a fixed fleet", [about_holding], table=table_of(holding)),
        Section("Layouts that cannot hold the SLO", [about_failing], table=table_of(failing)),
    ]
    return [section for section in sections if section.table]


def _details(row: Row, has_charts: bool) -> Section:
    plan, service, facts, charts = row.plan, row.plan.service, [], []
    assert plan.outcome
    most_rps, held_rps = service.max_requests_per_s, plan.replica_rps or 0.0
    rates = [min(share * held_rps, most_rps) for share in (0.1, 0.4, 0.7, 1, 1.15, 1.3) if has_charts and held_rps]
    runs = [service.at_rate(rate) for rate in rates]
    for name, at in service.objectives.named.items():
        tail, idle = latency_cell(plan.outcome.times_s[at]), latency_cell(service.idle_times_s[at])
        facts.append((_NAMES[name], f"p{service.percentile:g} is about {tail}, and {idle} on an idle replica"))
        charts.append(
            Chart(
                f"{_NAMES[name]} by a replica's load",
                "Requests a second, on one replica",
                f"p{service.percentile:g}",
                [Series("Simulated", rates, [run.times_s[at] for run in runs])],
                levels=[("SLO", service.objectives[at])],
                marks=[("The most that it holds", held_rps)],
                y_is_time=True,
                log_y=True,
            )
        )
    holds = f"holds the SLO up to {format_rate(held_rps)}, and " * bool(held_rps)
    facts.append(("A replica", f"{holds}serves {format_rate(most_rps)} at most"))
    return Section(row.candidate.name or "The fleet", facts=facts, charts=charts)


def _figures(row: Row) -> dict[str, object]:
    plan, service, outcome = row.plan, row.plan.service, row.plan.outcome
    objectives = [
        {
            "name": name,
            "target_s": service.objectives[at],
            "attainment": outcome and outcome.attainments[at],
            "latency_s": outcome and outcome.times_s[at],
            "least_latency_s": service.idle_times_s[at],
        }
        for name, at in service.objectives.named.items()
    ]
    return {
        "layout": row.candidate.name or None,
        "model": row.candidate.model,
        "replicas": plan.replicas,
        "gpus": plan.gpus,
        "gpus_per_replica": service.model.gpus,
        "cost_per_month": row.cost_per_month,
        "capacity_rps": plan.replica_rps,
        "binding": plan.binding,
        "objectives": objectives,
        "kv_cache_tokens": row.candidate.kv_cache_tokens,
        "peak_kv_cache_tokens": outcome.most_kv_tokens if outcome else None,
    }
