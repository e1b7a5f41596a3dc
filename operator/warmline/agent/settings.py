"""The agent's settings."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    host: str
    port: int
    kubelet_socket: Path
    interval_s: float
    activity_window_s: float

    @property
    def kubelet_interval_s(self) -> float:
        """Pods change far less often than readings."""
        return min(5 * self.interval_s, 10)

    @property
    def stale_after_s(self) -> float:
        """A call into a sick GPU can block for good. Its last reading must not pass for a present one."""
        return self.interval_s + min(10 * self.interval_s, 10)
