"""What Warmline reports."""

from typing import Annotated, Literal

from pydantic import Field

from warmline.api.base import ApiModel

LONGEST_MESSAGE = 2048
LONGEST_SAVED_STATE = 65_536
RECENT_DECISIONS, LONGEST_RECENT_DECISION = 5, 256
MOST_GLANCES, LONGEST_GLANCE = 8, 400
# With no news, the status is written after this many ticks, or after this long if that is sooner.
REFRESH_TICKS, LONGEST_REFRESH_S = 20, 300.0

Word = Annotated[str, Field(max_length=64)]
Message = Annotated[str, Field(max_length=LONGEST_MESSAGE)]


class Condition(ApiModel):
    type: Word
    """Which question the condition answers."""
    status: Literal["True", "False", "Unknown"]
    """The answer."""
    reason: Word
    """The cause, in one word."""
    message: Message
    """The cause and, for a fault, the fix."""
    last_transition_time: Word = Field(json_schema_extra={"format": "date-time"})
    """When `status` last changed."""
    observed_generation: int
    """The generation of the resource that this was found for."""


class LastDecision(ApiModel):
    time: Word = Field(json_schema_extra={"format": "date-time"})
    """When the decision was made."""
    reason: Word
    """Why the count is what it is, in one word."""
    message: Message
    """The decision with its arithmetic."""
    demand_items_per_second: float | None = None
    """Offered load: completions, refusals and growth of the queue. A language model's items are tokens."""
    sized_items_per_second: float | None = None
    """The lower demand that is sized for, while a passing high is left to the error budget."""
    demand_replicas: float | None = None
    """Demand divided by capacity, plus the time that other models take on the same pods."""
    other_model_replicas: float | None = None
    """The other models' part of that. Unset if they have none."""
    headroom_replicas: float | None = None
    """Replicas kept for what demand may add within one lead time."""
    headroom_source: Word | None = None
    """What set the headroom: `Level`, `Trend`, `DailyShape`, `RecentPeak`, `DeclaredSpike` or `ShortHistory`."""
    queue_replicas: int | None = None
    """The count that the queue calls for. Set only while the queue threatens the SLO."""
    sick_pods: int | None = None
    """Pods that are wedged, or too slow to size for, for each of which a replica is added. Unset if there are none."""
    needed_replicas: int | None = None
    """What all of that comes to, before limits and waits."""
    pending_requests: float | None = None
    """Requests waiting in the pods' queues."""
    busy_share: float | None = None
    """The share of time, 0 to 1, that the request counters show the replicas to be executing."""
    engine_activity: float | None = None
    """The GPUs' mean engine activity, 0 to 1. Unset without DCGM or the agent."""
    prompt_tokens_per_request: float | None = None
    """For a language model, the mean prompt, without the tokens that a cache made free."""
    output_tokens_per_request: float | None = None
    """For a language model, the mean answer."""
    kv_cache_share: float | None = None
    """For a language model, the share of the KV cache in use, 0 to 1, as a mean over the pods."""
    preemptions_per_second: float | None = None
    """For a language model, running requests that are set back for want of KV cache."""


class GpuStatus(ApiModel):
    per_replica: float
    """The GPUs of one replica, its workers' too."""
    current: float
    """The GPUs of `currentReplicas`."""
    desired: float
    """The GPUs of `desiredReplicas`."""


class CapacityStatus(ApiModel):
    items_per_second: float
    """The rate that a replica is taken to hold within the SLO. For a language model, tokens at the present mix."""
    low_items_per_second: float | None = None
    """That rate under the most cautious reading of what has been seen."""
    high_items_per_second: float | None = None
    """That rate under the most generous reading."""
    source: Literal["Learned", "Policy", "PreviousFit"]
    """`Policy` is `spec.profile`. `PreviousFit` is from before a rollout, converted to the speed of the new pods."""
    alpha: Word | None = None
    """The time that each item adds to a batch."""
    beta: Word | None = None
    """The time that a batch takes whatever its size."""
    instances: int | None = None
    """How many batches a replica runs at once."""
    max_batch_size: int | None = None
    """The batch limit, once it has been reached or declared."""
    prefill_tokens_per_second: float | None = None
    """For a language model, the prompt tokens that a replica could read if it did nothing else."""
    decode_tokens_per_second: float | None = None
    """For a language model, the output tokens that a replica could write if it did nothing else."""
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
    """The cold start plus the delays of scrape, store and tick: the soonest that a rise in demand can be met."""
    store_delay: Word | None = None
    """How late the metric store's samples come, as through remote write. Absent where they come at once."""
    follower_delay: Word | None = None
    """In `Publish`, how long the HPA takes to follow a new count. It is part of the lead time."""
    source: Literal["Measured", "MeasuredWithNewNode", "WithSpareNode", "LowerBound", "Fixed", "Guess", "Default"]
    """Where `duration` comes from. `Fixed` is `spec.coldStart.fixed`, `Guess` is `initial`, and `Default` is 10m."""
    samples: int
    """How many starts it was taken from."""
    stages: ColdStartStages | None = None
    """The stages of the start that set `duration`."""
    halving_saves_replicas: float | None = None
    """An estimate of the replicas saved on average, were the longest stage half as long. Unset on little history."""
    demand_history: Word | None = None
    """How much of the last day's demand that estimate rests on."""


