"""Divides a budget: each member's share, and how much of that is free to take now."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from warmline.budget.bids import Bid
from warmline.budget.ranking import SLACK_GPUS, rank_replicas
from warmline.budget.terms import Member


class Share(NamedTuple):
    # Its share of the budget, given the other members' claims.
    due_replicas: int
    # What it may have now: less while the GPUs are not free, more if it cannot be cut.
    granted_replicas: int


def allocate(gpus: float, bids: Sequence[Bid]) -> dict[Member, Share]:
    """If any member may grow, then all may take their grants at once and stay within `gpus`."""
    shares = {bid.member: Share(bid.wanted_replicas, bid.wanted_replicas) for bid in bids}
    free_gpus = gpus + SLACK_GPUS - sum(bid.holding.gpus for bid in bids)
    if sum(max(0, b.wanted_replicas - b.holding.replicas) * b.holding.gpus_per_replica for b in bids) <= free_gpus:
        return shares
    bids = [bid for bid in bids if bid.holding.gpus_per_replica > 0]
    order = rank_replicas(gpus, bids)
    due = Counter(order)
    granted = [max(bid.least_replicas, min(bid.holding.replicas, due[index])) for index, bid in enumerate(bids)]
    leaving_gpus = sum(
        bid.holding.gpus - kept * bid.holding.gpus_per_replica for bid, kept in zip(bids, granted, strict=True)
    )
    seen: Counter[int] = Counter()
    for index in order:
        seen[index] += 1
        holding = bids[index].holding
        if seen[index] <= holding.replicas or holding.gpus_per_replica > free_gpus + leaving_gpus:
            continue
        # A replica that must wait reserves the GPUs that are free so far, or smaller replicas would take each one as it
        # came free.
        free_gpus -= holding.gpus_per_replica
        granted[index] += free_gpus >= 0
    return shares | {bid.member: Share(due[index], granted[index]) for index, bid in enumerate(bids)}
