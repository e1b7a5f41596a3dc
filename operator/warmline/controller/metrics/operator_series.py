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


_CALLS_HELP = (
    "Queries that the ticks sent to Prometheus.",
    "Queries sent to Prometheus for workloads' history.",
    "Requests sent to the API server, except watches and leader election.",
)


def metrics_page(loop: Loop, registry: CollectorRegistry) -> bytes:
    return policy_series(loop.workers.by_policy).encode() + generate_latest(registry)


class OperatorMetrics(Collector):
    def __init__(self, loop: Loop, calls: Calls) -> None:
        self._loop = loop
        self._calls = calls

    def collect(self) -> Iterator[Metric]:
        loop = self._loop
        workers = loop.workers.by_policy.values()
        build = GaugeMetricFamily("warmline_build_info", "1, with the version as a label.", labels=["version"])
        build.add_metric([__version__], 1)
        yield build
        yield GaugeMetricFamily("warmline_healthy", "1 while /healthz passes.", float(not loop.problems()))
        yield GaugeMetricFamily("warmline_policies", "Policies that the operator watches.", len(workers))
        yield GaugeMetricFamily(
            "warmline_leader", "1 on the operator pod that is the leader.", loop.leadership.is_leader
        )
        pending = sum(each.scaler.learning is not None and each.scaler.learning.history.is_pending for each in workers)
        yield GaugeMetricFamily(
            "warmline_history_pending_policies", "Policies whose history is still being read.", pending
        )
        yield CounterMetricFamily("warmline_ticks", "Ticks completed.", loop.ticks)
        yield GaugeMetricFamily(
            "warmline_tick_timestamp_seconds", "When the last tick ended, in Unix time.", loop.last_tick_at_s
        )
        yield GaugeMetricFamily(
            "warmline_tick_duration_seconds",
            "How long the slowest group of policies took in the last tick, from query to decision.",
            loop.last_tick_duration_s,
        )
        for name, text, counts in zip(Calls._fields, _CALLS_HELP, self._calls, strict=True):
            calls = CounterMetricFamily(f"warmline_{name}", text, labels=["result"])
            for result, count in counts.items():
                calls.add_metric([result], count)
            yield calls
