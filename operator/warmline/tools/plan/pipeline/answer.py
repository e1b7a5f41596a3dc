"""`warmline plan --pipeline`: from its flags to its answer and its policies."""

import math
from collections.abc import Sequence
from typing import Any

from warmline.errors import InputError
from warmline.tools.plan.flags import PlanFlags, RateFlags, TokenFlags
from warmline.tools.plan.floor import nexus_floor
from warmline.tools.plan.pipeline.file import read_pipeline
from warmline.tools.plan.pipeline.plan import PipelinePlan, StagePlan, plan_pipeline
from warmline.tools.plan.pipeline.simulation import EndToEnd, Question
from warmline.tools.plan.pipeline.split import least_floor_gpus
from warmline.tools.plan.policy import policy_for, slo_of
from warmline.tools.plan.steady import Slo
from warmline.tools.plan.text import fleet_holds, latency_cell, least_text, slo_text, time_text, with_fixed_cost
from warmline.tools.replay.flags import EngineFlags, TritonFlags
from warmline.tools.report.answer import Answer, Section
from warmline.wording import format_number, format_rate, format_share

# A run must be able to see this many late requests, and is rough with fewer than that many.
_FEWEST_LATE, _FEW_LATE = 20, 200
_LEAST_CALLS_PER_S, _MOST_CALLS_PER_S = 1e-9, 1e9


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
    headline = fleet_holds(gpus, "GPU", f"{goal} for {format_rate(question.requests_per_s)}, end to end")
    found = Answer(headline, [_section(plan, plan.predicted, percentile)], figures, notes, policies=policies)
    return with_fixed_cost(found, gpus, flags.price)


def _question(flags: PlanFlags) -> tuple[Question, list[str]]:
    assert flags.pipeline
    others = ("--profile", "--decimal", "--gpus-per-replica", "--timeout", "--name", "--model")
    groups = (RateFlags, TokenFlags, TritonFlags, EngineFlags)
    flags.refuse("for one model, and a pipeline's file describes its stages", *groups, *others)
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


def _section(plan: PipelinePlan, predicted: EndToEnd, percentile: float) -> Section:
    question, slo, stages = plan.question, plan.question.slo, plan.question.pipeline.stages
    table = [["Stage", "Calls a second", "Replicas", "GPUs", "Load", f"p{percentile:g}", "Policy's SLO"]]
    for index, (stage, (budget_s, replicas, latency_s)) in enumerate(zip(stages, plan.best, strict=True)):
        assert replicas
        calls, load = format_number(question.calls_per_s(index), 4), question.busy_replicas(index) / replicas
        fleet = [f"{replicas:,}", f"{replicas * stage.server.gpus:,.10g}", f"{load:.0%}"]
        table.append([stage.name, calls, *fleet, latency_cell(latency_s), time_text(budget_s)])
    even_gpus = _gpus(question, plan.even)
    text = [
        f"{format_share(predicted.attainment)} of requests finish all their calls within {time_text(slo.latency_s)}. "
        + ("No fleet with fewer GPUs holds the SLO." if plan.is_proven else "It is the smallest fleet that was found."),
        "Giving each stage an equal part of the SLO "
        + (f"would take {even_gpus:,.10g} GPUs." if even_gpus < math.inf else "cannot hold it."),
        f"Each policy keeps its stage as quick as in this plan, at p{percentile:g} because a request waits for all its "
        "calls. Their SLOs can add up to more than yours: a request is seldom slow in two stages.",
    ]
    if question.run_requests * (1 - slo.share) < _FEW_LATE:
        text.append(f"A run sees few requests past p{slo.percentile:g}, so the counts vary with --seed.")
    elif predicted.attainment - predicted.attainment_error < slo.share:
        text.append("Too close to call within the simulation's error: plan for a few percent more load to be safe.")
    return Section("Stages", text, table=table)


def _figures(plan: PipelinePlan) -> dict[str, object]:
    question, pipeline = plan.question, plan.question.pipeline
    stages = [
        {
            "name": stage.name,
            "parent": None if stage.parent is None else pipeline.stages[stage.parent].name,
            "calls_per_request": pipeline.calls_per_request(index),
            "rate_rps": question.calls_per_s(index),
            "least_latency_s": stage.least_s,
        }
        | (_stage_figures(question, index, plan.best[index]) if plan.best else {})
        for index, stage in enumerate(pipeline.stages)
    ]
    even_split = None
    if even := [_stage_figures(question, index, each) for index, each in enumerate(plan.even)]:
        floor_gpus = pipeline.gpus([each["floor_replicas"] or math.inf for each in even])
        even_split = {"gpus": _gpus(question, plan.even), "floor_gpus": floor_gpus, "stages": even}
    return {
        "stage_percentile": pipeline.stage_percentile(question.slo.percentile),
        "least_latency_s": plan.least_s,
        "gpus": None,
        "predicted": plan.predicted,
        "floor_gpus": least_floor_gpus(question) if plan.best else None,
        "stages": stages,
        "even_split": even_split,
    }


def _stage_figures(question: Question, index: int, plan: StagePlan) -> dict[str, Any]:
    stage = question.pipeline.stages[index]
    floor = nexus_floor(stage.server, plan.budget_s - stage.host.least_s, question.calls_per_s(index))
    return {
        "name": stage.name,
        **plan._asdict(),
        "gpus": plan.replicas and round(plan.replicas * stage.server.gpus, 6),
        "floor_replicas": floor and floor.replicas,
        "batch_size": floor and floor.batch_size,
    }
