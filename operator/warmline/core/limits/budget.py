"""Holds one policy's count to what its budget gives it."""

from warmline.api.reasons import Reason
from warmline.core.grant import Claim, Cut, Grant
from warmline.core.limits.state import LimitInputs, Recommendation
from warmline.core.pods.fleet import whole_replicas

# A tenant reads these, so they tell nothing of any other.
_CAUSES = {
    Cut.HEADROOM: "headroom comes last, and other claims take the rest",
    Cut.DEMAND: "warm minimums and demand of the same or a higher priority take the rest",
    Cut.WARM_MINIMUM: "not even the warm minimum fits; the budget needs more gpus, or a higher maxWarmGPUs here",
    Cut.WAITING: "more follow once the pods that hold their GPUs have gone",
    Cut.OVERDRAWN: "the target holds more than its share, and Warmline may not lower it",
    Cut.UNCOUNTED: (
        "a replica's GPUs cannot be counted, so it gets no more; ask for a number of devices of a known kind, and let "
        "the operator get the target and its ResourceClaims"
    ),
    Cut.AWAITING_CLAIMS: "no member grows until all have been heard from",
}


def within_grant(recommendation: Recommendation, claim: Claim, grant: Grant | None) -> Recommendation:
    if grant is None or claim.is_frozen or recommendation.replicas <= max(grant.replicas, claim.least_replicas):
        return recommendation
    return Recommendation(
        max(grant.replicas, claim.least_replicas), Reason.GPU_BUDGET, explain_grant(grant, recommendation.replicas)
    )


def explain_grant(grant: Grant, wanted_replicas: int) -> str:
    head = f"the GPUBudget {grant.budget}"
    if grant.cut is Cut.OVERDRAWN:
        return f"under {head}, {_CAUSES[grant.cut]}"
    if grant.replicas < wanted_replicas:
        cause = f": {_CAUSES[grant.cut]}" if grant.cut else ""
        return f"{head} gives {grant.replicas} of the {wanted_replicas} replicas wanted{cause}"
    if grant.cut:
        return f"{head} has lately given fewer replicas than were wanted: {_CAUSES[grant.cut]}"
    return f"{head} gives all the replicas that are wanted"


def claim_for(recommendation: Recommendation, inputs: LimitInputs) -> Claim:
    policy, current, wanted = inputs.policy, inputs.current, recommendation.replicas
    if not policy.mode.sets_count or inputs.other_writer is not None:
        return Claim(current, None, min(current, inputs.floor.replicas), current, True, inputs.timing)
    wake = inputs.wake
    can_wake = policy.min_warm_replicas == 0 and wake is not None and wake.fault is None and wake.is_in_place
    demand = wanted if recommendation.reason is Reason.WOKEN else _present_demand(inputs)
    return Claim(
        wanted_replicas=wanted,
        demand_replicas=None if demand is None else min(wanted, demand),
        warm_replicas=min(wanted, inputs.floor.replicas),
        least_replicas=0 if can_wake else min(1, current, wanted),
        timing=inputs.timing,
    )


def _present_demand(inputs: LimitInputs) -> int | None:
    need = inputs.need
    if need is None:
        return None
    replicas = need.pressure.replicas if need.pressure else 0
    if need.demand_replicas is not None:
        replicas = max(replicas, whole_replicas(need.demand_replicas))
    replicas += need.sick_pods
    # Signals in doubt can show that more are needed, but not that fewer would do.
    is_unsure = inputs.fleet.signal_problem is not None or need.demand_replicas is None
    return None if is_unsure and replicas <= inputs.current else replicas
