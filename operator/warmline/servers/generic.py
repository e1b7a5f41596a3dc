"""Any server with a request counter and a latency histogram: its web framework's, or else those of its gateway."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from warmline.core.observation import PodLoad, SignalProblem
from warmline.servers.reading.gateways import FRAMEWORKS
from warmline.servers.reading.http import (
    has_series,
    http_demand_query,
    http_load,
    http_record_queries,
    key_of,
    labels_of,
    metrics_of,
)
from warmline.servers.reading.server import (
    Labels,
    Rates,
    RecordQueries,
    Scrape,
    ServerType,
    find_unknown_model,
    missing_metrics_problem,
)

if TYPE_CHECKING:
    from warmline.api.spec import Server

_FRAMEWORK_OF = {metric: each for each in FRAMEWORKS.values() for metric in metrics_of(each)}


class Generic(ServerType):
    name = "generic"
    tells = "latency"
    # Most other servers have a web framework's series too.
    depth = 0
    heartbeats = finished = failures = tuple(each.metric for each in FRAMEWORKS.values())
    metrics = frozenset(_FRAMEWORK_OF)
    series_labels = tuple(dict.fromkeys(label for each in FRAMEWORKS.values() for label in labels_of(each)))
    has_other_labels = True
    setup = "serve a web framework's metrics, or set spec.gateway: see docs/servers.md"
    tail_advice = "set the SLO's target to one of the histogram's bucket bounds, or add a bucket at the target"

    def file_under(self, metric: str, labels: Labels) -> tuple[str, tuple[str, str]] | None:
        framework = _FRAMEWORK_OF[metric]
        # A pod that has served only probes counts as idle, not as missing its metrics.
        key = key_of(framework, metric, labels) or ((metric, "probe") if metric == framework.metric else None)
        return None if key is None else ("", key)

    def find_fault(self, server: Server, scrapes: list[Scrape]) -> SignalProblem | None:
        if signal_problem := find_unknown_model(server, scrapes):
            return signal_problem
        for scrape in scrapes:
            values, framework = scrape.models.get("", {}), FRAMEWORKS[_framework_of(scrape)]
            total = f"{framework.latency_metric}_sum"
            if values.get((framework.metric, "served")) and (total, "") not in values:
                return missing_metrics_problem([total], "keep the latency histogram in Prometheus, or set spec.gateway")
        return None

    def load_between(self, server: Server, before: Scrape, after: Scrape) -> PodLoad | None:
        load = http_load(FRAMEWORKS[_framework_of(after)], before, after)
        # The scrape itself may be in flight.
        return load and (replace(load, in_flight=load.in_flight - 1) if load.in_flight else load)

    def demand_query(self, server: Server, rates: Rates, items_per_request: float) -> str:
        return " or ".join(http_demand_query(each, rates) for each in FRAMEWORKS.values())

    def record_queries(self, server: Server, rates: Rates, scrape: Scrape) -> RecordQueries:
        return http_record_queries(FRAMEWORKS[_framework_of(scrape)], rates)


def _framework_of(scrape: Scrape) -> str:
    values = scrape.models.get("", {})
    return next((name for name, each in FRAMEWORKS.items() if has_series(each, values)), next(iter(FRAMEWORKS)))


SERVER = Generic()
