"""The flags that only `warmline replay` has, checked."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from warmline.cli.flags import SharedFlags, duration
from warmline.sim.server import Balancing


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
