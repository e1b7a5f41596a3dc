"""Reads one workload's demand and cold starts of the last two weeks, in a few queries."""

import re
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from warmline.api.spec import Spec
from warmline.core.headroom.history import PAST_MINUTES
from warmline.core.observation import Pod
from warmline.core.past import Past, past_from
from warmline.prometheus.client import Prometheus, PrometheusError
from warmline.prometheus.gateway import GatewayPast
from warmline.prometheus.history import kube_state
from warmline.prometheus.history.names import generated_names
from warmline.prometheus.promql import any_of
from warmline.prometheus.rates import ScopeRates
from warmline.prometheus.scope import Scope
from warmline.prometheus.scrapes import CLUSTER_LABELS, has_several_clusters
from warmline.servers.reading.http import http_demand_query
from warmline.servers.reading.server import SEVERAL_CLUSTERS

# Two samples, even at a 60 s scrape interval. It is centred on the minute.
_WINDOW_S = 150
_MINUTE_TO_WINDOW_END_S = 30 + _WINDOW_S // 2
# Prometheus gives at most 11,000 points a series.
_LONGEST_CHUNK_MINUTES, _SHORTEST_CHUNK_MINUTES = PAST_MINUTES // 2, 360
_POD_MINUTES_A_CHUNK = 200_000
_SURVEY_STEP_S = 3600
# From this attempt on, a failed query for the owners or the time range is ignored.
_FIRST_LENIENT_TRY = 3

_Answer = TypeVar("_Answer")


class LoadedHistory(NamedTuple):
    past: Past
    has_owners: bool
    # Set if only part of the history could be read.
    error: PrometheusError | None


@dataclass(frozen=True, slots=True)
class DemandReader:
    prometheus: Prometheus
    scope: Scope
    spec: Spec
    pods: Sequence[Pod]
    items_per_request: float
    now_s: float
    # Counted from 1. Each asks for less at a time than the one before.
    attempt: int = 1
    gateway: GatewayPast | None = None

    def read(self) -> Generator[None, None, LoadedHistory]:
        """Yields between queries. What was read before a fault is kept."""
        first_minute = int((self.now_s - _MINUTE_TO_WINDOW_END_S) // 60) + 1 - PAST_MINUTES
        items_per_s = np.full(PAST_MINUTES, np.nan)
        owners, started, error = kube_state.Owners(), [], None
        try:
            owners = self._if_possible(self._read_owners) or owners
            yield
            yield from self._read_demand(owners, items_per_s, first_minute)
            if owners.own:
                started = self._if_possible(lambda: self._read_starts(owners)) or []
        except PrometheusError as raised:
            error = raised
        past = past_from(_without_edges(items_per_s), first_minute, started, self.now_s)
        return LoadedHistory(past, bool(owners.own), error)

    def _if_possible(self, read: Callable[[], _Answer]) -> _Answer | None:
        try:
            return read()
        except PrometheusError:
            if self.attempt < _FIRST_LENIENT_TRY:
                raise
            return None

    def _read_owners(self) -> kube_state.Owners:
        target = self.spec.scale_target_ref
        answer = self.prometheus.query(kube_state.owners_query(self.scope, target, 60 * PAST_MINUTES))
        return kube_state.read_owners(answer, target)

    def _read_starts(self, owners: kube_state.Owners) -> list[Pod]:
        answer = self.prometheus.query(kube_state.starts_query(self.scope, owners, 60 * PAST_MINUTES))
        return kube_state.read_starts(answer, owners, self.pods)

    def _members(self, owners: kube_state.Owners) -> Scope | None:
        pattern, live = generated_names(self.spec.scale_target_ref), {pod.name for pod in self.pods}
        named = [name for name in live | owners.own.keys() if name and not (pattern and re.fullmatch(pattern, name))]
        if not pattern and not named:
            return None
        scope = self.scope.where(self.scope.pod_label, "=~", "|".join(filter(None, (pattern, any_of(named)))))
        foreign = [name for name in owners.foreign - live if pattern and re.fullmatch(pattern, name)]
        return scope.where(scope.pod_label, "!~", any_of(foreign)) if foreign else scope

    def _queries(self, owners: kube_state.Owners) -> tuple[str, str] | None:
        """For the demand, and for series that are there whenever it has a value."""
        server, kind = self.spec.server, self.spec.server.kind
        if self.gateway and kind.tells == "latency":
            rates = self.gateway.rates(_WINDOW_S)
            return http_demand_query(self.gateway.gateway, rates), rates.select(self.gateway.gateway.metric)
        if (scope := self._members(owners)) is None:
            return None
        rates = ScopeRates.of(scope, kind, _WINDOW_S)
        metrics = (kind.demand_metric,) if kind.demand_metric else kind.heartbeats
        own = " or ".join(map(kind.of_model(server, rates).select, metrics))
        return kind.demand_query(server, rates, self.items_per_request), own

    def _read_demand(
        self, owners: kube_state.Owners, items_per_s: NDArray[np.float64], first_minute: int
    ) -> Generator[None, None, None]:
        if (queries := self._queries(owners)) is None:
            return
        (query, own), first_s = queries, 60 * first_minute + _MINUTE_TO_WINDOW_END_S
        presence = f"count by({','.join(CLUSTER_LABELS)})({own})"
        survey = self._if_possible(lambda: self.prometheus.query_range(presence, first_s, self.now_s, _SURVEY_STEP_S))
        yield
        oldest = 0
        if survey is not None:
            if has_several_clusters([each.labels for each in survey]):
                raise PrometheusError(SEVERAL_CLUSTERS)
            # The survey looks once an hour, so it can miss the last one.
            oldest_s = min((at_s for each in survey for at_s in each.times_s[:1]), default=self.now_s)
            oldest = max(0, min(PAST_MINUTES, int(oldest_s - first_s) // 60) - _SURVEY_STEP_S // 60 - 5)

        size = min(_LONGEST_CHUNK_MINUTES, _POD_MINUTES_A_CHUNK // max(1, len(self.pods)))
        size = max(_SHORTEST_CHUNK_MINUTES, size // 4 ** (self.attempt - 1))
        # Newest first, as those count most.
        for end in range(PAST_MINUTES, oldest, -size):
            start = max(oldest, end - size)
            answer = self.prometheus.query_range(query, first_s + 60 * start, first_s + 60 * (end - 1), 60)
            for _, times_s, values in answer:
                places = np.round((times_s - first_s) / 60)
                fits = (places >= start) & (places < end)
                items_per_s[places[fits].astype(int)] = values[fits]
            yield


def _without_edges(items_per_s: NDArray[np.float64]) -> NDArray[np.float64]:
    """Drops the minutes next to a gap, where the rate's window is partly empty and the rate is too low."""
    gaps_nearby = np.convolve(np.isnan(items_per_s), np.ones(5), mode="same")
    return np.where(gaps_nearby > 0, np.nan, items_per_s)
