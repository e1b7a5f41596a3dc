"""The CustomResourceDefinitions."""

from dataclasses import dataclass
from typing import Any, Literal

from warmline.api.base import BUDGET_KIND, BUDGET_PLURAL, GROUP, KIND, PLURAL, SHORT_NAME, VERSION, ApiModel
from warmline.api.budget import BudgetSpec, BudgetStatus
from warmline.api.rules import DURATION_RANGE_KEY
from warmline.api.schema import Schema, structural_schema
from warmline.api.spec import Spec
from warmline.api.status import Status


@dataclass(frozen=True)
class Column:
    """A column of `kubectl get`."""

    name: str
    path: str
    type: str
    description: str
    wide: bool = False


COLUMNS = (
    Column("Mode", ".spec.mode", "string", "Active, Publish, Shadow or Paused."),
    Column("SLO", ".status.sloState", "string", "Whether the SLO is met, and the likely cause if it is not."),
    Column("Ready", ".status.readyReplicas", "integer", "The target's Ready pods."),
    Column("Desired", ".status.desiredReplicas", "integer", "The replica count that Warmline chose."),
    Column("GPUs", ".status.gpus.desired", "number", "The GPUs for the desired replicas."),
    Column("Headroom", ".status.lastDecision.headroomReplicas", "number", "Extra replicas kept for a rise in demand."),
    Column("Cold-Start", ".status.coldStart.duration", "string", "From a pod's creation to its first Ready."),
    Column(
        "Demand",
        ".status.lastDecision.demandItemsPerSecond",
        "number",
        "Demand, in items per second. For a language model, tokens.",
    ),
    Column("Reason", ".status.lastDecision.reason", "string", "The reason for the last decision."),
    Column("Age", ".metadata.creationTimestamp", "date", "The policy's age."),
    Column("Target", ".spec.scaleTargetRef.name", "string", "The workload that is scaled.", wide=True),
    Column(
        "Capacity",
        ".status.capacity.itemsPerSecond",
        "number",
        "Items per second that one replica serves within the SLO.",
        wide=True,
    ),
    Column("Message", ".status.lastDecision.message", "string", "The last decision, with its figures.", wide=True),
)


BUDGET_COLUMNS = (
    Column("GPUs", ".spec.gpus", "integer", "The number of GPUs in the budget."),
    Column("Held", ".status.heldGPUs", "number", "GPUs that the members hold or have ordered."),
    Column("Wanted", ".status.wantedGPUs", "number", "GPUs that they would have without a budget."),
    Column("Members", ".status.memberCount", "integer", "The policies that share it."),
    Column("Cut", ".status.cutCount", "integer", "The policies that the budget limits."),
    Column("Age", ".metadata.creationTimestamp", "date", "The budget's age."),
)


@dataclass(frozen=True)
class Resource:
    kind: str
    plural: str
    scope: Literal["Namespaced", "Cluster"]
    description: str
    # Each part's model and description.
    spec: tuple[type[ApiModel], str]
    status: tuple[type[ApiModel], str]
    columns: tuple[Column, ...]
    short_names: tuple[str, ...] = ()

    @property
    def crd_name(self) -> str:
        return f"{self.plural}.{GROUP}"


POLICY = Resource(
    KIND,
    PLURAL,
    "Namespaced",
    f"An {KIND} keeps an inference workload inside its latency SLO on as few replicas as it can.",
    (Spec, "What to scale, and the SLO to meet."),
    (Status, "What Warmline has measured and decided."),
    COLUMNS,
    (SHORT_NAME,),
)
BUDGET = Resource(
    BUDGET_KIND,
    BUDGET_PLURAL,
    "Cluster",
    f"A {BUDGET_KIND} is a number of GPUs that the policies of some namespaces share.",
    (BudgetSpec, "How many GPUs there are, and who comes first."),
    (BudgetStatus, "The GPUs that the budget's policies want, and those that they get."),
    BUDGET_COLUMNS,
)
CRD_NAME, BUDGET_CRD_NAME = POLICY.crd_name, BUDGET.crd_name


def resource_schema(resource: Resource = POLICY) -> Schema:
    parts = {"spec": resource.spec, "status": resource.status}
    return {
        "description": resource.description,
        "type": "object",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            **{name: {"description": text} | structural_schema(model) for name, (model, text) in parts.items()},
        },
    }


def crd_spec(resource: Resource = POLICY) -> dict[str, Any]:
    columns = [
        {"name": column.name, "jsonPath": column.path, "type": column.type, "description": column.description}
        | ({"priority": 1} if column.wide else {})
        for column in resource.columns
    ]
    return {
        "group": GROUP,
        "scope": resource.scope,
        "names": {
            "kind": resource.kind,
            "listKind": f"{resource.kind}List",
            "plural": resource.plural,
            "singular": resource.kind.lower(),
            **({"shortNames": list(resource.short_names)} if resource.short_names else {}),
        },
        "versions": [
            {
                "name": VERSION,
                "served": True,
                "storage": True,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": _without_reference_keywords(resource_schema(resource))},
            }
        ],
    }


def _without_reference_keywords(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    return {key: _without_reference_keywords(value) for key, value in node.items() if key != DURATION_RANGE_KEY}
