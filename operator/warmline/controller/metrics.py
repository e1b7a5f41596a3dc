"""The operator's own series. They are built at scrape time, so a deleted policy's series go with it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from warmline import __version__
from warmline.controller.loop import Loop
from warmline.controller.readings import POLICY_GAUGES, policy_readings


class Calls(NamedTuple):
    """Counts by result."""

    prometheus_queries: Counter[str]
    history_queries: Counter[str]
    kubernetes_requests: Counter[str]


_CALLS_HELP = (
    "Queries that the ticks sent to Prometheus.",
    "Queries sent to Prometheus for workloads' history.",
    "Requests sent to the API server, watches and the Lease aside.",
)


def metrics_page(loop: Loop, registry: CollectorRegistry) -> bytes:
    return generate_latest(registry)


class OperatorMetrics(Collector):
    def __init__(self, loop: Loop, calls: Calls) -> None:
        self._loop = loop
        self._calls = calls

    def collect(self) -> Iterator[Metric]:
        gauges = {name: GaugeMetricFamily(f"warmline_{name}", text) for name, text in POLICY_GAUGES.items()}
        scales = CounterMetricFamily(
            "warmline_scales", "Changes made to the replicas.", labels=["namespace", "name", "direction", "reason"]
        )
        gpu_seconds = CounterMetricFamily(
            "warmline_gpu_seconds", "The GPUs held, added up over time.", labels=["namespace", "name"]
        )
        for ref, worker in self._loop.workers.by_policy.items():
            # A standby has no reporter, and so does not double the leader's series.
            if worker.reporter is None:
                continue
            for name, labels, value in policy_readings(worker, worker.reporter):
                if value is not None:
                    gauges[name].add_sample(
                        f"warmline_{name}", {"namespace": ref.namespace, "name": ref.name, **labels}, value
                    )
            for (direction, reason), count in list(worker.reporter.scales.items()):
                scales.add_metric([ref.namespace, ref.name, direction, reason], count)
            if worker.reporter.gpu_seconds is not None:
                gpu_seconds.add_metric([ref.namespace, ref.name], worker.reporter.gpu_seconds)
        yield from gauges.values()
        yield gpu_seconds
        yield scales
        yield from self._own_health()

    def _own_health(self) -> Iterator[Metric]:
        loop = self._loop
        workers = loop.workers.by_policy.values()
        build = GaugeMetricFamily("warmline_build_info", "1, with the version as a label.", labels=["version"])
        build.add_metric([__version__], 1)
        yield build
        yield GaugeMetricFamily("warmline_healthy", "1 while /healthz passes.", float(not loop.problems()))
        yield GaugeMetricFamily("warmline_policies", "Policies being handled.", len(workers))
        yield GaugeMetricFamily("warmline_leader", "1 on the replica that writes.", loop.leadership.is_leader)
        pending = sum(each.scaler.learning is not None and each.scaler.learning.history.is_pending for each in workers)
        yield GaugeMetricFamily("warmline_history_pending", "Policies whose history is still being read.", pending)
        yield CounterMetricFamily("warmline_ticks", "Ticks completed.", loop.ticks)
        yield GaugeMetricFamily("warmline_tick_timestamp_seconds", "When the last tick ended.", loop.last_tick_at_s)
        yield GaugeMetricFamily(
            "warmline_tick_duration_seconds", "How long its slowest lane took.", loop.last_tick_duration_s
        )
        for name, text, counts in zip(Calls._fields, _CALLS_HELP, self._calls, strict=True):
            calls = CounterMetricFamily(f"warmline_{name}", text, labels=["result"])
            for result, count in counts.items():
                calls.add_metric([result], count)
            yield calls
