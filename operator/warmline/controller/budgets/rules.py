"""The budgets as they were last listed, and which of them governs a namespace."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from warmline.api.budget import BudgetSpec, BudgetStatus
from warmline.budget.terms import Terms
from warmline.controller.policy import explain_faults


@dataclass(frozen=True, slots=True)
class Budget:
    name: str
    uid: str
    generation: int
    resource_version: str
    # If the present spec is invalid, this is the last valid one.
    spec: BudgetSpec | None
    fault: str | None
    status: BudgetStatus


@dataclass(frozen=True, slots=True)
class Rules:
    # Oldest first.
    budgets: tuple[Budget, ...] = ()
    # Each namespace's labels. Empty unless a budget has a namespaceSelector.
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    # Whether a later listing will bring the labels of a namespace that is not among them.
    lists_labels: bool = False
    _selecting: dict[str, list[tuple[Budget, Terms]]] = field(default_factory=dict)

    def selecting(self, namespace: str) -> list[tuple[Budget, Terms]]:
        """The budgets that select a namespace. Only the oldest applies, so a new one cannot take its members."""
        if namespace not in self._selecting:
            labels = self.labels.get(namespace)
            self._selecting[namespace] = [
                (budget, Terms(tenant.priority, tenant.max_warm_gpus))
                for budget in self.budgets
                if budget.spec and (tenant := budget.spec.tenant_of(namespace, labels))
            ]
        return self._selecting[namespace]


def read_budgets(bodies: Sequence[Mapping[str, Any]], last: Sequence[Budget]) -> tuple[Budget, ...]:
    """Never raises: an invalid budget is returned with its `fault`."""
    last_specs = {budget.uid: budget.spec for budget in last}
    budgets = []
    for body in sorted(bodies, key=lambda each: (each["metadata"]["creationTimestamp"], each["metadata"]["name"])):
        metadata = body["metadata"]
        if metadata.get("deletionTimestamp"):
            continue
        spec, fault = last_specs.get(metadata["uid"]), None
        try:
            spec = BudgetSpec.model_validate(body.get("spec") or {})
        except ValidationError as error:
            fault = explain_faults(error)
        try:
            status = BudgetStatus.model_validate(body.get("status") or {}, extra="ignore")
        except ValidationError:
            status = BudgetStatus()
        versions = metadata["generation"], metadata["resourceVersion"]
        budgets.append(Budget(metadata["name"], metadata["uid"], *versions, spec, fault, status))
    return tuple(budgets)
