"""Divides the tick into time slots, and the policies among them. Each slot has its own query.

Small responses can be acted on sooner than one large one. A slot's namespaces are next to each other in the alphabet,
so that a short regex selects them. If a query fails or is slow, its namespaces are bisected until the one at fault has
a query of its own.
"""

from collections.abc import Mapping
from dataclasses import dataclass

SLOTS = 10
# With the slots, this bounds the queries of a tick.
MOST_SPLIT_GROUPS = 10
# A namespace is divided only into parts of at least this many policies.
_SMALLEST_PART = 25
_ROOM_FOR_HALVING = 4
_GOOD_TICKS_TO_MERGE = 40
_OVERLOADED_SHARE = 0.25


@dataclass(slots=True, eq=False)
class Group:
    """The namespaces of one query."""

    slot: int
    namespaces: frozenset[str] = frozenset()
    # A large namespace has several slots, and this is one of that many parts of it.
    part: int = 0
    parts: int = 1
    is_running: bool = False
    good_ticks: int = 0
    # If its last query failed or was slow: the total of successful queries, of all groups, at that time.
    failed_after: int | None = None


class QuerySchedule:
    def __init__(self) -> None:
        self._own = [Group(slot) for slot in range(SLOTS)]
        self._split: list[Group] = []
        self._good_queries = 0

    def assign(self, policies_by_namespace: Mapping[str, int]) -> None:
        """A new policy moves few others, and those by one slot, so decisions stay about a tick apart."""
        total = max(SLOTS * _SMALLEST_PART, sum(policies_by_namespace.values()))
        parts = {name: SLOTS * count // total for name, count in sorted(policies_by_namespace.items())}
        whole = {name: policies_by_namespace[name] for name in parts if parts[name] < 2}
        for group in self._split:
            group.namespaces = group.namespaces.intersection(whole)
        self._drop_recovered_groups()
        apart = {name for group in self._split for name in group.namespaces}
        divided = [({name}, part, count) for name, count in parts.items() if count > 1 for part in range(count)]
        shared: list[set[str]] = [set() for _ in range(SLOTS - len(divided))]
        before, all_whole = 0, sum(whole.values())
        for name, count in whole.items():
            shared[len(shared) * before // all_whole].add(name)
            before += count
        plans = [*((names - apart, 0, 1) for names in shared), *divided]
        for group, (names, part, count) in zip(self._own, plans, strict=True):
            group.namespaces, group.part, group.parts = frozenset(names), part, count

    @property
    def is_overloaded(self) -> bool:
        """Whether too many namespaces' last queries went badly for the fault to be one tenant's."""
        groups = (*self._own, *self._split)
        failing = sum(len(group.namespaces) for group in groups if group.failed_after is not None)
        return failing > max(1, _OVERLOADED_SHARE * sum(len(group.namespaces) for group in groups))

    @property
    def alone(self) -> frozenset[str]:
        """The namespaces that have been found at fault, which no other's query may read."""
        return frozenset(name for group in self._split if len(group.namespaces) == 1 for name in group.namespaces)

    def is_set_apart(self, group: Group) -> bool:
        return group in self._split

    def is_used(self, slot: int) -> bool:
        return bool(self._groups(slot))

    def due(self, slot: int) -> list[Group]:
        """The groups to query now."""
        for group in (group for group in self._groups(slot) if group.parts == 1):
            # Bisect only if another query has succeeded since. Otherwise Prometheus is at fault, not a namespace.
            if not group.is_running and group.failed_after is not None and group.failed_after < self._good_queries:
                self._halve(group)
        return [group for group in self._groups(slot) if not group.is_running]

    def note(self, group: Group, *, went_well: bool) -> None:
        self._good_queries += went_well
        group.good_ticks = group.good_ticks + 1 if went_well else 0
        group.failed_after = None if went_well else self._good_queries

    def _groups(self, slot: int) -> list[Group]:
        return [group for group in (self._own[slot], *self._split) if group.slot == slot and group.namespaces]

    def _halve(self, group: Group) -> None:
        names, others = sorted(group.namespaces), [each for each in self._split if each is not group]
        halves = [half for half in (names[: len(names) // 2], names[len(names) // 2 :]) if half]
        if len(others) + len(halves) <= MOST_SPLIT_GROUPS and (len(halves) == 2 or group not in self._split):
            group.namespaces, group.failed_after = frozenset(), None
            self._split = [*others, *(Group(group.slot, frozenset(half)) for half in halves)]

    def _drop_recovered_groups(self) -> None:
        """Merges a group back only after many good ticks, since two namespaces may fail only when queried together."""
        self._split = sorted((group for group in self._split if group.namespaces), key=lambda group: group.good_ticks)
        while self._split and not self._split[-1].is_running:
            is_crowded = len(self._split) > MOST_SPLIT_GROUPS - _ROOM_FOR_HALVING
            if self._split[-1].good_ticks < (1 if is_crowded else _GOOD_TICKS_TO_MERGE):
                return
            self._split.pop()
