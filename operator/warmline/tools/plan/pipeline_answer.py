"""A pipeline's plan in words, figures and charts."""

import math

from warmline.api.duration import format_duration
from warmline.tools.plan.figures import figure, rounded_up_text, slo_text, time_text
from warmline.tools.plan.pipeline.fleet import Split, StagePlan
from warmline.tools.plan.pipeline.plan import PipelinePlan
from warmline.tools.report.answer import Answer, Chart, Section, Series
from warmline.wording import format_count, format_rate

_NEARLY_IDLE, _FEW = 0.05, 3


def describe(plan: PipelinePlan) -> Answer:
    stages, best, even = plan.stages, plan.best, plan.even
    goal = slo_text(stages.slo)
    if best is None or even is None:
        return Answer(f"No fleet can hold {goal}. {_least(plan)}", [_stages(plan)], _figures(plan), holds=False)
    beside = f"takes {even.gpus:,g}" if even.gpus < math.inf else "cannot hold it"
    holds = f"{format_count(best.gpus, 'GPU')} hold{'s' * (best.gpus == 1)}"
    headline = f"{holds} {goal} for {format_rate(stages.requests_per_s)}, end to end. An even split {beside}."
    sections = [
        _stages(plan),
        _split("Best split", best, plan),
        _split("Even split", even, plan),
        Section("Why", text=_working(plan), charts=_charts(plan, best, even)),
    ]
    notes = [
        f"{each.stage.name}'s replicas are nearly idle, so that no call waits: a longer SLO would save most of them."
        for each in best.stages
        if each.outcome and each.outcome.utilisation < _NEARLY_IDLE and each.outcome.replicas > _FEW
    ]
    return Answer(headline, sections, _figures(plan), notes, gpus=best.gpus)


def _least(plan: PipelinePlan) -> str:
    if plan.least_s == math.inf:
        return "A stage's queue turns too many calls away, even on an idle replica."
    if plan.least_s <= plan.stages.slo.latency_s:
        return f"That is too near the {time_text(plan.least_s)} that the slowest path takes when no call waits."
    return f"The least that can be met is {rounded_up_text(plan.least_s)}, the slowest path's time when no call waits."


def _stages(plan: PipelinePlan) -> Section:
    stages, pipeline = plan.stages, plan.stages.pipeline
    rows = [
        [
            stage.name,
            "-" if stage.parent is None else pipeline.stages[stage.parent].name,
            f"{pipeline.calls_per_request(index):,.4g}",
            format_rate(stages.calls_per_s(index)),
            f"{stage.server.gpus:g}",
            format_duration(stages.least_s[index]) if stages.least_s[index] < math.inf else "none",
        ]
        for index, stage in enumerate(pipeline.stages)
    ]
    return Section(
        "Stages", table=[["Stage", "Parent", "Calls a request", "Load", "GPUs a replica", "Least budget"], *rows]
    )


def _split(title: str, split: Split, plan: PipelinePlan) -> Section:
    header = ["Stage", "Budget", f"p{plan.stages.call_percentile:g}", "Replicas", "GPUs", "Floor's GPUs", "Its batch"]
    total = ["All", "", "", "", _count(split.gpus), _count(split.floor_gpus), ""]
    return Section(title, table=[header, *map(_row, split.stages), total])


def _row(each: StagePlan) -> list[str]:
    return [
        each.stage.name,
        time_text(each.budget_s),
        format_duration(each.outcome.latency_s) if each.outcome else "-",
        f"{each.replicas:,}" if each.replicas else "none holds",
        _count(each.gpus),
        _count(each.floor.replicas * each.stage.server.gpus) if each.floor else "-",
        f"{each.floor.batch_size:,}" if each.floor else "-",
    ]


def _working(plan: PipelinePlan) -> list[str]:
    stages = plan.stages
    calls, late = stages.pipeline.all_calls_per_request, 100 - stages.call_percentile
    floor = "finds no split" if plan.floor_gpus is None else f"would take {plan.floor_gpus:,g} at its own best split"
    return [
        f"A request makes {calls:,.4g} calls on average, and can be late only if one of them is. So each stage holds "
        f"p{stages.call_percentile:g}: at most {calls:,.4g} x {late:.3g}% = {calls * late:.3g}% of requests are late.",
    ] * (len(stages.pipeline.stages) > 1) + [
        "Replicas are simulated, with calls in the clumps that the parent's batches release. The floor is the Nexus "
        f"rule, the largest batch that runs in half the budget. It allows for no chance in arrivals, and {floor}."
    ]


def _charts(plan: PipelinePlan, best: Split, even: Split) -> list[Chart]:
    names, slo_s = [each.stage.name for each in best.stages], plan.stages.slo.latency_s
    bars = [
        Series(label, names, [each.gpus if each.outcome else math.nan for each in split.stages], "bars")
        for label, split in (("Best split", best), ("Even split", even))
    ]
    charts = [Chart("GPUs by stage", "Stage", "GPUs", bars)]
    for each, curve, evenly in zip(best.stages, plan.curves, even.stages, strict=True):
        gpus = [count * each.stage.server.gpus for count, _ in curve]
        latencies_s = [latency_s if latency_s <= 2 * slo_s else math.nan for _, latency_s in curve]
        charts.append(
            Chart(
                f"What GPUs buy at {each.stage.name}",
                "GPUs",
                f"Latency, p{plan.stages.call_percentile:g}",
                [Series("Simulated", gpus, latencies_s)],
                levels=[("Best split", each.budget_s), ("Even split", evenly.budget_s)],
                marks=[("Planned", each.gpus)],
                y_is_time=True,
            )
        )
    return charts


def _figures(plan: PipelinePlan) -> dict[str, object]:
    stages, pipeline = plan.stages, plan.stages.pipeline
    described = [
        {
            "name": stage.name,
            "parent": None if stage.parent is None else pipeline.stages[stage.parent].name,
            "calls_per_request": figure(pipeline.calls_per_request(index)),
            "rate_rps": figure(stages.calls_per_s(index)),
            "least_latency_s": figure(stages.least_s[index]),
        }
        | (_stage_figures(plan.best.stages[index]) if plan.best else {})
        for index, stage in enumerate(pipeline.stages)
    ]
    even = plan.even and {
        "gpus": figure(plan.even.gpus),
        "floor_gpus": figure(plan.even.floor_gpus),
        "stages": [{"name": each.stage.name} | _stage_figures(each) for each in plan.even.stages],
    }
    return {
        "rate_rps": stages.requests_per_s,
        "slo_s": stages.slo.latency_s,
        "percentile": stages.slo.percentile,
        "stage_percentile": stages.call_percentile,
        "least_latency_s": figure(plan.least_s),
        "gpus": plan.best.gpus if plan.best else None,
        "floor_gpus": plan.floor_gpus,
        "stages": described,
        "even_split": even,
    }


def _stage_figures(each: StagePlan) -> dict[str, object]:
    return {
        "budget_s": each.budget_s,
        "replicas": each.replicas,
        "gpus": figure(each.gpus),
        "latency_s": figure(each.outcome.latency_s) if each.outcome else None,
        "floor_replicas": each.floor.replicas if each.floor else None,
        "batch_size": each.floor.batch_size if each.floor else None,
    }


def _count(gpus: float) -> str:
    return f"{gpus:,.10g}" if gpus < math.inf else "-"