class ObjectiveStatus(ApiModel):
    name: Literal["timeToFirstToken", "timePerOutputToken", "latency"]
    """The field of `spec.slo`."""
    target: Word
    """Its value."""
    attainment_percent: float | None = None
    """The share of requests within the target. Unset until one has been timed."""
    low_attainment_percent: float | None = None
    """The least that it can be: requests in the histogram's bucket that holds the target all count as misses."""
    high_attainment_percent: float | None = None
    """The most that it can be. The two are equal if the target is a bound of the server's buckets."""
    estimated: bool | None = None
    """True when the attainment is not a plain count of requests."""
    capacity_items_per_second: float | None = None
    """The rate up to which one replica holds this objective."""


class SloStatus(ApiModel):
    attainment_percent: float | None = None
    """The share of requests within the SLO, over its window or for as long as it has been watched."""
    low_attainment_percent: float | None = None
    """For an estimate, the least that it can be. The SLO is surely met only if this reaches the percentile."""
    high_attainment_percent: float | None = None
    """For an estimate, the most that it can be."""
    error_budget_left_percent: float | None = None
    """How much of the window's allowed misses is left. It is negative once the SLO is missed."""
    estimated: bool | None = None
    """True when it is not a count of requests: the server's latency summaries are off, or say too little."""
    binding: Literal["timeToFirstToken", "timePerOutputToken", "latency", "kvCache", "throughput"] | None = None
    """For a language model, what a replica runs out of first, and so what sets its capacity."""
    objectives: tuple[ObjectiveStatus, ...] | None = Field(default=None, max_length=8)
    """For a language model, each time that the SLO names."""


class ActivatorStatus(ApiModel):
    requested: bool
    """Whether the activator is to be in the Service even beside Ready pods, because the last is about to go."""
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
    since: Word = Field(json_schema_extra={"format": "date-time"})
    """When the count began. It begins anew on a change to or from `Shadow`."""
    until: Word = Field(json_schema_extra={"format": "date-time"})
    """The time of these totals."""
    gpu_hours: float = 0.0
    """What Warmline ordered, with an equal share of any spare nodes. In `Shadow`, what it would have ordered."""
    baseline_gpu_hours: float = 0.0
    """What the baseline took. While Warmline does not set the count, it grows as `gpuHours` does."""
    saved_gpu_hours: float = 0.0
    """The difference. It is negative where Warmline costs more."""
    gpu_price: float | None = None
    """The price of a GPU-hour, from `spec.gpuPrice` or the chart."""
    saved_money: float | None = None
    """`savedGPUHours` at that price."""
    gpus: float = 0.0
    """The GPUs that `gpuHours` grows by now."""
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
    """The count that Warmline decided on. In `Shadow`, the count that it would set."""
    published_replicas: int | None = None
    """In `Publish`, the count in the gauge. It is briefly above `desiredReplicas` for a step within the HPA's
    tolerance."""
    gpus: GpuStatus | None = None
    """Those counts in GPUs. Unset while a replica's GPUs are unknown."""
    last_scale_time: Word | None = Field(default=None, json_schema_extra={"format": "date-time"})
    """When Warmline last changed the target's replicas."""
    manual_scale: ManualScaleStatus | None = None
    """A count that someone else raised the target to, for as long as it is kept."""
    last_decision: LastDecision | None = None
    """The latest decision. While count, reason and conditions stay the same, it can be five minutes old."""
    recent_decisions: tuple[Annotated[str, Field(max_length=LONGEST_RECENT_DECISION)], ...] | None = Field(
        default=None, max_length=RECENT_DECISIONS
    )
    """The last five changes of the count, or of a shadow's advice, oldest first: `TIME REASON MESSAGE`."""
    capacity: CapacityStatus | None = None
    """What one replica can serve."""
    cold_start: ColdStartStatus | None = None
    """How long a replica takes to start."""
    slo: SloStatus | None = None
    """How well the SLO has been held."""
    slo_state: Word | None = None
    """The condition `SLOMet` in a word: `Met`, `Unknown`, or `Missed:` and the likely cause."""
    savings: SavingsStatus | None = None
    """Warmline's GPU-hours beside a baseline's. Unset until a replica's GPUs are known."""
    confirmed_wake: str | None = Field(default=None, max_length=127)
    """The wake source and the Service, once that name is known to be the target's. Only then does it go to zero."""
    activator: ActivatorStatus | None = None
    """The connections that were held while the target had no Ready pod."""
    conditions: tuple[Condition, ...] = Field(
        default=(),
        max_length=32,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )
    """Warmline's findings on the policy, the target and the signals."""
    saved_state: SavedState | None = None
    """What has been learned of capacity, cold starts and attainment, for the next operator to go on from."""
    set_aside_state: SavedState | None = None
    """The last saved state that could not be used, because it was damaged or from a newer version."""
