"""Chooses the kind of plan that the flags ask for, and gives every answer the same ending."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from warmline.errors import InputError
from warmline.sim.llm.model import Objectives
from warmline.sim.trace import rates_by_minute
from warmline.tools.flags import refuse_flags
from warmline.tools.plan import batching, rate
from warmline.tools.plan.flags import PlanFlags, RateFlags, TokenFlags
from warmline.tools.plan.policy import MOST_REPLICAS, UNNAMED, as_yaml, manifest_of
from warmline.tools.plan.steady import Load, Outcome, Service, Slo, rate_held
from warmline.tools.plan.text import as_json
from warmline.tools.profile.format import BatchProfile, Profile, TokenProfile
from warmline.tools.profile.replica import line_for_policy
from warmline.tools.replay.flags import ClusterFlags, EngineFlags, OnProgress, TraceFlags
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
    if verification:
        flags = replace(flags, given=(*flags.given, "--verify"))
    answer, claim = _answer(flags, on_progress)
    asked = {"rate_rps": flags.rate_rps, "slo_s": flags.slo_s, "percentile": flags.percentile}
    answer = replace(answer, figures=as_json({**asked, **answer.figures}))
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
    # On the page, these stand under the headline: they say how far to trust it.
    aside = " ".join([answer.aside, *(note for note in answer.notes if "upper bound" in note)])
    figures = {"meets_slo": answer.holds, **answer.figures, **ending}
    return replace(answer, sections=sections, notes=notes, figures=figures, aside=aside)


def _answer(flags: PlanFlags, on_progress: OnProgress) -> _Planned:
    """Each kind of plan is imported when it is needed, so that one at a rate starts quickly."""
    if flags.pipeline or flags.rate_rps is None:
        flags.refuse("for a plan of one model at a fixed rate", "--verify")
    if flags.trace is None:
        is_for_profile = ["--decimal"] if flags.profile or flags.pipeline else []
        refuse_flags(
            (flag for flag in flags.given_of(TraceFlags) if flag not in is_for_profile), "for use with --trace"
        )
    if flags.trace is None or flags.cold_start_s is None:
        flags.refuse("for use with --trace and --cold-start", ClusterFlags)
    if flags.pipeline:
        from warmline.tools.plan.pipeline import answer as pipeline

        return pipeline.answer(flags), {}
    profile = profile_in(flags)
    if not (isinstance(profile, TokenProfile) or flags.given_of(TokenFlags, EngineFlags)):
        return _for_triton(flags, profile, on_progress)
    flags.refuse("for a Triton model, and the other flags are a language model's", RateFlags)
    from warmline.tools.plan import tokens_answer

    answer, best = tokens_answer.answer(flags, profile, on_progress)
    if not (best and flags.rate_rps and best.outcome):
        return answer, {}
    claim = {"load": Load(flags.rate_rps), "replicas": best.replicas, "predicted": min(best.outcome.attainments)}
    return answer, claim | {"objectives": best.service.objectives, "sizes": best.service.sizes}


def _for_triton(flags: PlanFlags, profile: Profile | None, on_progress: OnProgress) -> _Planned:
    if flags.slo_s is None:
        raise InputError("give --slo, as in --slo 200ms; for a language model, --ttft or --tpot")
    if (flags.rate_rps is None) == (flags.trace is None):
        raise InputError("give one load: --rate, or --sources with --fps, or --trace")
    is_in_profile = isinstance(profile, BatchProfile) and profile.concurrent_slowdown is not None
    if flags.advise_batching and flags.concurrent_slowdown is None and not is_in_profile:
        # For the plan too, or the advice would save replicas that the plan does not have.
        flags = replace(flags, concurrent_slowdown=batching.DEFAULT_SLOWDOWN)
    replica, assumed = triton_replica(flags, "there is no --ttft or --tpot", profile), []
    if replica.server.instances == 1 and not flags.advise_batching:
        flags.refuse("for use with several --instances, or with --advise-batching", "--concurrent-slowdown")
    elif flags.concurrent_slowdown is None and not is_in_profile:
        assumed.append(_NO_SLOWDOWN)
    answer, claim = (_over_trace(flags, replica, on_progress), {}) if flags.trace else _at_rate(flags, replica)
    if answer.policies and replica.profile and replica.server.batch_times_s:
        assumed += line_for_policy(replica.profile, replica.server.max_batch).notes
    return replace(answer, notes=[*replica.notes, *answer.notes, *assumed]), claim


def _over_trace(flags: PlanFlags, replica: Replica, on_progress: OnProgress) -> Answer:
    from warmline.tools.plan import trace_answer

    assert flags.slo_s is not None
    flags.refuse("for a load given as --rate or --sources", RateFlags)
    traffic = read_traffic(flags, has_tokens=False)
    if not (replica_rps := rate_held(Service(replica.server, Slo(flags.slo_s, flags.percentile), seed=flags.seed))):
        # A plan for the busiest minute says why no fleet holds the SLO.
        return _at_rate(replace(flags, rate=max(1e-6, float(rates_by_minute(traffic.trace).max()))), replica)[0]
    answer = trace_answer.answer(flags, replica, traffic, replica_rps, on_progress)
    left_out = ["The profile's time outside the GPU is left out here. A plan at a rate includes it."] * bool(
        replica.cpu_s
    )
    return replace(answer, notes=[*traffic.notes, *left_out, *answer.notes])


def _at_rate(flags: PlanFlags, replica: Replica) -> _Planned:
    service, load = rate.question(flags, replica)
    answer = rate.answer(flags, replica, service, load)
    if flags.advise_batching:
        is_overridden = flags.alpha_s is not None and flags.beta_s is not None
        advice = batching.answer(service, load, None if is_overridden else replica.profile)
        answer = replace(answer.followed_by(advice), headline=f"{answer.headline} {advice.headline}")
    if not isinstance(planned := answer.figures["predicted"], Outcome):
        return answer, {}
    claim = {"load": load, "replicas": round(planned.replicas), "predicted": planned.attainment}
    return answer, claim | {"objectives": Objectives(latency_s=service.slo.latency_s)}


def _policy_section(answer: Answer) -> Section:
    is_unnamed = any(policy.name == UNNAMED for policy in answer.policies)
    text = ["Give --name for your Deployment's name, and --model if the model's differs."] * is_unnamed
    if "min_warm_replicas" not in answer.figures:
        text.append("minWarmReplicas keeps the planned count. Lower it for a load that is often less.")
    if any(policy.spec.min_warm_replicas == MOST_REPLICAS for policy in answer.policies):
        text.append(f"A policy takes {MOST_REPLICAS:,} replicas at most: share a larger fleet among several workloads.")
    return Section("Policy" if len(answer.policies) == 1 else "Policies", text, code=as_yaml(answer.policies))
