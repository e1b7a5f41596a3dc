"""The tables and charts of a language model's plan."""

import math
from collections.abc import Sequence

from warmline.api.duration import format_duration
from warmline.tools.plan.figures import time_text
from warmline.tools.plan.tokens_rows import Row
from warmline.tools.report.answer import Chart, Section, Series
from warmline.wording import format_rate, format_share

SHORT_NAMES = {
    "timeToFirstToken": "TTFT",
    "timePerOutputToken": "TPOT",
    "latency": "latency",
    "kvCache": "KV cache",
    "throughput": "throughput",
}


def holding_section(rows: Sequence[Row], best: Sequence[Row]) -> Section:
    named, is_priced = rows[0].plan.service.objectives.named, rows[0].cost_per_month is not None
    header = [
        "Layout",
        "Replicas",
        "GPUs",
        *["A month"] * is_priced,
        *(_title(name) for name in named),
        "Limited by",
        "KV cache",
    ]
    table = [header]
    for row in rows:
        assert row.plan.outcome
        cache = f"{row.candidate.kv_cache_tokens:,}" if row.candidate.kv_cache_tokens else f"{row.enough_kv_tokens:,}?"
        table.append(
            [
                row.candidate.name + " *" * (row in best),
                f"{row.plan.replicas:,}",
                f"{row.plan.gpus:,.10g}",
                *[f"{row.cost_per_month or 0:,.0f}"] * is_priced,
                *(format_share(row.plan.outcome.attainments[at]) for at in named.values()),
                SHORT_NAMES[row.plan.binding],
                cache,
            ]
        )
    names = [row.candidate.name for row in rows]
    gpus = Series("GPUs", names, [row.plan.gpus or 0 for row in rows], "bars")
    charts = [Chart("GPUs by layout", "Layout", "GPUs", [gpus])]
    if is_priced:
        costs = Series("A month", names, [row.cost_per_month or 0 for row in rows], "bars")
        charts.append(Chart("Cost by layout", "Layout", "A month", [costs]))
    text = f"* has {'the least cost' if is_priced else 'the fewest GPUs'} for its model"
    is_mixed = len({row.candidate.kv_cache_tokens is None for row in rows}) > 1
    text += ", among those whose KV cache size is known" * is_mixed
    text += ". The shares are of requests within each objective."
    return Section("Layouts, each as a fixed fleet", [text], table=table, charts=charts)


def failing_section(rows: Sequence[Row]) -> Section:
    service = rows[0].plan.service
    named = service.objectives.named
    table = [["Layout", *(f"Least {SHORT_NAMES[name]}" for name in named), "Fails on"]]
    for row in rows:
        times_s = [row.plan.service.idle_times_s[at] for at in named.values()]
        cause = f"over {row.plan.most_tried:,} replicas" if row.plan.most_tried else SHORT_NAMES[row.plan.binding]
        least = (format_duration(time_s) if time_s < math.inf else "-" for time_s in times_s)
        table.append([row.candidate.name or "-", *least, cause])
    return Section(
        "Out of reach", [f"The least is p{service.percentile:g} with a replica for each request."], table=table
    )


def details_section(row: Row, has_charts: bool) -> Section:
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
        facts.append((_title(name), f"{within}; {time}, and {idle}"))
    holds = f"holds {format_rate(plan.replica_rps)}, of" if plan.replica_rps else "has"
    most = f"a throughput of {format_rate(service.max_requests_per_s)}"
    facts.append(("A replica", f"{holds} {most}, and is limited by {SHORT_NAMES[plan.binding]}"))
    running, cached = plan.outcome.most_running, plan.outcome.most_kv_tokens
    facts.append(("Its peak", f"{running:,} running requests, and {cached:,} tokens in the KV cache"))
    return Section(row.candidate.name or "The fleet", facts=facts, charts=_load_charts(row) if has_charts else [])


def _title(name: str) -> str:
    return SHORT_NAMES[name][0].upper() + SHORT_NAMES[name][1:]


def _load_charts(row: Row) -> list[Chart]:
    service = row.plan.service
    if not row.plan.replica_rps:
        return []
    rates = [min(share * row.plan.replica_rps, service.max_requests_per_s) for share in (0.1, 0.4, 0.7, 1, 1.15, 1.3)]
    outcomes = [service.at_rate(rate) for rate in rates]
    return [
        Chart(
            f"{_title(name)} as a replica's load grows",
            "Requests a second, on one replica",
            f"{_title(name)}, p{service.percentile:g}",
            [Series("Simulated", rates, [outcome.times_s[at] for outcome in outcomes])],
            levels=[("SLO", service.objectives[at])],
            marks=[("The most that it holds", row.plan.replica_rps)],
            y_is_time=True,
            log_y=True,
        )
        for name, at in service.objectives.named.items()
    ]
