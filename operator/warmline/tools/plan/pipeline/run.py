"""`warmline plan --pipeline`: from its flags to its plan and its policies."""

from dataclasses import replace

from warmline.cli.outputs import check_outputs
from warmline.errors import InputError
from warmline.tools.plan.flags import RATE_FLAGS, TOKEN_FLAGS, PlanFlags
from warmline.tools.plan.pipeline.file import read_pipeline
from warmline.tools.plan.pipeline.fleet import StagePlan
from warmline.tools.plan.pipeline.plan import plan_pipeline
from warmline.tools.plan.pipeline.stages import Stages
from warmline.tools.plan.pipeline_answer import describe
from warmline.tools.plan.policy import policy_for, slo_of
from warmline.tools.plan.steady import Slo
from warmline.tools.policy_file import Policy
from warmline.tools.replay.flags import ENGINE_FLAGS, TRITON_FLAGS
from warmline.tools.report.answer import Answer

_MOST_POLICY_PERCENTILE = 99.99
# Rarer misses than this take too long to count.
_MOST_CALL_PERCENTILE = 99.998
_LEAST_CALLS_PER_S, _MOST_CALLS_PER_S = 1e-9, 1e9


def answer(flags: PlanFlags) -> Answer:
    assert flags.pipeline
    _check(flags)
    if flags.slo_s is None or flags.rate_rps is None:
        raise InputError("give a pipeline --slo, from its first stage to its last, and --rate or --sources with --fps")
    pipeline, notes, profiles = read_pipeline(flags.pipeline)
    for profile in profiles:
        check_outputs({"--save-policy": flags.save_policy, "--report": flags.report}, {"a stage's profile": profile})
    stages = Stages(pipeline, flags.rate_rps, Slo(flags.slo_s, flags.percentile), flags.seed)
    _check_work(stages)
    plan = plan_pipeline(stages)
    if plan.best and stages.call_percentile > _MOST_POLICY_PERCENTILE:
        notes.append(
            f"A policy's percentile is at most {_MOST_POLICY_PERCENTILE}, which is less than the stages need. "
            "Their warm minimums hold the SLO at this rate; above it, the policies alone may not."
        )
    if plan.best and stages.is_rough:
        notes.append(f"A run sees few calls past p{stages.call_percentile:g}, so the counts vary with --seed.")
    policies = [_policy(each, stages.call_percentile, flags) for each in plan.best.stages] if plan.best else []
    described = describe(plan)
    return replace(described, notes=[*notes, *described.notes], policies=policies)


def _check(flags: PlanFlags) -> None:
    groups = (*RATE_FLAGS, *TOKEN_FLAGS, *TRITON_FLAGS, *ENGINE_FLAGS, "--decimal")
    others = ("--profile", "--gpus-per-replica", "--timeout", "--name", "--model")
    flags.refuse("for one model, and a pipeline's file describes its stages", *groups, *others)
    if flags.trace:
        raise InputError("--trace: a pipeline is planned at a fixed rate; give the trace's peak as --rate")


def _check_work(stages: Stages) -> None:
    if stages.call_percentile > _MOST_CALL_PERCENTILE:
        raise InputError(
            f"a request makes {stages.pipeline.all_calls_per_request:,.6g} calls, so each stage would have to hold "
            f"more than p{_MOST_CALL_PERCENTILE}, which takes too long to simulate; lower --percentile"
        )
    for index, stage in enumerate(stages.pipeline.stages):
        if not _LEAST_CALLS_PER_S <= stages.calls_per_s(index) <= _MOST_CALLS_PER_S:
            raise InputError(
                f"{stage.name} would get {stages.calls_per_s(index):.3g} calls a second, which must be from "
                f"{_LEAST_CALLS_PER_S:g} to {_MOST_CALLS_PER_S:g}; check --rate and the fan-outs"
            )


def _policy(plan: StagePlan, percentile: float, flags: PlanFlags) -> Policy:
    assert plan.replicas
    return policy_for(
        plan.stage.name,
        slo_of(min(percentile, _MOST_POLICY_PERCENTILE), plan.budget_s),
        min_warm_replicas=plan.replicas,
        max_replicas=2 * plan.replicas,
        server=plan.stage.server,
        model=plan.stage.model,
        cold_start_s=flags.cold_start_s,
    )
