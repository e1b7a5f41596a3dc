"""One budget's accounts. Members report one at a time, in any order, and each sees the others' latest claims."""

import math
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field, replace

from warmline.budget.allocation import Share, allocate
from warmline.budget.bids import Bid, RecentClaims, make_bid
from warmline.budget.terms import Holding, Member, Terms
from warmline.core.grant import Claim, Cut, Grant

# Mildest first. A cut is reported for a while after it ends, so that a noisy load does not change the status on every
# tick.
_STICKY_CUTS = (None, Cut.HEADROOM, Cut.DEMAND, Cut.WARM_MINIMUM)
# Both the cost of an allocation and the number of changed claims grow with the members. So a large budget reuses an
# allocation for claims that can wait: for about a second at 550 members.
_SMALL_MEMBERS, _REUSE_PER_MEMBER_S = 50, 0.002


@dataclass(slots=True)
class Account:
    bid: Bid
    claim: Claim
    grant: Grant
    # Policies with the same target are charged for it once.
    target: Hashable
    reported_at_s: float
    # Its holding or its terms may be out of date.
    is_awaited: bool = False
    recent: RecentClaims = field(default_factory=RecentClaims)
    cut_at_s: float = -math.inf
    limited_at_s: float = -math.inf


class Ledger:
    """Not safe for threads."""

    def __init__(self, budget: str, gpus: float) -> None:
        self.budget = budget
        self.accounts: dict[Member, Account] = {}
        self._gpus = gpus
        self._shares: dict[Member, Share] | None = None
        # When a bid first changed since those shares.
        self._stale_since_s: float | None = None

    @property
    def awaits_claims(self) -> bool:
        return any(account.is_awaited for account in self.accounts.values())

    @property
    def free_gpus(self) -> float:
        """What no member holds or wants."""
        bids = [account.bid for account in self.charged()]
        return self._gpus - sum(max(b.holding.gpus, b.wanted_replicas * b.holding.gpus_per_replica) for b in bids)

    def resize(self, gpus: float) -> None:
        if gpus != self._gpus:
            self._gpus, self._shares = gpus, None

    def expect(self, member: Member, terms: Terms, target: Hashable, holding: Holding, now_s: float) -> None:
        """Nobody grows or is cut until this member claims, or is frozen. `holding` is for one not yet known."""
        if member not in self.accounts:
            self.claim(member, terms, target, holding, Claim(holding.replicas, is_frozen=True), now_s)
        account = self.accounts[member]
        account.bid, account.reported_at_s, account.is_awaited = account.bid._replace(terms=terms), now_s, True
        self._shares = None

    def claim(
        self, member: Member, terms: Terms, target: Hashable, holding: Holding, claim: Claim, now_s: float
    ) -> None:
        last = self.accounts.get(member)
        bid, recent = make_bid(last.recent if last else RecentClaims(), member, terms, holding, claim, now_s)
        if last is None:
            self.accounts[member] = Account(
                bid, claim, Grant(self.budget, holding.replicas), target, now_s, recent=recent
            )
            self._shares = None
            return
        may_be_newly_cut = last.grant.cut is None and bid.wanted_replicas > last.grant.replicas
        if may_be_newly_cut or last.is_awaited or (last.target, last.claim.is_frozen) != (target, claim.is_frozen):
            self._shares = None
        elif bid != last.bid and self._stale_since_s is None:
            self._stale_since_s = now_s
        last.bid, last.claim, last.target, last.recent = bid, claim, target, recent
        last.reported_at_s, last.is_awaited = now_s, False

    def freeze(self, member: Member, now_s: float, holding: Holding | None = None) -> None:
        """Fixes the count of a member that has no decision. It is assumed to hold what it last did."""
        if last := self.accounts.get(member):
            frozen = replace(last.claim, is_frozen=True)
            self.claim(member, last.bid.terms, last.target, holding or last.bid.holding, frozen, now_s)
            self.grant(member, now_s)

    def freeze_silent(self, since_s: float, now_s: float) -> None:
        for member, account in self.accounts.items():
            if account.reported_at_s < since_s:
                self.freeze(member, now_s)

    def retain(self, members: Collection[Member]) -> None:
        for member in [member for member in self.accounts if member not in members]:
            del self.accounts[member]
            self._shares = None

    def grant(self, member: Member, now_s: float) -> Grant:
        account = self.accounts[member]
        bid, last, timing = account.bid, account.grant, account.claim.timing
        reuse_s = max(0, len(self.accounts) - _SMALL_MEMBERS) * _REUSE_PER_MEMBER_S
        if self._stale_since_s is not None and now_s - self._stale_since_s >= reuse_s:
            self._shares = None
        replicas, cut = self._granted(account)
        is_milder = (
            cut in _STICKY_CUTS and last.cut in _STICKY_CUTS and _STICKY_CUTS.index(cut) < _STICKY_CUTS.index(last.cut)
        )
        is_recent = timing is not None and now_s - account.cut_at_s < timing.linger_s
        if is_milder and is_recent and replicas == last.replicas:
            cut = last.cut
        else:
            account.cut_at_s = now_s
        if replicas < bid.wanted_replicas:
            account.limited_at_s = now_s
        was_limited = timing is not None and now_s - account.limited_at_s <= timing.lead_s
        account.grant = Grant(self.budget, replicas, cut, was_limited)
        return account.grant

    def reserve(self, member: Member, replicas: int) -> bool:
        """Takes the GPUs for a higher count before it is written. False if they have gone to another meanwhile."""
        account = self.accounts.get(member)
        if account is None:
            return False
        current, size, gpus = account.bid.holding
        if replicas <= current:
            # These are free only once a later claim shows that the pods have gone.
            return True
        if self._stale_since_s is not None:
            self._shares = None
        if replicas > self._granted(account)[0]:
            return False
        account.bid = account.bid._replace(holding=Holding(replicas, size, gpus + (replicas - current) * size))
        self._shares = None
        return True

    def lend(self, member: Member, replicas: int) -> bool:
        """Takes GPUs that nobody wants, for a count that the member only passes through."""
        account = self.accounts[member]
        current, size, gpus = account.bid.holding
        if (replicas - max(current, account.bid.wanted_replicas)) * size > max(0.0, self.free_gpus):
            return False
        if replicas > current:
            account.bid = account.bid._replace(holding=Holding(replicas, size, gpus + (replicas - current) * size))
            self._shares = None
        return True

    def charged(self) -> list[Account]:
        """One account for each target: that of the policy that scales it, if any does."""
        by_target: dict[Hashable, Account] = {}
        for account in self.accounts.values():
            other = by_target.get(account.target)
            if other is None or _charge_order(account) > _charge_order(other):
                by_target[account.target] = account
        return list(by_target.values())

    def _granted(self, account: Account) -> tuple[int, Cut | None]:
        if self._shares is None:
            self._stale_since_s = None
            self._shares = {} if self.awaits_claims else allocate(self._gpus, [each.bid for each in self.charged()])
        bid = account.bid
        share, current = self._shares.get(bid.member), bid.holding.replicas
        if share is None:
            return current, Cut.AWAITING_CLAIMS if bid.wanted_replicas > current else None
        due, granted = share.due_replicas, min(bid.wanted_replicas, max(bid.least_replicas, share.granted_replicas))
        if granted >= bid.wanted_replicas:
            return granted, Cut.OVERDRAWN if granted > due else None
        if granted < due:
            return granted, Cut.WAITING
        if granted < bid.warm_replicas:
            return granted, Cut.WARM_MINIMUM
        demand = max(bid.demand_replicas, account.claim.demand_replicas or 0)
        return granted, Cut.DEMAND if granted < demand else Cut.HEADROOM


def _charge_order(account: Account) -> tuple[bool, float]:
    return not account.claim.is_frozen, account.bid.holding.gpus
