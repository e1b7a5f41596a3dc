"""`warmline plan --pipeline`: from its flags to its answer and its policies."""

import math
from collections.abc import Sequence

from warmline.api.duration import format_duration
from warmline.errors import InputError
from warmline.tools.plan.flags import RATE_FLAGS, TOKEN_FLAGS, PlanFlags
from warmline.tools.plan.floor import nexus_floor
from warmline.tools.plan.pipeline.file import read_pipeline
from warmline.tools.plan.pipeline.plan import PipelinePlan, StagePlan, plan_pipeline
from warmline.tools.plan.pipeline.simulation import Question
from warmline.tools.plan.pipeline.split import least_floor_gpus
from warmline.tools.plan.policy import policy_for, slo_of
from warmline.tools.plan.steady import Slo
from warmline.tools.plan.text import figure, fleet_holds, least_text, slo_text, time_text, with_fixed_cost
from warmline.tools.replay.flags import ENGINE_FLAGS, TRITON_FLAGS
from warmline.tools.report.answer import Answer, Chart, Section, Series
from warmline.wording import format_rate, format_share

# A run must be able to see this many late requests, and is rough with fewer than that many.
_FEWEST_LATE, _FEW_LATE = 20, 200
_LEAST_CALLS_PER_S, _MOST_CALLS_PER_S = 1e-9, 1e9
_NEARLY_IDLE = 0.05


def answer(flags: PlanFlags) -> Answer:
    question, notes = _question(flags)
    plan = plan_pipeline(question)
    goal, figures = slo_text(question.slo), _figures(plan)
    if plan.predicted is None:
        least = "A stage's queue refuses too many calls, even on an idle replica."
        if plan.least_s < math.inf:
            least = f"{least_text(plan.least_s)} That takes replicas so idle that no call waits."
        return Answer(f"No fleet can hold {goal}, end to end. {least}", [], figures, notes, holds=False)
    stages, percentile = question.pipeline.stages, question.pipeline.stage_percentile(flags.percentile)
    policies = [
        policy_for(
            stage.name,
            slo_of(percentile, each.budget_s),
            min_warm_replicas=each.replicas or 1,
            max_replicas=2 * (each.replicas or 1),
            server=stage.server,
            model=stage.model,
            cold_start_s=flags.cold_start_s,
        )
        for stage, each in zip(stages, plan.best, strict=True)
    ]
    gpus = _gpus(question, plan.best)
    headline = fleet_holds(gpus, "GPU", goal, f"for {format_rate(question.requests_per_s)}, end to end")
    found = Answer(headline, [_section(plan, percentile)], figures, [*notes, *_notes(plan)], policies=policies)
    return with_fixed_cost(found, gpus, flags.price)


def _question(flags: PlanFlags) -> tuple[Question, list[str]]:
    assert flags.pipeline
    others = ("--profile", "--decimal", "--gpus-per-replica", "--timeout", "--name", "--model")
    of_one_model = (*RATE_FLAGS, *TOKEN_FLAGS, *TRITON_FLAGS, *ENGINE_FLAGS, *others)
    flags.refuse("for one model, and a pipeline's file describes its stages", *of_one_model)
    if flags.trace:
        raise InputError("--trace: a pipeline is planned at a fixed rate; give the trace's peak as --rate")
    if flags.slo_s is None or flags.rate_rps is None:
        raise InputError("give a pipeline --slo, from its first stage to its last, and --rate or --sources with --fps")
    pipeline, notes, profiles = read_pipeline(flags.pipeline)
    for flag, path in (("--save-policy", flags.save_policy), ("--report", flags.report)):
        if path and path.exists() and any(map(path.samefile, profiles)):
            raise InputError(f"{flag}: {path} is also a stage's profile, and would be overwritten; choose another name")
    question = Question(pipeline, flags.rate_rps, Slo(flags.slo_s, flags.percentile), flags.seed)
    if question.run_requests * (1 - question.slo.share) < _FEWEST_LATE:
        raise InputError(
            f"a request makes {pipeline.all_calls_per_request:,.6g} calls, so p{flags.percentile:g} would take too "
            "long to simulate; lower --percentile"
        )
    for index, stage in enumerate(pipeline.stages):
        if not _LEAST_CALLS_PER_S <= question.calls_per_s(index) <= _MOST_CALLS_PER_S:
            raise InputError(
                f"{stage.name} would get {question.calls_per_s(index):.3g} calls a second, which must be from "
                f"{_LEAST_CALLS_PER_S:g} to {_MOST_CALLS_PER_S:g}; check --rate and the fan-outs"
            )
    return question, notes


def _gpus(question: Question, plans: Sequence[StagePlan]) -> float:
    return question.pipeline.gpus([each.replicas or math.inf for each in plans])


