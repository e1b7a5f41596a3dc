"""From the count that the load calls for to the count that is set."""

from dataclasses import replace
from statistics import median_low

from warmline.api.duration import format_duration
from warmline.api.reasons import Reason
from warmline.api.spec import Mode
from warmline.core.limits.scale_down import hold_or_scale_down
from warmline.core.limits.state import LimitInputs, LimitState, Recommendation, ScaleUpRequest, keep_count, note_tick
from warmline.core.limits.zero import note_use, wake_on_request, zero_if_idle
from warmline.core.need import Need

# One sample may double the fleet, or add this many. More takes a second sample that agrees.
_UNCONFIRMED_REPLICAS = 4


def apply_limits(state: LimitState, inputs: LimitInputs) -> tuple[Recommendation, LimitState]:
    state = note_use(note_tick(state, inputs), inputs)
    current, need = inputs.current, inputs.need
    if inputs.policy.mode is Mode.PAUSED:
        state = keep_count(state, inputs, current, inputs.signal_hold_s)
        return Recommendation(current, Reason.PAUSED, "the policy is paused"), state
    if inputs.policy.mode.sets_count and inputs.other_writer is not None:
        state = keep_count(state, inputs, current, inputs.signal_hold_s)
        return Recommendation(current, Reason.STANDING_DOWN, inputs.other_writer), state
    # A target that was asleep when its minimum was raised is not one that someone set to zero.
    if current == 0 and state.sleep.asleep_at_s is None:
        note = "someone set the target to zero; scale it to one or more to resume"
        return Recommendation(0, Reason.SCALING_DISABLED, note), state

    if (recommendation := wake_on_request(state.sleep, inputs)) is not None:
        state = keep_count(
            state, inputs, min(recommendation.replicas, inputs.policy.max_replicas), inputs.signal_hold_s
        )
    elif need is not None and need.required > current:
        recommendation, state = _scale_up(state, inputs, need)
        state = keep_count(state, inputs, min(recommendation.replicas, inputs.policy.max_replicas), inputs.order_hold_s)
    else:
        state = replace(state, scale_up_request=None)
        if need is None or inputs.fleet.signal_problem or inputs.is_rolling_out:
            state = keep_count(state, inputs, current, inputs.signal_hold_s)
        else:
            state = keep_count(state, inputs, min(need.enough, current), inputs.hold_s)
            if inputs.warm_hold_s > inputs.hold_s:
                state = keep_count(state, inputs, min(need.for_demand, current), inputs.warm_hold_s)
        recommendation = zero_if_idle(hold_or_scale_down(state, inputs), state.sleep, inputs)
    recommendation = _within_supply(recommendation, inputs)
    return _within_bounds(_with_fallback(recommendation, state, inputs), inputs), state


def _scale_up(state: LimitState, inputs: LimitInputs, need: Need) -> tuple[Recommendation, LimitState]:
    current, scale_up_request = inputs.current, state.scale_up_request
    if inputs.new_pods_stay_idle:
        note = f"{need.required} are needed, but clients do not reach the pods that are already idle"
        return Recommendation(current, Reason.UNEVEN_LOAD, note), replace(state, scale_up_request=None)
    sampled_at_s = median_low(sample.load.end_s for sample in inputs.fleet.samples)
    if scale_up_request is None or abs(sampled_at_s - scale_up_request.sampled_at_s) > inputs.timing.sample_s / 2:
        agreed = max(current, scale_up_request.required if scale_up_request else 0)
        scale_up_request = ScaleUpRequest(sampled_at_s, need.required, max(2 * agreed, agreed + _UNCONFIRMED_REPLICAS))
    state = replace(state, scale_up_request=scale_up_request)
    recommendation = Recommendation(need.required, Reason.QUEUE_PRESSURE if need.pressure else Reason.DEMAND)
    if need.required > scale_up_request.allowed:
        note = f"limited until the next scrape confirms {need.required} replicas"
        recommendation = Recommendation(max(current, scale_up_request.allowed), recommendation.reason, note)
    max_starting = inputs.policy.scale_up.max_starting if inputs.policy.scale_up else None
    if max_starting is not None and recommendation.replicas > inputs.fleet.ready + max_starting:
        note = f"{need.required} are needed, but scaleUp.maxStarting lets only {max_starting} start at once"
        recommendation = Recommendation(max(current, inputs.fleet.ready + max_starting), Reason.SCALE_UP_LIMIT, note)
    return recommendation, state


def _within_supply(recommendation: Recommendation, inputs: LimitInputs) -> Recommendation:
    shortage = inputs.supply.shortage
    if shortage is None or shortage.most_replicas is None:
        return recommendation
    most = max(shortage.most_replicas, inputs.current - shortage.withdrawable)
    if inputs.fleet.signal_problem or inputs.awaits_history:
        most = max(most, inputs.current)
    # With all of the order made, the reason stays the shortage's while the load wavers above what was supplied.
    is_short = recommendation.replicas == inputs.current and recommendation.reason in (
        Reason.STEADY,
        Reason.QUEUE_PRESSURE,
    )
    if recommendation.replicas <= most and not (is_short and shortage.lacking):
        return recommendation
    replicas = min(recommendation.replicas, most)
    note = f"the cluster has supplied only {shortage.placed}; {replicas - shortage.placed} more are asked for"
    return Recommendation(replicas, Reason.REPLICA_SHORTAGE, note)


def _with_fallback(recommendation: Recommendation, state: LimitState, inputs: LimitInputs) -> Recommendation:
    fallback, wake = inputs.policy.fallback_replicas, inputs.wake
    if fallback is None and wake is not None and wake.fault is not None and not wake.may_be_idle:
        # Its requests would go unseen, and all fail.
        fallback = 1
    if fallback is None or fallback <= recommendation.replicas or state.no_signals_since_s is None:
        return recommendation
    no_signals_s = inputs.now_s - state.no_signals_since_s
    if no_signals_s < inputs.timing.lead_s:
        return recommendation
    return Recommendation(
        fallback, Reason.FALLBACK, f"no signals for {format_duration(no_signals_s)}: {recommendation.note}"
    )


def _within_bounds(recommendation: Recommendation, inputs: LimitInputs) -> Recommendation:
    policy = inputs.policy
    if recommendation.replicas > policy.max_replicas:
        return Recommendation(policy.max_replicas, Reason.MAX_REPLICAS, f"maxReplicas is {policy.max_replicas}")
    if recommendation.replicas < inputs.floor.replicas:
        return inputs.at_floor(inputs.floor.replicas)
    return recommendation
