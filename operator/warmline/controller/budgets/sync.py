"""Lists the budgets once per tick, and writes their status. A watch would die on a missing CRD or permission."""

import asyncio
import logging
import math
import time
from collections.abc import Callable

from warmline.api.budget import BudgetStatus
from warmline.controller.budgets.ledgers import Budgets
from warmline.controller.budgets.rules import Budget, Rules, read_budgets
from warmline.controller.budgets.status import budget_events, build_budget_status, essentials
from warmline.controller.index import Index
from warmline.controller.leadership import Leadership
from warmline.controller.outcome import Finding
from warmline.controller.settings import Settings
from warmline.kube.budgets import BudgetClient
from warmline.kube.transport import KubeError
from warmline.wording import format_time, listed

_log = logging.getLogger(__name__)
# The fewest ticks between two status writes: after an important change, and after a change of figures only.
_CHANGE_TICKS, _FIGURES_TICKS = 4, 20
_RETRY_REFUSAL_TICKS = 8
_LIST_BUDGETS, _LIST_NAMESPACES = "list GPUBudgets", "list namespaces"
_HINTS = {
    403: "; grant the operator the permissions in the chart's ClusterRole",
    404: "; to use budgets, install their CRD, with the chart or from crds/",
}


class BudgetSync:
    def __init__(
        self, budgets: Budgets, client: BudgetClient, index: Index, leadership: Leadership, settings: Settings
    ) -> None:
        self._budgets = budgets
        self._client = client
        self._index = index
        self._leadership = leadership
        self._tick_s = settings.tick_s
        self._patience_s = settings.patience_s
        self._has_listed = False
        self._list_at_s = -math.inf
        self._faults: dict[str, str] = {}
        self._written_at_s: dict[str, float] = {}
        # For /metrics: each budget's size and present status. Empty on a standby.
        self.latest: dict[str, tuple[int, BudgetStatus]] = {}

    async def run(self, has_ticked: Callable[[], bool]) -> None:
        while True:
            await asyncio.sleep(self._tick_s)
            try:
                # Before the first tick, some policies may not be listed yet, and a status would omit members.
                await asyncio.to_thread(self.tick if has_ticked() else self.refresh)
            except Exception:
                _log.exception("cannot list or report on the GPUBudgets")

    def tick(self) -> None:
        self.refresh()
        if self._has_listed:
            self._budgets.sync_pools(leads=self._leadership.is_leader)
        if self._leadership.is_leader:
            self._report()

    def refresh(self) -> None:
        """While a listing fails, the last one stays in force."""
        last = self._budgets.rules
        budgets, labels = last.budgets, last.labels
        if self._index.now_s() >= self._list_at_s:
            budgets = self._list_budgets(budgets)
        lists_labels = any(budget.spec and budget.spec.reads_labels for budget in budgets)
        try:
            labels = self._client.list_namespace_labels() if lists_labels else {}
            self._faults.pop(_LIST_NAMESPACES, None)
        except KubeError as error:
            self._note(_LIST_NAMESPACES, error)
            lists_labels = error.is_transient
        self._budgets.follow(Rules(budgets, labels, lists_labels), self._index, self._patience_s)
        if self._has_listed:
            self._budgets.unread = None

    def _list_budgets(self, last: tuple[Budget, ...]) -> tuple[Budget, ...]:
        try:
            budgets = read_budgets(self._client.list_budgets(), last)
            self._faults.pop(_LIST_BUDGETS, None)
        except KubeError as error:
            self._note(_LIST_BUDGETS, error)
            if not error.is_transient:
                self._list_at_s = self._index.now_s() + _RETRY_REFUSAL_TICKS * self._tick_s
            if error.status != 404:
                self._budgets.unread = None if self._has_listed else error
                return last
            budgets = ()
        self._has_listed = True
        return budgets

    def _note(self, what: str, error: KubeError) -> None:
        fault = f"cannot {what}: {error}{_HINTS.get(error.status or 0, '')}"
        if self._faults.get(what) != fault:
            _log.log(logging.INFO if error.status == 404 else logging.WARNING, "%s", fault)
        self._faults[what] = fault

    def _report(self) -> None:
        rules, now, latest = self._budgets.rules, format_time(time.time()), {}
        self._written_at_s = {each.uid: self._written_at_s.get(each.uid, -math.inf) for each in rules.budgets}
        for budget in rules.budgets:
            accounts = self._budgets.accounts(budget)
            status = budget.status
            if accounts is not None:
                spares = self._budgets.pools.reports.get(budget.uid)
                status = build_budget_status(budget, accounts, self._ready(budget, rules), now, spares)
                ticks = _FIGURES_TICKS if essentials(status) == essentials(budget.status) else _CHANGE_TICKS
                is_due = self._index.now_s() - self._written_at_s[budget.uid] >= ticks * self._tick_s
                # After a failed listing, the resourceVersion is stale and the write would conflict.
                if is_due and status != budget.status and _LIST_BUDGETS not in self._faults:
                    self._write(budget, status, now)
            if budget.spec is not None:
                latest[budget.name] = budget.spec.gpus, status
        self.latest = latest

    def _write(self, budget: Budget, status: BudgetStatus, now: str) -> None:
        what = "report on a GPUBudget"
        self._written_at_s[budget.uid] = self._index.now_s()
        try:
            # A merge patch removes only what it sets to null.
            fields = dict.fromkeys(("spareGPUs", "pools")) | status.model_dump(mode="json", exclude_none=True)
            self._client.patch_status(budget.name, budget.resource_version, fields)
            for event in budget_events(status, budget.status):
                _log.log(logging.WARNING if event.warning else logging.INFO, "%s", event.message)
                self._client.post_event(budget.name, budget.uid, **event._asdict(), timestamp=now)
            self._faults.pop(what, None)
        except KubeError as error:
            # The budget was edited or deleted since the listing.
            if error.status not in (404, 409):
                self._note(what, error)

    def _ready(self, budget: Budget, rules: Rules) -> Finding:
        if budget.fault is not None:
            effect = (
                "the budget is invalid, so its last valid spec stays in force"
                if budget.spec
                else "the budget is invalid, so it limits no policy"
            )
            return Finding("False", "InvalidBudget", f"{effect}: {budget.fault}"[:900])
        if budget.spec and budget.spec.reads_labels and (fault := self._faults.get(_LIST_NAMESPACES)):
            return Finding(
                "False", "CannotListNamespaces", f"changes to namespace labels are not noticed: {fault}"[:900]
            )
        lost = [
            f"the namespace '{namespace}' is under the older GPUBudget '{rules.selecting(namespace)[0][0].name}'"
            for namespace in sorted({policy.ref.namespace for policy in self._index.policies()})
            if any(each is budget for each, _ in rules.selecting(namespace)[1:])
        ]
        if lost:
            return Finding(
                "False",
                "Overlap",
                f"{listed(lost, 3)}, so this budget does not apply there. Select each namespace in one budget only",
            )
        return Finding("True", "InForce", "the budget applies to every policy in the namespaces that it selects")
