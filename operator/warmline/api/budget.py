"""A GPUBudget: what a cluster's administrator declares, and what Warmline reports of it."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field, StrictBool, StrictInt

from warmline.api.base import ApiModel
from warmline.api.rules import PolicyModel, Rule
from warmline.api.status import Condition, Message, Word

MOST_LISTED_MEMBERS = 256
MOST_POOLS = 32

Gpus = Annotated[StrictInt, Field(ge=0, le=100_000)]
LabelValue = Annotated[str, Field(max_length=63)]
NamespaceName = Annotated[str, Field(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")]


class LabelRequirement(PolicyModel):
    key: str = Field(min_length=1, max_length=317)
    """The label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label must relate to `values`."""
    values: tuple[LabelValue, ...] = Field(default=(), max_length=64)
    """The values for `In` and `NotIn`."""

    def holds(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return found == (self.operator in ("In", "Exists"))

    rules = (
        Rule(
            "In and NotIn need values, and Exists and DoesNotExist take none",
            cel="(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            holds=lambda each: (each.operator in ("In", "NotIn")) == bool(each.values),
        ),
    )


class NamespaceSelector(PolicyModel):
    match_labels: dict[str, LabelValue] | None = Field(default=None, max_length=16)
    """Labels that the namespace must have."""
    match_expressions: tuple[LabelRequirement, ...] = Field(default=(), max_length=16)
    """Requirements that its labels must all meet."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        has_labels = (self.match_labels or {}).items() <= labels.items()
        return has_labels and all(each.holds(labels) for each in self.match_expressions)


class Tenant(PolicyModel):
    namespaces: tuple[NamespaceName, ...] = Field(default=(), max_length=256)
    """Namespaces by name."""
    namespace_selector: NamespaceSelector | None = None
    """Namespaces by their labels, which their users must not be able to edit. `{}` selects all."""
    priority: StrictInt = Field(default=0, ge=-1_000_000, le=1_000_000)
    """A higher priority gets GPUs first. Namespaces of the same priority share evenly."""
    max_warm_gpus: Gpus | None = None
    """The most GPUs reserved for each namespace's `minWarmReplicas` and schedules. Any more compete as ordinary demand.
    By default, the budget divided by the number of its namespaces that have a policy."""

    rules = (
        Rule(
            "set exactly one of namespaces and namespaceSelector",
            cel="(has(self.namespaces) && size(self.namespaces) > 0) != has(self.namespaceSelector)",
            holds=lambda tenant: bool(tenant.namespaces) != (tenant.namespace_selector is not None),
        ),
    )


class Spares(PolicyModel):
    max_gpus: Gpus | None = None
    """The most GPUs to keep spare. By default, whatever the members leave of the budget."""
    hold_image: StrictBool = False
    """Have the placeholder pods pull the members' images, so that a new replica does not wait for the pull either."""
    capacity_buffer: StrictBool = False
    """Ask the node autoscaler through a CapacityBuffer, in place of placeholder pods."""

    rules = (
        Rule(
            "a CapacityBuffer pulls no image: set at most one of holdImage and capacityBuffer",
            cel="!self.holdImage || !self.capacityBuffer",
            holds=lambda spares: not (spares.hold_image and spares.capacity_buffer),
        ),
    )


class BudgetSpec(PolicyModel):
    gpus: Gpus
    """How many GPUs the members share. A MIG slice counts as its part of one."""
    tenants: tuple[Tenant, ...] = Field(min_length=1, max_length=64)
    """The namespaces whose policies share the budget. For each namespace, the first entry that selects it applies."""
    spares: Spares | None = None
    """Keep spare nodes for the members to share, where that costs less than their own headroom. `{}` turns it on."""

    @property
    def reads_labels(self) -> bool:
        return any(tenant.namespace_selector is not None for tenant in self.tenants)

    def tenant_of(self, namespace: str, labels: Mapping[str, str] | None) -> Tenant | None:
        """While its labels are unknown, a namespace is selected only by name."""
        for tenant in self.tenants:
            selector = tenant.namespace_selector
            if namespace in tenant.namespaces or (
                selector is not None and labels is not None and selector.matches(labels)
            ):
                return tenant
        return None


class MemberStatus(ApiModel):
    namespace: Word
    """The policy's namespace."""
    name: str = Field(max_length=253)
    """The policy's name."""
    priority: int
    """The priority of its namespace."""
    gpus_per_replica: float
    """The GPUs counted for each replica."""
    warm_replicas: int
    """The replicas that it needs for `minWarmReplicas` and schedules."""
    demand_replicas: int
    """The replicas that it needs for its minimum and its present demand."""
    wanted_replicas: int
    """The replicas that it would have without a budget, including headroom."""
    granted_replicas: int
    """The most replicas that the budget allows it now."""
    held_gpus: float
    """The GPUs that its pods hold, including terminating pods and replicas that are not scheduled yet."""
    reason: Word
    """`Granted`, or why not: the reason of the policy's `WithinBudget` condition."""
    message: Message | None = None
    """If the budget limits this policy, why."""
    why_no_spare: Message | None = None
    """With `spec.spares`, why no spare node fits it."""


class PoolStatus(ApiModel):
    name: Word
    """The name of its Deployment or CapacityBuffer, in the chart's namespace for spares."""
    members: tuple[Annotated[str, Field(max_length=317)], ...] = Field(max_length=16)
    """The first of the policies whose replicas fit its spares, as `NAMESPACE/NAME`."""
    gpus_per_replica: float
    """The GPUs counted for each spare."""
    wanted_replicas: int
    """The spares needed to cover sudden rises in the members' demand."""
    replicas: int
    """The spares that Warmline has requested."""
    ready_replicas: int
    """The spares that have a node."""
    node_wait: Word | None = None
    """How long a new node takes. Unset until a pod has waited for one."""
    reason: Word
    """`Sized`, or why the pool is smaller or empty."""
    message: Message
    """The reason in words, with its figures."""


class BudgetStatus(ApiModel):
    observed_generation: int | None = None
    """The generation of the budget that this status describes."""
    held_gpus: float | None = None
    """The GPUs that all members hold or have requested, including spares."""
    spare_gpus: float | None = None
    """The GPUs held as spares."""
    wanted_gpus: float | None = None
    """The GPUs that the members would have without a budget."""
    member_count: int | None = None
    """The number of policies that share the budget. Policies with the same target count as one."""
    cut_count: int | None = None
    """The number of members that the budget limits: those whose reason is not `Granted`."""
    members: tuple[MemberStatus, ...] = Field(default=(), max_length=MOST_LISTED_MEMBERS)
    """What each member wants and is allowed. Limited members come first, then the largest."""
    pools: tuple[PoolStatus, ...] | None = Field(default=None, max_length=MOST_POOLS)
    """With `spec.spares`, a pool for each kind of node that the members ask for."""
    conditions: tuple[Condition, ...] = Field(
        default=(),
        max_length=8,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )
    """`Ready`: whether the budget is in force as written. `Sufficient`: whether it covers all present demand.
    `SparesManaged`, with `spec.spares`: whether the operator can keep the pools."""
