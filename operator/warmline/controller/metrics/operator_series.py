"""The operator's own series. They are built at scrape time, so a deleted policy's series go with it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from warmline import __version__
from warmline.controller.metrics.policy_series import policy_series
from warmline.controller.tick.loop import Loop


class Calls(NamedTuple):
    """Counts by result."""

    prometheus_queries: Counter[str]
    history_queries: Counter[str]
    kubernetes_requests: Counter[str]


# Name, without the `warmline_` prefix, and help.
OPERATOR_METRICS = {
    "build_info": "Always 1. Labels: version.",
    "healthy": "1 while /healthz passes.",
    "policies": "The policies that the operator handles.",
    "leader": "1 on the leader, and 0 on a standby.",
    "history_pending_policies": "Policies whose history is still being read.",
    "ticks_total": "Completed ticks.",
    "tick_timestamp_seconds": "When the last tick ended.",
    "tick_duration_seconds": "How long the last tick's slowest time slot took, from its query to its last decision.",
    "prometheus_queries_total": "The ticks' queries to Prometheus, by success or error. Labels: result.",
    "history_queries_total": "Queries to Prometheus for workloads' history. Labels: result.",
    "kubernetes_requests_total": "Requests to the API server, except watches and the Lease. Labels: result.",
}


def _named(name: str) -> tuple[str, str]:
    return f"warmline_{name}", OPERATOR_METRICS[name]


def metrics_page(loop: Loop, registry: CollectorRegistry) -> bytes:
    return policy_series(loop.workers.by_policy).encode() + generate_latest(registry)


class OperatorMetrics(Collector):
    def __init__(self, loop: Loop, calls: Calls) -> None:
        self._loop = loop
        self._calls = calls

    def collect(self) -> Iterator[Metric]:
        loop = self._loop
        workers = loop.workers.by_policy.values()
        build = GaugeMetricFamily(*_named("build_info"), labels=["version"])
        build.add_metric([__version__], 1)
        yield build
        yield GaugeMetricFamily(*_named("healthy"), float(not loop.problems()))
        yield GaugeMetricFamily(*_named("policies"), len(workers))
        yield GaugeMetricFamily(*_named("leader"), loop.leadership.is_leader)
        pending = sum(each.scaler.learning is not None and each.scaler.learning.history.is_pending for each in workers)
        yield GaugeMetricFamily(*_named("history_pending_policies"), pending)
        yield CounterMetricFamily(*_named("ticks_total"), loop.ticks)
        yield GaugeMetricFamily(*_named("tick_timestamp_seconds"), loop.last_tick_at_s)
        yield GaugeMetricFamily(
            "warmline_tick_duration_seconds",
            "How long the slowest group of policies took in the last tick, from query to decision.",
            loop.last_tick_duration_s,
        )
        for name, counts in self._calls._asdict().items():
            calls = CounterMetricFamily(*_named(f"{name}_total"), labels=["result"])
            for result, count in counts.items():
                calls.add_metric([result], count)
            yield calls
