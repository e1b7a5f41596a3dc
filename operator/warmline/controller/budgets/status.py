"""A budget's accounts as its status and its Events."""

from collections.abc import Sequence

from warmline.api.budget import MOST_LISTED_MEMBERS, BudgetStatus, MemberStatus
from warmline.api.reasons import ConditionType
from warmline.budget.ledger import Account
from warmline.controller.budgets.ledgers import GRANTED
from warmline.controller.budgets.pools import Report
from warmline.controller.budgets.rules import Budget
from warmline.controller.outcome import Finding
from warmline.controller.report.conditions import is_warning
from warmline.controller.report.events import Event, as_sentence
from warmline.controller.report.status import as_conditions
from warmline.core.grant import Cut
from warmline.core.limits.budget import explain_grant
from warmline.wording import format_count, listed

_MOST_EVENTS = 10
_SPARES_MANAGED = "SparesManaged"


def build_budget_status(
    budget: Budget, accounts: Sequence[Account], ready: Finding, now: str, spares: Report | None = None
) -> BudgetStatus:
    members = [_member_status(each, spares and spares.why_no_spare.get(each.bid.member)) for each in accounts]
    members.sort(key=lambda each: (each.reason == GRANTED, -each.held_gpus, _label(each)))
    findings = [("Ready", ready), ("Sufficient", _sufficient(members))]
    findings += [(_SPARES_MANAGED, spares.finding)] if spares else []
    pools, bids = spares.pools if spares else (), [each.bid for each in accounts]
    spare_gpus = sum(each.replicas * each.gpus_per_replica for each in pools)
    wanted_gpus = sum(each.wanted_replicas * each.holding.gpus_per_replica for each in bids)
    return BudgetStatus(
        observed_generation=budget.generation,
        held_gpus=round(sum(each.holding.gpus for each in bids) + spare_gpus, 3),
        spare_gpus=round(spare_gpus, 3) if spares else None,
        wanted_gpus=round(wanted_gpus + sum(each.wanted_replicas * each.gpus_per_replica for each in pools), 3),
        pools=pools if spares else None,
        member_count=len(members),
        cut_count=sum(each.reason != GRANTED for each in members),
        members=tuple(members[:MOST_LISTED_MEMBERS]),
        conditions=as_conditions(findings, budget.status.conditions, budget.generation, now),
    )


def essentials(status: BudgetStatus) -> tuple[object, ...]:
    """The fields whose change is worth an early write. The claims are left out, since they vary with load."""
    return (
        status.observed_generation,
        status.held_gpus,
        status.member_count,
        [(each.namespace, each.name, each.granted_replicas, each.reason) for each in status.members],
        [(each.name, each.replicas, each.ready_replicas, each.reason) for each in status.pools or ()],
        [(each.type, each.status, each.reason) for each in status.conditions],
    )


def budget_events(status: BudgetStatus, last: BudgetStatus) -> list[Event]:
    told = {(each.type, each.status, each.reason) for each in last.conditions}
    events = [
        Event(True, each.reason, as_sentence(each.message))
        for each in status.conditions
        if each.type in ("Ready", _SPARES_MANAGED) and each.status == "False"
        if (each.type, each.status, each.reason) not in told
    ]
    sizes = {each.name: each.wanted_replicas for each in last.pools or ()}
    events += [
        Event(
            False,
            "SparesResized",
            f"The pool {each.name} now wants {format_count(each.wanted_replicas, 'spare')}: {each.message}",
        )
        for each in status.pools or ()
        if each.wanted_replicas != sizes.get(each.name, 0)
    ]
    before = {_label(each): each.reason for each in last.members}
    for each in status.members:
        if each.reason != before.get(_label(each), GRANTED):
            warning = each.reason != GRANTED and is_warning(ConditionType.WITHIN_BUDGET, "False", each.reason)
            cause = each.message or "it has all the replicas that it wants"
            events.append(Event(warning, each.reason, f"The policy {_label(each)} (priority {each.priority}): {cause}"))
    return events[:_MOST_EVENTS]


def _member_status(account: Account, why_no_spare: str | None) -> MemberStatus:
    bid, grant = account.bid, account.grant
    return MemberStatus(
        namespace=bid.member.namespace,
        name=bid.member.name,
        priority=bid.terms.priority,
        gpus_per_replica=round(bid.holding.gpus_per_replica, 7),
        warm_replicas=bid.warm_replicas,
        demand_replicas=bid.demand_replicas,
        wanted_replicas=bid.wanted_replicas,
        granted_replicas=grant.replicas,
        held_gpus=round(bid.holding.gpus, 3),
        reason=grant.cut.value if grant.cut else GRANTED,
        message=explain_grant(grant, bid.wanted_replicas) if grant.cut else None,
        why_no_spare=why_no_spare,
    )


def _sufficient(members: Sequence[MemberStatus]) -> Finding:
    for cut, what in (
        (Cut.WARM_MINIMUM, "the budget has too few GPUs for the minWarmReplicas of {}. Raise gpus or maxWarmGPUs"),
        (Cut.DEMAND, "the budget has too few GPUs for the present demand of {}. Raise gpus"),
        (
            Cut.OVERDRAWN,
            "these policies use more GPUs than their share, and Warmline cannot scale them down: {}. Run warmline "
            "explain on each to see why, or raise spec.gpus",
        ),
    ):
        if names := [_label(each) for each in members if each.reason == cut]:
            return Finding("False", cut.value, what.format(listed(names, 3)))
    return Finding("True", "DemandFits", "the budget has enough GPUs for every policy's minimum and present demand")


def _label(member: MemberStatus) -> str:
    return f"{member.namespace}/{member.name}"
