"""How a target at zero learns of a request."""

from pydantic import Field

from warmline.api.rules import PolicyModel


class Wake(PolicyModel):
    source: str = Field(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")
    """One of the wake sources in the operator's settings."""
    service: str = Field(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")
    """The Service, in the policy's own namespace, that the source counts requests for."""
