"""The flags that only `warmline plan` has, checked."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from warmline.servers.types import names_of
from warmline.tools.flags import duration
from warmline.tools.replay.flags import SharedFlags

MAX_RATE_RPS = 1e9
RATE_FLAGS = (
    *("--advise-batching", "--burst", "--in-step"),
    *("--preprocess", "--cpu-cores", "--total-cpu-cores", "--serial-time"),
)
TOKEN_FLAGS = (
    *("--ttft", "--tpot", "--prompt-tokens", "--output-tokens"),
    *("--layout-kv-cache", "--layout-price", "--server-type"),
)


class PlanFlags(SharedFlags):
    slo_s: Annotated[float | None, *duration("slo", "1ms", "1h")]
    percentile: float = Field(ge=50, le=99.99)
    rate: float | None = Field(ge=1e-6, le=MAX_RATE_RPS)
    sources: int | None = Field(ge=1, le=10**9)
    fps: float | None = Field(ge=1e-6, le=1e6)
    name: str | None = Field(min_length=1, max_length=253)
    model: str | None = Field(min_length=1, max_length=253)
    save_policy: Path | None

    advise_batching: bool
    burst: int = Field(ge=1, le=10_000)
    in_step: bool
    preprocess_s: Annotated[float | None, *duration("preprocess", "0s", "1h")]
    cpu_cores: int | None = Field(ge=1, le=4096)
    total_cpu_cores: int | None = Field(ge=1, le=10**7)
    serial_time_s: Annotated[float | None, *duration("serial_time", "0s", "1h")]

    ttft_s: Annotated[float | None, *duration("ttft", "1ms", "1h")]
    tpot_s: Annotated[float | None, *duration("tpot", "1ms", "1h")]
    prompt_tokens: int | None = Field(ge=1, le=10**8)
    output_tokens: int | None = Field(ge=1, le=10**8)
    layout_kv_cache: list[str] | None
    layout_price: list[str] | None
    server_type: str

    pipeline: Path | None

    @field_validator("server_type")
    @classmethod
    def _runs_language_models(cls, name: str) -> str:
        if name not in (names := names_of(lambda each: each.tells == "tokens")):
            raise ValueError(f"must be one of {', '.join(names)}")
        return name

    @model_validator(mode="after")
    def _has_one_load(self) -> Self:
        if (self.sources is None) != (self.fps is None):
            raise ValueError("give --sources and --fps together: the load is the one times the other")
        if self.rate and self.sources:
            raise ValueError("give --rate, or --sources with --fps, not both")
        if (self.rate_rps or 0) > MAX_RATE_RPS:
            raise ValueError(f"--sources x --fps must be at most {MAX_RATE_RPS:,.0f}")
        if self.in_step and (not self.sources or self.burst > 1):
            raise ValueError("--in-step: this is for use with --sources and --fps, and without --burst")
        return self

    @property
    def rate_rps(self) -> float | None:
        """None where a trace gives the load."""
        return self.sources * self.fps if self.sources and self.fps else self.rate

    @property
    def inputs(self) -> dict[str, Path]:
        return super().inputs | ({"the pipeline": self.pipeline} if self.pipeline else {})
