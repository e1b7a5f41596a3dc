"""The operator's settings."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import Field, StringConstraints, field_validator

from warmline.api.duration import Duration
from warmline.api.process import Listen, LogFormat, LogLevel, host_and_port
from warmline.kube.spares import SpareSettings
from warmline.prometheus.settings import SignalSettings

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"

Namespace = Annotated[str, StringConstraints(pattern=f"^{_LABEL}$")]


class Settings(SignalSettings):
    tick_s: Duration = Field(default="15s", ge=0.5, le=120)  # type: ignore[assignment]
    # Empty for all namespaces.
    namespaces: tuple[Namespace, ...] = ()
    kubeconfig: Path | None = None
    context: str | None = None
    # NAMESPACE/NAME. With none, there must be no other replica.
    lease: str | None = None
    # NAMESPACE/NAME of the activator's Deployment, if it is installed.
    activator: str | None = None
    spares: SpareSettings | None = None
    steer_scale_down: bool = False
    gpu_price: float | None = Field(default=None, ge=0, le=1e9)
    listen: Listen = "0.0.0.0:8080"
    log_format: LogFormat = "text"
    log_level: LogLevel = "info"

    @field_validator("lease", "activator")
    @classmethod
    def _check_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(rf"{_LABEL}/{_LABEL}(\.{_LABEL})*", name):
            raise ValueError("give NAMESPACE/NAME, such as warmline/warmline")
        return name

    @property
    def patience_s(self) -> float:
        """How long a tick may be overdue before the loop or the policy counts as stuck."""
        return 4 * self.tick_s + 3 * self.prometheus_timeout_s

    @property
    def listen_address(self) -> tuple[str | None, int]:
        host, port = host_and_port(self.listen)
        return host or None, port
