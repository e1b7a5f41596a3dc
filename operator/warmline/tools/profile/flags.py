"""The flags of `warmline profile`. `--help` imports this, so it imports nothing heavy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from warmline.errors import InputError, quote
from warmline.tools.flags import Flags, duration, flag, number
from warmline.tools.serving.flags import MAX_RATE_RPS

MAX_BATCH = 65_536
PROMPT_TOKENS, OUTPUT_TOKENS = 512, 128
_MAX_SIZES = 64


def _read_sizes(text: str) -> list[int]:
    sizes = text.replace(",", " ").split()
    if not 1 <= len(sizes) <= _MAX_SIZES or not all(each.isdecimal() and len(each) < 6 and int(each) for each in sizes):
        raise ValueError(f"{quote(text)} is not a list of up to {_MAX_SIZES} sizes, such as 1,4,16")
    return sorted(set(map(int, sizes)))


@dataclass(frozen=True)
class SettingFlags(Flags):
    """The model and its batching, in place of what the source says."""

    model: str | None = flag("NAME", "Which of the source's models, or what to call it.")
    hardware: str | None = flag("NAME", "What it was measured on, for the record.")
    model_config: Path | None = flag("FILE", "A config.pbtxt to take the batching settings from.")
    max_batch: int | None = number("N", "The most items in a batch.", 1, MAX_BATCH)
    instances: int | None = number("N", "How many batches a replica runs at once.", 1, 64)
    max_queue_delay_s: float | None = duration("How long the batcher waits for a batch to fill.", "0s", "1h")


@dataclass(frozen=True)
class LiveFlags(Flags):
    """Measuring a live server."""

    max_duration_s: float = duration("How long to send requests.", "1s", "1h", "2m")
    max_rate: float = number("RATE", "Never send more requests a second than this.", 0.01, MAX_RATE_RPS, MAX_RATE_RPS)
    idle: bool = flag(None, "Triton: send only one batch at a time, and no load.", False)
    batch_sizes: list[int] | None = flag(
        "1,4,16", "Triton: the batches to time before the load. By default 1,2,4...", read=_read_sizes, is_text=True
    )
    repeats: int = number("N", "Triton: how often to time each of those.", 1, 1000, default=20)
    prompt_tokens: int | None = number("N", f"Language model: each prompt's size. By default {PROMPT_TOKENS}.", 1, 1e6)
    output_tokens: int | None = number("N", f"Language model: each answer's size. By default {OUTPUT_TOKENS}.", 2, 1e5)
    # These two are not flags. `say` states a load before it starts, and `progress` shows how far it is.
    say: Callable[[str], None] = field(default=lambda _: None, kw_only=True)
    progress: Callable[[str], None] = field(default=lambda _: None, kw_only=True)


@dataclass(frozen=True)
class FileFlags(Flags):
    """Reading files."""

    where: list[str] | None = flag("COLUMN=VALUE", "Keep only these rows. Repeatable.")
    batch_column: str | None = flag("COLUMN", "A plain table's batch size.")
    latency_column: str | None = flag("COLUMN", "A plain table's latency.")
    latency_unit: Literal["ns", "us", "ms", "s"] | None = flag(None, "Its unit, if the table has none.")
    client_batch_size: int | None = number("N", "perf_analyzer's -b. By default it is worked out.", 1, MAX_BATCH)
    decimal: Literal["point", "comma"] | None = flag(None, "The decimal mark, for numbers such as 1,234.")


@dataclass(frozen=True)
class HistoryFlags(Flags):
    """Reading a workload's history."""

    since: str | None = flag("DURATION", "Read this much of the workload's history from Prometheus, as in 6h.")
    step: list[str] | None = flag("NAME", "An ensemble's step. Repeatable; by default the counters tell.")


@dataclass(frozen=True)
class ProfileFlags(HistoryFlags, FileFlags, LiveFlags, SettingFlags):
    save_profile: Path | None = flag("FILE", "Also store the profile here, as JSON.")
    json: bool = flag(None, "Print the profile as it is stored.", False)
    patch: bool = flag(None, "Print a policy's profile, for kubectl patch ias NAME --type merge.", False)

    def __post_init__(self) -> None:
        if self.json and self.patch:
            raise InputError("give --json or --patch, not both; --save-profile stores the profile beside either")
        if self.idle:
            self.refuse("for the load, which --idle leaves out", "--max-rate")
