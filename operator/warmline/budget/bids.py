"""Smooths a member's claims.

A GPU that moves to another member is idle for a cold start, so noise must not move one.
"""

from dataclasses import dataclass
from typing import NamedTuple

from warmline.budget.terms import Holding, Member, Terms
from warmline.core.grant import Claim
from warmline.core.limits.peaks import Peaks, with_count

# Demand keeps its rank for this long after it has passed: a cold start to get the replica, and as long to use it.
_DEMAND_LEADS = 2.0
# A rise in demand takes another's GPUs only once a second sample agrees.
_CONFIRMING_SAMPLES = 1.5


class Bid(NamedTuple):
    """A member as the allocation sees it. The counts rise in this order, and each includes those before it."""

    member: Member
    terms: Terms
    holding: Holding
    warm_replicas: int
    demand_replicas: int
    # With the headroom that it has, or has wanted for a while. The rest gets only GPUs that nobody else wants.
    firm_replicas: int
    wanted_replicas: int
    least_replicas: int = 0


@dataclass(frozen=True, slots=True)
class RecentClaims:
    demand_peaks: Peaks = ()
    # Sliding-window minimums, stored as maximums of the negated counts.
    demand_troughs: Peaks = ()
    wanted_troughs: Peaks = ()


def make_bid(
    recent: RecentClaims, member: Member, terms: Terms, holding: Holding, claim: Claim, now_s: float
) -> tuple[Bid, RecentClaims]:
    timing, current, wanted, warm = claim.timing, holding.replicas, claim.wanted_replicas, claim.warm_replicas
    if claim.is_frozen or timing is None:
        # A frozen member keeps its own priority, so pausing a policy takes no replica from one of higher priority.
        return Bid(member, terms, holding, min(warm, current), current, current, current, current), RecentClaims()
    measured = claim.demand_replicas or 0
    demand_troughs = with_count(recent.demand_troughs, -measured, now_s, _CONFIRMING_SAMPLES * timing.sample_s)
    confirmed = min(measured, max(current, -demand_troughs[0][1]))
    demand_peaks = with_count(recent.demand_peaks, confirmed, now_s, _DEMAND_LEADS * timing.lead_s)
    wanted_troughs = with_count(recent.wanted_troughs, -wanted, now_s, timing.scale_down_step_s)
    # Without metrics, all of its replicas count as demand. At zero replicas, one does, since a request is waiting.
    unmeasured = max(1, current) if claim.demand_replicas is None or not current else 0
    demand = min(wanted, max(warm, demand_peaks[0][1], unmeasured))
    firm = min(wanted, max(demand, current, -wanted_troughs[0][1]))
    bid = Bid(member, terms, holding, warm, demand, firm, wanted, claim.least_replicas)
    return bid, RecentClaims(demand_peaks, demand_troughs, wanted_troughs)
