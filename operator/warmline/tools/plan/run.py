"""Runs `warmline plan` once its flags are known to be sound: picks the kind of plan, and prints it."""

from dataclasses import replace
from pathlib import Path

from warmline.errors import InputError
from warmline.sim.trace import rates_by_minute
from warmline.tools.flags import refuse_flags
from warmline.tools.plan import batching_answer as batching
from warmline.tools.plan import rate
from warmline.tools.plan.batching import DEFAULT_SLOWDOWN
from warmline.tools.plan.flags import RATE_FLAGS, TOKEN_FLAGS, PlanFlags
from warmline.tools.plan.parts import cost_of_fixed, with_policy_shown
from warmline.tools.plan.policy import manifest_of
from warmline.tools.plan.replica import line_for_policy
from warmline.tools.plan.steady import Service, Slo
from warmline.tools.plan.steady_search import rate_within_slo
from warmline.tools.profile.format import BatchProfile, Profile, TokenProfile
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
from warmline.tools.report.answer import SIMULATED, Answer

_NO_SLOWDOWN = (
    "The plan takes instances not to slow each other. If they share a GPU, give --concurrent-slowdown, "
    "unless the batch times were measured with all of them busy."
)


def run_plan(flags: PlanFlags, on_progress: OnProgress) -> Answer:
    answer = _answer(flags)
    if answer.holds and answer.gpus:
        answer = answer.followed_by(cost_of_fixed(answer.gpus, flags.price))
    answer = with_policy_shown(replace(answer, notes=[*answer.notes, SIMULATED]))
    ending = {"policies": list(map(manifest_of, answer.policies)), "simulated": True, "notes": list(answer.notes)}
    return replace(answer, figures={"meets_slo": answer.holds, **answer.figures, **ending})


def _answer(flags: PlanFlags) -> Answer:
    """Each kind of plan is imported when it is needed, so that one at a rate starts quickly."""
    if flags.trace is None:
        flags.refuse("for use with --trace", *TRACE_FLAGS, *RATE_TRACE_FLAGS, *TOKEN_TRACE_FLAGS)
    if flags.trace is None or flags.cold_start_s is None:
        flags.refuse("for use with --trace and --cold-start", *CLUSTER_FLAGS)
    if not flags.inputs.keys() - {"the model's config"}:
        flags.refuse("for use with --trace or --profile", "--decimal")
    if flags.pipeline:
        from warmline.tools.plan.pipeline import run as pipeline

        return pipeline.answer(flags)
    profile = profile_in(flags)
    if isinstance(profile, TokenProfile) or set(flags.given) & {*TOKEN_FLAGS, *ENGINE_FLAGS}:
        flags.refuse("for a Triton model, and the other flags are a language model's", *RATE_FLAGS)
        from warmline.tools.plan import tokens_run as tokens

        return tokens.answer(flags, profile)
    return _for_triton(flags, profile)


def _for_triton(flags: PlanFlags, profile: Profile | None) -> Answer:
    if flags.slo_s is None:
        raise InputError("give --slo, as in --slo 200ms; for a language model, --ttft or --tpot")
    if (flags.rate_rps is None) == (flags.trace is None):
        raise InputError("give one load: --rate, or --sources with --fps, or --trace")
    is_in_profile = isinstance(profile, BatchProfile) and profile.concurrent_slowdown is not None
    if flags.advise_batching and flags.concurrent_slowdown is None and not is_in_profile:
        # For the plan too, or the advice would save replicas that the plan does not have.
        flags = flags.model_copy(update={"concurrent_slowdown": DEFAULT_SLOWDOWN})
    replica = triton_replica(flags, "there is no --ttft or --tpot", profile)
    if flags.concurrent_slowdown is not None and replica.server.instances == 1 and not flags.advise_batching:
        refuse_flags(["--concurrent-slowdown"], "for use with several --instances, or with --advise-batching")
    assumed = [_NO_SLOWDOWN] * (
        flags.concurrent_slowdown is None and not is_in_profile and replica.server.instances > 1
    )
    answer = _over_trace(flags, flags.trace, replica) if flags.trace else _at_rate(flags, replica)
    if answer.policies and replica.profile and replica.server.batch_times_s:
        assumed += line_for_policy(replica.profile, replica.server.max_batch).notes
    return replace(answer, notes=list(dict.fromkeys([*replica.notes, *answer.notes, *assumed])))


def _over_trace(flags: PlanFlags, path: Path, replica: Replica) -> Answer:
    from warmline.tools.plan.trace import for_triton

    assert flags.slo_s is not None
    flags.refuse("for a load given as --rate or --sources", *RATE_FLAGS)
    traffic = read_traffic(flags, path, has_tokens=False)
    if replica_rps := rate_within_slo(Service(replica.server, Slo(flags.slo_s, flags.percentile), seed=flags.seed)):
        return for_triton(flags, replica, traffic, replica_rps)
    # A plan for the busiest minute says why no fleet holds the SLO.
    peak_rps = max(1e-6, float(rates_by_minute(traffic.trace).max()))
    return _at_rate(flags.model_copy(update={"rate": peak_rps}), replica)


def _at_rate(flags: PlanFlags, replica: Replica) -> Answer:
    answer = rate.answer(flags, replica)
    return answer.followed_by(batching.answer(flags, replica)) if flags.advise_batching else answer
