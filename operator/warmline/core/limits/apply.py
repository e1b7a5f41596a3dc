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
from warmline.wording import format_count

# One sample may double the fleet, or add this many replicas. A larger rise needs a second sample to confirm it.
_UNCONFIRMED_REPLICAS = 4


def apply_limits(state: LimitState, inputs: LimitInputs) -> tuple[Recommendation, LimitState]:
    state = note_use(note_tick(state, inputs), inputs)
    current, need = inputs.current, inputs.need
    if inputs.policy.mode is Mode.PAUSED:
        state = keep_count(state, inputs, current, inputs.signal_hold_s)
        return Recommendation(
            current, Reason.PAUSED, "the policy is paused; set spec.mode to Active to resume autoscaling"
        ), state
    if inputs.policy.mode.sets_count and inputs.other_writer is not None:
        state = keep_count(state, inputs, current, inputs.signal_hold_s)
        return Recommendation(current, Reason.STANDING_DOWN, inputs.other_writer), state
    # A target that was asleep when its minimum was raised is not one that someone set to zero.
    if current == 0 and state.sleep.asleep_at_s is None:
        note = (
            "the target was set to 0 replicas from outside Warmline, which turns autoscaling off; scale it to 1 or more"
        )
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
        note = (
            "no replica is added, because the newest pods get almost no requests while older ones are overloaded; "
            "check the load balancing (long-lived gRPC or HTTP/2 connections stay on the old pods)"
        )
        return Recommendation(current, Reason.UNEVEN_LOAD, note), replace(state, scale_up_request=None)
    sampled_at_s = median_low(sample.load.end_s for sample in inputs.fleet.samples)
    if scale_up_request is None or abs(sampled_at_s - scale_up_request.sampled_at_s) > inputs.timing.sample_s / 2:
        agreed = max(current, scale_up_request.required if scale_up_request else 0)
        scale_up_request = ScaleUpRequest(sampled_at_s, need.required, max(2 * agreed, agreed + _UNCONFIRMED_REPLICAS))
    state = replace(state, scale_up_request=scale_up_request)
    recommendation = Recommendation(need.required, Reason.QUEUE_PRESSURE if need.pressure else Reason.DEMAND)
    if need.required > scale_up_request.allowed:
        note = f"the scale-up is limited until the next scrape confirms that {need.required} replicas are needed"
        recommendation = Recommendation(max(current, scale_up_request.allowed), recommendation.reason, note)
    max_starting = inputs.policy.scale_up.max_starting if inputs.policy.scale_up else None
    if max_starting is not None and recommendation.replicas > inputs.fleet.ready + max_starting:
        note = (
            f"{need.required} replicas are needed, but scaleUp.maxStarting lets only {max_starting} start at a time; "
            "raise it to scale up faster"
        )
        recommendation = Recommendation(max(current, inputs.fleet.ready + max_starting), Reason.SCALE_UP_LIMIT, note)
    return recommendation, state


def _within_supply(recommendation: Recommendation, inputs: LimitInputs) -> Recommendation:
    shortage = inputs.supply.shortage
    if shortage is None or shortage.most_replicas is None:
        return recommendation
    most = max(shortage.most_replicas, inputs.current - shortage.withdrawable)
    if inputs.fleet.signal_problem or inputs.awaits_history:
        most = max(most, inputs.current)
    # While pods are unscheduled the reason stays ReplicaShortage, even if the count itself is not being limited.
    is_short = recommendation.replicas == inputs.current and recommendation.reason in (
        Reason.STEADY,
        Reason.QUEUE_PRESSURE,
    )
    if recommendation.replicas <= most and not (is_short and shortage.lacking):
        return recommendation
    replicas = min(recommendation.replicas, most)
    note = (
        f"the cluster has placed only {format_count(shortage.placed, 'replica')} on nodes, so the count is limited to "
        f"{replicas} until it places more; add GPU nodes, or see the condition ReplicaShortage of this policy"
    )
    return Recommendation(replicas, Reason.REPLICA_SHORTAGE, note)


def _with_fallback(recommendation: Recommendation, state: LimitState, inputs: LimitInputs) -> Recommendation:
    fallback, wake = inputs.policy.fallback_replicas, inputs.wake
    if fallback is None and wake is not None and wake.fault is not None and not wake.may_be_idle:
        # At zero replicas with a broken wake source, all requests would fail unnoticed.
        fallback = 1
    if fallback is None or fallback <= recommendation.replicas or state.no_signals_since_s is None:
        return recommendation
    no_signals_s = inputs.now_s - state.no_signals_since_s
    if no_signals_s < inputs.timing.lead_s:
        return recommendation
    note = (
        f"there have been no usable metrics for {format_duration(no_signals_s)}, so the count is at least "
        f"the fallback of {format_count(fallback, 'replica')}: {recommendation.note}"
    )
    return Recommendation(fallback, Reason.FALLBACK, note)


def _within_bounds(recommendation: Recommendation, inputs: LimitInputs) -> Recommendation:
    policy = inputs.policy
    if recommendation.replicas > policy.max_replicas:
        note = f"maxReplicas is {policy.max_replicas}, so no more replicas may run"
        if inputs.need is not None and inputs.need.required > policy.max_replicas:
            note = f"more replicas are needed, but maxReplicas is {policy.max_replicas}; raise it to allow more"
        return Recommendation(policy.max_replicas, Reason.MAX_REPLICAS, note)
    if recommendation.replicas < inputs.floor.replicas:
        return inputs.at_floor(inputs.floor.replicas)
    return recommendation
