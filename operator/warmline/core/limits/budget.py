"""Holds one policy's count to what its budget gives it."""

from warmline.api.reasons import Reason
from warmline.core.grant import Claim, Cut, Grant
from warmline.core.limits.state import LimitInputs, Recommendation
from warmline.core.pods.fleet import whole_replicas
from warmline.wording import format_count

# A tenant reads these, so they reveal nothing about other tenants.
_CAUSES = {
    Cut.HEADROOM: (
        "the present load is covered, but the budget has no GPUs left for all of the headroom; "
        "raise its spec.gpus if a rise in load misses the SLO"
    ),
    Cut.DEMAND: (
        "that is too few for the present load, and the other GPUs go to minimum replicas and to policies of the same "
        "or a higher priority; raise the budget's spec.gpus, or this namespace's priority in it"
    ),
    Cut.WARM_MINIMUM: (
        "that is fewer than this policy's minimum; raise the budget's spec.gpus, or this namespace's maxWarmGPUs in it"
    ),
    Cut.WAITING: "the rest will follow when the pods that now hold those GPUs have stopped",
    Cut.OVERDRAWN: (
        "the target uses more GPUs than its share, and Warmline cannot scale it down; "
        "scale it down yourself, or raise the budget's spec.gpus"
    ),
    Cut.UNCOUNTED: (
        "Warmline cannot tell how many GPUs a replica uses, so it adds none; request a fixed number in the pod "
        "template, as in nvidia.com/gpu: 1, or run warmline doctor to see if the operator may read that template"
    ),
    Cut.AWAITING_CLAIMS: (
        "scale-ups wait until the operator has read every policy in the budget, which usually takes under a minute "
        "after it starts; if this lasts, run warmline doctor -A"
    ),
}


def within_grant(recommendation: Recommendation, claim: Claim, grant: Grant | None) -> Recommendation:
    if grant is None or claim.is_frozen or recommendation.replicas <= max(grant.replicas, claim.least_replicas):
        return recommendation
    return Recommendation(
        max(grant.replicas, claim.least_replicas), Reason.GPU_BUDGET, explain_grant(grant, recommendation.replicas)
    )


def explain_grant(grant: Grant, wanted_replicas: int) -> str:
    head = f"the GPUBudget '{grant.budget}'"
    if grant.cut is Cut.OVERDRAWN:
        return f"under {head}, {_CAUSES[grant.cut]}"
    if grant.replicas < wanted_replicas:
        cause = f": {_CAUSES[grant.cut]}" if grant.cut else ""
        return f"{head} gives {grant.replicas} of the {format_count(wanted_replicas, 'replica')} wanted{cause}"
    if grant.cut:
        return f"{head} recently gave fewer replicas than were wanted; raise its spec.gpus if this happens often"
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
    # Unreliable signals can show that more replicas are needed, but not that fewer are enough.
    is_unsure = inputs.fleet.signal_problem is not None or need.demand_replicas is None
    return None if is_unsure and replicas <= inputs.current else replicas
