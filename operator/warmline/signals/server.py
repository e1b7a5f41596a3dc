"""What a type of inference server must supply. The decision sees only the `PodLoad` that comes out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from warmline.api.spec import Server
from warmline.core.observation import Doubt, PodLoad
from warmline.signals.prometheus import Series
from warmline.signals.promql import Scope


@dataclass(frozen=True, slots=True)
class Scrape:
    """One pod's series at one scrape."""

    # On the operator's clock.
    at_s: float
    # By model, then by a key of the server module's choosing.
    models: Mapping[str, Mapping[tuple[str, str], float]]


class ServerType(Protocol):
    """A module with these names."""

    # A series that every pod has. Its timestamp is the time of the pod's scrape.
    HEARTBEAT_METRIC: str

    def query(self, scope: Scope) -> str:
        """One query for all policies, whose series keep the scope's namespace and pod labels."""

    def file_under(self, series: Series) -> tuple[str, tuple[str, str]]:
        """The model and the key for one series of that query."""

    def find_fault(self, server: Server, scrapes: list[Scrape]) -> Doubt | None:
        """What these pods' series lack for this policy."""

    def load_between(self, server: Server, before: Scrape, after: Scrape) -> PodLoad | None:
        """None where the counters were reset in between, or the model is absent."""
