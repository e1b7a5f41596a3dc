"""An outcome as a policy's status, and whether a new status is worth a write."""

from collections.abc import Iterable

from warmline.api.duration import format_duration
from warmline.api.spec import Spec
from warmline.api.status import (
    LONGEST_MESSAGE,
    LONGEST_RECENT_DECISION,
    RECENT_DECISIONS,
    ActivatorStatus,
    CapacityStatus,
    ColdStartStages,
    ColdStartStatus,
    Condition,
    GpuStatus,
    LastDecision,
    SloStatus,
    Status,
)
from warmline.controller.outcome import Decided, Fault, Finding, Outcome, count_gpus
from warmline.controller.policy import Policy
from warmline.controller.report.conditions import find_conditions
from warmline.controller.report.glance import with_glance
from warmline.controller.report.savings import count_savings
from warmline.controller.report.token_status import objectives, percent
from warmline.core.decision import Decision
from warmline.wording import age_s, format_time, significant


def status_age_s(status: Status, now_s: float) -> float | None:
    return age_s(status.last_decision.time, now_s) if status.last_decision else None


def as_conditions(
    findings: Iterable[tuple[str, Finding]], last: Iterable[Condition], generation: int, now: str
) -> tuple[Condition, ...]:
    since = {(old.type, old.status): old.last_transition_time for old in last}
    return tuple(
        Condition(
            type=str(kind),
            status=finding.status,
            reason=finding.reason,
            message=finding.message[:LONGEST_MESSAGE],
            last_transition_time=since.get((kind, finding.status), now),
            observed_generation=generation,
        )
        for kind, finding in findings
    )


def build_status(policy: Policy, outcome: Outcome, last: Status, now_s: float) -> Status:
    savings = count_savings(last.savings, policy.spec, outcome, now_s)
    return with_glance(_figures(policy, outcome, last, now_s).model_copy(update={"savings": savings}))


def _figures(policy: Policy, outcome: Outcome, last: Status, now_s: float) -> Status:
    now = format_time(now_s)
    findings = find_conditions(policy.spec, outcome, {condition.type for condition in last.conditions})
    conditions = as_conditions(findings.items(), last.conditions, policy.generation, now)
    if isinstance(outcome, Fault):
        return Status(
            observed_generation=policy.generation,
            last_scale_time=last.last_scale_time,
            manual_scale=last.manual_scale,
            confirmed_wake=last.confirmed_wake,
            activator=last.activator and last.activator.model_copy(update={"requested": False}),
            recent_decisions=last.recent_decisions,
            last_decision=LastDecision(
                time=now, reason=outcome.reason.value, message=f"Not scaling: {outcome.message}"[:LONGEST_MESSAGE]
            ),
            conditions=conditions,
        )
    decision, gpus = outcome.decision, count_gpus(outcome.decision)
    return Status(
        observed_generation=policy.generation,
        current_replicas=decision.current_replicas,
        ready_replicas=decision.ready_replicas,
        desired_replicas=decision.desired_replicas,
        published_replicas=outcome.published,
        gpus=gpus and GpuStatus(**gpus._asdict()),
        last_scale_time=now if outcome.scaled else last.last_scale_time,
        manual_scale=outcome.manual_scale,
        last_decision=_last_decision(outcome, now),
        recent_decisions=last.recent_decisions,
        capacity=_capacity(decision),
        cold_start=_cold_start(decision),
        slo=_slo(decision, policy.spec),
        confirmed_wake=decision.wake.confirmed if decision.wake else None,
        activator=_activator(outcome),
        conditions=conditions,
    )


def with_decision_kept(status: Status) -> Status:
    """Adds the last decision to `recentDecisions`, since Events expire. Lines take less memory than objects."""
    last = status.last_decision
    assert last is not None
    line = f"{last.time} {last.reason} {last.message}"
    if len(line) > LONGEST_RECENT_DECISION:
        line = f"{line[: LONGEST_RECENT_DECISION - 3]}..."
    return status.model_copy(update={"recent_decisions": (*(status.recent_decisions or ()), line)[-RECENT_DECISIONS:]})


def fingerprint(policy: Policy, outcome: Outcome) -> object:
    """A cheap summary of an outcome. While it is unchanged, no new status or Event is needed."""
    conditions = [(kind, each[0], each[1]) for kind, each in find_conditions(policy.spec, outcome).items()]
    if isinstance(outcome, Fault):
        return policy.generation, outcome.reason, conditions
    decision = outcome.decision
    counts = decision.current_replicas, decision.ready_replicas, decision.desired_replicas, decision.gpus_per_replica
    waking = outcome.needs_activator, decision.wake and decision.wake.confirmed
    return policy.generation, decision.reason, conditions, counts, outcome.published, waking, outcome.spare_gpus


def needs_write(status: Status, written: Status) -> bool:
    """Whether a count, the reason or a condition has changed. Other figures wait for the next refresh."""
    return _essentials(status) != _essentials(written)


def counts_of(status: Status) -> tuple[object, ...]:
    """The fields that change only when the policy or its replicas do."""
    return (
        status.observed_generation,
        status.current_replicas,
        status.ready_replicas,
        status.desired_replicas,
        status.gpus and status.gpus.per_replica,
        status.last_scale_time,
        status.published_replicas,
        status.confirmed_wake,
        status.activator and status.activator.requested,
    )


