"""The budgets' ledgers, shared by the threads that decide."""

import threading
from collections import defaultdict
from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass, replace

from warmline.api.reasons import ConditionType
from warmline.budget.ledger import Account, Ledger
from warmline.budget.terms import Holding, Member, Terms, holding_of
from warmline.controller.budgets.pools import Entry, Pools
from warmline.controller.budgets.rules import Budget, Rules
from warmline.controller.index import Index
from warmline.controller.outcome import Finding
from warmline.controller.policy import Policy
from warmline.controller.target.reader import Target
from warmline.core.decision import Decision
from warmline.core.grant import Claim, Cut, Grant
from warmline.core.limits.budget import explain_grant
from warmline.core.observation import Spare
from warmline.kube.client import Workload
from warmline.kube.transport import KubeError

GRANTED = "Granted"


@dataclass(frozen=True, slots=True)
class Membership:
    """One policy's access to its budget's ledger, for one tick."""

    _lock: threading.Lock
    _ledger: Ledger
    _policy: Policy
    _terms: Terms
    _now_s: float
    _budget: Budget
    _pools: Pools

    @property
    def has_spares(self) -> bool:
        return self._budget.spec is not None and self._budget.spec.spares is not None

    @property
    def spare_gpus(self) -> float:
        return self._pools.share_of(_member(self._policy))

    def spare_for(self, entry: Entry, now_s: float) -> Spare | None:
        self._pools.note(_member(self._policy), entry)
        return self._pools.offer(_member(self._policy), now_s)

    def last_grant(self, target: Target) -> Grant:
        with self._lock:
            account = self._ledger.accounts.get(_member(self._policy))
            return account.grant if account else Grant(self._ledger.budget, target.scale.replicas)

    def claim(self, target: Target, claim: Claim) -> Grant:
        member, holding = _member(self._policy), _holding(target)
        # A first replica is allowed, since its pods may show the size that the template does not.
        most = max(1, holding.replicas)
        is_uncounted = target.gpus_per_replica is None and claim.wanted_replicas > most
        if is_uncounted:
            demand = claim.demand_replicas and min(most, claim.demand_replicas)
            claim = replace(
                claim, wanted_replicas=most, demand_replicas=demand, warm_replicas=min(most, claim.warm_replicas)
            )
        with self._lock:
            self._ledger.claim(member, self._terms, _target_of(self._policy), holding, claim, self._now_s)
            grant = self._ledger.grant(member, self._now_s)
        return replace(grant, cut=Cut.UNCOUNTED, was_limited=True) if is_uncounted and grant.cut is None else grant

    def reserve(self, replicas: int, *, in_passing: bool = False) -> bool:
        with self._lock:
            is_reserved = (self._ledger.lend if in_passing else self._ledger.reserve)(_member(self._policy), replicas)
            free_gpus = self._ledger.free_gpus if is_reserved and self.has_spares else None
        if free_gpus is not None:
            self._pools.make_room(self._budget.uid, free_gpus)
        return is_reserved

    def freeze(self, *, holds_nothing: bool) -> None:
        with self._lock:
            self._ledger.freeze(_member(self._policy), self._now_s, Holding(0, 0.0, 0.0) if holds_nothing else None)


