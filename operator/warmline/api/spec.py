"""What a user declares."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StrictBool, StrictFloat, StrictInt

from warmline.api.duration import Duration
from warmline.api.rules import Between, PolicyModel, Rule
from warmline.api.schedule import Schedule
from warmline.api.wake import GatewayRef, Wake
from warmline.servers.reading.server import ServerType
from warmline.servers.types import SERVER_TYPES, names_of

ModelName = Annotated[str, Field(min_length=1, max_length=253)]
Replicas = Annotated[StrictInt, Field(ge=1, le=10_000)]
StartTime = Annotated[Duration, Between("1s", "6h")]
ServiceTime = Annotated[Duration, Between("0s", "1h")]
Objective = Annotated[Duration, Between("1ms", "1h")]
Period = Annotated[Duration, Between("0s", "24h")]


class Mode(StrEnum):
    ACTIVE = "Active"
    PUBLISH = "Publish"
    SHADOW = "Shadow"
    PAUSED = "Paused"

    @property
    def sets_count(self) -> bool:
        """Whether the target's count follows the decision, by Warmline's own write or through an HPA."""
        return self in (Mode.ACTIVE, Mode.PUBLISH)


class ScaleTargetRef(PolicyModel):
    api_version: str = Field(
        default="apps/v1", max_length=317, pattern=r"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z][a-z0-9]*$"
    )
    """The workload's group and version."""
    kind: str = Field(max_length=63, pattern=r"^[A-Z][A-Za-z0-9]*$")
    """`Deployment`, `StatefulSet`, or any other kind with a `/scale` subresource."""
    name: str = Field(max_length=253, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")
    """The workload's name, in the policy's own namespace."""


def _check_type(name: str) -> str:
    if name not in SERVER_TYPES:
        raise ValueError(f"must be one of {', '.join(SERVER_TYPES)}")
    return name


# The rules that depend on the type of server.
_WITH_STEPS = names_of(lambda each: each.has_steps)
_WITH_ROLES = names_of(lambda each: each.has_roles)
_WITH_TOKENS = names_of(lambda each: each.tells == "tokens")
_WITH_BATCHES = names_of(lambda each: each.tells == "batches")
_WITHOUT_MODEL = names_of(lambda each: each.model_label is None)


def _either(names: list[str]) -> str:
    return " or ".join(", ".join(names).rsplit(", ", 1))


class Server(PolicyModel):
    type: Annotated[str, AfterValidator(_check_type)] = Field(json_schema_extra={"enum": [*SERVER_TYPES]})
    """The inference server that the pods run. `generic` is any that has only a request counter and a histogram."""
    model: ModelName = Field(default_factory=str, validate_default=False, exclude_if=lambda name: not name)
    """The model that clients call, as the server's metrics name it. Not needed where they name none."""
    steps: tuple[ModelName, ...] = Field(default=(), max_length=16)
    """For an ensemble, the models that it calls. Demand is read from `model`, and queueing from these."""
    role: Literal["prefill", "decode"] | None = None
    """For a pool of pods that only prefill, or only decode. Each pool has a policy of its own."""

    @property
    def kind(self) -> ServerType:
        return SERVER_TYPES[self.type]

    @property
    def generates_tokens(self) -> bool:
        return self.kind.tells == "tokens"

    @property
    def model_key(self) -> str:
        """What a scrape files the model's series under."""
        return self.model if self.kind.model_label else ""

    rules = (
        Rule(
            f"model is needed, except for type {_either(_WITHOUT_MODEL)}",
            cel=f"has(self.model) || self.type in {_WITHOUT_MODEL}",
            holds=lambda server: bool(server.model) or server.kind.model_label is None,
        ),
        Rule(
            f"role is only for type {_either(_WITH_ROLES)}",
            cel=f"!has(self.role) || self.type in {_WITH_ROLES}",
            holds=lambda server: server.role is None or server.kind.has_roles,
        ),
        Rule(
            f"steps is only for type {_either(_WITH_STEPS)}",
            cel=f"self.type in {_WITH_STEPS} || !has(self.steps) || size(self.steps) == 0",
            holds=lambda server: server.kind.has_steps or not server.steps,
        ),
        Rule(
            "steps must not repeat a name",
            cel="!has(self.steps) || self.steps.all(step, self.steps.exists_one(other, other == step))",
            holds=lambda server: len(set(server.steps)) == len(server.steps),
        ),
        Rule(
            "steps must not contain model: list only the models that the ensemble calls",
            cel="!has(self.steps) || !has(self.model) || !(self.model in self.steps)",
            holds=lambda server: server.model not in server.steps,
        ),
    )


class Slo(PolicyModel):
    latency_s: Objective | None = None
    """The latency target for a request, measured in the server or at the `gateway`. A failed request is a miss."""
    time_to_first_token_s: Objective | None = None
    """For a language model, the target for the time from a request's arrival to its first token."""
    time_per_output_token_s: Objective | None = None
    """For a language model, the target for a request's mean time per token after the first."""
    percentile: StrictFloat = 99
    """The percentage of requests that must meet each target, from 50 to 99.99."""
    window_s: Annotated[Duration, Between("1m", "720h")] = Field(default="24h")  # type: ignore[assignment]
    """The period over which SLO attainment and the error budget are counted."""

    @property
    def miss_budget(self) -> float:
        return 1 - self.percentile / 100

    @property
    def longest_s(self) -> float:
        """The longest time that the SLO names. For a server without tokens, that is `latency`."""
        return max(self.latency_s or 0.0, self.time_to_first_token_s or 0.0, self.time_per_output_token_s or 0.0)

    rules = (
        Rule(
            "set latency, or for a language model any of latency, timeToFirstToken and timePerOutputToken",
            cel="has(self.latency) || has(self.timeToFirstToken) || has(self.timePerOutputToken)",
            holds=lambda slo: slo.longest_s > 0,
        ),
        # Not a schema bound: the API server would tell someone who wrote 100 that the limit is 99.
        Rule(
            "percentile must be from 50 to 99.99",
            cel="self.percentile >= 50.0 && self.percentile <= 99.99",
            holds=lambda slo: 50 <= slo.percentile <= 99.99,
        ),
    )


class ColdStart(PolicyModel):
    initial_s: StartTime | None = None
    """A first guess, used until a pod's start has been measured. Without one the guess is 10m."""
    fixed_s: StartTime | None = None
    """A cold start to use always, instead of measuring it."""

    rules = (
        Rule(
            "set exactly one of initial and fixed",
            cel="has(self.initial) != has(self.fixed)",
            holds=lambda start: (start.initial_s is None) != (start.fixed_s is None),
        ),
    )


class Profile(PolicyModel):
    alpha_s: ServiceTime | None = None
    """The time that each item adds to a batch."""
    beta_s: ServiceTime | None = None
    """The fixed time of a batch, whatever its size."""
    fixed: StrictBool = False
    """Always use `alpha` and `beta`. Otherwise they are used only until the pods have been measured. Before any traffic
    has been seen, they give a capacity only with `maxBatchSize`."""
    max_batch_size: StrictInt | None = Field(default=None, ge=1, le=65_536)
    """The most items in a batch; 1 for a model that does not batch."""
    instances: StrictInt | None = Field(default=None, ge=1, le=64)
    """How many batches one replica runs at once."""
    max_queue_delay_s: ServiceTime | None = None
    """How long the batcher waits for a batch to fill."""

    rules = (
        Rule(
            "set both alpha and beta, or neither",
            cel="has(self.alpha) == has(self.beta)",
            holds=lambda profile: (profile.alpha_s is None) == (profile.beta_s is None),
        ),
        Rule(
            "alpha and beta must not both be zero",
            # duration() would add a second, obscure error for a value that is malformed.
            cel="!has(self.alpha) || !has(self.beta) || (self.alpha + self.beta).matches('[1-9]')",
            holds=lambda profile: (profile.alpha_s, profile.beta_s) != (0, 0),
        ),
        Rule(
            "fixed needs alpha and beta",
            cel="!self.fixed || has(self.alpha) && has(self.beta)",
            holds=lambda profile: not profile.fixed or None not in (profile.alpha_s, profile.beta_s),
        ),
    )


class Spike(PolicyModel):
    percent: StrictFloat | None = Field(default=None, gt=0, le=10_000)
    """The spike's size as a share of present demand: 100 means that demand may double."""
    items_per_second: StrictFloat | None = Field(default=None, gt=0, le=1e9)
    """The spike's size as a rate on top of present demand."""
    rise_time_s: Period = Field(default="0s")  # type: ignore[assignment]
    """How long the spike takes to reach its size. Headroom covers only what arrives before a new replica is Ready."""

    rules = (
        Rule(
            "set exactly one of percent and itemsPerSecond",
            cel="has(self.percent) != has(self.itemsPerSecond)",
            holds=lambda spike: (spike.percent is None) != (spike.items_per_second is None),
        ),
    )


class ScaleUp(PolicyModel):
    max_starting: Replicas | None = None
    """The most replicas that may be starting at once, where a registry or a model store limits that."""


class ScaleDown(PolicyModel):
    delay_s: Period | None = None
    """How long demand must stay lower before a replica is removed. By default Warmline chooses it. With
    `minWarmReplicas: 0`, it is also how long the target must be idle before it is scaled to zero."""
    max_step: Replicas | None = None
    """The most replicas removed in one step. By default a quarter of them, and at least one."""


class Spec(PolicyModel):
    scale_target_ref: ScaleTargetRef
    """The workload to scale."""
    server: Server
    """What runs in the workload's pods."""
    slo: Slo
    """The latency objective."""
    min_warm_replicas: StrictInt = Field(default=1, ge=0, le=10_000)
    """The minimum replica count. With 0, an idle target is scaled to zero, which needs `wake`, `gateway` or
    `schedules`."""
    max_replicas: Replicas
    """The most replicas that Warmline will ask for."""
    mode: Mode = Mode.ACTIVE
    """`Active` sets the replicas. `Publish` puts the same count in a metric, for an HPA or KEDA to apply. `Shadow`
    reports what it would do, and changes nothing. `Paused` changes nothing, and keeps learning."""
    fallback_replicas: Annotated[StrictInt, Field(ge=0, le=10_000)] | None = None
    """If metrics are missing for as long as `status.coldStart.leadTime`, scale up to this count. It never causes a
    scale-down. The default is 1 if `wake` is set."""
    cold_start: ColdStart | None = None
    """A guess or a fixed value for the time from a pod's creation to its first Ready."""
    profile: Profile | None = None
    """A replica's speed, if you know it. A batch of b items takes alpha x b + beta."""
    spike: Spike | None = None
    """A sudden rise in demand to be ready for, even if history shows none. It sets a minimum for the headroom."""
    scale_up: ScaleUp | None = None
    """Limits on scaling up."""
    scale_down: ScaleDown | None = None
    """Limits on scaling down."""
    schedules: tuple[Schedule, ...] = Field(default=(), max_length=16)
    """Higher minimums for set times. Warmline scales up early, so that the pods are Ready in time."""
    wake: Wake | None = None
    """How Warmline learns of a request while the target has no replicas. By default, from the `gateway`."""
    gateway: GatewayRef | None = None
    """Where to measure latency, failures and demand as clients see them."""
    gpu_price: float | None = Field(default=None, ge=0, le=1_000_000_000)
    """The price of one GPU-hour, in any currency, to show savings in money. By default, the chart's `gpuPrice`."""

    @property
    def wakes_by(self) -> Wake | None:
        if self.wake or self.gateway is None or self.min_warm_replicas > 0:
            return self.wake
        return Wake.model_construct(source=self.gateway.preset, service=self.gateway.service)

    @property
    def uses_activator(self) -> bool:
        return self.wake is not None and self.wake.source is None

    rules = (
        Rule(
            "minWarmReplicas 0 needs a way to wake: set wake, gateway or schedules",
            cel="self.minWarmReplicas > 0 || has(self.wake) || has(self.gateway)"
            " || has(self.schedules) && size(self.schedules) > 0",
            holds=lambda spec: spec.min_warm_replicas > 0 or spec.wakes_by is not None or bool(spec.schedules),
        ),
        Rule(
            "a schedule's minWarmReplicas must not be above maxReplicas",
            cel="!has(self.schedules) || self.schedules.all(each, each.minWarmReplicas <= self.maxReplicas)",
            holds=lambda spec: all(each.min_warm_replicas <= spec.max_replicas for each in spec.schedules),
        ),
        Rule(
            f"timeToFirstToken and timePerOutputToken need server.type {_either(_WITH_TOKENS)}",
            cel=f"self.server.type in {_WITH_TOKENS}"
            " || !has(self.slo.timeToFirstToken) && !has(self.slo.timePerOutputToken)",
            holds=lambda spec: (
                spec.server.generates_tokens or not (spec.slo.time_to_first_token_s or spec.slo.time_per_output_token_s)
            ),
        ),
        Rule(
            "a prefill pool's slo may set only timeToFirstToken, since its pods produce only the first token",
            cel="!has(self.server.role) || self.server.role != 'prefill'"
            " || !has(self.slo.latency) && !has(self.slo.timePerOutputToken)",
            holds=lambda spec: (
                spec.server.role != "prefill" or not (spec.slo.latency_s or spec.slo.time_per_output_token_s)
            ),
        ),
        Rule(
            "a decode pool's slo must not set timeToFirstToken: set that in the prefill pool's policy",
            cel="!has(self.server.role) || self.server.role != 'decode' || !has(self.slo.timeToFirstToken)",
            holds=lambda spec: spec.server.role != "decode" or not spec.slo.time_to_first_token_s,
        ),
        Rule(
            f"profile is only for server.type {_either(_WITH_BATCHES)}: remove it, and Warmline measures the speed",
            cel=f"self.server.type in {_WITH_BATCHES} || !has(self.profile)",
            holds=lambda spec: spec.server.kind.tells == "batches" or spec.profile is None,
        ),
        Rule(
            "minWarmReplicas must not be above maxReplicas",
            cel="self.minWarmReplicas <= self.maxReplicas",
            holds=lambda spec: spec.min_warm_replicas <= spec.max_replicas,
        ),
        Rule(
            "fallbackReplicas must not be above maxReplicas",
            cel="!has(self.fallbackReplicas) || self.fallbackReplicas <= self.maxReplicas",
            holds=lambda spec: spec.fallback_replicas is None or spec.fallback_replicas <= spec.max_replicas,
        ),
    )
