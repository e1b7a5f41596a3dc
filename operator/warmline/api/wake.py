"""The parts of a policy that name its wake source and its gateway."""

from typing import Annotated

from pydantic import Field, StrictBool, StrictInt

from warmline.api.duration import Duration
from warmline.api.rules import Between, PolicyModel, Rule

DEFAULT_MAX_HELD, DEFAULT_MAX_WAIT_S = 1000, 900.0

SourceName = Annotated[str, Field(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")]


class Wake(PolicyModel):
    service: SourceName
    """The Service, in the policy's own namespace, that callers reach the target through."""
    source: SourceName | None = None
    """A gateway's preset, or one of the wake sources in the operator's settings. Without one, Warmline's activator
    holds the Service's connections until a pod is Ready."""
    max_held: StrictInt | None = Field(default=None, ge=1, le=100_000)
    """The most connections that each of the activator's pods holds; 1,000 by default. More are refused at once."""
    max_wait_s: Annotated[Duration, Between("1s", "1h")] | None = None
    """The longest that the activator holds a connection; 15m by default."""
    bypass_network_policy: StrictBool | None = None
    """Use the activator although a NetworkPolicy guards the pods. Whoever can reach the activator then reaches them."""

    rules = (
        Rule(
            "maxHeld, maxWait and bypassNetworkPolicy are for the activator: leave source out",
            cel="!has(self.source) || !has(self.maxHeld) && !has(self.maxWait) && !has(self.bypassNetworkPolicy)",
            holds=lambda wake: (
                wake.source is None or wake.max_held is wake.max_wait_s is wake.bypass_network_policy is None
            ),
        ),
    )


class GatewayRef(PolicyModel):
    preset: SourceName
    """Such as `traefik`, `ingress-nginx`, `istio`, `envoy` or `llm-d`, or one that the operator's settings add."""
    service: SourceName
    """The Service, in the policy's own namespace, that the gateway sends the requests to."""