class Budgets:
    """Holds no budgets until `follow` is called. A namespaced install never calls it."""

    def __init__(self, pools: Pools | None = None) -> None:
        self.pools = pools or Pools()
        self.rules = Rules()
        # The error, if listing the budgets has never succeeded.
        self.unread: KubeError | None = None
        self._lock = threading.Lock()
        # By UID.
        self._ledgers: dict[str, Ledger] = {}
        self._has_led = False

    def follow(self, rules: Rules, index: Index, patience_s: float) -> None:
        """Call once per tick. A member with no decision for `patience_s` is assumed to keep its GPUs."""
        with self._lock:
            last, known, self._ledgers, self.rules, now_s = self.rules, self._ledgers, {}, rules, index.now_s()
            members = self._members(index)
            # Editing or deleting one budget can move members to another.
            has_changed = _generations(last) != _generations(rules)
            for budget in rules.budgets:
                if budget.spec is not None:
                    ledger = self._ledgers[budget.uid] = known.get(budget.uid) or Ledger(budget.name, budget.spec.gpus)
                    ledger.resize(budget.spec.gpus)
                    ledger.retain({_member(policy) for policy, _ in members[budget.uid]})
                    ledger.freeze_silent(now_s - patience_s, now_s)
                    if has_changed:
                        _expect(ledger, budget, members[budget.uid], now_s)

    def membership(self, policy: Policy, index: Index, *, leads: bool) -> Membership | None:
        if not self.rules.budgets:
            return None
        with self._lock:
            if leads and not self._has_led:
                # The first listing comes before the policies', and a standby may have missed the leader's last writes.
                self._has_led, members = True, self._members(index)
                for budget in self.rules.budgets:
                    if budget.uid in self._ledgers:
                        _expect(self._ledgers[budget.uid], budget, members[budget.uid], index.now_s())
            for budget, terms in self.rules.selecting(policy.ref.namespace)[:1]:
                return Membership(
                    self._lock, self._ledgers[budget.uid], policy, terms, index.now_s(), budget, self.pools
                )
        return None

    def may_grow_outside(self, policy: Policy, *, was_member: bool) -> bool:
        """Whether a policy may scale up without a budget: only once a listing shows that none selects it.

        Raises for a known member whose budget has not been read yet.
        """
        if self.unread is not None and self.unread.is_transient and was_member:
            message = (
                "no replica is added until this policy's GPUBudget has been read from the API server. "
                f"Warmline keeps trying; the last error was: {self.unread}"
            )
            raise KubeError(self.unread.status, message)
        with self._lock:
            rules, namespace = self.rules, policy.ref.namespace
            return not rules.selecting(namespace) and (namespace in rules.labels or not rules.lists_labels)

    def findings(self, decision: Decision, *, was_member: bool) -> dict[ConditionType, Finding]:
        if grant := decision.grant:
            message = explain_grant(grant, decision.claim.wanted_replicas)
            if decision.gpus_per_replica is None:
                message += ". Until its GPUs are known, the budget charges at least one GPU for each replica"
            if grant.cut is None:
                return {ConditionType.WITHIN_BUDGET: Finding("True", GRANTED, message)}
            finding = Finding("Unknown" if grant.cut is Cut.AWAITING_CLAIMS else "False", grant.cut.value, message)
            return {ConditionType.WITHIN_BUDGET: finding}
        if self.unread is not None and was_member:
            message = f"the operator cannot read the GPUBudgets: {self.unread}. See the operator's log"
            return {ConditionType.WITHIN_BUDGET: Finding("Unknown", "CannotReadBudgets", message)}
        return {}

    def accounts(self, budget: Budget) -> list[Account] | None:
        """Copies of the budget's accounts. None until every member has made a claim."""
        with self._lock:
            if budget.uid not in self._ledgers:
                return []
            ledger = self._ledgers[budget.uid]
            return None if ledger.awaits_claims else [copy(account) for account in ledger.charged()]

    def sync_pools(self, *, leads: bool) -> None:
        with self._lock:
            ledgers = [(each, self._ledgers[each.uid]) for each in self.rules.budgets if each.uid in self._ledgers]
            known = [(each, list(own.accounts), None if own.awaits_claims else own.free_gpus) for each, own in ledgers]
        self.pools.sync(known, leads=leads)

    def _members(self, index: Index) -> dict[str, list[tuple[Policy, Terms]]]:
        members = defaultdict(list)
        for policy in index.policies() if self.rules.budgets else ():
            for budget, terms in self.rules.selecting(policy.ref.namespace)[:1]:
                members[budget.uid].append((policy, terms))
        return members


def _expect(ledger: Ledger, budget: Budget, members: list[tuple[Policy, Terms]], now_s: float) -> None:
    # Not from a policy's own status, which its namespace's admin can write.
    listed = {
        Member(each.namespace, each.name): Holding(each.granted_replicas, each.gpus_per_replica, each.held_gpus)
        for each in budget.status.members
    }
    for policy, terms in members:
        member = _member(policy)
        ledger.expect(member, terms, _target_of(policy), listed.get(member, Holding(0, 0.0, 0.0)), now_s)


def _generations(rules: Rules) -> tuple[object, ...]:
    return bool(rules.labels), *((budget.uid, budget.generation) for budget in rules.budgets)


def _holding(target: Target) -> Holding:
    replicas = target.scale.replicas
    placed = sum(record.pod.start.scheduled_s is not None for record in target.pods)
    # A surplus Pending pod may still be scheduled before its controller deletes it.
    unplaced = max(replicas, len(target.pods)) - placed
    size = target.gpus_per_replica
    if size is None and placed:
        # The replica's size is unknown, so charge the GPUs that can be counted, and at least one.
        size = max(1.0, target.held_gpus / placed)
    return holding_of(replicas, unplaced, size, target.held_gpus)


def _member(policy: Policy) -> Member:
    return Member(policy.ref.namespace, policy.ref.name)


def _target_of(policy: Policy) -> Hashable:
    if isinstance(policy.spec, str):
        return _member(policy)
    return policy.ref.namespace, Workload.of(policy.spec.scale_target_ref)
