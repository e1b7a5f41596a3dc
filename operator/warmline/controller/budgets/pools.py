"""Keeps each budget's pools of spare nodes, and tells a member what it may count on."""

import hashlib
import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from warmline.api.budget import MOST_POOLS, PoolStatus, Spares
from warmline.api.duration import format_duration, parse_duration_s
from warmline.budget import spares
from warmline.budget.ranking import SLACK_GPUS
from warmline.budget.terms import Member
from warmline.controller.budgets.rules import Budget
from warmline.controller.index import Index
from warmline.controller.outcome import Finding
from warmline.core.observation import Pod, Spare
from warmline.kube.selector import parse_selector
from warmline.kube.spares import POOL_LABEL, REVISION_LABEL, Found, Order, Shape, SpareClient, largest
from warmline.kube.transport import KubeError

_log = logging.getLogger(__name__)
_CANNOT_PREEMPT = (
    "its pods cannot preempt a placeholder pod: give them a PriorityClass of 0 or more that allows preemption"
)


class Entry(NamedTuple):
    """A policy's latest input to the sizing of its pool."""

    # What a replica needs of a node, or why no spare node can fit it.
    shape: Shape | str
    member: spares.Member | None
    awaits_history: bool


class _Kept(NamedTuple):
    order: Order
    pool: spares.Pool
    members: tuple[Member, ...]


class Report(NamedTuple):
    pools: tuple[PoolStatus, ...]
    why_no_spare: Mapping[Member, str]
    finding: Finding


