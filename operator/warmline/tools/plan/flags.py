"""The flags that only `warmline plan` has. `--help` imports this, so it imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path

from warmline.errors import InputError
from warmline.tools.flags import Flags, duration, flag, number
from warmline.tools.replay.flags import SharedFlags

MAX_RATE_RPS = 1e9


def _read_name(name: str) -> str:
    if not 1 <= len(name) <= 253:
        raise ValueError("must have 1 to 253 characters")
    return name


def _read_server_type(name: str) -> str:
    from warmline.servers.types import names_of

    if name not in (names := names_of(lambda each: each.tells == "tokens")):
        raise ValueError(f"must be one of {', '.join(names)}")
    return name


@dataclass(frozen=True)
class TokenFlags(Flags):
    """A language model."""

    ttft_s: float | None = duration("The longest time to first token.", "1ms", "1h")
    tpot_s: float | None = duration("The longest mean time per output token.", "1ms", "1h")
    prompt_tokens: int | None = number("N", "Each prompt's size, without a trace.", 1, 1e8)
    output_tokens: int | None = number("N", "Each answer's size, without a trace.", 1, 1e8)
    layout_kv_cache: list[str] | None = flag("LAYOUT=N", "--kv-cache-tokens for some layouts. Repeatable.")
    layout_price: list[str] | None = flag("LAYOUT=PRICE", "--price for some layouts, as in '*/h100*=4.5'.")
    server_type: str = flag("TYPE", "The policy's server.type.", "vllm", _read_server_type)


@dataclass(frozen=True)
class QuestionFlags(Flags):
    """Other ways to give the load, and names in the policy."""

    pipeline: Path | None = flag("FILE", "Plan all the models that this file lists, end to end.")
    sources: int | None = number("N", "The load as cameras or streams, with --fps.", 1, 1e9)
    fps: float | None = number("RATE", "The frames a second of each source.", 1e-6, 1e6)
    name: str | None = flag("NAME", "The Deployment to scale. By default the model's name.", read=_read_name)
    model: str | None = flag("NAME", "The policy's model. By default the profile's, or --name.", read=_read_name)


@dataclass(frozen=True)
class RateFlags(Flags):
    """Triton at a fixed rate: batching, arrivals, and work outside the GPU."""

    advise_batching: bool = flag(None, "Search Triton's batching settings, and print config.pbtxt lines.", False)
    burst: int = number("N", "Requests reach a replica in groups of this many.", 1, 10_000, default=1)
    in_step: bool = flag(None, "All --sources send their frames at one instant.", False)
    preprocess_s: float | None = duration("A request's CPU time outside the GPU. By default the profile's.", "0s", "1h")
    cpu_cores: int | None = number("N", "The cores that a replica has for that work.", 1, 4096)
    total_cpu_cores: int | None = number("N", "The cores that all replicas have together.", 1, 1e7)
    serial_time_s: float | None = duration("A stage that all requests pass one at a time.", "0s", "1h")


@dataclass(frozen=True)
class PlanFlags(SharedFlags, RateFlags, QuestionFlags, TokenFlags):
    slo_s: float | None = duration("The longest that a request may take, as in 200ms.", "1ms", "1h")
    percentile: float = number("PERCENT", "The share of requests that must be in time.", 50, 99.99, default=99)
    rate: float | None = number("RATE", "The load, in requests a second.", 1e-6, MAX_RATE_RPS)
    save_policy: Path | None = flag("OUT.yaml", "Write the policy, ready for kubectl apply.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.sources is None) != (self.fps is None):
            raise InputError("give --sources and --fps together: the load is the one times the other")
        if self.rate and self.sources:
            raise InputError("give --rate, or --sources with --fps, not both")
        if (self.rate_rps or 0) > MAX_RATE_RPS:
            raise InputError(f"--sources x --fps must be at most {MAX_RATE_RPS:,.0f}")
        if self.in_step and (not self.sources or self.burst > 1):
            raise InputError("--in-step: this is for use with --sources and --fps, and without --burst")

    @property
    def rate_rps(self) -> float | None:
        """None where a trace gives the load."""
        return self.sources * self.fps if self.sources and self.fps else self.rate

    @property
    def inputs(self) -> dict[str, Path]:
        return super().inputs | ({"the pipeline": self.pipeline} if self.pipeline else {})
