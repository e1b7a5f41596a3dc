"""What a type of inference server must supply. The decision sees only the `PodLoad` that comes out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from warmline.api.reasons import Reason
from warmline.api.spec import Server
from warmline.core.observation import Doubt, PodLoad
from warmline.prometheus.promql import Scope

# Prometheus itself forgets a series after this long.
LONGEST_INTERVAL_S = 300.0
# Two copies of one scrape, as an HA pair makes, can be so close that their difference is all noise.
SHORTEST_INTERVAL_S = 0.5
_LISTED_MODELS = 10

Labels = Mapping[str, str]
# One model's series, by a key of the server module's choosing.
Values = Mapping[tuple[str, str], float]


@dataclass(frozen=True, slots=True)
class Scrape:
    """One pod's series at one scrape."""

    # On the operator's clock.
    at_s: float
    models: Mapping[str, Values]


class ServerType(Protocol):
    """A module with these names."""

    # A series that every pod has. Its timestamp is the time of the pod's scrape.
    HEARTBEAT_METRIC: str
    # All that `query` reads.
    METRICS: frozenset[str]

    def query(self, scope: Scope) -> str:
        """One query for all policies, whose series keep the scope's namespace and pod labels."""

    def file_under(self, metric: str, labels: Labels) -> tuple[str, tuple[str, str]]:
        """The model and the key for one series of that query."""

    def find_fault(self, server: Server, scrapes: list[Scrape]) -> Doubt | None:
        """What these pods' series lack for this policy."""

    def load_between(self, server: Server, before: Scrape, after: Scrape) -> PodLoad | None:
        """None where the counters were reset in between, or the model is absent."""


def of_newest_scrape(scope: Scope, heartbeat_metric: str, model_label: str) -> str:
    """A filter, to follow a selector."""
    model = f"{scope.namespace_label},{scope.pod_label},{model_label}"
    # A pod that takes over a name has a new address. Its predecessor's higher counters may linger, and would win.
    return f"and on({model},instance) topk by({model})(1,timestamp({scope.select(heartbeat_metric)}))"


def find_unknown_model(server: Server, scrapes: list[Scrape]) -> Doubt | None:
    reported = {model for scrape in scrapes for model in scrape.models}
    if not reported:
        return Doubt(Reason.NO_METRICS, "the pods' series hold no numbers; check what Prometheus scrapes from them")
    for field, model in (("server.model", server.model), *(("server.steps", step) for step in server.steps)):
        if model not in reported:
            names = list_names(reported)
            return Doubt(Reason.UNKNOWN_MODEL, f"no pod reports a model {model!r}; check {field}. They report: {names}")
    return None


def list_names(models: Iterable[str]) -> str:
    return ", ".join(sorted(name[:64] for name in models)[:_LISTED_MODELS])
