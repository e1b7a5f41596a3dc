"""`warmline plan` for a language model: from its flags to a plan for each layout, and a policy for the best."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from warmline.api.duration import format_duration
from warmline.errors import InputError
from warmline.sim.llm.model import Objectives
from warmline.sim.trace import Sizes, rates_by_minute
from warmline.tools.plan.flags import PlanFlags
from warmline.tools.plan.layouts import WHY, Row, best_rows, candidates_in, in_order
from warmline.tools.plan.policy import policy_of
from warmline.tools.plan.text import figure, fleet_holds, rounded_up_text, time_text, with_fixed_cost
from warmline.tools.plan.tokens import TokenPlan, TokenService, plan_at_rate, plan_on_trace, replica_rps
from warmline.tools.profile.format import Profile
from warmline.tools.replay.cost import cost_of_fixed, money
from warmline.tools.replay.flags import OnProgress
from warmline.tools.replay.replica import refuse_tritons_flags
from warmline.tools.replay.traffic import Traffic, read_traffic, refuse_empty
from warmline.tools.report.answer import Answer, Chart, Section, Series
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
    "The KV cache's size is not known, so it was taken never to fill. Give --kv-cache-tokens: vLLM logs it as it "
    "starts, as its GPU KV cache size."
)
_UNKNOWN_CACHES = (
    "A layout marked ? has no known KV cache size, and was planned as if its cache never filled: the size shown would "
    "be enough. Give each its own with --layout-kv-cache: vLLM logs it as it starts, as its GPU KV cache size."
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
    compared = _comparison(rows, best)
    if best and traffic and flags.cold_start_s:
        found = _autoscaled(flags, best[0], traffic, on_progress).followed_by(compared)
    else:
        found = _fixed(flags, rows, best, compared)
    notes += traffic.notes if traffic else []
    return replace(found, notes=[*notes, *found.notes]), best[0].plan if best else None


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
        traffic = read_traffic(flags, flags.trace, has_tokens=True, repeated_by="for a plan")
        assert traffic.sizes
        return traffic.sizes, traffic
    flags.refuse("for a trace's own load, which --rate replaces", "--scale", "--peak-rate", "--cold-start")
    return read_token_trace(flags.trace, flags.trace_options)[1], None


def _flags_for(flags: PlanFlags, row: Row) -> PlanFlags:
    model = flags.model or (row.candidate.model or "")[:253] or None
    return flags.model_copy(update={"model": model, "price": row.candidate.price})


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


def _fixed(flags: PlanFlags, rows: Sequence[Row], best: Sequence[Row], compared: Answer) -> Answer:
    service, nearest = rows[0].plan.service, best[0] if best else min(rows, key=_shortfall)
    goal = f"{_times(service, service.objectives, time_text)} at p{service.percentile:g}"
    load = f"for {format_rate(flags.rate_rps)}" if flags.rate_rps else "over the trace, as a fixed fleet"
    headlines, policies = [], []
    for row in best:
        count = row.plan.replicas or 1
        headlines.append(fleet_holds(count, "replica", goal, load, row.candidate.name) + _cache_needed(row))
        policies.append(policy_of(_flags_for(flags, row), None, count, 2 * count))
    of_one = _figures(nearest) if len({row.candidate.model for row in rows}) == 1 else dict.fromkeys(_figures(nearest))
    asked = {"rate_rps": flags.rate_rps, "slo_s": flags.slo_s, "percentile": flags.percentile}
    found = Answer(
        " ".join(headlines) or f"No fleet can hold {goal}. {_least(nearest)}",
        [*compared.sections, *(_details(row, flags.report is not None) for row in best)],
        {**compared.figures, **asked, **of_one},
        compared.notes,
        holds=bool(best),
        policies=policies,
    )
    if len(best) == 1:
        return with_fixed_cost(found, nearest.plan.gpus or 0.0, nearest.candidate.price)
    costs = (
        cost_of_fixed(row.plan.gpus or 0.0, row.candidate.price, row.candidate.name, row is best[-1]) for row in best
    )
    return replace(found, cost=" ".join(costs))


def _comparison(rows: Sequence[Row], best: Sequence[Row]) -> Answer:
    """The layouts side by side, which goes with any plan of the best one."""
    sections = [_holding([row for row in rows if row.plan.outcome], best)] if best and len(rows) > 1 else []
    if failing := [row for row in rows if not row.plan.outcome]:
        sections.append(_failing(failing))
    layouts = [_figures(row) | {"is_best": row in best} for row in rows]
    return Answer(
        "",
        sections,
        {"layout": best[0].candidate.name or None if best else None, "layouts": layouts},
        _notes(rows, best),
    )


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
    times = _times(service, service.idle_times_s, lambda time_s: rounded_up_text(max(1e-6, time_s)))
    return f"The least that can be met is {times}, on idle replicas{f' of {name}' if name else ''}."


def _times(service: TokenService, times_s: Sequence[float], as_text: Callable[[float], str]) -> str:
    return " and ".join(f"{_NAMES[name]} {as_text(times_s[at])}" for name, at in service.objectives.named.items())


def _notes(rows: Sequence[Row], best: Sequence[Row]) -> list[str]:
    notes = []
    if any(row.plan.outcome and not row.candidate.kv_cache_tokens for row in rows):
        notes.append(_UNKNOWN_CACHES if len(rows) > 1 else _UNKNOWN_CACHE)
    if best and len(rows[0].plan.service.sizes.prompts) == 1:
        notes.append("All requests have one size here. Sizes that vary have longer tails: --trace draws real ones.")
    for row in best:
        if not (measured := row.candidate.measured) or not row.plan.outcome:
            continue
        of_layout = f" of {row.candidate.name}" * bool(row.candidate.name)
        if row.candidate.is_fitted:
            lines = measured.fitted()
            notes.append(
                f"The fitted timings{of_layout} are off the profile by "
                f"{measured.prefill.errors(lines.prefill).mean():.1%} for prefill and "
                f"{measured.decode.errors(lines.decode).mean():.1%} for decode."
            )
        if (running := row.plan.outcome.most_running) > (largest := measured.decode.sizes.max()):
            notes.append(
                f"The timings{of_layout} are extrapolated from {largest:,.0f} running requests to {running:,}."
            )
    return [*notes, ABOUT_ENGINE]


def _holding(rows: Sequence[Row], best: Sequence[Row]) -> Section:
    named, is_priced = rows[0].plan.service.objectives.named, rows[0].cost_per_month is not None
    header = [
        "Layout",
        "Replicas",
        "GPUs",
        *["Cost a month"] * is_priced,
        *(_NAMES[name] for name in named),
        "Limited by",
        "KV cache",
    ]
    table = [header]
    rows = sorted(rows, key=lambda row: (row.candidate.model or "", row.cost_per_month or 0, row.plan.gpus or 0))
    for row in rows:
        assert row.plan.outcome
        cache = f"{row.candidate.kv_cache_tokens:,}" if row.candidate.kv_cache_tokens else f"{row.enough_kv_tokens:,}?"
        table.append(
            [
                row.candidate.name + " *" * (row in best),
                f"{row.plan.replicas:,}",
                f"{row.plan.gpus:,.10g}",
                *[money(row.cost_per_month or 0)] * is_priced,
                *(format_share(row.plan.outcome.attainments[at]) for at in named.values()),
                _NAMES[row.plan.binding],
                cache,
            ]
        )
    names = [row.candidate.name for row in rows]
    measure, amounts = "GPUs", [row.plan.gpus or 0 for row in rows]
    if is_priced:
        measure, amounts = "Cost a month", [row.cost_per_month or 0 for row in rows]
    charts = [Chart(f"{measure} by layout", "Layout", measure, [Series(measure, names, amounts, "bars")])]
    text = f"* has {'the least cost' if is_priced else 'the fewest GPUs'} for its model"
    is_mixed = len({row.candidate.kv_cache_tokens is None for row in rows}) > 1
    text += ", among those whose KV cache size is known" * is_mixed
    text += ". The shares are of requests within each objective. TTFT is the time to the first token, "
    text += "and TPOT the time per output token."
    return Section("Layouts, each as a fixed fleet", [text], table=table, charts=charts)


def _failing(rows: Sequence[Row]) -> Section:
    service = rows[0].plan.service
    named = service.objectives.named
    table = [["Layout", *(f"Least {_NAMES[name]}" for name in named), "Fails on"]]
    for row in rows:
        times_s = [row.plan.service.idle_times_s[at] for at in named.values()]
        cause = f"over {row.plan.most_tried:,} replicas" if row.plan.most_tried else _NAMES[row.plan.binding]
        least = (format_duration(time_s) if time_s < math.inf else "-" for time_s in times_s)
        table.append([row.candidate.name or "-", *least, cause])
    return Section(
        "Layouts that cannot hold the SLO",
        [f"The least is p{service.percentile:g} with a replica for each request."],
        table=table,
    )


def _details(row: Row, has_charts: bool) -> Section:
    plan, service = row.plan, row.plan.service
    assert plan.outcome
    prompts, outputs = service.sizes
    sizes = f"{prompts.mean():,.0f} prompt and {outputs.mean():,.0f} output tokens"
    facts = [("Requests", sizes + (" on average" if len(prompts) > 1 else " each"))]
    for name, at in service.objectives.named.items():
        within = f"{format_share(plan.outcome.attainments[at])} within {time_text(service.objectives[at])}"
        time_s = plan.outcome.times_s[at]
        time = f"p{service.percentile:g} is " + (
            "unknown" if math.isnan(time_s) else f"about {format_duration(time_s)}"
        )
        idle = f"{format_duration(service.idle_times_s[at])} when idle"
        facts.append((_NAMES[name], f"{within}; {time}, and {idle}"))
    holds = f"holds {format_rate(plan.replica_rps)}, of" if plan.replica_rps else "has"
    most = f"a throughput of {format_rate(service.max_requests_per_s)}"
    facts.append(("A replica", f"{holds} {most}, and is limited by {_NAMES[plan.binding]}"))
    running, cached = plan.outcome.most_running, plan.outcome.most_kv_tokens
    facts.append(("Its peak", f"{running:,} running requests, and {cached:,} tokens in the KV cache"))
    return Section(row.candidate.name or "The fleet", facts=facts, charts=_load_charts(row) if has_charts else [])


def _load_charts(row: Row) -> list[Chart]:
    service = row.plan.service
    if not row.plan.replica_rps:
        return []
    rates = [min(share * row.plan.replica_rps, service.max_requests_per_s) for share in (0.1, 0.4, 0.7, 1, 1.15, 1.3)]
    outcomes = [service.at_rate(rate) for rate in rates]
    return [
        Chart(
            f"{_NAMES[name]} by a replica's load",
            "Requests a second, on one replica",
            f"{_NAMES[name]}, p{service.percentile:g}",
            [Series("Simulated", rates, [outcome.times_s[at] for outcome in outcomes])],
            levels=[("SLO", service.objectives[at])],
            marks=[("The most that it holds", row.plan.replica_rps)],
            y_is_time=True,
            log_y=True,
        )
        for name, at in service.objectives.named.items()
    ]


def _figures(row: Row) -> dict[str, object]:
    plan, service, outcome = row.plan, row.plan.service, row.plan.outcome
    objectives = [
        {
            "name": name,
            "target_s": service.objectives[at],
            "attainment": figure(outcome.attainments[at]) if outcome else None,
            "latency_s": figure(outcome.times_s[at]) if outcome else None,
            "least_latency_s": figure(service.idle_times_s[at]),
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
        "capacity_rps": figure(plan.replica_rps),
        "binding": plan.binding,
        "objectives": objectives,
        "kv_cache_tokens": row.candidate.kv_cache_tokens,
        "peak_kv_cache_tokens": outcome.most_kv_tokens if outcome else None,
    }
