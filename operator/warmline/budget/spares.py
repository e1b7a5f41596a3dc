"""How many spare nodes some policies should share, from the rises in their demand and their waits for a node."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from warmline.api.spec import Spec
from warmline.core.cold_start import NEW_NODE_RECENT_S, NEW_NODE_WAIT_S, NODE_WAIT_CAP_S
from warmline.core.decide import State
from warmline.core.headroom.choice import EMPTY_POOL_RISK
from warmline.core.headroom.history import MINUTES_A_DAY, History
from warmline.core.observation import Spare

Minutes = NDArray[np.float32]

# A member's ordinary headroom covers a rise of this much, and this share of a replica is noise.
_COVERED_RATIO, _NOISE_REPLICAS = 1.1, 0.25
# A member that is rising orders this much more than its demand needs, for its backlog and for the rise to go on.
_ORDERED_RATIO = 1.3
# The share of its error budget that a member with no pool would leave to its rises.
_RISK_ALONE = 0.75
# A short history shows few of the overlaps that will happen by chance, so the other members' rises are also tried at
# this many time shifts.
_SHIFTS = 64
# A pool is started if it is no larger than this share of what its members would keep alone, and kept up to the second.
_STARTING_SHARE, _KEEPING_SHARE = 0.6, 0.8
# A rise that came within this many minutes of the same time yesterday is foreseen.
_SAME_TIME_MINUTES = 5
_RESIZE_S = 300.0
# A pool that has not been full for this many waits for a node is not to be counted on.
_REFILL_WAITS = 3.0


class Member(NamedTuple):
    policy: Spec
    history: History
    replica_items_per_s: float
    # When each of its pods that needed a new node became Ready, and how long it had waited.
    node_waits: tuple[tuple[float, float], ...]
    image_s: float

    @classmethod
    def of(cls, policy: Spec, state: State) -> "Member | None":
        """None for one whose lead time a spare could not shorten, or whose rises cannot be put in replicas."""
        capacity, starts = state.learner.capacity, state.starts.starts
        if capacity is None or not policy.mode.sets_count or (policy.cold_start and policy.cold_start.fixed_s):
            return None
        waits = tuple((start.ended_s, start.node_s) for start in starts)
        image_s = max((start.image_s for start in starts), default=0.0)
        return cls(policy, state.planner.forecaster.history, capacity.likely_items_per_s, waits, image_s)

    def declared_replicas(self, refill_s: float) -> float:
        """The part of its declared spike that lands before a new node could."""
        if (spike := self.policy.spike) is None:
            return 0.0
        present = self.history.minute_total / max(1, self.history.minute_samples)
        size = spike.items_per_second or present * (spike.percent or 0.0) / 100
        landed = size * refill_s / max(spike.rise_time_s, refill_s) / self.replica_items_per_s
        return min(landed, self.policy.max_replicas - self.policy.min_warm_replicas)


class Sizing(NamedTuple):
    # The spares that cover the members' rises together, and the warm replicas that would cover each one's alone.
    shared_replicas: int = 0
    alone_replicas: int = 0


@dataclass(frozen=True, slots=True)
class Pool:
    node_wait_s: float | None = None
    # When the wait was last measured, or last kept because the spares prevented a new measurement.
    node_wait_at_s: float = -math.inf
    sizing: Sizing = field(default_factory=Sizing)
    wanted_replicas: int = 0
    sized_at_s: float = -math.inf
    sized_for: tuple[object, ...] = ()
    ready_replicas: int = 0
    full_at_s: float = -math.inf

    def offer(self, now_s: float, *, holds_image: bool) -> Spare | None:
        """What a member may count on."""
        if self.node_wait_s is None:
            return None
        is_kept = self.wanted_replicas > 0 and now_s - self.full_at_s < _REFILL_WAITS * self.node_wait_s
        return Spare(is_kept, is_kept and self.ready_replicas > 0, holds_image, self.node_wait_s)


def update_pool(
    pool: Pool, members: Sequence[Member], ready: int, own_waits: Sequence[tuple[float, float]], now_s: float
) -> Pool:
    """`own_waits` are the placeholder pods' waits for a node, in the form of `Member.node_waits`."""
    measured = (_node_wait_s(waits, now_s) for waits in (own_waits, *(member.node_waits for member in members)))
    if wait_s := max(measured) or (pool.wanted_replicas and pool.node_wait_s):
        pool = replace(pool, node_wait_s=wait_s, node_wait_at_s=now_s)
    elif now_s - pool.node_wait_at_s > NEW_NODE_RECENT_S:
        pool = Pool()
    inputs = pool.node_wait_s is None, *(member.policy for member in members)
    if inputs != pool.sized_for or not 0 <= now_s - pool.sized_at_s < _RESIZE_S:
        sizing = size_pool(members, pool.node_wait_s) if pool.node_wait_s and members else Sizing()
        share = _KEEPING_SHARE if pool.wanted_replicas else _STARTING_SHARE
        wanted = sizing.shared_replicas if sizing.shared_replicas <= share * sizing.alone_replicas else 0
        pool = replace(pool, sizing=sizing, wanted_replicas=wanted, sized_at_s=now_s, sized_for=inputs)
    return replace(pool, ready_replicas=ready, full_at_s=now_s if ready >= pool.wanted_replicas > 0 else pool.full_at_s)


