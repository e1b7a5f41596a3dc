"""The activator's settings."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, IPvAnyAddress

from warmline.api.process import LogFormat


class ClusterSettings(BaseModel):
    """The settings needed to clean up after an activator that has stopped."""

    model_config = ConfigDict(frozen=True)

    # NAMESPACE/NAME, as in the operator's settings.
    activator: str
    # Empty for all.
    namespaces: tuple[str, ...] = ()
    kubeconfig: Path | None = None
    log_format: LogFormat = "text"


class Settings(ClusterSettings):
    pod_name: str
    pod_address: IPvAnyAddress
    port: int = Field(default=8080, ge=0, lt=65_536)
    max_connections: int = Field(default=10_000, ge=1)
