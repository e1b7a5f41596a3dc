"""What Warmline reports."""

from typing import Annotated, Literal

from pydantic import Field

from warmline.api.base import ApiModel

LONGEST_MESSAGE = 2048
LONGEST_SAVED_STATE = 65_536
RECENT_DECISIONS, LONGEST_RECENT_DECISION = 5, 256
MOST_GLANCES, LONGEST_GLANCE = 8, 400
# If nothing important changes, the status is written after this many ticks, or after this long if that is sooner.
REFRESH_TICKS, LONGEST_REFRESH_S = 20, 300.0

Word = Annotated[str, Field(max_length=64)]
Message = Annotated[str, Field(max_length=LONGEST_MESSAGE)]


class Condition(ApiModel):
    type: Word
    """The condition's name."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition holds."""
    reason: Word
    """The cause, in one word."""
    message: Message
    """The cause and, for a fault, the fix."""
    last_transition_time: Word = Field(json_schema_extra={"format": "date-time"})
    """When `status` last changed."""
    observed_generation: int
    """The generation of the resource that this condition describes."""


class LastDecision(ApiModel):
    time: Word = Field(json_schema_extra={"format": "date-time"})
    """When the decision was made."""
    reason: Word
    """The reason for the decision, in one word."""
    message: Message
    """The decision in words, with its figures."""
    demand_items_per_second: float | None = None
    """Demand: items served or rejected per second, plus the queue's growth. A language model's items are tokens."""
    sized_items_per_second: float | None = None
    """Set when Warmline sizes for less than present demand, because the error budget can absorb a brief peak."""
    demand_replicas: float | None = None
    """The replicas needed for present demand, including other models on the same pods."""
    other_model_replicas: float | None = None
    """The part of `demandReplicas` that other models use. Unset if there is none."""
    headroom_replicas: float | None = None
    """Extra replicas, for a rise in demand before a new replica could be Ready."""
    headroom_source: Word | None = None
    """What set the headroom: `Level`, `Trend`, `DailyShape`, `RecentPeak`, `DeclaredSpike` or `ShortHistory`."""
    queue_replicas: int | None = None
    """The replicas needed to clear the queue. Set only while the queue threatens the SLO."""
    sick_pods: int | None = None
    """Pods that are stuck or very slow. One replica is added for each. Unset if there are none."""
    needed_replicas: int | None = None
    """The replicas needed in total, before limits and delays are applied."""
    pending_requests: float | None = None
    """Requests waiting in the pods' queues."""
    busy_share: float | None = None
    """The share of time, 0 to 1, that the replicas spend running requests."""
    engine_activity: float | None = None
    """The GPUs' mean engine activity, 0 to 1. Unset without DCGM or the agent."""
    prompt_tokens_per_request: float | None = None
    """For a language model, the mean tokens in a prompt, without cached tokens."""
    output_tokens_per_request: float | None = None
    """For a language model, the mean tokens in a response."""
    kv_cache_share: float | None = None
    """For a language model, the share of the KV cache in use, 0 to 1, as a mean over the pods."""
    preemptions_per_second: float | None = None
    """For a language model, requests preempted per second because the KV cache is full."""


class GpuStatus(ApiModel):
    per_replica: float
    """GPUs per replica, including its worker pods."""
    current: float
    """The GPUs of `currentReplicas`."""
    desired: float
    """The GPUs of `desiredReplicas`."""


class CapacityStatus(ApiModel):
    items_per_second: float
    """Items per second that one replica serves within the SLO. For a language model, prompt and output tokens."""
    low_items_per_second: float | None = None
    """The lower bound of that estimate."""
    high_items_per_second: float | None = None
    """The upper bound of that estimate."""
    source: Literal["Learned", "Policy", "PreviousFit"]
    """`Policy` is `spec.profile`. `PreviousFit` is from before a rollout, converted to the speed of the new pods."""
    alpha: Word | None = None
    """The time that each item adds to a batch."""
    beta: Word | None = None
    """The fixed time of a batch, whatever its size."""
    instances: int | None = None
    """How many batches a replica runs at once."""
    max_batch_size: int | None = None
    """The batch limit, once it has been reached or declared."""
    prefill_tokens_per_second: float | None = None
    """For a language model, the prompt tokens per second that a replica could process if it did nothing else."""
    decode_tokens_per_second: float | None = None
    """For a language model, the output tokens per second that a replica could generate if it did nothing else."""
    least_time_per_output_token: Word | None = None
    """For a language model, the time between two tokens on an otherwise idle replica."""


