"""A minimum that holds at set times."""

from typing import Annotated

from pydantic import Field, StrictInt

from warmline.api.duration import Duration
from warmline.api.rules import Between, PolicyModel


class Schedule(PolicyModel):
    cron: str = Field(min_length=1, max_length=128)
    """When the pods must be Ready, in cron's five fields."""
    time_zone: str = Field(min_length=1, max_length=64)
    """The zone that `cron` is read in, such as `Europe/Berlin` or `UTC`."""
    duration_s: Annotated[Duration, Between("1s", "168h")]
    """How long the minimum holds."""
    min_replicas: StrictInt = Field(ge=1, le=10_000)
    """Replicas kept at any load during that time."""
