"""`warmline plan` for a language model: from its flags to a plan for each layout, and a policy for the best."""

from dataclasses import replace

import numpy as np

from warmline.sim.llm.model import Objectives
from warmline.sim.trace import Sizes, rates_by_minute
from warmline.tools.plan.flags import PlanFlags
from warmline.tools.plan.parts import cost_of_fixed, policy_of
from warmline.tools.plan.tokens import plan_at_rate, plan_on_trace, replica_rps
from warmline.tools.plan.tokens_answer import about_choice, describe, layouts_only
from warmline.tools.plan.tokens_layouts import WHY, Candidate, candidates_in
from warmline.tools.plan.tokens_rows import Row, best_rows
from warmline.tools.plan.tokens_steady import TokenService
from warmline.tools.profile.format import Profile
from warmline.tools.replay.replica import refuse_tritons_flags
from warmline.tools.replay.traffic import Traffic, read_traffic
from warmline.tools.report.answer import Answer
from warmline.tools.traces import InputError, read_token_trace


def answer(flags: PlanFlags, profile: Profile | None = None) -> Answer:
    refuse_tritons_flags(flags, WHY)
    times_s = (flags.ttft_s, flags.tpot_s, flags.slo_s)
    if not any(times_s):
        raise InputError("give a language model's SLO: any of --ttft, --tpot and --slo, as in --ttft 1s --tpot 75ms")
    objectives = Objectives(*(time_s or np.inf for time_s in times_s))
    candidates, notes = candidates_in(flags, profile)
    _check_models(flags, candidates)
    sizes, traffic = _load(flags)

    services = [TokenService(each.engine, sizes, objectives, flags.percentile, flags.seed) for each in candidates]
    rows = _on_trace(candidates, services, traffic) if traffic else _at_rate(candidates, services, flags.rate_rps or 0)
    best = best_rows(rows)
    if best and traffic and flags.cold_start_s:
        found = _autoscaled(flags, best[0], traffic).followed_by(layouts_only(rows))
        return replace(
            found, headline=f"{about_choice(best[0])} {found.headline}".strip(), notes=[*notes, *found.notes]
        )

    found = describe(rows, flags.rate_rps, has_charts=flags.report is not None)
    if len(best) == 1:
        found = found.followed_by(cost_of_fixed(best[0].plan.gpus or 0.0, best[0].candidate.price))
    counts = [(row, row.plan.replicas or 1) for row in best]
    policies = [policy_of(_flags_for(flags, row), None, count, 2 * count) for row, count in counts]
    return replace(found, notes=[*notes, *(traffic.notes if traffic else ()), *found.notes], policies=policies)


def _at_rate(candidates: list[Candidate], services: list[TokenService], rate_rps: float) -> list[Row]:
    rows = list(map(Row, candidates, (plan_at_rate(service, rate_rps, rough=True) for service in services)))
    best = best_rows(rows)
    return [Row(row.candidate, plan_at_rate(row.plan.service, rate_rps)) if row in best else row for row in rows]


def _on_trace(candidates: list[Candidate], services: list[TokenService], traffic: Traffic) -> list[Row]:
    # It would slow the start of a plan at a rate.
    from warmline.cli.progress import progress_bar

    with progress_bar() as progress:
        tracked = progress.track(services, description="Simulating the layouts")
        return list(map(Row, candidates, [plan_on_trace(service, traffic.trace) for service in tracked]))


def _check_models(flags: PlanFlags, candidates: list[Candidate]) -> None:
    if len(models := {candidate.model for candidate in candidates}) > 1:
        of_one = {"--name": flags.name, "--model": flags.model, "--cold-start": flags.trace and flags.cold_start_s}
        if flag := next((flag for flag, value in of_one.items() if value), None):
            raise InputError(
                f"{flag}: this is for one model, and the profile has {len(models)}; "
                f"choose one, as in --profile-layout '{candidates[0].model}/*'"
            )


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
        if traffic.trace.requests_before(np.array([traffic.trace.duration_s]))[0] < 1:
            raise InputError(f"{flags.trace}: the trace has less than one request, so there is nothing to plan for")
        return traffic.sizes, traffic
    flags.refuse("for a trace's own load, which --rate replaces", "--scale", "--peak-rate", "--cold-start")
    return read_token_trace(flags.trace, flags.trace_options)[1], None


def _flags_for(flags: PlanFlags, row: Row) -> PlanFlags:
    model = flags.model or (row.candidate.model or "")[:253] or None
    return flags.model_copy(update={"model": model, "price": row.candidate.price})


def _autoscaled(flags: PlanFlags, row: Row, traffic: Traffic) -> Answer:
    # The operator's whole decision would slow the start of every other plan.
    from warmline.tools.plan.trace import for_engine

    # A cache that is not known is given just the size that the plan says it must have.
    model = replace(row.candidate.engine, kv_cache_tokens=row.candidate.kv_cache_tokens or row.enough_kv_tokens or 2)
    holds_rps = replica_rps(replace(row.plan.service, model=model))
    # A trace's arrivals may be more even than random ones.
    holds_rps = holds_rps or float(rates_by_minute(traffic.trace).mean()) / (row.plan.replicas or 1)
    return for_engine(_flags_for(flags, row), model, traffic, holds_rps)