def _node_wait_s(waits: Sequence[tuple[float, float]], now_s: float) -> float:
    """A high quantile, since a pod that takes over a node already on its way waits for only a part of the time."""
    recent = sorted(
        wait_s
        for at_s, wait_s in waits
        if NEW_NODE_WAIT_S < wait_s <= NODE_WAIT_CAP_S and now_s - at_s <= NEW_NODE_RECENT_S
    )
    return recent[math.ceil(0.9 * len(recent)) - 1] if recent else 0.0


def size_pool(members: Sequence[Member], node_wait_s: float) -> Sizing:
    """Replays the members' demand side by side.

    A rise takes spares until new nodes have replaced them. Alone, a member keeps replicas only for the part of a rise
    that neither its trend nor the day before foretold.
    """
    refill_s = node_wait_s + max(member.image_s for member in members)
    minutes, last_minute = math.ceil(refill_s / 60) + 1, max(member.history.minute for member in members)
    length = max(1, *(len(each.history.items_per_s) for each in members))
    demands = [_demand_replicas(member, last_minute, length) for member in members]
    rises = [_rises(demand, member.policy, minutes) for member, demand in zip(members, demands, strict=True)]
    taken = np.sum(rises, axis=0)
    shared = alone = 0.0
    for member, demand, rise in zip(members, demands, rises, strict=True):
        declared = math.ceil(member.declared_replicas(refill_s) - 0.01)
        # A target at zero keeps no replica for its next request, so a spare saves nothing on its first replica.
        awake = _rises(np.maximum(demand, 1), member.policy, minutes)
        yesterday = _delayed(_over(np.fmax, awake, 2 * _SAME_TIME_MINUTES), MINUTES_A_DAY - _SAME_TIME_MINUTES)
        unpredicted = awake - np.fmax(np.fmax(_delayed(awake, minutes), yesterday), 0)
        served = np.nan_to_num(demand)
        error_budget = member.policy.slo.miss_budget * float(served.sum(dtype=float))
        shared = max(
            shared,
            declared,
            _cover_together(rise, _ORDERED_RATIO * (taken - rise), served, EMPTY_POOL_RISK * error_budget),
        )
        alone += max(declared, _least_cover(unpredicted, served, _RISK_ALONE * error_budget))
    return Sizing(math.ceil(shared), math.floor(alone))


def _cover_together(rise: Minutes, others: Minutes, served: Minutes, allowed: float) -> float:
    """For one member: the spares that its rises need beside the others', as they came and as chance may bring them."""
    if not len(rising := np.flatnonzero(rise)):
        return 0
    # The worst overlap is left out: a single one is no reason to pay for more spares for two weeks.
    runs = np.cumsum(np.diff(rising, prepend=-2) > 1)
    as_they_came = rise[rising] + np.where(runs == runs[others[rising].argmax()], 0, others[rising])
    shifts = np.arange(1, _SHIFTS + 1)[:, None] * len(rise) // (_SHIFTS + 1)
    by_chance = rise[rising] + others[(rising + shifts) % len(rise)]
    return max(
        _least_cover(as_they_came, served[rising], allowed),
        _least_cover(by_chance.ravel(), np.tile(served[rising], _SHIFTS), _SHIFTS * allowed),
    )


def _demand_replicas(member: Member, last_minute: int, length: int) -> Minutes:
    """NaN for a minute that was not seen."""
    history = member.history
    known = np.concatenate((np.full(length, np.nan, np.float32), history.items_per_s))[-length:]
    return _delayed(known[::-1], last_minute - history.minute)[::-1] / np.float32(member.replica_items_per_s)


def _rises(demand: Minutes, policy: Spec, minutes: int) -> Minutes:
    """The replicas that each minute needs beyond those that were there throughout the minutes before it."""
    needed = np.clip(np.where(demand > 0, np.fmax(demand, 1), demand), policy.min_warm_replicas, policy.max_replicas)
    rises: Minutes = needed - _COVERED_RATIO * _over(np.fmin, needed, minutes)
    return np.where(rises > _NOISE_REPLICAS, rises, np.float32(0))


def _least_cover(lacking: Minutes, served: Minutes, allowed: float) -> float:
    """The fewest replicas with which the minutes that lack more add up to no more demand than is allowed to miss."""
    worst_first = np.argsort(-lacking)
    first_covered = int(np.searchsorted(np.cumsum(served[worst_first], dtype=float), allowed, side="right"))
    if first_covered == len(lacking):
        return 0
    return max(0.0, float(lacking[worst_first[first_covered]]) - _NOISE_REPLICAS)


def _over(pick: np.ufunc, values: Minutes, minutes: int) -> Minutes:
    """The least or the most of each minute and those before it."""
    picked = values
    for back in range(1, minutes + 1):
        picked = pick(picked, _delayed(values, back))
    return picked


def _delayed(values: Minutes, minutes: int) -> Minutes:
    return np.concatenate((np.full(min(minutes, len(values)), np.nan, np.float32), values))[: len(values)]
