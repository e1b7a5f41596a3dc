"""The operator's own series. They are built at scrape time, so a deleted policy's series go with it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from warmline import __version__
from warmline.controller.loop import Loop
from warmline.controller.outcome import Decided
from warmline.controller.reporter import Reporter
from warmline.controller.workers import Worker
from warmline.core.decision import Decision

# Name, without the `warmline_` prefix, and help.
POLICY_GAUGES = {
    "current_replicas": "The target's replica count.",
    "ready_replicas": "The target's Ready pods.",
    "desired_replicas": "The count decided on; in Shadow, the count that would be set.",
    "decision_info": "1, with the latest decision's reason as a label.",
    "decision_timestamp_seconds": "When the policy was last handled.",
    "observed_generation": "The generation of the policy that was last handled.",
    "condition": "1 for each condition, with its type, status and reason as labels.",
    "policy_stuck": "1 while the operator cannot complete a tick for the policy.",
    "demand_items_per_second": "Offered load.",
    "demand_replicas": "Demand divided by capacity, plus other models' time.",
    "headroom_replicas": "Replicas kept for what demand may add within one lead time, with its source as a label.",
    "queue_replicas": "The count that the queue calls for; 0 while it does not threaten the SLO.",
    "pending_requests": "Requests waiting in the pods' queues.",
    "busy_ratio": "The share of time that the request counters show the replicas executing.",
    "engine_activity_ratio": "The GPUs' mean engine activity.",
    "capacity_items_per_second": "What one replica holds within the SLO, by estimate: working, low or high.",
    "capacity_info": "1, with the capacity's source as a label.",
    "batch_alpha_seconds": "The time that each item adds to a batch.",
    "batch_beta_seconds": "The time that a batch takes whatever its size.",
    "max_batch_size": "The batch limit, once reached or declared.",
    "model_instances": "How many batches a replica runs at once.",
    "cold_start_seconds": "From a pod's creation to its first Ready.",
    "cold_start_info": "1, with the cold start's source as a label.",
    "cold_start_samples": "How many starts the cold start was taken from.",
    "cold_start_stage_seconds": "The cold start by stage: node, image or model_load.",
    "lead_time_seconds": "The cold start plus the delay of scrape and tick.",
    "history_minutes": "The minutes of the last 14 days whose demand is known.",
    "slo_attainment_ratio": "The share of requests within the SLO, over its window.",
    "slo_attainment_estimated": "1 if the attainment comes from a model, for want of latency summaries.",
}

Reading = tuple[str, Mapping[str, str], float | None]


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


class OperatorMetrics(Collector):
    def __init__(self, loop: Loop, calls: Calls) -> None:
        self._loop = loop
        self._calls = calls

    def collect(self) -> Iterator[Metric]:
        gauges = {name: GaugeMetricFamily(f"warmline_{name}", text) for name, text in POLICY_GAUGES.items()}
        scales = CounterMetricFamily(
            "warmline_scales", "Changes made to the replicas.", labels=["namespace", "name", "direction", "reason"]
        )
        for ref, worker in self._loop.workers.by_policy.items():
            # A standby has no reporter, and so does not double the leader's series.
            if worker.reporter is None:
                continue
            for name, labels, value in _policy_readings(worker, worker.reporter):
                if value is not None:
                    gauges[name].add_sample(
                        f"warmline_{name}", {"namespace": ref.namespace, "name": ref.name, **labels}, value
                    )
            for (direction, reason), count in list(worker.reporter.scales.items()):
                scales.add_metric([ref.namespace, ref.name, direction, reason], count)
        yield from gauges.values()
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


def _policy_readings(worker: Worker, reporter: Reporter) -> Iterator[Reading]:
    status, outcome = reporter.status, reporter.outcome
    if learning := worker.scaler.learning:
        minutes = learning.state.planner.forecaster.history.items_per_s
        yield "history_minutes", {}, int(np.count_nonzero(~np.isnan(minutes)))
    yield "policy_stuck", {}, worker.is_stuck
    if outcome is None or status.last_decision is None:
        return
    yield "decision_info", {"reason": status.last_decision.reason}, 1
    yield "decision_timestamp_seconds", {}, reporter.reported_at_s
    yield "observed_generation", {}, status.observed_generation
    for condition in status.conditions:
        yield "condition", {"type": condition.type, "status": condition.status, "reason": condition.reason}, 1
    if isinstance(outcome, Decided):
        yield from _decision_readings(outcome.decision)
        yield from _learned_readings(outcome.decision)


def _decision_readings(decision: Decision) -> Iterator[Reading]:
    yield "current_replicas", {}, decision.current_replicas
    yield "ready_replicas", {}, decision.ready_replicas
    yield "desired_replicas", {}, decision.desired_replicas
    yield "pending_requests", {}, decision.pending_requests
    yield "busy_ratio", {}, decision.busy_share
    yield "engine_activity_ratio", {}, decision.engine.activity if decision.engine else None
    if need := decision.need:
        yield "demand_items_per_second", {}, need.demand.items_per_s
        yield "demand_replicas", {}, need.demand_replicas
        yield "headroom_replicas", {"source": need.headroom.source}, need.headroom_replicas
        yield "queue_replicas", {}, need.pressure.replicas if need.pressure else 0
        yield "capacity_items_per_second", {"estimate": "working"}, need.replica_items_per_s
    if attainment := decision.attainment:
        yield "slo_attainment_ratio", {}, attainment.share
        yield "slo_attainment_estimated", {}, attainment.is_estimate


def _learned_readings(decision: Decision) -> Iterator[Reading]:
    if capacity := decision.capacity:
        yield "capacity_items_per_second", {"estimate": "low"}, capacity.low_items_per_s
        yield "capacity_items_per_second", {"estimate": "high"}, capacity.high_items_per_s
        yield "capacity_info", {"source": capacity.source}, 1
        yield "batch_alpha_seconds", {}, capacity.reading.likely.alpha_s
        yield "batch_beta_seconds", {}, capacity.reading.likely.beta_s
        yield "max_batch_size", {}, capacity.reading.max_batch
        yield "model_instances", {}, capacity.reading.weakest.instances
    yield "cold_start_seconds", {}, decision.cold_start.duration_s
    yield "cold_start_info", {"source": decision.cold_start.source}, 1
    yield "cold_start_samples", {}, decision.cold_start.samples
    yield "lead_time_seconds", {}, decision.lead_s
    if start := decision.cold_start.start:
        for stage, seconds in (("node", start.node_s), ("image", start.image_s), ("model_load", start.model_load_s)):
            yield "cold_start_stage_seconds", {"stage": stage}, seconds
