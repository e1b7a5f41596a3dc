"""What a user declares."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from warmline.api.base import ApiModel
from warmline.api.duration import Duration

ModelName = Annotated[str, Field(min_length=1, max_length=253)]
Replicas = Annotated[int, Field(ge=1, le=10_000)]


class Mode(StrEnum):
    ACTIVE = "Active"
    SHADOW = "Shadow"
    PAUSED = "Paused"


class ScaleTargetRef(ApiModel):
    api_version: str = Field(
        default="apps/v1", max_length=317, pattern=r"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z][a-z0-9]*$"
    )
    """The workload's group and version."""
    kind: str = Field(max_length=63, pattern=r"^[A-Z][A-Za-z0-9]*$")
    """`Deployment`, `StatefulSet`, or any other kind with a `/scale` subresource."""
    name: str = Field(max_length=253, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")
    """The workload's name, in the policy's own namespace."""


class Server(ApiModel):
    type: Literal["triton"]
    """The inference server that the pods run."""
    model: ModelName
    """The model that clients call, as the server's metrics name it."""
    steps: tuple[ModelName, ...] = Field(default=(), max_length=16)
    """For an ensemble, the models that it calls. Demand is read from `model`, and queueing from these."""


class Slo(ApiModel):
    latency_s: Duration
    """The longest that a request may take inside the server. A failed request is a miss."""
    percentile: float = Field(default=99, ge=50, le=99.99)
    """The share of requests, in percent, that must be within `latency`."""
    window_s: Duration = Field(default="24h")  # type: ignore[assignment]
    """The period over which attainment is reported."""


class ColdStart(ApiModel):
    initial_s: Duration | None = None
    """A first guess, used until a pod's start has been measured. Without one the guess is 10m."""
    fixed_s: Duration | None = None
    """Used in place of any measurement."""


class Profile(ApiModel):
    alpha_s: Duration | None = None
    """The time that each item adds to a batch."""
    beta_s: Duration | None = None
    """The time that a batch takes whatever its size."""
    fixed: bool = False
    """Keep `alpha` and `beta` for good. Otherwise they serve only until Warmline has its own fit."""
    max_batch_size: int | None = Field(default=None, ge=1, le=65_536)
    """The most items in a batch; 1 for a model that does not batch."""
    instances: int | None = Field(default=None, ge=1, le=64)
    """How many batches one replica runs at once."""
    max_queue_delay_s: Duration | None = None
    """How long the batcher waits for a batch to fill."""


class Spike(ApiModel):
    percent: float | None = Field(default=None, gt=0, le=10_000)
    """The spike's size as a share of present demand: 100 means that demand may double."""
    items_per_second: float | None = Field(default=None, gt=0, le=1e9)
    """The spike's size as a rate on top of present demand."""
    rise_time_s: Duration = Field(default="0s")  # type: ignore[assignment]
    """How long the spike takes to reach its size. Only the part that lands within one lead time is kept warm."""


class ScaleUp(ApiModel):
    max_step: Replicas | None = None
    """The most replicas that may be starting at once, where a registry or a model store limits that."""


class ScaleDown(ApiModel):
    delay_s: Duration | None = None
    """How long fewer replicas must have been enough before any goes. By default, one lead time."""
    max_step: Replicas | None = None
    """The most replicas removed in one step. By default a quarter of them, and at least one."""


class Spec(ApiModel):
    scale_target_ref: ScaleTargetRef
    """The workload to scale."""
    server: Server
    """What runs in the workload's pods."""
    slo: Slo
    """The latency objective."""
    min_warm_replicas: Replicas = 1
    """Replicas kept at any load."""
    max_replicas: Replicas
    """The most replicas that Warmline will ask for."""
    mode: Mode = Mode.ACTIVE
    """`Active` scales. `Shadow` decides and reports, but writes no replicas. `Paused` only keeps learning."""
    fallback_replicas: Replicas | None = None
    """A count to rise to once signals have been missing for a lead time. Warmline never falls to it."""
    cold_start: ColdStart | None = None
    """A guess or a fixed value for the time from a pod's creation to its first Ready."""
    profile: Profile | None = None
    """What is known of a replica's speed, where a batch of b items takes alpha x b + beta."""
    spike: Spike | None = None
    """A rise in demand to be ready for although history does not show it. It is a floor for the headroom."""
    scale_up: ScaleUp | None = None
    """The pace upward."""
    scale_down: ScaleDown | None = None
    """The pace downward."""
