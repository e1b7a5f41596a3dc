"""What a file cannot always say for itself."""

from dataclasses import dataclass
from typing import Literal

from warmline.tools.table import DateOrder, DecimalMark, TimeUnit

Values = Literal["rate", "per-minute", "count", "counter", "none"]
Gaps = Literal["refuse", "hold", "zero"]


@dataclass(frozen=True, slots=True)
class TraceOptions:
    """Whatever is left unset is taken from the file, which is refused where that would be a guess."""

    # Names, or numbers counted from 1. Several value columns are added up.
    time_column: str | None = None
    value_columns: tuple[str, ...] = ()
    # For a language model.
    prompt_column: str | None = None
    output_column: str | None = None
    # Requests a second, a minute, in the row's interval, or so far; or none, where each row is one request.
    values: Values | None = None
    # Of times that are plain numbers.
    time_unit: TimeUnit | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    gaps: Gaps = "refuse"
    # For a recorder that wrote 0 when it had no data.
    zero_is_gap: bool = False
    # Add up an archive's files, a query's series, and rows that have the same time.
    sum_series: bool = False


VALUES_HINT = (
    "say with --values: rate (requests a second), per-minute, count (requests in the row's interval), "
    "counter (requests so far) or none (each row is one request)"
)
