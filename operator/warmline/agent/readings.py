"""What is known of a GPU at one moment. None is a reading that could not be had, which is not zero."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

ActivitySource = Literal["gpm", "utilization"]


@dataclass(frozen=True)
class Identity:
    index: int
    uuid: str
    model: str = ""
    # The N of /dev/nvidiaN, which need not be the index.
    minor: int | None = None


@dataclass(frozen=True)
class MigDevice:
    """A compute instance: what a pod is given. Readings are of its GPU instance, which may hold several."""

    index: int
    uuid: str | None
    gpu_instance: int
    compute_instance: int | None


@dataclass(frozen=True)
class Usage:
    """What a whole GPU and a MIG instance each have of their own."""

    activity_ratio: float | None = None
    activity_source: ActivitySource | None = None
    memory_used_bytes: int | None = None
    memory_total_bytes: int | None = None


@dataclass(frozen=True)
class Reading:
    at_s: float
    state: Literal["answering", "lost", "failing"]
    # By GPU instance. None is the whole GPU.
    usage: Mapping[int | None, Usage] = field(default_factory=dict)
    clocks_hertz: Mapping[str, int] = field(default_factory=dict)
    throttled: Mapping[str, bool] = field(default_factory=dict)
    power_watts: float | None = None
    power_limit_watts: float | None = None
