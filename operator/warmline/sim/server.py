"""What is simulated: one replica's server, the cluster around it, and the balancer and clients in front of it."""

import math
from dataclasses import dataclass
from typing import Literal

from warmline.sim.inputs import Inputs

Balancing = Literal["random", "round-robin", "least-requests"]


@dataclass(frozen=True, slots=True)
class ServerModel:
    """Triton's dynamic batcher in front of a model whose batch of b requests takes alpha_s x b + beta_s."""

    alpha_s: float
    beta_s: float
    max_batch: int
    instances: int = 1
    preferred_batches: tuple[int, ...] = ()
    max_queue_delay_s: float = 0.0
    # Arrivals at a full queue are refused, and show in no counter. 0 is no limit.
    max_queue_size: int = 0
    # A request that has waited this long fails.
    timeout_s: float = math.inf
    # Whether the pods serve latency summaries.
    summaries: bool = False
    gpus: float = 1.0
    # A measured time for each batch size from 1 to `max_batch`, in place of the line.
    batch_times_s: tuple[float, ...] = ()
    # Each batch's time is drawn from a lognormal with this standard deviation, as a share of its mean.
    service_spread: float = 0.0
    # The share by which a batch is slowed for each other batch that runs on the replica as it starts.
    concurrent_slowdown: float = 0.0
    # Requests that cannot meet the SLO are dropped, which Triton cannot do. "late" drops one that even a batch of its
    # own would not save, and cuts the batch to what the oldest has time for. "early" drops to keep the batch whole.
    drops: Literal["never", "late", "early"] = "never"
    # An instance is idle for this long after each batch. Triton counts it in the queue time of those that wait.
    gap_s: float = 0.0
    # It is also idle for this share of the batch's own time.
    gap_share: float = 0.0
    # The most that a real replica served. Whatever the other settings are, gaps grow until it serves no more.
    sustained_rps: float = math.inf
    # Whether the timeout or the queue's limit is set in Triton's own queue policy. The batcher then often fails to
    # notice that an instance has become free, until the next request joins the queue or its timer fires.
    has_queue_policy: bool = False
    inputs: Inputs = Inputs()
    # A batch takes this many times as long during a pod's first `new_pod_s` after it is Ready.
    new_pod_time_factor: float = 1.0
    new_pod_s: float = 0.0
    # Mixed GPUs. Pods take these in turn as they are created, and a batch takes that many times as long.
    gpu_time_factors: tuple[float, ...] = (1.0,)
    # In rising order. These are Triton's defaults.
    summary_quantiles: tuple[float, ...] = (0.5, 0.9, 0.95, 0.99, 0.999)

    def batch_s(self, size: int) -> float:
        """The mean time of a batch that runs alone."""
        plain_s = self.batch_times_s[size - 1] if self.batch_times_s else self.alpha_s * size + self.beta_s
        return plain_s * self.inputs.mean_time_factor(size)

    @property
    def busy_stretch(self) -> float:
        """How many times as long a batch takes when every instance runs."""
        return 1 + self.concurrent_slowdown * (self.instances - 1)

    @property
    def service_sigma(self) -> float:
        """The standard deviation of the logarithm of a batch's time."""
        return math.sqrt(math.log1p(self.service_spread**2))

    @property
    def whole_gap_share(self) -> float:
        """`gap_share`, or more if full batches would serve more than `sustained_rps`."""
        least_cycle_s = self.instances * self.max_batch / self.sustained_rps
        if least_cycle_s <= self.gap_s:
            return self.gap_share
        return max(self.gap_share, (least_cycle_s - self.gap_s) / self._full_batch_s - 1)

    @property
    def max_requests_per_s(self) -> float:
        """In full batches, on a pod whose time factors are 1."""
        return self.instances * self.max_batch / (self._full_batch_s * (1 + self.whole_gap_share) + self.gap_s)

    @property
    def _full_batch_s(self) -> float:
        return self.batch_s(self.max_batch) * self.busy_stretch


@dataclass(frozen=True, slots=True)
class ClusterModel:
    cold_start_s: float
    # Each start is drawn evenly from within this share of `cold_start_s`, either way.
    cold_start_spread: float = 0.0
    scrape_interval_s: float = 15.0
    # Each pod is scraped at its own random phase, unless all are scraped on the interval's multiples.
    scrapes_in_step: bool = False
    # The part of `cold_start_s` in which a pod waits for a new node.
    node_wait_s: float = 0.0


@dataclass(frozen=True, slots=True)
class SpeedChange:
    """From `at_s`, a batch takes `time_factor` times as long as the server's model says."""

    at_s: float
    time_factor: float
    # A rollout replaces the pods with those of a new template. Otherwise the running pods change speed.
    is_rollout: bool = False


@dataclass(frozen=True, slots=True)
class Balancer:
    method: Balancing = "random"
    # A gateway gives each pod this many requests at most, and queues the rest. 0 is no limit and no queue.
    max_in_flight: int = 0
    # A request fails after this long in the gateway's queue. This is Knative's default.
    queue_timeout_s: float = 300.0


@dataclass(frozen=True, slots=True)
class Clients:
    # A client gives up after this long. Its request is a miss, and is cancelled unless its batch has started.
    timeout_s: float = math.inf
    # This many clients each send a request `think_s` after their last answer. The trace then gives only the duration.
    closed_loop: int = 0
    think_s: float = 0.0
    # For each request of the trace, this many more fail at once in the backend. They use no GPU and are not scored.
    invalid_per_request: float = 0.0

    def __post_init__(self) -> None:
        if self.closed_loop and self.timeout_s < math.inf:
            raise ValueError("closed-loop clients wait for every answer, so they cannot have a timeout")
