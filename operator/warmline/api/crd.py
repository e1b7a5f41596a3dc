"""The CustomResourceDefinition."""

from dataclasses import dataclass
from typing import Any

from warmline.api.base import GROUP, KIND, PLURAL, SHORT_NAME, VERSION
from warmline.api.rules import DURATION_RANGE_KEY
from warmline.api.schema import Schema, structural_schema
from warmline.api.spec import Spec
from warmline.api.status import Status

CRD_NAME = f"{PLURAL}.{GROUP}"
DESCRIPTION = f"An {KIND} keeps an inference workload inside its latency SLO on as few replicas as it can."


@dataclass(frozen=True)
class Column:
    """A column of `kubectl get`."""

    name: str
    path: str
    type: str
    description: str
    wide: bool = False


COLUMNS = (
    Column("Ready", ".status.readyReplicas", "integer", "The target's Ready pods."),
    Column("Desired", ".status.desiredReplicas", "integer", "The count that Warmline decided on."),
    Column("Headroom", ".status.lastDecision.headroomReplicas", "number", "Replicas kept for a rise in demand."),
    Column("Cold-Start", ".status.coldStart.duration", "string", "From a pod's creation to its first Ready."),
    Column("Demand", ".status.lastDecision.demandItemsPerSecond", "number", "Offered load, in items a second."),
    Column("Reason", ".status.lastDecision.reason", "string", "Why the count is what it is."),
    Column("Age", ".metadata.creationTimestamp", "date", "The policy's age."),
    Column("Mode", ".spec.mode", "string", "Whether Warmline writes replicas.", wide=True),
    Column("Target", ".spec.scaleTargetRef.name", "string", "The workload that is scaled.", wide=True),
    Column("Capacity", ".status.capacity.itemsPerSecond", "number", "Items a second for one replica.", wide=True),
    Column("Message", ".status.lastDecision.message", "string", "The decision with its arithmetic.", wide=True),
)


def resource_schema() -> Schema:
    return {
        "description": DESCRIPTION,
        "type": "object",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": {"description": "What to scale, and the objective to hold."} | structural_schema(Spec),
            "status": {"description": "What Warmline has measured and decided."} | structural_schema(Status),
        },
    }


def crd_spec() -> dict[str, Any]:
    columns = [
        {"name": column.name, "jsonPath": column.path, "type": column.type, "description": column.description}
        | ({"priority": 1} if column.wide else {})
        for column in COLUMNS
    ]
    return {
        "group": GROUP,
        "scope": "Namespaced",
        "names": {
            "kind": KIND,
            "listKind": f"{KIND}List",
            "plural": PLURAL,
            "singular": KIND.lower(),
            "shortNames": [SHORT_NAME],
        },
        "versions": [
            {
                "name": VERSION,
                "served": True,
                "storage": True,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": _without_reference_keywords(resource_schema())},
            }
        ],
    }


def _without_reference_keywords(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    return {key: _without_reference_keywords(value) for key, value in node.items() if key != DURATION_RANGE_KEY}
