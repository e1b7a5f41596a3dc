"""How a target at zero learns of a request."""

from typing import Annotated

from pydantic import Field

from warmline.api.rules import PolicyModel

SourceName = Annotated[str, Field(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")]


class Wake(PolicyModel):
    source: SourceName
    """One of the wake sources in the operator's settings."""
    service: str = Field(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")
    """The Service, in the policy's own namespace, that the source counts requests for."""
