"""The flags of `warmline replay`, checked, with durations in seconds."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from warmline.api.duration import parse_duration_s
from warmline.cli.errors import refuse
from warmline.sim.server import ClusterModel
from warmline.sim.traces import TraceOptions

_TRACE_FLAGS = (
    "time_column",
    "values",
    "time_unit",
    "date_order",
    "decimal",
    "gaps",
    "zero_is_gap",
    "sum_series",
    "prompt_column",
    "output_column",
)


def _duration(flag: str, least: str, most: str) -> tuple[Any, Any]:
    def parse_s(text: object) -> float | None:
        if text is None:
            return None
        seconds = 0.0 if text == "0" else parse_duration_s(text)
        if not parse_duration_s(least) <= seconds <= parse_duration_s(most):
            raise ValueError(f"must be from {least} to {most}")
        return seconds

    return Field(validation_alias=flag), BeforeValidator(parse_s)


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


class ReplayFlags(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    policy: Path
    policy_name: str | None
    trace: Path
    trace_options: TraceOptions
    scale: float | None = Field(ge=1e-12, le=1e12)
    peak_rate: float | None = Field(gt=0, le=1e12)
    start_s: Annotated[float | None, Field(validation_alias="start"), BeforeValidator(_parse_start_s)]

    alpha_s: Annotated[float | None, *_duration("alpha", "0s", "1h")]
    beta_s: Annotated[float | None, *_duration("beta", "0s", "1h")]
    max_batch: int | None = Field(ge=1, le=65_536)
    instances: int = Field(ge=1, le=64)
    preferred_batch_size: list[int] | None
    max_queue_delay_s: Annotated[float, *_duration("max_queue_delay", "0s", "1h")]
    max_queue_size: int = Field(ge=0, le=10**9)
    summaries: bool

    kv_cache_tokens: int | None = Field(ge=2, le=10**8)
    profile: Path | None
    profile_layout: str | None
    profile_timings: Literal["fitted", "table"] | None
    step_time_s: Annotated[float | None, *_duration("step_time", "100us", "1m")]
    prefill_token_time_s: Annotated[float | None, *_duration("prefill_token_time", "0s", "1s")]
    decode_token_time_s: Annotated[float | None, *_duration("decode_token_time", "0s", "1s")]
    max_num_batched_tokens: int = Field(ge=1, le=2**20)
    max_num_seqs: int = Field(ge=1, le=4096)

    timeout_s: Annotated[float | None, *_duration("timeout", "1ms", "1h")]
    gpus_per_replica: float | None = Field(ge=0.01, le=1024)

    cold_start_s: Annotated[float, *_duration("cold_start", "1s", "6h")]
    cold_start_spread: float = Field(ge=0, lt=1)
    scrape_interval_s: Annotated[float, *_duration("scrape_interval", "1s", "5m")]
    tick_s: Annotated[float, *_duration("tick", "1s", "5m")]
    initial_replicas: int | None = Field(ge=1, le=10_000)
    seed: int = Field(ge=0)

    compare: bool
    timeline: Path | None
    report: Path | None
    as_json: bool

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.alpha_s is not None and self.beta_s is not None and self.alpha_s + self.beta_s < 1e-6:
            raise ValueError("--alpha and --beta must add up to at least 1us: a batch of b takes alpha x b + beta")
        if self.scale is not None and self.peak_rate is not None:
            raise ValueError("give --scale or --peak-rate, not both")
        if self.max_batch and not all(1 <= size <= self.max_batch for size in self.preferred_batch_size or ()):
            raise ValueError(f"--preferred-batch-size: must be from 1 to --max-batch, which is {self.max_batch}")
        if self.max_num_seqs > self.max_num_batched_tokens:
            raise ValueError(
                "--max-num-seqs: must be at most --max-num-batched-tokens, as a request takes a token a step"
            )
        if self.trace_options.values == "none" and self.trace_options.value_columns:
            raise ValueError("--values none takes each row as one request; leave out --value-column")
        return self

    @property
    def cluster(self) -> ClusterModel:
        return ClusterModel(self.cold_start_s, self.cold_start_spread, self.scrape_interval_s)


def check_flags(given: dict[str, Any]) -> ReplayFlags:
    options = TraceOptions(
        value_columns=tuple(given["value_column"] or ()), **{key: given[key] for key in _TRACE_FLAGS}
    )
    try:
        return ReplayFlags.model_validate(given | {"trace_options": options})
    except ValidationError as error:
        refuse(
            *(
                (f"--{str(fault['loc'][0]).replace('_', '-')}: " if fault["loc"] else "")
                + fault["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
                for fault in error.errors()
            )
        )
