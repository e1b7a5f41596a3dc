"""The flags of `replay`, and those that `plan` shares with it. `--help` imports this, so it imports nothing heavy."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from warmline.errors import InputError
from warmline.tools.flags import Flags, duration, flag, number, share

# Gets what is being done, and the share of it that is done if that is known.
OnProgress = Callable[[str, float | None], None]

RATE_TRACE_FLAGS = ("--value-column", "--gaps", "--zero-is-gap")
TOKEN_TRACE_FLAGS = ("--prompt-column", "--output-column")


@dataclass(frozen=True)
class ReplicaFlags(Flags):
    """Any replica."""

    gpus_per_replica: float | None = number("N", "By default the profile's tensor_parallel, or else 1.", 0.01, 1024)
    timeout_s: float | None = duration(
        "A request that has waited this long fails. On a trace: 30s or twice the SLO; for a language model, 5m.",
        "1ms",
        "1h",
    )
    seed: int = number("N", "The same seed gives the same result.", 0, 2**64, default=0)


@dataclass(frozen=True)
class TritonFlags(Flags):
    """A Triton replica (these override the profile)."""

    alpha_s: float | None = duration("The time that each request adds to a batch, as in 25ms.", "0s", "1h")
    beta_s: float | None = duration("The time that a batch takes whatever its size.", "0s", "1h")
    max_batch: int | None = number("N", "The most items in a batch. Each request is one.", 1, 65_536)
    model_config: Path | None = flag("FILE", "A config.pbtxt to take the batching settings from.")
    instances: int | None = number("N", "How many batches a replica runs at once. By default 1.", 1, 64)
    max_queue_delay_s: float | None = duration("How long the batcher waits for a batch to fill.", "0s", "1h")
    preferred_batch_size: list[int] | None = flag("N", "A size that is sent at once. Repeatable.")
    max_queue_size: int | None = number("N", "A pod refuses requests past this many waiting; 0 is no limit.", 0, 1e9)
    service_spread: float | None = share("A batch time's standard deviation over its mean, as in 50%.", 100)
    concurrent_slowdown: float | None = share("How much each other running batch slows a batch.", 10)


@dataclass(frozen=True)
class EngineFlags(Flags):
    """A language model's replica."""

    kv_cache_tokens: int | None = number("N", "The tokens that a replica's KV cache holds.", 2, 1e8)
    profile_layout: str | None = flag("NAME", "Which of the table's layouts, as in llama2-70b/h100-80gb/4.")
    profile_timings: Literal["fitted", "table"] | None = flag(None, "Fitted lines, by default, or the table itself.")
    step_time_s: float | None = duration("Without a profile: what a step takes whatever is in it.", "100us", "1m")
    prefill_token_time_s: float | None = duration("What each prompt token adds to a step, as in 95us.", "0s", "1s")
    decode_token_time_s: float | None = duration("What each decoding request adds to a step.", "0s", "1s")
    max_num_batched_tokens: int = number("N", "The most tokens in a step.", 1, 2**20, default=2048)
    max_num_seqs: int = number("N", "The most requests that run at once.", 1, 4096, default=256)


@dataclass(frozen=True)
class ClusterFlags(Flags):
    """The simulated cluster."""

    cold_start_spread: float = share("Starts vary by up to this share either way, as in 20%.", 1, default="0")
    scrape_interval_s: float = duration("How often pods are scraped.", "1s", "5m", default="15s")
    tick_s: float = duration("How often Warmline decides.", "1s", "5m", default="15s")
    summaries: bool = flag(None, "The pods serve Triton's latency summaries.", False)


