"""When the load calls for no more replicas: what holds the count, or how far it falls."""

import math

from warmline.api.duration import format_duration
from warmline.api.reasons import Reason
from warmline.core.limits.state import LimitInputs, LimitState, Recommendation
from warmline.core.need import Need
from warmline.wording import format_count

_SCALE_DOWN_SHARE = 0.25


def hold_or_scale_down(state: LimitState, inputs: LimitInputs) -> Recommendation:
    current, need = inputs.current, inputs.need
    if inputs.fleet.signal_problem is not None:
        return Recommendation(current, inputs.fleet.signal_problem.reason, inputs.fleet.signal_problem.message)
    if need is None:
        return Recommendation(current, Reason.LEARNING, "waiting for two scrapes of the pods, to measure the load")
    if need.enough >= current:
        if need.pressure:
            starting = current - inputs.fleet.ready
            note = "no replica is removed while the queue puts the SLO at risk"
            if starting > 0:
                note = f"waiting for {format_count(starting, 'new replica')} to become Ready"
            return Recommendation(current, Reason.QUEUE_PRESSURE, note)
        if need.replica_items_per_s is None:
            note = f"learning how much load one replica can serve: waiting for {inputs.capacity_waits_for}"
            return Recommendation(current, Reason.LEARNING, note)
        note = need.held_by or f"{format_count(current - 1, 'replica')} would be only just enough, so none is removed"
        return Recommendation(current, Reason.STEADY, note if need.required < current else "")
    if current <= inputs.floor.replicas:
        return inputs.at_floor(current)
    veto = _find_veto(inputs)
    # A scale-down veto does not protect unscheduled pods.
    if veto is not None and not inputs.supply.lacking:
        return veto
    if inputs.awaits_history:
        note = "no replica is removed until the workload's past load has been read from Prometheus"
        return Recommendation(current, Reason.LOADING_HISTORY, note)
    return _step_down(state, inputs, need)


def _find_veto(inputs: LimitInputs) -> Recommendation | None:
    current, engine = inputs.current, inputs.engine
    if inputs.overloaded_pod is not None:
        note = (
            f"no replica is removed, because requests on the pod {inputs.overloaded_pod} wait over twice as long as "
            "the SLO allows; check that pod's logs, and the load balancing"
        )
        return Recommendation(current, Reason.QUEUE_PRESSURE, note)
    if engine is not None and engine.is_unexplained:
        note = (
            f"no replica is removed, because the GPUs are busy {engine.activity:.0%} of the time and the measured "
            f"requests account for only {engine.busy_share:.0%}; check what else runs on these GPUs"
        )
        return Recommendation(current, Reason.UNEXPLAINED_GPU_ACTIVITY, note)
    return None


def _step_down(state: LimitState, inputs: LimitInputs, need: Need) -> Recommendation:
    current, policy = inputs.current, inputs.policy
    if inputs.is_rolling_out:
        return Recommendation(
            current, Reason.SCALE_DOWN_DELAYED, "no replica is removed until the rollout has finished"
        )
    shortage = inputs.supply.shortage
    may_take_placed = shortage is not None and not shortage.withdrawable
    if shortage is not None and may_take_placed and shortage.placed < need.enough:
        note = (
            f"{format_count(need.enough, 'replica')} would be enough, but the cluster has placed only "
            f"{shortage.placed} on nodes, and a scale-down might remove a running pod; "
            "add GPU nodes, or see the condition ReplicaShortage of this policy"
        )
        return Recommendation(current, Reason.REPLICA_SHORTAGE, note)
    held_until_s = max((end_s for end_s, count in state.wanted if count >= current), default=-math.inf)
    next_step_s = state.last_step_down_s + inputs.timing.scale_down_step_s
    wait_s = max(held_until_s, next_step_s) - inputs.now_s
    enough = max(need.enough, inputs.floor.replicas)
    if wait_s > 0:
        note = (
            f"{format_count(enough, 'replica')} would be enough, and the count falls toward that in steps; "
            f"the next scale-down {inputs.will} be in {format_duration(math.ceil(wait_s))} if the load stays low"
        )
        return Recommendation(current, Reason.SCALE_DOWN_DELAYED, note)
    target = max(state.wanted[0][1], inputs.floor.replicas)
    max_step = (policy.scale_down and policy.scale_down.max_step) or max(1, int(_SCALE_DOWN_SHARE * current))
    # Unscheduled replicas serve nothing, so they are all removed at once, in a step of their own.
    if inputs.supply.lacking and not may_take_placed:
        max_step = inputs.supply.lacking
    # A Shadow policy never changes the count, so it reports the final count instead of the first step.
    if current - target > max_step and policy.mode.sets_count:
        return Recommendation(
            current - max_step, Reason.EXCESS_CAPACITY, f"replicas are removed in steps, down to {target}"
        )
    note = f"the count stays at {target} for now, because that many replicas were needed recently"
    return Recommendation(target, Reason.EXCESS_CAPACITY, note if target > enough else "")
