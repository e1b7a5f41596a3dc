"""The agent's settings."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

from warmline.api.duration import parse_duration_s
from warmline.api.process import Listen, LogFormat, LogLevel


def _up_to(most: str) -> BeforeValidator:
    def parse(text: object) -> float:
        # GPM needs more than 100 ms between two samples.
        if not 0.15 <= (seconds := parse_duration_s(text)) <= parse_duration_s(most):
            raise ValueError(f"must be from 150ms to {most}")
        return seconds

    return BeforeValidator(parse)


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, validate_default=True)

    kubelet_socket: Path = Path("/var/lib/kubelet/pod-resources/kubelet.sock")
    interval_s: Annotated[float, _up_to("30s")] = "1s"  # type: ignore[assignment]
    activity_window_s: Annotated[float, _up_to("5m")] = "15s"  # type: ignore[assignment]
    listen: Listen = "0.0.0.0:8080"
    log_format: LogFormat = "text"
    log_level: LogLevel = "info"

    @property
    def kubelet_interval_s(self) -> float:
        """Pods change far less often than readings."""
        return min(5 * self.interval_s, 10)

    @property
    def stale_after_s(self) -> float:
        """A call to a faulty GPU can hang forever, so readings expire after this long."""
        return self.interval_s + min(10 * self.interval_s, 10)
