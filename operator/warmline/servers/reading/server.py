"""What a type of inference server must supply. The decision sees only the `PodLoad` that comes out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self

from warmline.api.reasons import Reason
from warmline.core.observation import PodLoad, SignalProblem

if TYPE_CHECKING:
    from warmline.api.spec import Server

_LISTED_MODELS = 10
SEVERAL_CLUSTERS = (
    "Prometheus has pods with these names in several clusters; select this cluster by its label, with the chart's "
    "prometheus.matchers or --prometheus-matcher"
)

Labels = Mapping[str, str]
# One model's series, by their metric and a part, such as a bucket's bound.
Values = Mapping[tuple[str, str], float]
# What a server's metrics describe: batches, tokens, or only request latency.
Tells = Literal["batches", "tokens", "latency"]


@dataclass(frozen=True, slots=True)
class Scrape:
    """One pod's series at one scrape."""

    # On the operator's clock.
    at_s: float
    models: Mapping[str, Values]
    # The scraper's clock, less the operator's.
    offset_s: float = 0.0
    # The store has a pod of this name in several clusters, so these series may be another's.
    is_ambiguous: bool = False


class Rates(Protocol):
    """Writes PromQL for the series of one workload's pods."""

    @property
    def pod_label(self) -> str: ...

    @property
    def range_s(self) -> int: ...

    def where(self, label: str, operator: str, text: str) -> Self: ...

    def among(self, label: str, *texts: str) -> Self: ...

    def select(self, metric: str) -> str: ...

    def total(self, metric: str, *by: str, function: str = "rate") -> str:
        """The sum of the rates by these labels, in which copies count once. With no function, of the values."""


class Timed(NamedTuple):
    """A histogram in PromQL: the series to read, its name, and its unit."""

    rates: Rates
    metric: str
    unit_s: float = 1.0

    @property
    def mean_s(self) -> str:
        return f"{self.rates.total(f'{self.metric}_sum')} / {self.rates.total(f'{self.metric}_count')} * {self.unit_s}"


class RecordQueries(NamedTuple):
    """PromQL for a whole fleet, from which a backtest is made. Counts are a second, and an empty query is unknown."""

    served: str
    failed: str
    # The part of `failed` that is no demand.
    errors: str
    # A series for each pod that serves, and one for each whose counters began again.
    serving: str
    resets: str
    latency_s: str
    # The growth of the queues.
    queued: str = ""
    queue_s: str = ""
    # Each pod's summary, by the label `quantile`. `serving` is then the rate of each pod's requests.
    quantile_s: str = ""
    # By the name of an objective.
    histograms: Mapping[str, Timed] = MappingProxyType({})
    # The rest are a language model's. `tokens` is those of prompts that were computed, and of output.
    tokens: str = ""
    output_tokens: str = ""
    first_token_s: str = ""
    # The most that ran on one pod, and on a pod where others waited.
    running: str = ""
    running_with_queue: str = ""
    # Histograms of the prompts' and the answers' lengths.
    lengths: tuple[Timed, ...] = ()


class Shutdown(NamedTuple):
    """How long the server lets running requests finish after SIGTERM, and the flag that sets it."""

    flag: str
    timeout_s: int


class ModelChoiceError(Exception):
    """The series do not show which model is meant. The message is for the user of a command."""