def _section(plan: PipelinePlan, percentile: float) -> Section:
    assert plan.predicted
    question, stages = plan.question, plan.question.pipeline.stages
    gpus = [(each.replicas or 0) * stage.server.gpus for stage, each in zip(stages, plan.best, strict=True)]
    table = [["Stage", "Calls a second", "Replicas", "GPUs", "Load", f"p{percentile:g}", "Policy's SLO"]]
    for index, (budget_s, replicas, latency_s) in enumerate(plan.best):
        assert replicas
        table.append(
            [
                stages[index].name,
                format_rate(question.calls_per_s(index)).removesuffix(" req/s"),
                f"{replicas:,}",
                f"{gpus[index]:,.10g}",
                f"{question.busy_replicas(index) / replicas:.0%}",
                format_duration(latency_s) if latency_s and latency_s < math.inf else "-",
                time_text(budget_s),
            ]
        )
    even_gpus = _gpus(question, plan.even)
    text = [
        f"{format_share(plan.predicted.attainment)} of requests finish all their calls within "
        f"{time_text(question.slo.latency_s)}. "
        + ("No fleet with fewer GPUs holds the SLO." if plan.is_proven else "It is the smallest fleet that was found."),
        "Giving each stage an equal part of the SLO "
        + (f"would take {even_gpus:,.10g} GPUs." if even_gpus < math.inf else "cannot hold it."),
        f"Each policy keeps its stage as quick as in this plan, at p{percentile:g} because a request waits for all its "
        "calls. Their SLOs can add up to more than yours: a request that is slow in one stage is seldom slow "
        "in the next.",
    ]
    chart = Chart("GPUs by stage", "Stage", "GPUs", [Series("GPUs", [stage.name for stage in stages], gpus, "bars")])
    return Section("Stages", text[: 3 if len(stages) > 1 else 1], table=table, charts=[chart])


def _notes(plan: PipelinePlan) -> list[str]:
    assert plan.predicted
    question = plan.question
    notes = [
        f"{stage.name}'s replicas are nearly idle, so that no call waits: a longer SLO would save most of them."
        for index, (stage, each) in enumerate(zip(question.pipeline.stages, plan.best, strict=True))
        if each.replicas and each.replicas > 3 and question.busy_replicas(index) / each.replicas < _NEARLY_IDLE
    ]
    if question.run_requests * (1 - question.slo.share) < _FEW_LATE:
        notes.append(f"A run sees few requests past p{question.slo.percentile:g}, so the counts vary with --seed.")
    elif plan.predicted.attainment - plan.predicted.attainment_error < question.slo.share:
        notes.append(
            f"Too close to call: the simulation's error is {100 * plan.predicted.attainment_error:.2g} points. "
            "Plan for a few percent more load to be safe."
        )
    return notes


def _figures(plan: PipelinePlan) -> dict[str, object]:
    question, pipeline = plan.question, plan.question.pipeline
    described = [
        {
            "name": stage.name,
            "parent": None if stage.parent is None else pipeline.stages[stage.parent].name,
            "calls_per_request": figure(pipeline.calls_per_request(index)),
            "rate_rps": figure(question.calls_per_s(index)),
            "least_latency_s": figure(stage.least_s),
        }
        | (_stage_figures(question, index, plan.best[index]) if plan.best else {})
        for index, stage in enumerate(pipeline.stages)
    ]
    even = [_stage_figures(question, index, each) for index, each in enumerate(plan.even)]
    even_floors = [each["floor_replicas"] or math.inf for each in even]
    return {
        "rate_rps": question.requests_per_s,
        "slo_s": question.slo.latency_s,
        "percentile": question.slo.percentile,
        "stage_percentile": pipeline.stage_percentile(question.slo.percentile),
        "least_latency_s": figure(plan.least_s),
        "gpus": None,
        "predicted": plan.predicted and {name: figure(value) for name, value in plan.predicted._asdict().items()},
        "floor_gpus": least_floor_gpus(question) if plan.best else None,
        "stages": described,
        "even_split": {
            "gpus": figure(_gpus(question, plan.even)),
            "floor_gpus": figure(pipeline.gpus(even_floors)),
            "stages": [{"name": stage.name} | each for stage, each in zip(pipeline.stages, even, strict=True)],
        }
        if even
        else None,
    }


def _stage_figures(question: Question, index: int, plan: StagePlan) -> dict[str, float | None]:
    stage = question.pipeline.stages[index]
    floor = nexus_floor(stage.server, plan.budget_s - stage.host.least_s, question.calls_per_s(index))
    return {
        "budget_s": plan.budget_s,
        "replicas": plan.replicas,
        "gpus": plan.replicas and figure(plan.replicas * stage.server.gpus),
        "latency_s": figure(plan.latency_s),
        "floor_replicas": floor.replicas if floor else None,
        "batch_size": floor.batch_size if floor else None,
    }