def _essentials(status: Status) -> tuple[object, ...]:
    return (
        *counts_of(status),
        status.last_decision and status.last_decision.reason,
        [(condition.type, condition.status, condition.reason) for condition in status.conditions],
    )


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 2)


def _last_decision(outcome: Decided, now: str) -> LastDecision:
    decision, need, tokens = outcome.decision, outcome.decision.need, outcome.decision.tokens
    is_passing_high = need and need.headroom.base_items_per_s < 0.995 * need.demand.items_per_s
    return LastDecision(
        time=now,
        reason=decision.reason.value,
        message=outcome.message[:LONGEST_MESSAGE],
        demand_items_per_second=_rounded(need.demand.items_per_s) if need else None,
        sized_items_per_second=_rounded(need.headroom.base_items_per_s) if need and is_passing_high else None,
        demand_replicas=_rounded(need.demand_replicas) if need else None,
        other_model_replicas=(_rounded(need.demand.other_replicas) or None) if need else None,
        headroom_replicas=_rounded(need.headroom_replicas) if need else None,
        headroom_source=need.headroom.source if need else None,
        queue_replicas=need.pressure.replicas if need and need.pressure else None,
        sick_pods=(need.sick_pods or None) if need else None,
        needed_replicas=need.required if need else None,
        pending_requests=_rounded(decision.pending_requests),
        busy_share=_rounded(decision.busy_share),
        engine_activity=_rounded(decision.engine.activity) if decision.engine else None,
        prompt_tokens_per_request=_rounded(tokens.prompt_tokens_per_request) if tokens else None,
        output_tokens_per_request=_rounded(tokens.output_tokens_per_request) if tokens else None,
        kv_cache_share=_rounded(tokens.kv_cache_share) if tokens else None,
        preemptions_per_second=significant(tokens.preemptions_per_s) if tokens else None,
    )


def _slo(decision: Decision, spec: Spec | str) -> SloStatus | None:
    attainment, tokens = decision.attainment, decision.tokens
    if attainment is None and tokens is None:
        return None
    left = budget_left(spec, decision)
    return SloStatus(
        error_budget_left_percent=None if left is None else round(100 * left, 1),
        attainment_percent=percent(attainment.share) if attainment else None,
        low_attainment_percent=percent(attainment.least_share) if attainment and attainment.is_estimate else None,
        high_attainment_percent=percent(attainment.most_share) if attainment and attainment.is_estimate else None,
        estimated=attainment.is_estimate if attainment else None,
        binding=tokens.binding if tokens else None,
        objectives=objectives(tokens) if tokens else None,
    )


def budget_left(spec: Spec | str, decision: Decision) -> float | None:
    """The share of the window's allowed misses that has not been used."""
    if decision.attainment is None or isinstance(spec, str):
        return None
    return 1 - (1 - decision.attainment.share) / spec.slo.miss_budget


def _activator(outcome: Decided) -> ActivatorStatus | None:
    if (held := outcome.held) is None:
        return None
    return ActivatorStatus(
        requested=outcome.needs_activator,
        held_connections=held.connections,
        passed_on=held.passed_on,
        mean_wait=format_duration(round(held.total_wait_s / held.passed_on, 1)) if held.passed_on else None,
        longest_wait=format_duration(round(held.longest_wait_s, 1)) if held.passed_on else None,
        refused=held.refused,
        abandoned=held.abandoned,
    )


def _capacity(decision: Decision) -> CapacityStatus | None:
    capacity = decision.capacity
    if capacity is None:
        return None
    working = (decision.need and decision.need.replica_items_per_s) or capacity.low_items_per_s
    batches, speed = capacity.batches, decision.tokens.speed if decision.tokens else None
    gap_s = speed.least_token_gap_s if speed else None
    return CapacityStatus(
        items_per_second=significant(working),
        low_items_per_second=significant(capacity.low_items_per_s),
        high_items_per_second=significant(capacity.high_items_per_s),
        source=capacity.source,
        alpha=format_duration(batches.alpha_s) if batches else None,
        beta=format_duration(batches.beta_s) if batches else None,
        instances=batches.seen_instances if batches else None,
        max_batch_size=round(batches.max_batch) if batches and batches.max_batch else None,
        prefill_tokens_per_second=significant(speed.prefill_tokens_per_s) if speed else None,
        decode_tokens_per_second=significant(speed.decode_tokens_per_s) if speed else None,
        least_time_per_output_token=format_duration(gap_s) if gap_s else None,
    )


def _cold_start(decision: Decision) -> ColdStartStatus:
    cold_start, start = decision.cold_start, decision.cold_start.start
    return ColdStartStatus(
        duration=format_duration(cold_start.duration_s),
        lead_time=format_duration(decision.lead_s),
        store_delay=format_duration(decision.delay_s) if decision.delay_s else None,
        follower_delay=format_duration(round(decision.follow_s, 1)) if decision.follow_s else None,
        source=cold_start.source,
        samples=cold_start.samples,
        stages=start
        and ColdStartStages(
            node=format_duration(start.node_s),
            image=format_duration(start.image_s),
            model_load=format_duration(start.model_load_s),
        ),
    )