@dataclass(frozen=True)
class TraceFlags(Flags):
    """Scaling and reading the trace."""

    scale: float | None = number("FACTOR", "Multiply the trace's load.", 1e-12, 1e12)
    peak_rate: float | None = number("RATE", "Scale the busiest minute to this many requests a second.", 1e-12, 1e12)
    time_column: str | None = flag("COLUMN", "The trace's times, by name or by number from 1.")
    time_unit: Literal["ns", "us", "ms", "s", "m", "h", "d"] | None = flag(None, "For times that are plain numbers.")
    date_order: Literal["dmy", "mdy"] | None = flag(None, "For dates such as 01/02/2025.")
    sum: bool = flag(None, "Add up an archive's files, a query's series, or rows with the same time.", False)
    values: Literal["rate", "per-minute", "count", "counter", "none"] | None = flag(
        None, "Requests a second, a minute, in the interval or so far; none: a row a request."
    )
    value_column: list[str] | None = flag("COLUMN", "The trace's load. Repeat it to add columns up.")
    gaps: Literal["refuse", "hold", "zero"] = flag(None, "What to do where the trace has no data.", "refuse")
    zero_is_gap: bool = flag(None, "Take a load of 0 as no data.", False)
    prompt_column: str | None = flag("COLUMN", "The trace's prompt tokens.")
    output_column: str | None = flag("COLUMN", "The trace's output tokens.")
    decimal: Literal["point", "comma"] | None = flag(None, "The decimal mark, for numbers such as 1,234.")


# `--help` lists the groups from the last base class to the first.
@dataclass(frozen=True)
class SharedFlags(TraceFlags, ClusterFlags, EngineFlags, TritonFlags, ReplicaFlags):
    profile: list[Path] | None = flag(
        "FILE", "A replica's speed: what `warmline profile` saved, or its input files. Repeatable."
    )
    trace: Path | None = flag("FILE", "The load as recorded traffic: rates, a row a request, or an access log.")
    cold_start_s: float | None = duration("From a pod's creation to Ready, as in 5m. Autoscaling needs it.", "1s", "6h")
    price: float | None = number("PRICE", "The price of one GPU-hour, in any currency.", 0, 1e12)
    report: Path | None = flag("OUT.html", "Write a page with charts.")
    json: bool = flag(None, "Print JSON.", False)

    def __post_init__(self) -> None:
        if self.alpha_s is not None and self.beta_s is not None and self.alpha_s + self.beta_s < 1e-6:
            raise InputError("--alpha and --beta must add up to at least 1us: a batch of b takes alpha x b + beta")
        if self.scale and self.peak_rate:
            raise InputError("give --scale or --peak-rate, not both")
        if self.cold_start_spread == 1:
            raise InputError("--cold-start-spread: must be less than 100%")
        if self.max_num_seqs > self.max_num_batched_tokens:
            raise InputError("--max-num-seqs: must be at most --max-num-batched-tokens, as each request takes a token")
        if self.values == "none" and self.value_column:
            raise InputError("--values none takes each row as one request; leave out --value-column")

    @property
    def profile_name(self) -> str:
        return ", ".join(map(str, self.profile or ()))

    @property
    def inputs(self) -> dict[str, Path]:
        files = {"the trace": self.trace, "the model's config": self.model_config}
        files |= {f"the profile {path}": path for path in self.profile or ()}
        return {role: path for role, path in files.items() if path}


def _read_start_s(text: str) -> float:
    try:
        start = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a date and time; write it as in 2025-01-30T08:00+01:00") from None
    if not 2000 <= start.year < 2100:
        raise ValueError("must be in the years 2000 to 2099")
    return start.replace(tzinfo=start.tzinfo or UTC).timestamp()


@dataclass(frozen=True)
class RunFlags(Flags):
    """The run."""

    policy_name: str | None = flag("NAME", "Which policy, if the manifest has several.")
    start_s: float | None = flag("TIME", "When the trace starts, for schedules.", read=_read_start_s, is_text=True)
    initial_replicas: int | None = number("N", "By default, enough for the trace's start.", 1, 10_000)
    balancing: Literal["random", "round-robin", "least-requests"] | None = flag(
        None, "Triton: how requests are spread over the pods. By default at random."
    )
    client_timeout_s: float | None = duration("Triton: a client gives up after this long.", "1ms", "1h")
    timeline: Path | None = flag("OUT.csv", "Write a row for each decision.")


@dataclass(frozen=True)
class ReplayFlags(SharedFlags, RunFlags):
    trace: Path = flag("FILE", "Recorded traffic: rates, a row a request, or an access log.", ...)
    cold_start_s: float = duration("From a pod's creation to Ready, as in 5m.", "1s", "6h", ...)
    compare: bool = flag(None, "Add other autoscalers, each tuned on this trace.", False)
