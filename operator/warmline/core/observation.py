"""What the decision is told. Times are seconds on one clock, the same as `now_s`."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from warmline.api.reasons import Reason
from warmline.core.grant import Grant
from warmline.core.token_load import Histogram, TokenLoad

_LONGEST_SAMPLE_S = 86_400.0


@dataclass(frozen=True, slots=True)
class PodLoad:
    """What one pod did for the policy's model between two scrapes."""

    start_s: float
    end_s: float
    # Requests that the model completed, and the items in them.
    requests: float = 0.0
    items: float = 0.0
    failures: float = 0.0
    batches: float = 0.0
    # Means over the completed requests. Each is charged the whole time of its batch.
    mean_latency_s: float = 0.0
    mean_queue_s: float = 0.0
    mean_compute_s: float = 0.0
    # Requests waiting at the end, and their change since the start. None if the server does not say.
    pending: float | None = None
    pending_growth: float = 0.0
    # The share of the pod's time that other models took.
    other_busy_share: float = 0.0
    # Rising (quantile, seconds) pairs over about the last minute. Empty if the server gives only means.
    latency_quantiles: tuple[tuple[float, float], ...] = ()
    # Set by a server that generates tokens. `requests` then counts first tokens, and `items` all tokens.
    tokens: TokenLoad | None = None
    # The part of `failures` that the model failed. The rest were refused, timed out or cancelled, and are demand.
    errors: float = 0.0
    # Two kinds of the other failures: refused by the server's queue limit, and cancelled by clients. The pod may have
    # spent time on cancelled requests, which shows in none of its counters.
    refused: float = 0.0
    abandoned: float = 0.0
    # The latency of the served requests, from the server or its gateway.
    end_to_end: Histogram | None = None
    # The server does not say how long requests waited. `pods.waits` then fills in the queue and the batches.
    is_latency_only: bool = False
    # For a latency-only server: the requests waiting or running at the end. None if it does not report them.
    in_flight: float | None = None

    @property
    def has_lost_work(self) -> bool:
        """Whether clients cancelled so many requests that the served ones understate the pod's speed."""
        return self.abandoned > 0.05 * self.requests

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def arrivals_per_s(self) -> float:
        return max(0.0, self.requests + self.failures - self.errors + self.pending_growth) / self.duration_s

    @property
    def waiting(self) -> float:
        # Without the gauge, Little's law gives the queue's length from its time.
        return self.mean_queue_s * self.requests / self.duration_s if self.pending is None else self.pending

    @property
    def busy_instances(self) -> float:
        """Batches running at once, on average. It reads a little high when batch sizes vary."""
        if self.tokens is not None:
            # An engine has one batch, which runs while any request does.
            generating_s = (self.tokens.output_tokens or 0.0) * (self.tokens.mean_token_gap_s or 0.0)
            return min(1.0, max(generating_s, self.requests * self.mean_compute_s) / self.duration_s)
        return self.batches * self.mean_compute_s / self.duration_s

    @property
    def busy_share(self) -> float:
        """The share of time in which the pod ran anything, for any model."""
        return min(1.0, self.busy_instances + self.other_busy_share)

    @property
    def is_backlogged(self) -> bool:
        """Whether the pod was busy and its requests waited clearly longer than one batch."""
        return self.mean_queue_s > 1.5 * self.mean_compute_s and self.busy_instances > 0.6

    @property
    def is_stalled(self) -> bool:
        """Requests waited at both scrapes, and none completed between them."""
        if self.requests or (self.tokens is not None and self.items):
            return False
        return self.pending is not None and self.pending > max(0.0, self.pending_growth)

    @property
    def is_plausible(self) -> bool:
        counts = (self.requests, self.items, self.failures, self.batches, self.pending or 0.0, self.other_busy_share)
        values = (*counts, self.mean_latency_s, self.mean_queue_s, self.mean_compute_s, abs(self.pending_growth))
        # A NaN anywhere makes the sum fail its test.
        is_in_range = sum(values) < 1e12 and min(values) >= 0 and abs(self.end_s) < 1e12
        is_in_range = is_in_range and 0 <= self.errors <= self.failures
        has_whole_requests = self.requests == 0 or self.items < 1e9 * self.requests
        return 1e-3 <= self.end_s - self.start_s <= _LONGEST_SAMPLE_S and is_in_range and has_whole_requests


@dataclass(frozen=True, slots=True)
class PodStart:
    """The timestamps of a pod's start. None for the stages that it has not reached."""

    created_s: float
    scheduled_s: float | None = None
    running_s: float | None = None
    # When it last became Ready. This is the end of its start only if it has never been unready since.
    ready_s: float | None = None
    restarted: bool = False


