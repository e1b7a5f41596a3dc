"""The state of a policy that may scale to zero, and how it reads a target that has no pods on purpose."""

from dataclasses import dataclass, replace

from warmline.api.reasons import Reason
from warmline.api.spec import Spec
from warmline.core.observation import Observation, SignalProblem, WakeFault, WakeReading
from warmline.core.pods.fleet import Fleet
from warmline.core.timing import Timing

# After a scale to zero the next caller waits a lead time, so the idle time must be several lead times.
_IDLE_LEADS = 3


@dataclass(frozen=True, slots=True)
class IdleState:
    # When the pods last had work, or could not be shown to have none.
    busy_at_s: float | None = None
    # The first and the last time that they served requests since the wake source last counted one.
    uncounted_s: tuple[float, float] | None = None
    # The last tick with replicas; and the last tick without, which is cleared once the new pods have samples.
    awake_at_s: float | None = None
    asleep_at_s: float | None = None
    # The last known capacity of a replica, and the most replicas that served requests have ever needed.
    replica_requests_per_s: float | None = None
    most_required: int = 0

    def is_waking(self, timing: Timing, now_s: float) -> bool:
        """Whether the first pod after zero is still within its expected start time."""
        return self.asleep_at_s is not None and 0 <= now_s - self.asleep_at_s < 2 * timing.lead_s + timing.few_samples_s


def idle_s(policy: Spec, timing: Timing) -> float:
    """How long there must be no request before the last replica is removed."""
    wait_s = max(_IDLE_LEADS * timing.lead_s, timing.linger_s)
    if policy.scale_down and policy.scale_down.delay_s is not None:
        wait_s = policy.scale_down.delay_s
    # A request that is being computed may show in no counter until it ends.
    return max(wait_s, timing.few_samples_s, 2 * policy.slo.longest_s)


def read_scale_to_zero(
    sleep: IdleState, policy: Spec, observation: Observation, fleet: Fleet, timing: Timing, now_s: float
) -> tuple[Fleet, WakeReading | None]:
    """Returns the fleet and the wake reading, adjusted for scale-to-zero.

    Missing pods are no signal problem at zero, and the wake source is checked against the requests that the pods
    served.
    """
    if policy.min_warm_replicas > 0:
        return fleet, None
    wake, signal_problem = _check_wake(sleep, policy, observation.wake, timing, now_s), observation.signal_problem
    if observation.replicas == 0:
        if signal_problem is None and wake is not None and wake.fault is not None:
            signal_problem = SignalProblem(
                Reason.LEARNING if wake.fault.cause == "NotReadYet" else Reason.NO_WAKE_SIGNAL, wake.fault.message
            )
        return replace(fleet, signal_problem=signal_problem), wake
    if signal_problem is None and not fleet.ready and sleep.is_waking(timing, now_s):
        return replace(
            fleet, signal_problem=SignalProblem(Reason.LEARNING, "waiting for the first pod to be Ready")
        ), wake
    return fleet, wake


def is_idle_at_zero(policy: Spec, replicas: int, fleet: Fleet, wake: WakeReading | None) -> bool:
    """The target is at zero, and its demand is known to be none."""
    is_asleep = replicas == policy.min_warm_replicas == 0 and fleet.signal_problem is None
    return is_asleep and (wake is None or not wake.requests_per_s)


def _check_wake(
    sleep: IdleState, policy: Spec, wake: WakeReading | None, timing: Timing, now_s: float
) -> WakeReading | None:
    if policy.wakes_by is None:
        return None
    if wake is None:
        return WakeReading(
            fault=WakeFault("UnknownSource", "the operator does not know this wake source; check wake.source")
        )
    # The activator sees no request while there are pods.
    if wake.fault is not None or sleep.uncounted_s is None or policy.wakes_by.source is None:
        return wake
    (first_s, last_s), waits_s = sleep.uncounted_s, (idle_s(policy, timing), timing.linger_s)
    if wake.last_request_s is None:
        # The gateway's scrape may come well after the pods'.
        is_missed = now_s - first_s >= min(waits_s)
    else:
        # Once the counter has worked, a few uncounted requests, such as a warm-up, do not show that it is broken.
        is_missed = wake.last_request_s < first_s and last_s - first_s >= max(waits_s)
    if is_missed:
        return replace(wake, fault=not_counted(policy.wakes_by.source, policy.wakes_by.service, wake.other_services))
    return wake


def not_counted(source: str, service: str, other_services: tuple[str, ...]) -> WakeFault:
    others = f". In this namespace it counts for: {', '.join(other_services)}" if other_services else ""
    return WakeFault(
        "RequestsNotCounted",
        f"the pods served requests that {source} did not count for the service {service}, so a request at zero "
        "replicas might not wake it; "
        f"check wake.service, and that callers go through the gateway{others}",
    )
