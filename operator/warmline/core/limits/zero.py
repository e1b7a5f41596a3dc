"""The step down to no replicas, and back."""

import math
from dataclasses import replace

from warmline.api.duration import format_duration
from warmline.api.reasons import Reason
from warmline.core.limits.idle import IdleState, idle_s
from warmline.core.limits.state import LimitInputs, LimitState, Recommendation
from warmline.core.observation import PodLoad

# A request older than this no longer wakes the target, since its caller has given up.
FORGOTTEN_AFTER_S = 900.0
# Retries inflate a gateway's rate. So a wake starts at most this many replicas, or the most that served requests have
# ever needed.
_UNPROVEN_REPLICAS = 4
_NEVER_ASLEEP = IdleState()


def note_use(state: LimitState, inputs: LimitInputs) -> LimitState:
    sleep, need, now_s = state.sleep, inputs.need, inputs.now_s
    if inputs.policy.min_warm_replicas > 0:
        is_over = inputs.current > 0 and sleep is not _NEVER_ASLEEP
        return replace(state, sleep=_NEVER_ASLEEP) if is_over else state
    if inputs.current == 0:
        return replace(state, sleep=replace(sleep, busy_at_s=now_s, asleep_at_s=now_s, uncounted_s=None))
    is_busy = sleep.busy_at_s is None or not _is_surely_idle(inputs)
    sleep = replace(sleep, awake_at_s=now_s, busy_at_s=now_s if is_busy else sleep.busy_at_s)
    if need is not None:
        sleep = replace(sleep, asleep_at_s=None, most_required=max(sleep.most_required, need.required))
    counted_at_s = inputs.wake.last_request_s if inputs.wake else None
    if sleep.uncounted_s is not None and counted_at_s is not None and counted_at_s >= sleep.uncounted_s[0]:
        sleep = replace(sleep, uncounted_s=None)
    if need is not None and any(sample.load.requests for sample in inputs.fleet.samples):
        rate = need.replica_items_per_s
        sleep = replace(
            sleep,
            uncounted_s=(sleep.uncounted_s[0] if sleep.uncounted_s else now_s, now_s),
            replica_requests_per_s=rate / need.demand.items_per_request if rate else sleep.replica_requests_per_s,
        )
    return replace(state, sleep=sleep)


def zero_if_idle(recommendation: Recommendation, sleep: IdleState, inputs: LimitInputs) -> Recommendation:
    """Scales to zero after the idle time, whatever the headroom.

    `recommendation` is for the load alone, and is at least one replica.
    """
    policy, wake, now_s = inputs.policy, inputs.wake, inputs.now_s
    if policy.min_warm_replicas > 0 or sleep.busy_at_s is None or (policy.spike and policy.spike.items_per_second):
        return recommendation
    asked_at_s = -math.inf if wake is None or wake.last_request_s is None else wake.last_request_s
    quiet_s, wait_s = now_s - max(sleep.busy_at_s, asked_at_s), idle_s(policy, inputs.timing)
    fault = wake.fault if wake else None
    if quiet_s >= wait_s and fault is None and not inputs.floor.replicas:
        if wake is not None and not wake.is_in_place:
            note = (
                f"there are no requests; the last replica {inputs.will} be removed "
                "once the activator is an endpoint of the Service"
            )
            return Recommendation(recommendation.replicas, Reason.AWAITING_ACTIVATOR, note)
        return Recommendation(0, Reason.IDLE, f"there has been no request for {format_duration(math.floor(quiet_s))}")
    # Idleness is reported only after half of the wait, or each pause in light traffic would change the reason.
    if not (quiet_s >= wait_s / 2 and recommendation.replicas == inputs.current == 1):
        return recommendation
    if inputs.floor.replicas:
        return inputs.at_floor(1) if inputs.floor.replicas == 1 else recommendation
    if fault is not None:
        return Recommendation(
            1,
            Reason.NO_WAKE_SIGNAL,
            f"there are no requests, but 1 replica stays, because no request could wake the target from zero: "
            f"{fault.message}",
        )
    left = format_duration(math.ceil(wait_s - quiet_s))
    note = f"there are no requests; unless one comes, the last replica {inputs.will} be removed in {left}"
    return Recommendation(1, Reason.SCALE_DOWN_DELAYED, note)


def wake_on_request(sleep: IdleState, inputs: LimitInputs) -> Recommendation | None:
    """The count from zero until the first pod is Ready. None at any other time."""
    current, wake, signal_problem = inputs.current, inputs.wake, inputs.fleet.signal_problem
    is_starting = not inputs.fleet.ready and sleep.is_waking(inputs.timing, inputs.now_s)
    if current > 0 and not (is_starting and signal_problem is not None and signal_problem.reason is Reason.LEARNING):
        return None
    if wake is not None and wake.fault is not None and wake.fault.is_lasting:
        return Recommendation(
            max(1, current),
            Reason.NO_WAKE_SIGNAL,
            f"1 replica is kept, because no request could wake the target from zero: {wake.fault.message}",
        )
    if current == 0 and not _had_request(sleep, inputs):
        if signal_problem is not None:
            return Recommendation(0, signal_problem.reason, signal_problem.message)
        return Recommendation(
            0, Reason.IDLE, f"scaled to zero until {'a request comes' if wake else 'the next schedule starts'}"
        )
    replicas = _replicas_for_callers(sleep, inputs)
    if replicas > current:
        note = "a request came while the target had no replicas"
        if replicas > 1 and wake is not None and sleep.replica_requests_per_s:
            note = (
                f"{wake.requests_per_s:.3g} req/s arrive while no pod is Ready, "
                f"and one replica serves {sleep.replica_requests_per_s:.3g} req/s"
            )
        return Recommendation(replicas, Reason.WOKEN, note)
    if current <= inputs.floor.replicas:
        return inputs.at_floor(current)
    return Recommendation(current, Reason.WOKEN, "waiting for the first pod to be Ready")


def _is_surely_idle(inputs: LimitInputs) -> bool:
    fleet, engine = inputs.fleet, inputs.engine
    if inputs.need is None or fleet.signal_problem or inputs.is_rolling_out or inputs.awaits_history:
        return False
    if len(fleet.samples) < fleet.ready or (engine is not None and engine.is_unexplained):
        return False
    return not any(_has_work(sample.load) for sample in fleet.samples)


def _has_work(load: PodLoad) -> bool:
    is_generating = load.tokens is not None and bool(load.tokens.running or load.tokens.output_tokens)
    return is_generating or any((load.requests, load.items, load.failures, load.pending, load.other_busy_share))


def _had_request(sleep: IdleState, inputs: LimitInputs) -> bool:
    wake, now_s = inputs.wake, inputs.now_s
    if wake is None or wake.last_request_s is None:
        return False
    awake_at_s = wake.scaled_at_s if sleep.awake_at_s is None else sleep.awake_at_s
    # A request may have been read between the decision to go to zero and its write.
    since_s = -math.inf if awake_at_s is None else min(now_s, awake_at_s) - 2 * inputs.timing.sample_s
    return wake.last_request_s > max(since_s, now_s - FORGOTTEN_AFTER_S)


def _replicas_for_callers(sleep: IdleState, inputs: LimitInputs) -> int:
    wake, scale_up = inputs.wake, inputs.policy.scale_up
    if wake is None or not sleep.replica_requests_per_s or not wake.requests_per_s > 0:
        return 1
    most = max(_UNPROVEN_REPLICAS, sleep.most_required)
    most = min(most, (scale_up and scale_up.max_starting) or most)
    return math.ceil(min(most, wake.requests_per_s / sleep.replica_requests_per_s))
