"""The flags that `replay` and `plan` share, checked, with durations in seconds."""

from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from warmline.cli.errors import refuse
from warmline.cli.options import given_in
from warmline.cli.values import read_duration_s, read_share
from warmline.sim.server import ClusterModel
from warmline.tools.traces import InputError, TraceOptions


def duration(flag: str, least: str, most: str) -> tuple[Any, Any]:
    parse = BeforeValidator(lambda text: None if text is None else read_duration_s(text, least, most))
    return Field(validation_alias=flag), parse


def _share(most: float) -> BeforeValidator:
    return BeforeValidator(lambda text: None if text is None else read_share(text, most))


def refuse_flags(flags: Iterable[str], purpose: str) -> None:
    if lines := [f"{flag}: this is {purpose}; leave it out" for flag in flags]:
        raise InputError("\n".join(lines))


def refuse_faults(error: ValidationError) -> NoReturn:
    refuse(
        *(
            (f"--{str(fault['loc'][0]).replace('_', '-')}: " if fault["loc"] else "")
            + fault["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
            for fault in error.errors()
        )
    )


class SharedFlags(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    # Every flag as it was typed, by its parameter's name.
    typed: dict[str, Any]

    trace: Path | None
    trace_options: TraceOptions
    scale: float | None = Field(ge=1e-12, le=1e12)
    peak_rate: float | None = Field(gt=0, le=1e12)

    profile: Path | None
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
    service_spread: Annotated[float | None, _share(100)]
    concurrent_slowdown: Annotated[float | None, _share(10)]

    kv_cache_tokens: int | None = Field(ge=2, le=10**8)
    profile_layout: str | None
    profile_timings: Literal["fitted", "table"] | None
    step_time_s: Annotated[float | None, *duration("step_time", "100us", "1m")]
    prefill_token_time_s: Annotated[float | None, *duration("prefill_token_time", "0s", "1s")]
    decode_token_time_s: Annotated[float | None, *duration("decode_token_time", "0s", "1s")]
    max_num_batched_tokens: int = Field(ge=1, le=2**20)
    max_num_seqs: int = Field(ge=1, le=4096)

    cold_start_s: Annotated[float | None, *duration("cold_start", "1s", "6h")]
    cold_start_spread: Annotated[float, _share(1)] = Field(lt=1)
    scrape_interval_s: Annotated[float, *duration("scrape_interval", "1s", "5m")]
    tick_s: Annotated[float, *duration("tick", "1s", "5m")]
    summaries: bool

    report: Path | None
    as_json: bool

    @classmethod
    def check(cls, typed: dict[str, Any]) -> Self:
        """Ends the command if any flag is wrong."""
        reading = {field.name: typed[field.name] for field in fields(TraceOptions) if field.name in typed}
        options = TraceOptions(value_columns=tuple(typed["value_column"] or ()), **reading)
        try:
            return cls.model_validate(typed | {"typed": typed, "trace_options": options})
        except ValidationError as error:
            refuse_faults(error)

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

    def given(self, *groups: type) -> list[str]:
        """The flags of these groups of options that the user gave."""
        return given_in(self.typed, *groups)

    def refuse(self, purpose: str, *unwanted: str | type) -> None:
        """Raises InputError for each of these flags, or of these groups' flags, that the user gave."""
        flags = [each for each in unwanted if isinstance(each, str)]
        given = [flag for flag in flags if self.typed[flag[2:].replace("-", "_")] not in (None, [])]
        refuse_flags([*self.given(*(each for each in unwanted if isinstance(each, type))), *given], purpose)

    @property
    def inputs(self) -> dict[str, Path]:
        files = {"the trace": self.trace, "the profile": self.profile, "the model's config": self.model_config_file}
        return {role: path for role, path in files.items() if path}

    @property
    def cluster(self) -> ClusterModel:
        # Without a cold start the fleet is fixed, and no pod starts.
        return ClusterModel(self.cold_start_s or 0.0, self.cold_start_spread, self.scrape_interval_s)