@dataclass(frozen=True, slots=True)
class GpuReading:
    """What is known of one GPU of a replica."""

    # The pod that holds it, which in a group may be a worker.
    pod_name: str
    # As an admin would look for it on the node. Empty if only the pod's spec tells of it.
    name: str = ""
    # 0 to 1. None is unknown, never idle.
    activity: float | None = None
    # Other pods run on it too, so its activity is not this pod's.
    is_shared: bool = False
    # Why its clock is held down, in words. A power cap is not among these: a busy GPU runs at its cap by design.
    throttles: tuple[str, ...] = ()
    # Its clock over the median of its pod's GPUs. None unless it is well below.
    clock_share: float | None = None
    # A recent error of the device itself, not of the program on it.
    xid: int | None = None


@dataclass(frozen=True, slots=True)
class Pod:
    """A pod of the target that is neither terminating nor finished. A group's leader stands for the whole group."""

    uid: str
    name: str
    # Pods with the same value run the same image, model and settings.
    template: str
    start: PodStart
    load: PodLoad | None = None
    # The mean over the pod's GPUs, 0 to 1. None is unknown, never idle.
    engine_activity: float | None = None
    gpus: tuple[GpuReading, ...] = ()
    # The names of the other pods of its group.
    workers: tuple[str, ...] = ()
    # Its group's controller should have created more pods by now.
    lacks_workers: bool = False

    @property
    def is_ready(self) -> bool:
        return self.start.ready_s is not None


@dataclass(frozen=True, slots=True)
class SignalProblem:
    """Why the metrics cannot be trusted. While there is one, the count may rise but does not fall."""

    reason: Reason
    message: str


class WakeFault(NamedTuple):
    cause: Literal[
        "NotReadYet",
        "SourceUnreadable",
        "UnknownSource",
        "RequestsNotCounted",
        "ServiceNotSeen",
        "ServiceRefused",
        "ActivatorNotInstalled",
        "ActivatorDown",
    ]
    message: str

    @property
    def is_lasting(self) -> bool:
        """Whether no request can wake the target until someone fixes the fault."""
        return self.cause not in ("NotReadYet", "SourceUnreadable")


@dataclass(frozen=True, slots=True)
class WakeReading:
    """What a wake source says of the requests for a target."""

    # When the counter was last seen to have moved. None if it never was.
    last_request_s: float | None = None
    # Over the last few ticks, refused requests too.
    requests_per_s: float = 0.0
    fault: WakeFault | None = None
    # When the replicas were last written, for a decision that did not see the target go to zero.
    scaled_at_s: float | None = None
    # Some of the other services of the policy's namespace that the source counts for.
    other_services: tuple[str, ...] = ()
    # The fault is only that the counter has no series, as after an idle gateway's restart.
    may_be_idle: bool = False
    # The source and the service, once that name is known to be the target's.
    confirmed: str | None = None
    # False until the activator is in the Service. Without it, a request at zero would be refused unseen.
    is_in_place: bool = True
    # When the activator last passed a connection that it had held to a pod.
    released_s: float | None = None


class Spare(NamedTuple):
    """What a budget's pool of spare nodes offers to a policy whose pods fit them."""

    # The pool is full, or was full recently and is being refilled.
    is_kept: bool
    # The pool is kept, and one of its nodes is free now.
    is_there: bool
    holds_image: bool
    node_wait_s: float


class ManualFloor(NamedTuple):
    """A count that someone else has recently raised the target to."""

    replicas: int
    note: str


@dataclass(frozen=True, slots=True)
class Observation:
    # The target's `spec.replicas`.
    replicas: int
    pods: tuple[Pod, ...]
    # How often the decision is made.
    tick_s: float
    # Set when whoever read the signals knows why they are missing.
    signal_problem: SignalProblem | None = None
    # Who else writes the replicas, and what to do about it.
    other_writer: str | None = None
    # The workload's past is still being read, so the headroom may be too small.
    awaits_history: bool = False
    # None is unknown.
    gpus_per_replica: float | None = None
    # None for a policy without a wake source, or outside any budget.
    wake: WakeReading | None = None
    grant: Grant | None = None
    manual: ManualFloor | None = None
    # How long after a scrape its samples can be read.
    delay_s: float = 0.0
    # Requests that a gateway has just failed while no pod had a sample to count them in.
    unserved: float = 0.0
    # How long an HPA takes to follow the count, where one writes it.
    follow_s: float = 0.0
    spare: Spare | None = None