class Pools:
    """`client` is None when the chart's spares.enabled is off."""

    def __init__(self, index: Index | None = None, client: SpareClient | None = None, patience_s: float = 0.0) -> None:
        self._index, self._client, self._patience_s = index or Index(), client, patience_s
        self._lock = threading.Lock()
        self._entries: dict[Member, Entry] = {}
        # By the budget's UID, then by the pool's name.
        self._kept: dict[str, dict[str, _Kept]] = {}
        self._by_member: dict[Member, _Kept] = {}
        self._found: dict[str, Found] = {}
        self._started_s: float | None = None
        self.reports: dict[str, Report] = {}

    def note(self, member: Member, entry: Entry) -> None:
        self._entries[member] = entry

    def offer(self, member: Member, now_s: float) -> Spare | None:
        kept, entry = self._by_member.get(member), self._entries.get(member)
        if kept is None or entry is None or isinstance(entry.shape, str):
            return None
        # As of now, since a placeholder may have been preempted, or the member's pods have changed.
        shape, own = kept.order.shape, entry.shape
        fits = own.kind == shape.kind and all(a <= b for a, b in zip(own.sizes, shape.sizes, strict=True))
        pool = replace(kept.pool, ready_replicas=self._count_ready(kept.order, kept.pool)[0] if fits else 0)
        has_pulled = all(pod.is_ready for pod in self._placed(kept.order))
        return pool.offer(now_s, holds_image=has_pulled and set(own.images) <= set(shape.images))

    def share_of(self, member: Member) -> float:
        """The GPUs of the member's pool, split equally."""
        kept = self._by_member.get(member)
        return kept.order.replicas * kept.order.shape.gpus / len(kept.members) if kept else 0.0

    def make_room(self, budget_uid: str, free_gpus: float) -> None:
        """Shrinks the pools before a member scales up, so that its new pods get their GPUs and nodes."""
        with self._lock:
            for name, kept in self._kept.get(budget_uid, {}).items():
                order = kept.order._replace(replicas=min(kept.order.replicas, _fitting(free_gpus, kept.order.shape)))
                free_gpus -= order.replicas * order.shape.gpus
                if order != kept.order:
                    self._kept[budget_uid][name] = kept._replace(order=order)
                    # The next sync tries again. Meanwhile the pod preempts a placeholder all the same.
                    with suppress(KubeError):
                        self._write(order)

    def sync(self, budgets: Sequence[tuple[Budget, Sequence[Member], float | None]], *, leads: bool) -> None:
        """Each entry is a budget, its members, and its free GPUs (None until every member has made a claim)."""
        known = {member for _, members, _ in budgets for member in members}
        for member in self._entries.keys() - known:
            del self._entries[member]
        wanted = [each for each in budgets if each[0].spec and each[0].spec.spares]
        if self._client is None:
            message = (
                "spare nodes are turned off. Install the chart with spares.enabled, which lets the operator "
                "create placeholder pods"
            )
            self.reports = {each.uid: Report((), {}, Finding("False", "NotEnabled", message)) for each, *_ in wanted}
            return
        with self._lock:
            try:
                self._found = {each.name: each for each in self._client.list_pools()}
                errors = self._sync(wanted, leads)
            except KubeError as error:
                errors = dict.fromkeys((budget.uid for budget, *_ in wanted), error)
            self._by_member = {m: kept for own in self._kept.values() for kept in own.values() for m in kept.members}
            self.reports = {
                budget.uid: self._report(budget, members, errors.get(budget.uid)) for budget, members, _ in wanted
            }

    def _sync(
        self, budgets: Sequence[tuple[Budget, Sequence[Member], float | None]], leads: bool
    ) -> dict[str, KubeError]:
        """Returns what failed, by the budget's UID. One pool's fault holds up no other."""
        assert self._client is not None
        self._started_s = self._index.now_s() if self._started_s is None else self._started_s
        is_young, unsure = self._index.now_s() - self._started_s < self._patience_s, set()
        last, self._kept = self._kept, {}
        for budget, members, free_gpus in budgets:
            entries = {member: self._entries[member] for member in members if member in self._entries}
            if is_young or free_gpus is None or any(entry.awaits_history for entry in entries.values()):
                unsure.add(budget.uid)
            self._kept[budget.uid] = self._plan(
                budget, entries, last.get(budget.uid, {}), free_gpus, budget.uid in unsure
            )
        orders, errors = {name: kept.order for own in self._kept.values() for name, kept in own.items()}, {}
        unwanted = [each for each in self._found.values() if each.name not in orders and each.owner_uid not in unsure]
        changes = [(each.owner_uid, partial(self._client.delete, each)) for each in unwanted]
        changes += [(order.owner[1], partial(self._write, order)) for order in orders.values()]
        for uid, change in changes if leads else ():
            try:
                change()
            except KubeError as error:
                errors[uid] = error
        return errors

    def _plan(
        self,
        budget: Budget,
        entries: Mapping[Member, Entry],
        last: Mapping[str, _Kept],
        free_gpus: float | None,
        is_unsure: bool,
    ) -> dict[str, _Kept]:
        """While `is_unsure`, a pool shrinks only if the budget has no room for it."""
        assert budget.spec is not None and budget.spec.spares is not None
        terms, now_s, planned = budget.spec.spares, time.time(), {}
        left_gpus = min(math.inf if each is None else each for each in (free_gpus, terms.max_gpus))
        groups: defaultdict[str, dict[Member, Shape]] = defaultdict(dict)
        for member, entry in sorted(entries.items()):
            if isinstance(entry.shape, Shape) and _why_no_spare(entry, terms) is None:
                digest = hashlib.sha256(f"{budget.uid}{terms.capacity_buffer}{entry.shape.kind}".encode()).hexdigest()
                groups[f"spare-{digest[:12]}"][member] = entry.shape
        for name, shapes in sorted(groups.items())[:MOST_POOLS]:
            shape = largest(list(shapes.values()), holds_images=terms.hold_image)
            order = Order(name, (budget.name, budget.uid), shape, terms.capacity_buffer, 0)
            pool = last[name].pool if name in last else _restore(budget, name, now_s)
            members = [known for each in shapes if (known := entries[each].member)]
            pool = spares.update_pool(pool, members, *self._count_ready(order, pool), now_s)
            there = self._found[name].replicas if name in self._found else 0
            replicas = there if free_gpus is None else max(pool.wanted_replicas, there if is_unsure else 0)
            order = order._replace(replicas=min(replicas, _fitting(left_gpus, shape)))
            left_gpus -= order.replicas * shape.gpus
            planned[name] = _Kept(order, pool, tuple(shapes))
        return planned

    def _write(self, order: Order) -> None:
        assert self._client is not None
        found = self._found.get(order.name)
        if (found.revision, found.replicas) != (order.revision, order.replicas) if found else order.replicas:
            self._client.write(order)
            self._found[order.name] = Found(order.name, order.owner[1], order.is_buffer, order.revision, order.replicas)
            _log.info(
                "the GPUBudget %s now keeps %d spare replicas in the pool %s",
                order.owner[0],
                order.replicas,
                order.name,
            )

    def _count_ready(self, order: Order, pool: spares.Pool) -> tuple[int, list[tuple[float, float]]]:
        """How many spares have a node, and for each placeholder, when it was scheduled and how long it waited."""
        assert self._client is not None
        if order.is_buffer:
            found = self._found.get(order.name)
            if found is None or found.revision != order.revision:
                return 0, []
            if found.ready_replicas is not None:
                return found.ready_replicas, []
            # A node that is still starting counts as a fit.
            has_waited = time.time() - (found.fits_since_s or math.inf) >= (pool.node_wait_s or math.inf)
            return found.replicas * has_waited, []
        starts = [pod.start for pod in self._placed(order)]
        return len(starts), [(at_s, at_s - each.created_s) for each in starts if (at_s := each.scheduled_s) is not None]

    def _placed(self, order: Order) -> list[Pod]:
        """The scheduled placeholders, Ready or not: one whose image does not start still holds its node."""
        assert self._client is not None
        selector = parse_selector(f"{POOL_LABEL}={order.name},{REVISION_LABEL}={order.revision}")
        records = self._index.pods(self._client.settings.namespace, selector)
        return [each.pod for each in records if not each.is_leaving and each.pod.start.scheduled_s is not None]

    def _report(self, budget: Budget, members: Sequence[Member], error: KubeError | None) -> Report:
        assert budget.spec is not None and budget.spec.spares is not None
        finding = Finding(
            "True", "Managed", "the operator is sizing the pools of spare nodes for the members' sudden rises in demand"
        )
        if error is not None:
            hint = "; install the node autoscaler's CapacityBuffer CRD" if error.status == 404 else ""
            finding = Finding("False", "CannotKeepSpares", f"{error}{hint}"[:900])
        entries = ((member, self._entries[member]) for member in members if member in self._entries)
        left_out = {member: why for member, entry in entries if (why := _why_no_spare(entry, budget.spec.spares))}
        return Report(tuple(map(_pool_status, self._kept.get(budget.uid, {}).values())), left_out, finding)


