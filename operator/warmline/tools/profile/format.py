"""The profile, as it is stored. A released version of it must stay readable."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from warmline.tools.profile.flags import MAX_BATCH

FORMAT_VERSION = 1
MAX_SECONDS = 86_400

Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS)]


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Point(_Stored):
    # A mean, and so not whole, where it comes from a running server's counters.
    batch_size: float = Field(ge=1, le=MAX_BATCH)
    # How long the batch holds an instance of the model: input, compute and output, without the queue.
    latency_s: float = Field(ge=1e-12, le=MAX_SECONDS)
    # The standard deviation over repeats.
    spread_s: Seconds | None = None


class Stages(_Stored):
    """A request's mean time in each stage. What the source does not tell is None."""

    queue_s: Seconds | None = None
    input_s: Seconds | None = None
    compute_s: Seconds | None = None
    output_s: Seconds | None = None
    rest_s: Seconds | None = None


class Breakdown(_Stored):
    # The load that it was measured under, in words, as in "batch 8" or "concurrency 4".
    load: str
    stages: Stages
    # For an ensemble, by the step's model.
    steps: dict[str, Stages] = {}


class Batching(_Stored):
    """The server's settings. What is not known is None."""

    # 1 for a model that does not batch.
    max_batch_size: int | None = Field(default=None, ge=1, le=MAX_BATCH)
    instances: int | None = Field(default=None, ge=1, le=64)
    max_queue_delay_s: Seconds | None = None
    preferred_batch_sizes: tuple[Annotated[int, Field(ge=1, le=MAX_BATCH)], ...] = ()
    max_queue_size: int | None = Field(default=None, ge=1)
    queue_timeout_s: Seconds | None = None


class InputSizes(_Stored):
    """How the requests' inputs vary, as factors on the times that the profile gives."""

    # The standard deviation of a size, as a share of the mean.
    spread: float = Field(default=0.0, ge=0, le=10)
    # This share of the inputs is `long_factor` times as large.
    long_share: float = Field(default=0.0, ge=0, le=1)
    long_factor: float = Field(default=1.0, ge=1, le=1000)
    # Whether a batch takes the time of its largest input, and not that of their mean.
    padded: bool = False


class LoadStep(_Stored):
    """One rate that a live server was held at."""

    offered_rps: float = Field(ge=0)
    served_rps: float = Field(ge=0)
    # At the client, among the requests that were answered.
    median_latency_s: Seconds | None = None
    p99_latency_s: Seconds | None = None
    # The mean batch or, for a language model, the mean count of requests that ran at once.
    batch_size: float | None = Field(default=None, ge=0)


class Sustained(_Stored):
    """The highest rate that one replica served under load."""

    requests_per_s: float = Field(ge=1e-6, le=1e12)
    # False if the load ended before the server fell behind, so that it may be able to serve more.
    is_limit: bool = True
    steps: tuple[LoadStep, ...] = ()


class SustainedTokens(Sustained):
    # The mean sizes of the requests.
    prompt_tokens: float = Field(ge=1, le=1e8)
    output_tokens: float = Field(ge=1, le=1e8)


class _Profile(_Stored):
    format_version: Literal[1] = 1
    model: str | None = None
    # Where the figures came from, in words.
    source: str
    # What the reader should know before trusting it.
    notes: tuple[str, ...] = ()
    # False for times taken on an idle server, which are better than it can keep up.
    under_load: bool = False


class BatchProfile(_Profile):
    """A model whose batch of b items takes alpha_s x b + beta_s, or what `table` says where `uses_table` is set."""

    kind: Literal["batch"] = "batch"
    hardware: str | None = None
    alpha_s: Seconds
    beta_s: Seconds
    # The line's mean and greatest error over the table, as shares. None with too few points to tell.
    fit_error: float | None = Field(default=None, ge=0)
    worst_fit_error: float | None = Field(default=None, ge=0)
    uses_table: bool = False
    # Sorted by batch size, each size once.
    table: tuple[Point, ...] = ()
    # The standard deviation of one size's latency as a share of its mean.
    service_spread: float | None = Field(default=None, ge=0, le=100)
    # How long an instance is idle between two batches while requests wait.
    gap_s: Seconds | None = None
    # It is also idle for this share of the batch's own time.
    gap_share: float | None = Field(default=None, ge=0, le=1000)
    # The share by which a batch is slowed for each other batch that runs on its replica.
    concurrent_slowdown: float | None = Field(default=None, ge=0, le=10)
    inputs: InputSizes | None = None
    sustained: Sustained | None = None
    batching: Batching = Batching()
    breakdowns: tuple[Breakdown, ...] = ()
    # CPU time for each request, outside the GPU.
    preprocess_s: Seconds | None = None
    postprocess_s: Seconds | None = None

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.alpha_s == self.beta_s == 0:
            raise ValueError("alpha_s and beta_s must not both be zero")
        if self.uses_table and not self.table:
            raise ValueError("uses_table needs a table")
        if any(one.batch_size >= other.batch_size for one, other in pairwise(self.table)):
            raise ValueError("the table must be sorted by batch_size, with each size once")
        return self


class Step(_Stored):
    # Prompt tokens in a prefill step, or requests in a decode step.
    size: float = Field(ge=1e-6, le=1e18)
    latency_s: float = Field(ge=1e-12, le=MAX_SECONDS)


class Layout(_Stored):
    """One way to run a language model. A size has an entry for each time that it was measured."""

    # As in llama2-70b/h100-80gb/4.
    name: str
    model: str | None = None
    gpus_per_replica: float | None = Field(default=None, gt=0, le=1024)
    prefill: tuple[Step, ...]
    decode: tuple[Step, ...]
    sustained: SustainedTokens | None = None

    @field_validator("prefill", "decode")
    @classmethod
    def _has_two_sizes(cls, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        if len({step.size for step in steps}) < 2:
            raise ValueError("needs two different sizes at least")
        return steps


class TokenProfile(_Profile):
    kind: Literal["tokens"] = "tokens"
    layouts: tuple[Layout, ...] = Field(min_length=1)

    @field_validator("layouts")
    @classmethod
    def _has_each_name_once(cls, layouts: tuple[Layout, ...]) -> tuple[Layout, ...]:
        if len({layout.name for layout in layouts}) < len(layouts):
            raise ValueError("each layout needs a name of its own")
        return layouts


Profile = BatchProfile | TokenProfile
