"""The flags of `replay`, and those that `plan` shares with it: checked, with durations in seconds."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from warmline.sim.server import Balancing, ClusterModel
from warmline.tools.flags import checked, duration, refuse_flags, share
from warmline.tools.traces import TraceOptions

# Gets what is being done, and the share of it that is done if that is known.
OnProgress = Callable[[str, float | None], None]

# Flags that only some runs take. The others refuse them, so that none is ignored in silence.
TRITON_FLAGS = (
    *("--alpha", "--beta", "--max-batch", "--model-config", "--instances", "--max-queue-delay"),
    *("--preferred-batch-size", "--max-queue-size", "--service-spread", "--concurrent-slowdown"),
)
ENGINE_FLAGS = (
    *("--kv-cache-tokens", "--profile-layout", "--profile-timings", "--step-time", "--prefill-token-time"),
    *("--decode-token-time", "--max-num-batched-tokens", "--max-num-seqs"),
)
CLUSTER_FLAGS = ("--cold-start-spread", "--scrape-interval", "--tick", "--summaries")
TRACE_FLAGS = ("--scale", "--peak-rate", "--time-column", "--time-unit", "--date-order", "--sum", "--values")
RATE_TRACE_FLAGS = ("--value-column", "--gaps", "--zero-is-gap")
TOKEN_TRACE_FLAGS = ("--prompt-column", "--output-column")


class SharedFlags(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    # The flags that the user gave, as in --max-batch.
    given: Sequence[str]

    trace: Path | None
    trace_options: TraceOptions
    scale: float | None = Field(ge=1e-12, le=1e12)
    peak_rate: float | None = Field(gt=0, le=1e12)

    # Several files can make one profile.
    profile: Annotated[list[Path], BeforeValidator(lambda paths: paths or [])]
    timeout_s: Annotated[float | None, *duration("timeout", "1ms", "1h")]
    gpus_per_replica: float | None = Field(ge=0.01, le=1024)
    seed: int = Field(ge=0)

    alpha_s: Annotated[float | None, *duration("alpha", "0s", "1h")]
    beta_s: Annotated[float | None, *duration("beta", "0s", "1h")]
    max_batch: int | None = Field(ge=1, le=65_536)
    model_config_file: Path | None
    instances: int | None = Field(ge=1, le=64)
    preferred_batch_size: list[int] | None
    max_queue_delay_s: Annotated[float | None, *duration("max_queue_delay", "0s", "1h")]
    max_queue_size: int | None = Field(ge=0, le=10**9)
    service_spread: Annotated[float | None, share(100)]
    concurrent_slowdown: Annotated[float | None, share(10)]

    kv_cache_tokens: int | None = Field(ge=2, le=10**8)
    profile_layout: str | None
    profile_timings: Literal["fitted", "table"] | None
    step_time_s: Annotated[float | None, *duration("step_time", "100us", "1m")]
    prefill_token_time_s: Annotated[float | None, *duration("prefill_token_time", "0s", "1s")]
    decode_token_time_s: Annotated[float | None, *duration("decode_token_time", "0s", "1s")]
    max_num_batched_tokens: int = Field(ge=1, le=2**20)
    max_num_seqs: int = Field(ge=1, le=4096)

    cold_start_s: Annotated[float | None, *duration("cold_start", "1s", "6h")]
    cold_start_spread: Annotated[float, share(1)] = Field(lt=1)
    scrape_interval_s: Annotated[float, *duration("scrape_interval", "1s", "5m")]
    tick_s: Annotated[float, *duration("tick", "1s", "5m")]
    summaries: bool

    price: float | None = Field(ge=0, le=1e12)
    report: Path | None

    @classmethod
    def check(cls, values: dict[str, Any], given: Sequence[str]) -> Self:
        """`values` are every flag's, by its parameter's name."""
        reading = {field.name: values[field.name] for field in fields(TraceOptions) if field.name in values}
        options = TraceOptions(value_columns=tuple(values["value_column"] or ()), **reading)
        return checked(cls, values | {"given": given, "trace_options": options})

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.alpha_s is not None and self.beta_s is not None and self.alpha_s + self.beta_s < 1e-6:
            raise ValueError("--alpha and --beta must add up to at least 1us: a batch of b takes alpha x b + beta")
        if self.scale is not None and self.peak_rate is not None:
            raise ValueError("give --scale or --peak-rate, not both")
        if self.max_num_seqs > self.max_num_batched_tokens:
            raise ValueError(
                "--max-num-seqs: must be at most --max-num-batched-tokens, as a request takes a token a step"
            )
        if self.trace_options.values == "none" and self.trace_options.value_columns:
            raise ValueError("--values none takes each row as one request; leave out --value-column")
        return self

    def refuse(self, purpose: str, *unwanted: str) -> None:
        """Raises InputError if the user gave any of these flags."""
        refuse_flags((flag for flag in self.given if flag in unwanted), purpose)

    @property
    def profile_name(self) -> str:
        return ", ".join(map(str, self.profile))

    @property
    def inputs(self) -> dict[str, Path]:
        files = {"the trace": self.trace, "the model's config": self.model_config_file}
        files |= {f"the profile {path}": path for path in self.profile}
        return {role: path for role, path in files.items() if path}

    @property
    def cluster(self) -> ClusterModel:
        # Without a cold start the fleet is fixed, and no pod starts.
        return ClusterModel(self.cold_start_s or 0.0, self.cold_start_spread, self.scrape_interval_s)


def _parse_start_s(text: str | None) -> float | None:
    if text is None:
        return None
    try:
        start = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a date and time; write it as in 2025-01-30T08:00+01:00") from None
    if not 2000 <= start.year < 2100:
        raise ValueError("must be in the years 2000 to 2099")
    return start.replace(tzinfo=start.tzinfo or UTC).timestamp()


class ReplayFlags(SharedFlags):
    policy: Path
    policy_name: str | None
    trace: Path
    start_s: Annotated[float | None, Field(validation_alias="start"), BeforeValidator(_parse_start_s)]
    initial_replicas: int | None = Field(ge=1, le=10_000)
    balancing: Balancing | None
    client_timeout_s: Annotated[float | None, *duration("client_timeout", "1ms", "1h")]
    compare: bool
    timeline: Path | None
