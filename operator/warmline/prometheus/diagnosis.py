"""Queries that tell whether the servers' series are where the operator looks for them, and why not."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from warmline.prometheus.client import Prometheus
from warmline.prometheus.gateway import scopes_of
from warmline.prometheus.promql import any_of, labelled
from warmline.prometheus.scope import Scope, selector
from warmline.prometheus.settings import SignalSettings
from warmline.prometheus.window.survey import telling_metrics, types_with
from warmline.servers.types import SERVER_TYPES

AGENT_ACTIVITY = "warmline_agent_gpu_activity_ratio"
_USUAL_POD_LABELS = ("pod", "exported_pod", "kubernetes_pod_name", "pod_name", "k8s_pod_name", "kubernetes_pod")
_MOST_PODS, _MOST_SERIES = 5, 50


def has_servers(prometheus: Prometheus, settings: SignalSettings, namespace: str, since_s: int = 0) -> bool:
    """Now, or at any time in the last `since_s`."""
    scope = Scope.of(namespace, settings)
    counts = (f"count({scope.select(metric)})" for each in SERVER_TYPES.values() for metric in each.heartbeats)
    in_front = (
        f"count({own.select(gateway.metric)})"
        for gateway in settings.gateways.values()
        for own in scopes_of(gateway, settings.prometheus_matchers, [namespace])
    )
    now = " or ".join((*counts, *in_front))
    past = f"max_over_time(({now})[{since_s}s:{max(60, since_s // 300)}s])"
    return bool(prometheus.query(now) or (since_s and prometheus.query(past)))


@dataclass(frozen=True, slots=True)
class Sighting:
    """How a series of a pod is labelled."""

    pod_label: str
    # None if no label holds the pod's namespace.
    namespace_label: str | None
    labels: Mapping[str, str]


class PodSeries:
    """Asks about a few of these pods, which stand for the rest."""

    def __init__(self, prometheus: Prometheus, settings: SignalSettings, namespace: str, pods: Sequence[str]) -> None:
        self._prometheus, self._settings = prometheus, settings
        self._namespace, self._pods = namespace, pods[:_MOST_PODS]
        self._wide = Scope.of(namespace, settings)
        self._scope = self._wide.where(settings.pod_label, "=~", any_of(self._pods))

    def present(self, *metrics: str) -> set[str]:
        return self._names(self._scope.select, *metrics)

    def present_anywhere(self, *metrics: str) -> set[str]:
        return self._names(self._wide.select_anywhere, *metrics)

    def is_up(self) -> bool | None:
        """None if they are no targets of Prometheus."""
        answer = self._prometheus.query(f"max({self._scope.select('up')})")
        return answer[0].value > 0 if answer else None

    def server_types(self) -> list[str]:
        return types_with(self.present(*telling_metrics()))

    def lacks_pod_label(self, metric: str) -> bool:
        return bool(self._names(self._wide.where(self._settings.pod_label, "=", "").select, metric))

    def sight(self, metric: str) -> Sighting | None:
        """Looks for the pods under any usual label, and without the operator's matchers."""
        candidates = dict.fromkeys((self._settings.pod_label, *_USUAL_POD_LABELS))
        selectors = (selector(metric, {}, (label, "=~", any_of(self._pods))) for label in candidates)
        for labels, _, _ in self._prometheus.query(f"topk({_MOST_SERIES},{' or '.join(selectors)})"):
            pod_label = next((label for label in candidates if labels.get(label) in self._pods), None)
            spaces = [label for label in labels if "namespace" in label or label == self._settings.namespace_label]
            own = next((label for label in spaces if labels[label] == self._namespace), None)
            # Another namespace may have a pod of the same name.
            if pod_label and (own or not spaces):
                return Sighting(pod_label, own, labels)
        return None

    def scrape_interval_s(self, metric: str) -> float | None:
        """Of the pod that is scraped least often. None before a second scrape."""
        by_pod: dict[str, list[float]] = {}
        for labels, times_s, _ in self._prometheus.query_samples(f"{self._scope.select(metric)}[11m]"):
            if len(times_s) > 1:
                usual_s = float(np.median(np.diff(times_s)[-3:]))
                by_pod.setdefault(labels.get(self._settings.pod_label, ""), []).append(usual_s)
        return max(map(min, by_pod.values()), default=None)

    def _names(self, select: Callable[[str], str], *metrics: str) -> set[str]:
        counts = " or ".join(labelled(f"count({select(metric)})", "metric", metric) for metric in metrics)
        return {each.labels.get("metric", "") for each in self._prometheus.query(counts)}
