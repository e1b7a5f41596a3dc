"""Keeps the reported reason from flapping with the load's noise. Each change is an API write, and often an Event."""

import math
from dataclasses import dataclass

from warmline.api.reasons import Reason
from warmline.core.limits.state import LimitInputs, Recommendation

_STICKY_REASONS = {
    Reason.MAX_REPLICAS,
    Reason.WARM_MINIMUM,
    Reason.SCHEDULE,
    Reason.MANUAL_SCALE,
    Reason.GPU_BUDGET,
    Reason.QUEUE_PRESSURE,
    Reason.UNEVEN_LOAD,
}
# A load that fills this share of one replica fewer may well call for the present count again.
_MARGINAL_SHARE = 0.8


@dataclass(frozen=True, slots=True)
class ReasonState:
    # The last limit that held the count, when it did, and the Ready pods then.
    limit: Recommendation | None = None
    limited_at_s: float = -math.inf
    ready: int = 0
    # The policy's least and most replicas then. A limit that has been changed no longer holds anything.
    bounds: tuple[int, int] = (0, 0)
    # When the load last called for all of the replicas, unless a scale-down has been announced since.
    needed_at_s: float = -math.inf


def stable_reason(
    last: ReasonState, recommendation: Recommendation, inputs: LimitInputs
) -> tuple[Recommendation, ReasonState]:
    """Smooths the reason and its note. It never changes the count."""
    current, need, now_s, ready = inputs.current, inputs.need, inputs.now_s, inputs.fleet.ready
    if recommendation.replicas != current or need is None:
        return recommendation, ReasonState(needed_at_s=now_s if recommendation.replicas > current else -math.inf)
    needed_at_s = now_s if need.enough >= current else last.needed_at_s
    bounds = inputs.floor.replicas, inputs.policy.max_replicas
    if recommendation.reason in _STICKY_REASONS:
        return recommendation, ReasonState(recommendation, now_s, ready, bounds, needed_at_s)

    planned = (need.demand_replicas or 0.0) + (need.headroom_replicas or 0.0)
    is_marginal = planned + need.sick_pods > _MARGINAL_SHARE * (current - 1) > 0
    # A short dip in the load is reported as Steady, since it will likely end before any replica is removed.
    if (
        recommendation.reason is Reason.SCALE_DOWN_DELAYED
        and is_marginal
        and 0 <= now_s - needed_at_s < inputs.timing.linger_s
    ):
        recommendation = Recommendation(current, Reason.STEADY, recommendation.note)
    if recommendation.reason is Reason.SCALE_DOWN_DELAYED:
        needed_at_s = -math.inf
    limit = last.limit
    is_recent = 0 <= now_s - last.limited_at_s < inputs.timing.linger_s and bounds == last.bounds
    if (
        recommendation.reason is Reason.STEADY
        and limit
        and is_recent
        and (limit.replicas, last.ready) == (current, ready)
    ):
        recommendation = Recommendation(current, limit.reason, f"a short time ago: {limit.note}")
    return recommendation, ReasonState(limit, last.limited_at_s, last.ready, last.bounds, needed_at_s)