class ColdStartStages(ApiModel):
    node: Word
    """From the pod's creation until it was scheduled."""
    image: Word
    """From then until its last container started: sandbox, image pull and init containers."""
    model_load: Word
    """From then until it was Ready."""


class ColdStartStatus(ApiModel):
    duration: Word
    """From a pod's creation to its first Ready."""
    lead_time: Word
    """The time from a rise in demand to a new Ready replica: the cold start, plus metric delays and one tick."""
    store_delay: Word | None = None
    """How late samples reach Prometheus, for example through remote write. Unset if there is no delay."""
    follower_delay: Word | None = None
    """In `Publish`, how long the HPA takes to follow a new count. It is part of the lead time."""
    source: Literal["Measured", "MeasuredWithNewNode", "WithSpareNode", "LowerBound", "Fixed", "Guess", "Default"]
    """Where `duration` comes from. `Fixed` is `spec.coldStart.fixed`, `Guess` is `initial`, and `Default` is 10m."""
    samples: int
    """How many pod starts it was measured from."""
    stages: ColdStartStages | None = None
    """The stages of the start that set `duration`."""
    halving_saves_replicas: float | None = None
    """The replicas that halving the longest stage would save on average, as an estimate. Unset with little history."""
    demand_history: Word | None = None
    """How much demand history that estimate uses, up to one day."""


class ObjectiveStatus(ApiModel):
    name: Literal["timeToFirstToken", "timePerOutputToken", "latency"]
    """The field of `spec.slo`."""
    target: Word
    """That field's value."""
    attainment_percent: float | None = None
    """The share of requests within the target. Unset until one has been timed."""
    low_attainment_percent: float | None = None
    """The lower bound of attainment: every request in the histogram bucket around the target counts as a miss."""
    high_attainment_percent: float | None = None
    """The upper bound. The bounds are equal if the target is one of the server's bucket bounds."""
    estimated: bool | None = None
    """True if attainment is estimated, and false if it is counted."""
    capacity_items_per_second: float | None = None
    """Tokens per second that one replica serves within this objective."""


class SloStatus(ApiModel):
    attainment_percent: float | None = None
    """The percentage of requests that met the SLO in its window, or since Warmline began to measure if that is
    later."""
    low_attainment_percent: float | None = None
    """For an estimate, its lower bound. The SLO is certainly met only if this reaches the percentile."""
    high_attainment_percent: float | None = None
    """For an estimate, its upper bound."""
    error_budget_left_percent: float | None = None
    """The percentage of the error budget, the misses that the SLO allows, that is left. Negative if it is overspent."""
    estimated: bool | None = None
    """True if attainment is estimated, because the server's latency summaries are off or too coarse."""
    binding: Literal["timeToFirstToken", "timePerOutputToken", "latency", "kvCache", "throughput"] | None = None
    """For a language model, the limit that a replica reaches first, which sets its capacity."""
    objectives: tuple[ObjectiveStatus, ...] | None = Field(default=None, max_length=8)
    """For a language model, the results for each of the SLO's targets."""


class ActivatorStatus(ApiModel):
    requested: bool
    """True when the last pod is about to be removed, so that the activator must join the Service now."""
    held_connections: int
    """Connections that wait for a pod now."""
    passed_on: int
    """Connections that waited and then reached a pod, since the activator's pods started. Attainment leaves out their
    wait."""
    mean_wait: Word | None = None
    """How long those waited, on average."""
    longest_wait: Word | None = None
    """The longest that one of them waited."""
    refused: int
    """Connections that were turned away by `wake.maxHeld`, `wake.maxWait` or the namespace's share."""
    abandoned: int
    """Connections whose client left while it waited."""


class ManualScaleStatus(ApiModel):
    replicas: int
    """The count that someone set."""
    manager: Word
    """The field manager that set it. Empty if that is unknown."""
    until: Word = Field(json_schema_extra={"format": "date-time"})
    """When the count may fall below it again."""