class ServerType(ABC):
    """A file in `servers/` sets `SERVER` to one of these."""

    name: str
    tells: Tells
    # If a pod matches several types, the highest depth wins. An engine has a higher depth than the server around it.
    depth = 1

    # Every pod has one of these. Its timestamp is the time of the pod's scrape.
    heartbeats: tuple[str, ...]
    # A series that tells this type from others with the same heartbeat.
    signature: str | None = None
    # All that are read on each tick.
    metrics: frozenset[str]
    # None if the series name no model.
    model_label: str | None = None
    # Those that tell a pod's series of one metric apart. Series that differ only in others are copies.
    series_labels: tuple[str, ...] = ("le",)
    # Unless there may be any others, such as a route or a method. Those are then added up.
    has_other_labels = False
    # Counters of the requests that have ended, and of those that failed.
    finished: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()
    # The counter that grows most for the model that takes the most time.
    work_metric = ""
    # A series that a model has whenever `demand_query` has a value, if that is not a heartbeat.
    demand_metric = ""
    has_steps = False
    # Whether the series tell a pod that only prefills, or only decodes, apart.
    has_roles = False

    # A pattern for its container's name, image or command, in lower case.
    container_words = ""
    # The flags that name its model, the likeliest first.
    model_flags: tuple[str, ...] = ()
    # For its own container: a pattern for its command line, and how long it drains by default.
    shutdown: tuple[str, Shutdown] | None = None
    # A caveat for the condition DrainsCleanly: work that can be lost even when a pod finishes its requests.
    drain_limit = ""
    # How to have it serve its series, if it does not by default at /metrics.
    setup = ""
    # How to make its attainment exact.
    tail_advice = "set the SLO's target to one of the bucket bounds of the server's histogram"

    @abstractmethod
    def load_between(self, server: Server, before: Scrape, after: Scrape) -> PodLoad | None:
        """None where the counters were reset in between, or the model is absent."""

    @abstractmethod
    def find_fault(self, server: Server, scrapes: list[Scrape]) -> SignalProblem | None:
        """What these pods' series lack for this policy."""

    @abstractmethod
    def demand_query(self, server: Server, rates: Rates, items_per_request: float) -> str:
        """One series: the items a second that all of the pods were asked for."""

    @abstractmethod
    def record_queries(self, server: Server, rates: Rates, scrape: Scrape) -> RecordQueries:
        """`scrape` is one pod's, and shows which series this release has."""

    def file_under(self, metric: str, labels: Labels) -> tuple[str, tuple[str, str]] | None:
        """The model and the key for one series. None leaves it out."""
        part = next((labels[label] for label in self.series_labels if labels.get(label)), "")
        return labels.get(self.model_label or "", ""), (metric, part)

    def spellings(self, metric: str) -> tuple[str, ...]:
        """The names that Prometheus may have it under."""
        return (metric,)

    def waiting(self, values: Values) -> float:
        """About how many of a model's requests wait, from one scrape."""
        return 0.0

    def of_model(self, server: Server, rates: Rates) -> Rates:
        return rates.among(self.model_label, server.model) if self.model_label else rates

    def models_read(self, server: Server) -> tuple[str, ...]:
        """Those whose series make up its own load. Empty is all."""
        return (server.model,) if self.model_label else ()

    def notes(self, server: Server, scrapes: list[Scrape]) -> list[str]:
        """What Warmline cannot do because optional metrics are missing."""
        return []

    def called_models(self, scrapes: Mapping[str, Sequence[Scrape]]) -> list[str]:
        """Those that clients may have called, given each pod's scrapes. Empty if the series do not tell."""
        spans = [(own[0].models, own[-1].models) for own in scrapes.values()]
        return sorted(
            {
                model
                for first, last in spans
                for model, values in last.items()
                if self.count_finished(values) != self.count_finished(first.get(model, {}))
            }
        )

    def find_steps(self, model: str, scrapes: Mapping[str, Sequence[Scrape]], unread: Iterable[str]) -> Sequence[str]:
        """The models that this one calls. `unread` are those that the pods have besides. Raises ModelChoiceError."""
        return ()

    def count_finished(self, values: Values) -> float:
        # The maximum, not the sum, which would fall when an old version of the model is unloaded.
        return max((value for (metric, _), value in values.items() if metric in self.finished), default=0.0)

    def stages_between(self, model: str, before: Scrape, after: Scrape) -> tuple[float, float] | None:
        """The parts of a request's mean compute time that went to its input and to its output, if they are known."""
        return None

    def default_command(self, container: Mapping[str, Any]) -> Sequence[str]:
        """What the container's image runs, if its spec does not say."""
        return ()


def find_unknown_model(server: Server, scrapes: list[Scrape]) -> SignalProblem | None:
    if any(scrape.is_ambiguous for scrape in scrapes):
        return SignalProblem(Reason.NO_METRICS, SEVERAL_CLUSTERS)
    reported = {model for scrape in scrapes for model in scrape.models}
    if not reported:
        return SignalProblem(
            Reason.NO_METRICS, "the pods' metrics have no usable values; check what Prometheus scrapes from them"
        )
    named = (("server.model", server.model), *(("server.steps", step) for step in server.steps))
    for field, model in named if server.kind.model_label else ():
        if model not in reported:
            names = list_names(reported)
            return SignalProblem(
                Reason.UNKNOWN_MODEL, f"no pod reports a model {model!r}; check {field}. They report: {names}"
            )
    return None


def missing_metrics_problem(metrics: Sequence[str], fix: str) -> SignalProblem:
    return SignalProblem(
        Reason.NO_METRICS, f"{', '.join(metrics)} {'is' if len(metrics) == 1 else 'are'} missing; {fix}"
    )


def list_names(models: Iterable[str]) -> str:
    return ", ".join(sorted(name[:64] for name in models)[:_LISTED_MODELS])
