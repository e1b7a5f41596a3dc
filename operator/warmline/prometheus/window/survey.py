"""A first, coarse look at a window: which server its pods ran, with which models, and when."""

import math
from collections import Counter
from dataclasses import dataclass

from warmline.api.spec import Server
from warmline.errors import InputError
from warmline.prometheus.client import Prometheus, Samples
from warmline.prometheus.promql import joined_to_fit, labelled
from warmline.prometheus.rates import ScopeRates
from warmline.prometheus.scope import Scope
from warmline.prometheus.scrapes import CLUSTER_LABELS, has_several_clusters
from warmline.servers.reading.server import SEVERAL_CLUSTERS, ServerType
from warmline.servers.types import SERVER_TYPES, most_particular

_STEPS = 300
# How far back Prometheus looks for a sample.
_LOOKBACK_S = 300
_METRIC = "warmline_server"


class WindowError(InputError):
    """The series do not allow what was asked. The message is for the user."""


@dataclass(frozen=True, slots=True)
class Survey:
    kind: ServerType
    # The most pods that had each model at once.
    models: dict[str, int]
    first_s: int
    last_s: int


def survey(
    prometheus: Prometheus, scope: Scope, start_s: int, end_s: int, named: Server | None = None
) -> Survey | None:
    """None if the pods have no server's series. Where they fit several types, the one that is `named` is taken."""
    step_s = math.ceil((end_s - start_s) / _STEPS)
    span = (end_s - (end_s - start_s) // step_s * step_s, end_s, step_s)

    def ask(reading: str) -> list[Samples]:
        return [each for query in _queries(scope, reading) for each in prometheus.query_range(query, *span)]

    answer = ask("{}")
    if not answer and step_s > _LOOKBACK_S:
        # Pods that ran for less than a step can fall between two. This reads every sample, so it comes second.
        answer = ask(f"count_over_time({{}}[{step_s}s])")
    fitting = types_with({each.labels.get(_METRIC, "") for each in answer})
    if (kind := most_particular([named.type] if named and named.type in fitting else fitting)) is None:
        return None
    if has_several_clusters([each.labels for each in answer]):
        raise WindowError(SEVERAL_CLUSTERS)
    answer = [each for each in answer if each.labels.get(_METRIC) in kind.heartbeats]
    models: Counter[str] = Counter()
    for labels, _, counts in answer:
        models |= {labels.get(kind.model_label or "", ""): int(counts.max())}
    first_s = max(start_s, int(min(each.times_s[0] for each in answer)) - step_s)
    last_s = min(end_s, int(max(each.times_s[-1] for each in answer)) + step_s)
    return Survey(kind, dict(models), first_s, last_s)


def telling_metrics() -> dict[str, str | None]:
    """Those by which the types of server are told apart, each with its label for the model."""
    return {
        metric: kind.model_label
        for kind in SERVER_TYPES.values()
        for metric in (*kind.heartbeats, *filter(None, [kind.signature]))
    }


def types_with(metrics: set[str]) -> list[str]:
    return [
        name
        for name, kind in SERVER_TYPES.items()
        if metrics.intersection(kind.heartbeats) and (kind.signature is None or kind.signature in metrics)
    ]


def busiest_model(prometheus: Prometheus, scope: Scope, seen: Survey, length_s: int) -> str:
    label = seen.kind.model_label or ""
    answer = prometheus.query(ScopeRates.of(scope, seen.kind, length_s).total(seen.kind.work_metric, label))
    work = {each.labels.get(label): each.value for each in answer if math.isfinite(each.value)}
    return max(sorted(seen.models), key=lambda model: work.get(model, 0.0))


def _queries(scope: Scope, reading: str) -> list[str]:
    """The pods by metric and model. `reading` has a place for a selector."""

    def pods(metric: str, label: str | None) -> str:
        by = ",".join((*filter(None, [label]), *CLUSTER_LABELS))
        counts = f"count by({by})(count by({by},{scope.pod_label})({reading.format(scope.select(metric))}))"
        return labelled(counts, _METRIC, metric)

    return joined_to_fit(pods(*each) for each in telling_metrics().items())
