"""What a user can say about a profile's files that the files do not."""

from dataclasses import dataclass
from typing import Literal

from warmline.tools.table import DecimalMark

LatencyUnit = Literal["ns", "us", "ms", "s"]


@dataclass(frozen=True, slots=True)
class ReadOptions:
    decimal: DecimalMark | None = None
    # Whether `decimal` is for these files alone, and not for a trace too.
    owns_decimal: bool = False
    # The kind of profile that the caller needs, if only one will do.
    kind: Literal["batch", "tokens"] | None = None
    # Keeps the rows whose column has this value, for each pair.
    where: tuple[tuple[str, str], ...] = ()
    # Chooses among the rows too, where a column names their models.
    model: str | None = None
    # For plain tables.
    batch_column: str | None = None
    latency_column: str | None = None
    latency_unit: LatencyUnit | None = None
    # For perf_analyzer's files: its -b, and how many instances served it.
    client_batch_size: int | None = None
    instances: int | None = None
