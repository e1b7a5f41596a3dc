"""Ranks the members' replicas by their right to the budget's GPUs, regardless of who holds those now."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

from warmline.budget.bids import Bid

# Sevenths of a GPU do not add up exactly.
SLACK_GPUS = 1e-6

# A replica's sort key: its owner's GPUs counting half of this replica, whether it has yet to be created, and its
# owner's index.
_Turn = tuple[float, bool, int]


def rank_replicas(gpus: float, bids: Sequence[Bid]) -> list[int]:
    """An index into `bids` for each replica that fits, strongest claim first. Every bid must need GPUs."""
    ranking = _Ranking(gpus, bids)
    even_share = gpus / max(1, len({bid.member.namespace for bid in bids}))
    ranking.serve([bid.warm_replicas for bid in bids], even_share)
    ranking.serve([bid.demand_replicas for bid in bids])
    # Headroom is shared evenly by itself, or a large service would never get any beside a small one.
    ranking.reset_shares()
    ranking.serve([bid.firm_replicas for bid in bids])
    ranking.serve([bid.wanted_replicas for bid in bids])
    return ranking.order


class _Ranking:
    def __init__(self, gpus: float, bids: Sequence[Bid]) -> None:
        self.order: list[int] = []
        self._bids = bids
        self._left_gpus = gpus + SLACK_GPUS
        self._counts = [0] * len(bids)
        by_priority: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, bid in sorted(enumerate(bids), key=lambda each: each[1].member):
            by_priority[bid.terms.priority][bid.member.namespace].append(index)
        self._tiers = [list(by_priority[priority].values()) for priority in sorted(by_priority, reverse=True)]
        self.reset_shares()

    def reset_shares(self) -> None:
        self._member_gpus = [0.0] * len(self._bids)
        self._namespace_gpus: dict[str, float] = defaultdict(float)

    def serve(self, counts: Sequence[int], default_cap_gpus: float | None = None) -> None:
        """Raises each member toward its count. With a default cap, each namespace is held to its warm GPUs."""
        for namespaces in self._tiers:
            # Namespaces take turns, and then the policies within each, so that a tenant gains nothing by having more
            # policies.
            queues = [
                sorted(
                    self._turn(index, place) for place, index in enumerate(own) if self._counts[index] < counts[index]
                )
                for own in namespaces
            ]
            turns = [self._namespace_turn(namespaces, queues, place) for place, queue in enumerate(queues) if queue]
            heapq.heapify(turns)
            while turns:
                place = heapq.heappop(turns)[-1]
                inner = heapq.heappop(queues[place])[-1]
                index = namespaces[place][inner]
                # A replica that does not fit leaves the rest to smaller ones.
                if self._award(index, default_cap_gpus) and self._counts[index] < counts[index]:
                    heapq.heappush(queues[place], self._turn(index, inner))
                if queues[place]:
                    heapq.heappush(turns, self._namespace_turn(namespaces, queues, place))

    def _turn(self, index: int, place: int, gpus: float | None = None) -> _Turn:
        holding = self._bids[index].holding
        level = (self._member_gpus[index] if gpus is None else gpus) + holding.gpus_per_replica / 2
        # Between equals, the replica that already runs stays.
        return round(level, 6), self._counts[index] >= holding.replicas, place

    def _namespace_turn(self, namespaces: list[list[int]], queues: list[list[_Turn]], place: int) -> _Turn:
        index = namespaces[place][queues[place][0][-1]]
        return self._turn(index, place, self._namespace_gpus[self._bids[index].member.namespace])

    def _award(self, index: int, default_cap_gpus: float | None) -> bool:
        bid = self._bids[index]
        size, namespace = bid.holding.gpus_per_replica, bid.member.namespace
        if size > self._left_gpus:
            return False
        if default_cap_gpus is not None:
            cap_gpus = default_cap_gpus if bid.terms.max_warm_gpus is None else bid.terms.max_warm_gpus
            if self._namespace_gpus[namespace] + size > cap_gpus + SLACK_GPUS:
                return False
        self._left_gpus -= size
        self._counts[index] += 1
        self._member_gpus[index] += size
        self._namespace_gpus[namespace] += size
        self.order.append(index)
        return True
