"""Chooses the kind of plan that the flags ask for, and gives every answer the same ending."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from warmline.errors import InputError
from warmline.sim.llm.model import Objectives
from warmline.sim.trace import rates_by_minute
from warmline.tools.plan import batching_answer, rate_answer
from warmline.tools.plan.batching import DEFAULT_SLOWDOWN
from warmline.tools.plan.flags import RATE_FLAGS, TOKEN_FLAGS, PlanFlags
from warmline.tools.plan.policy import MOST_REPLICAS, UNNAMED, as_yaml, manifest_of
from warmline.tools.plan.steady import Load, Service, Slo, rate_held
from warmline.tools.profile.format import BatchProfile, Profile, TokenProfile
from warmline.tools.profile.replica import line_for_policy
from warmline.tools.replay.flags import (
    CLUSTER_FLAGS,
    ENGINE_FLAGS,
    RATE_TRACE_FLAGS,
    TOKEN_TRACE_FLAGS,
    TRACE_FLAGS,
    OnProgress,
)
from warmline.tools.replay.replica import Replica, profile_in, triton_replica
from warmline.tools.replay.traffic import read_traffic
from warmline.tools.report.answer import Answer, Section

if TYPE_CHECKING:
    from warmline.tools.plan.verify import Verification

# A plan, and what `verify` needs to try it on a real replica. That is empty unless it has a count for a fixed rate.
_Planned = tuple[Answer, dict[str, Any]]

_NO_SLOWDOWN = (
    "The plan assumes that instances do not slow each other. If they share a GPU, give --concurrent-slowdown, "
    "unless the batch times were measured with all of them busy."
)


def run_plan(flags: PlanFlags, on_progress: OnProgress, verification: "Verification | None" = None) -> Answer:
    if flags.pipeline or flags.rate_rps is None:
        flags.refuse("for a plan of one model at a fixed rate", "--verify")
    answer, claim = _answer(flags, on_progress)
    if verification and claim:
        from warmline.tools.plan.verify import verify

        on_progress("Loading the replica", None)
        answer = verify(answer, verification, percentile=flags.percentile, **claim)
        answer = answer if answer.holds else replace(answer, policies=[])
    elif verification:
        answer = replace(answer, notes=[*answer.notes, "There is no plan to verify, so no load was sent."])
    notes = list(dict.fromkeys([*answer.notes, answer.aside]))
    ending = {"policies": list(map(manifest_of, answer.policies)), "simulated": True, "notes": notes}
    sections = [*answer.sections, _policy_section(answer)] if answer.policies else answer.sections
    return replace(
        answer, sections=sections, notes=notes, figures={"meets_slo": answer.holds, **answer.figures, **ending}
    )


def _answer(flags: PlanFlags, on_progress: OnProgress) -> _Planned:
    """Each kind of plan is imported when it is needed, so that one at a rate starts quickly."""
    if flags.trace is None:
        flags.refuse("for use with --trace", *TRACE_FLAGS, *RATE_TRACE_FLAGS, *TOKEN_TRACE_FLAGS)
    if flags.trace is None or flags.cold_start_s is None:
        flags.refuse("for use with --trace and --cold-start", *CLUSTER_FLAGS)
    if not flags.inputs.keys() - {"the model's config"}:
        flags.refuse("for use with --trace or --profile", "--decimal")
    if flags.pipeline:
        from warmline.tools.plan.pipeline import answer as pipeline

        return pipeline.answer(flags), {}
    profile = profile_in(flags)
    if isinstance(profile, TokenProfile) or set(flags.given) & {*TOKEN_FLAGS, *ENGINE_FLAGS}:
        flags.refuse("for a Triton model, and the other flags are a language model's", *RATE_FLAGS)
        from warmline.tools.plan import tokens_answer

        answer, best = tokens_answer.answer(flags, profile, on_progress)
        if not (best and flags.rate_rps and best.outcome):
            return answer, {}
        claim = {"load": Load(flags.rate_rps), "replicas": best.replicas, "predicted": min(best.outcome.attainments)}
        return answer, claim | {"objectives": best.service.objectives, "sizes": best.service.sizes}
    return _for_triton(flags, profile, on_progress)


def _for_triton(flags: PlanFlags, profile: Profile | None, on_progress: OnProgress) -> _Planned:
    if flags.slo_s is None:
        raise InputError("give --slo, as in --slo 200ms; for a language model, --ttft or --tpot")
    if (flags.rate_rps is None) == (flags.trace is None):
        raise InputError("give one load: --rate, or --sources with --fps, or --trace")
    is_in_profile = isinstance(profile, BatchProfile) and profile.concurrent_slowdown is not None
    if flags.advise_batching and flags.concurrent_slowdown is None and not is_in_profile:
        # For the plan too, or the advice would save replicas that the plan does not have.
        flags = flags.model_copy(update={"concurrent_slowdown": DEFAULT_SLOWDOWN})
    replica = triton_replica(flags, "there is no --ttft or --tpot", profile)
    if replica.server.instances == 1 and not flags.advise_batching:
        flags.refuse("for use with several --instances, or with --advise-batching", "--concurrent-slowdown")
    assumed = [_NO_SLOWDOWN] * (
        flags.concurrent_slowdown is None and not is_in_profile and replica.server.instances > 1
    )
    answer, claim = (_over_trace(flags, replica, on_progress), {}) if flags.trace else _at_rate(flags, replica)
    if answer.policies and replica.profile and replica.server.batch_times_s:
        assumed += line_for_policy(replica.profile, replica.server.max_batch).notes
    return replace(answer, notes=[*replica.notes, *answer.notes, *assumed]), claim


def _over_trace(flags: PlanFlags, replica: Replica, on_progress: OnProgress) -> Answer:
    from warmline.tools.plan import trace_answer

    assert flags.slo_s is not None
    assert flags.trace
    flags.refuse("for a load given as --rate or --sources", *RATE_FLAGS)
    traffic = read_traffic(flags, flags.trace, has_tokens=False)
    if not (replica_rps := rate_held(Service(replica.server, Slo(flags.slo_s, flags.percentile), seed=flags.seed))):
        # A plan for the busiest minute says why no fleet holds the SLO.
        peak_rps = max(1e-6, float(rates_by_minute(traffic.trace).max()))
        return _at_rate(flags.model_copy(update={"rate": peak_rps}), replica)[0]
    answer = trace_answer.answer(flags, replica, traffic, replica_rps, on_progress)
    has_cpu_time = bool(replica.profile and (replica.profile.preprocess_s or replica.profile.postprocess_s))
    left_out = ["The profile's time outside the GPU is left out here. A plan at a rate includes it."] * has_cpu_time
    return replace(answer, notes=[*traffic.notes, *left_out, *answer.notes])


def _at_rate(flags: PlanFlags, replica: Replica) -> _Planned:
    plan = rate_answer.rate_plan(flags, replica)
    answer = rate_answer.answer(flags, replica, plan)
    if flags.advise_batching:
        is_overridden = flags.alpha_s is not None and flags.beta_s is not None
        advice = batching_answer.answer(plan.service, plan.load, None if is_overridden else replica.profile)
        answer = replace(answer.followed_by(advice), headline=f"{answer.headline} {advice.headline}")
    if plan.count is None:
        return answer, {}
    claim = {"load": plan.load, "replicas": plan.replicas, "predicted": plan.count.answer.attainment}
    return answer, claim | {"objectives": Objectives(latency_s=plan.service.slo.latency_s)}


def _policy_section(answer: Answer) -> Section:
    is_unnamed = any(policy.name == UNNAMED for policy in answer.policies)
    text = ["Give --name for your Deployment's name, and --model if the model's differs."] * is_unnamed
    if "min_warm_replicas" not in answer.figures:
        text.append("minWarmReplicas keeps the planned count. Lower it for a load that is often less.")
    if any(policy.spec.min_warm_replicas == MOST_REPLICAS for policy in answer.policies):
        text.append(f"A policy takes {MOST_REPLICAS:,} replicas at most: share a larger fleet among several workloads.")
    return Section("Policy" if len(answer.policies) == 1 else "Policies", text, code=as_yaml(answer.policies))
