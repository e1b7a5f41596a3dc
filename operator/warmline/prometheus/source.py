"""A Prometheus that a command has reached."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from warmline.prometheus.client import Prometheus
    from warmline.prometheus.settings import SignalSettings


@dataclass(frozen=True)
class Source:
    prometheus: "Prometheus"
    settings: "SignalSettings"
    # Where it is, in words.
    place: str