def _fitting(gpus: float, shape: Shape) -> int:
    return int(min(1e6, max(0.0, gpus + SLACK_GPUS) / shape.gpus))


def _why_no_spare(entry: Entry, terms: Spares) -> str | None:
    if isinstance(entry.shape, str):
        return entry.shape
    return None if entry.shape.can_preempt or terms.capacity_buffer else _CANNOT_PREEMPT


def _restore(budget: Budget, name: str, now_s: float) -> spares.Pool:
    """Takes the wait for a node from the status. While there are spares no pod waits, so it cannot be remeasured."""
    for each in budget.status.pools or ():
        if each.name == name and each.node_wait and each.wanted_replicas:
            with suppress(ValueError):
                return spares.Pool(parse_duration_s(each.node_wait), now_s, wanted_replicas=each.wanted_replicas)
    return spares.Pool()


def _pool_status(kept: _Kept) -> PoolStatus:
    pool, order = kept.pool, kept.order
    shared, alone = pool.sizing
    sums = (
        f"to cover sudden rises in demand, the members need {shared} shared spares, or {alone} extra replicas if "
        "each keeps its own"
    )
    if pool.node_wait_s is None:
        reason, message = (
            "NoNodeWait",
            "no member's pod has recently waited for a new node, so a spare would save no time",
        )
    elif not alone:
        reason, message = "NoSuddenRises", "the members' demand has had no sudden rise, so no spare is needed"
    elif not pool.wanted_replicas:
        reason, message = "WouldNotPay", f"{sums}; that saves too little, so no spares are kept"
    elif order.replicas < pool.wanted_replicas:
        reason, message = "Cut", f"{sums}; only {order.replicas} fit in the budget, so raise its gpus or spares.maxGPUs"
    elif pool.ready_replicas < order.replicas:
        reason, message = (
            "Filling",
            f"{sums}; {pool.ready_replicas} are ready, and the rest wait for a node",
        )
    else:
        reason, message = "Sized", sums
    return PoolStatus(
        name=order.name,
        members=tuple(f"{each.namespace}/{each.name}" for each in kept.members[:16]),
        gpus_per_replica=round(order.shape.gpus, 7),
        wanted_replicas=pool.wanted_replicas,
        replicas=order.replicas,
        ready_replicas=pool.ready_replicas,
        node_wait=format_duration(pool.node_wait_s) if pool.node_wait_s else None,
        reason=reason,
        message=message,
    )
