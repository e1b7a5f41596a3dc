"""When the load calls for no more replicas: what holds the count, or how far it falls."""

import math

from warmline.api.duration import format_duration
from warmline.api.reasons import Reason
from warmline.core.limits.state import LimitInputs, LimitState, Recommendation
from warmline.core.need import Need

_SCALE_DOWN_SHARE = 0.25


def hold_or_scale_down(state: LimitState, inputs: LimitInputs) -> Recommendation:
    current, need = inputs.current, inputs.need
    if inputs.fleet.signal_problem is not None:
        return Recommendation(current, inputs.fleet.signal_problem.reason, inputs.fleet.signal_problem.message)
    if need is None:
        return Recommendation(current, Reason.LEARNING, "waiting for the first samples")
    if need.enough >= current:
        if need.pressure:
            starting = current - inputs.fleet.ready
            note = f"{starting} starting" if starting > 0 else "a queue threatens the SLO"
            return Recommendation(current, Reason.QUEUE_PRESSURE, note)
        if need.replica_items_per_s is None:
            return Recommendation(current, Reason.LEARNING, "too few requests seen to know what a replica can serve")
        note = need.held_by or f"{current - 1} would leave too little margin"
        return Recommendation(current, Reason.STEADY, note if need.required < current else "")
    if current <= inputs.floor.replicas:
        return inputs.at_floor(current)
    veto = _find_veto(inputs)
    # A scale-down veto does not protect unscheduled pods.
    if veto is not None and not inputs.supply.lacking:
        return veto
    if inputs.awaits_history:
        note = "fewer would do, but the workload's history is still being read"
        return Recommendation(current, Reason.LOADING_HISTORY, note)
    return _step_down(state, inputs, need)


def _find_veto(inputs: LimitInputs) -> Recommendation | None:
    current, engine = inputs.current, inputs.engine
    if inputs.overloaded_pod is not None:
        note = f"requests queue far past the SLO on {inputs.overloaded_pod}; check it, and the load balancing"
        return Recommendation(current, Reason.QUEUE_PRESSURE, note)
    if engine is not None and engine.is_unexplained:
        note = f"the GPUs are {engine.activity:.0%} active, but requests explain only {engine.busy_share:.0%}"
        return Recommendation(current, Reason.UNEXPLAINED_GPU_ACTIVITY, note)
    return None


def _step_down(state: LimitState, inputs: LimitInputs, need: Need) -> Recommendation:
    current, policy = inputs.current, inputs.policy
    if inputs.is_rolling_out:
        return Recommendation(current, Reason.SCALE_DOWN_DELAYED, "fewer would do, but a rollout is replacing the pods")
    shortage = inputs.supply.shortage
    may_take_placed = shortage is not None and not shortage.withdrawable
    if shortage is not None and may_take_placed and shortage.placed < need.enough:
        note = f"{need.enough} would do, but only {shortage.placed} are placed, and a lower count might take those"
        return Recommendation(current, Reason.REPLICA_SHORTAGE, note)
    held_until_s = max((end_s for end_s, count in state.wanted if count >= current), default=-math.inf)
    next_step_s = state.last_step_down_s + inputs.timing.scale_down_step_s
    wait_s = max(held_until_s, next_step_s) - inputs.now_s
    enough = max(need.enough, inputs.floor.replicas)
    if wait_s > 0:
        note = f"{enough} would do; the next step down is in {format_duration(math.ceil(wait_s))}"
        return Recommendation(current, Reason.SCALE_DOWN_DELAYED, note)
    target = max(state.wanted[0][1], inputs.floor.replicas)
    max_step = (policy.scale_down and policy.scale_down.max_step) or max(1, int(_SCALE_DOWN_SHARE * current))
    # Replicas that never came serve nothing, so they go at once, and in a step of their own.
    if inputs.supply.lacking and not may_take_placed:
        max_step = inputs.supply.lacking
    # A shadow never takes its first step, so it reports where the steps would lead.
    if current - target > max_step and policy.mode.sets_count:
        return Recommendation(current - max_step, Reason.EXCESS_CAPACITY, f"a step toward {target}")
    note = f"{target} were needed within the last {format_duration(max(inputs.hold_s, inputs.warm_hold_s))}"
    return Recommendation(target, Reason.EXCESS_CAPACITY, note if target > enough else "")