class SavingsStatus(ApiModel):
    baseline: Literal["FixedAtPeak", "WhatRan"]
    """In `Shadow`, what really ran. Otherwise a fixed fleet, as large as the most Ready replicas of each week."""
    workload: str = Field(default="", max_length=317)
    """The kind and name of the workload that is counted."""
    since: Word = Field(json_schema_extra={"format": "date-time"})
    """When counting began. It starts again on a change of workload, or to or from `Shadow`."""
    until: Word = Field(json_schema_extra={"format": "date-time"})
    """The time of these totals."""
    gpu_hours: float = 0.0
    """GPU-hours of the replicas that Warmline set, with a share of any spare nodes. In `Shadow`, would have set."""
    baseline_gpu_hours: float = 0.0
    """The baseline's GPU-hours. While Warmline does not set the replicas, it grows as fast as `gpuHours`."""
    saved_gpu_hours: float = 0.0
    """`baselineGPUHours` minus `gpuHours`. It is negative if Warmline uses more."""
    gpu_price: float | None = None
    """The price of a GPU-hour, from `spec.gpuPrice` or the chart."""
    saved_money: float | None = None
    """`savedGPUHours` at that price."""
    gpus: float = 0.0
    """The GPUs that are being counted in `gpuHours` now."""
    baseline_gpus: float = 0.0
    """The baseline's GPUs now."""
    peak_since: Word | None = Field(default=None, json_schema_extra={"format": "date-time"})
    """When the present week of `FixedAtPeak` began."""


class SavedState(ApiModel):
    version: int
    """The version of the format."""
    data: str = Field(max_length=LONGEST_SAVED_STATE)
    """Compressed JSON, in base64. It is not for people to read or edit."""


class Status(ApiModel):
    # kubectl describe sorts the fields by name, and this one comes near the top.
    at_a_glance: tuple[Annotated[str, Field(max_length=LONGEST_GLANCE)], ...] | None = Field(
        default=None, max_length=MOST_GLANCES
    )
    """The SLO, the last decision, the savings and each warning, in words."""
    observed_generation: int | None = None
    """The generation of the policy that this status describes."""
    current_replicas: int | None = None
    """The target's replica count when the decision was made."""
    ready_replicas: int | None = None
    """The target's Ready pods."""
    desired_replicas: int | None = None
    """The replica count that Warmline chose. In `Shadow`, the count that it would set."""
    published_replicas: int | None = None
    """In `Publish`, the count in the gauge. It is briefly above `desiredReplicas` for a step within the HPA's
    tolerance."""
    gpus: GpuStatus | None = None
    """Those counts in GPUs. Unset while a replica's GPUs are unknown."""
    last_scale_time: Word | None = Field(default=None, json_schema_extra={"format": "date-time"})
    """When Warmline last changed the target's replicas."""
    manual_scale: ManualScaleStatus | None = None
    """A replica count that someone raised by hand. Warmline keeps it as a minimum for an hour."""
    last_decision: LastDecision | None = None
    """The latest decision. While count, reason and conditions stay the same, it can be five minutes old."""
    recent_decisions: tuple[Annotated[str, Field(max_length=LONGEST_RECENT_DECISION)], ...] | None = Field(
        default=None, max_length=RECENT_DECISIONS
    )
    """The last five changes of the count, or in `Shadow` of the recommendation, oldest first: `TIME REASON MESSAGE`."""
    capacity: CapacityStatus | None = None
    """What one replica can serve."""
    cold_start: ColdStartStatus | None = None
    """How long a replica takes to start."""
    slo: SloStatus | None = None
    """How well the SLO has been met."""
    slo_state: Word | None = None
    """The condition `SLOMet` in a word: `Met`, `Unknown`, or `Missed:` and the likely cause."""
    savings: SavingsStatus | None = None
    """Warmline's GPU-hours beside a baseline's. Unset until a replica's GPUs are known."""
    confirmed_wake: str | None = Field(default=None, max_length=127)
    """The wake source and Service, once confirmed to belong to the target. Only then is the target scaled to zero."""
    activator: ActivatorStatus | None = None
    """The connections that were held while the target had no Ready pod."""
    conditions: tuple[Condition, ...] = Field(
        default=(),
        max_length=32,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )
    """Warmline's findings on the policy, the target and the signals."""
    saved_state: SavedState | None = None
    """The learned capacity, cold starts and attainment, saved so that they survive a restart of the operator."""
    set_aside_state: SavedState | None = None
    """The last saved state that could not be used, because it was damaged or from a newer version."""
