"""One policy's gauges and counters."""

from collections.abc import Iterator, Mapping

import numpy as np

from warmline.api.reasons import ConditionType
from warmline.api.spec import Spec
from warmline.api.status import SavingsStatus
from warmline.controller.outcome import Decided, count_gpus
from warmline.controller.report.reporter import Reporter
from warmline.controller.report.savings import advance
from warmline.controller.report.status import budget_left
from warmline.controller.tick.scaler import Scaler
from warmline.core.decision import Decision
from warmline.core.token_report import TokenReport

# Name, without the `warmline_` prefix, and help. The help ends with the metric's own labels, for the reference.
POLICY_GAUGES = {
    "policy_info": "Always 1. The mode is Invalid if the policy cannot be read. Labels: mode.",
    "max_replicas": "The policy's maxReplicas.",
    "current_replicas": "The workload's replica count.",
    "ready_replicas": "The workload's Ready pods.",
    "desired_replicas": "The replica count that Warmline chose. In Shadow mode, the count that it would set.",
    "published_replicas": "Only in Publish mode: the replica count for an HPA or KEDA to follow.",
    "held_connections": "Connections that the activator holds until a pod is Ready.",
    "gpus_per_replica": "The GPUs of one replica, including its worker pods.",
    "current_gpus": "The GPUs for the current replica count.",
    "desired_gpus": "The GPUs for the desired replica count.",
    "held_gpus": "The GPUs of the workload's pods that have a node, including terminating pods.",
    "gpu_fault_replicas": "Replicas with a faulty GPU. Present while GPUsHealthy is True or False.",
    "budget_wanted_replicas": "The replica count that the policy would have without its GPU budget. Labels: budget.",
    "budget_granted_replicas": "The most replicas that the GPU budget allows it now. Labels: budget.",
    "decision_info": "Always 1, with the reason for the latest decision. Labels: reason.",
    "decision_timestamp_seconds": "When the operator last handled the policy.",
    "observed_generation": "The generation of the policy that the operator last handled.",
    "condition": "Always 1, for each of the policy's conditions. Labels: type, status, reason.",
    "demand_items_per_second": "The load that clients send, whether or not it is served.",
    "demand_replicas": "The replicas that the demand needs, plus the time that other models use on the same pods.",
    "headroom_replicas": "Extra replicas, in case the load rises while a new one starts. Labels: source.",
    "queue_replicas": "The replicas that the queue needs. 0 while the queue is short enough for the SLO.",
    "pending_requests": "Requests that are waiting in the pods' queues.",
    "busy_ratio": "The share of time in which the replicas execute requests, by the server's counters.",
    "engine_activity_ratio": "The GPUs' mean engine activity.",
    "capacity_items_per_second": "What one replica serves within the SLO: working, low or high. Labels: estimate.",
    "capacity_info": "Always 1, with where the capacity comes from. Labels: source.",
    "batch_alpha_seconds": "The time that each item adds to a batch.",
    "batch_beta_seconds": "The fixed time of a batch, whatever its size.",
    "max_batch_size": "The batch limit, once it has been reached or declared.",
    "model_instances": "How many batches a replica runs at once.",
    "cold_start_seconds": "The time from a pod's creation until it is first Ready.",
    "cold_start_info": "Always 1, with where the cold start comes from. Labels: source.",
    "cold_start_samples": "How many pod starts the cold start was measured from.",
    "cold_start_stage_seconds": "The cold start by stage: node, image or model_load. Labels: stage.",
    "lead_time_seconds": "The cold start plus the delays of the scrape, the store, the tick and any HPA that follows.",
    "history_seconds": "How much of the last 14 days' demand is known.",
    "slo_target_ratio": "The share of requests that must meet the SLO.",
    "slo_attainment_ratio": "The share of requests that met the SLO in its window.",
    "slo_attainment_low_ratio": (
        "The lowest that the attainment can be. The SLO is surely met if this reaches the target."
    ),
    "slo_attainment_high_ratio": "The highest that the attainment can be.",
    "slo_attainment_estimated": "1 if the attainment is an estimate, and 0 if it is a count of requests.",
    "slo_error_budget_left_ratio": (
        "The share of the window's allowed misses that is left. Negative if the SLO is missed."
    ),
    "savings_gpu_hours": "GPU-hours so far. The fleet is warmline or baseline. Labels: baseline, fleet.",
    "savings_gpus": "The GPUs that each fleet of the savings has now. Labels: baseline, fleet.",
    "gpu_price": "The price of a GPU-hour, if one is set.",
    "objective_target_seconds": "The time limit of each objective in the SLO. Labels: objective.",
    "objective_attainment_ratio": (
        "The share of requests that met it: working, low or high. Labels: objective, estimate."
    ),
    "objective_attainment_estimated": "1 if an objective's attainment is an estimate. Labels: objective.",
    "objective_capacity_items_per_second": "The most load at which one replica meets an objective. Labels: objective.",
    "binding_info": "Always 1, with the limit that a replica reaches first. Labels: limit.",
    "capacity_tokens_per_second": "What one replica could serve of only prefill, or only decode. Labels: phase.",
    "least_time_per_output_token_seconds": "The time between two tokens on an otherwise idle replica.",
    "request_tokens": "The mean prompt or output tokens of a request. Labels: kind.",
    "kv_cache_ratio": "The share of the KV cache in use, as a mean over the pods.",
    "preemptions_per_second": "Running requests that the server pauses because its KV cache is full.",
}
POLICY_COUNTERS = {
    "gpu_seconds_total": "The GPUs that the workload held, added up over time.",
    "slo_requests_total": "Requests that were measured against the SLO.",
    "slo_misses_total": "Requests that were late or failed. It is an estimate when the attainment is one.",
    "scales_total": "Changes of the replica count, up or down. Labels: direction, reason.",
    "activator_connections_total": "Connections that found no pod: passed_on, refused or abandoned. Labels: result.",
    "activator_wait_seconds_total": "The total time that connections waited before the activator passed them on.",
}

Reading = tuple[str, Mapping[str, str], float | None]


def policy_readings(reporter: Reporter, scaler: Scaler) -> Iterator[Reading]:
    status, outcome, learning = reporter.status, reporter.outcome, scaler.learning
    yield from _spec_readings(reporter.policy.spec)
    if learning is not None:
        minutes = learning.state.planner.forecaster.history.items_per_s
        yield "history_seconds", {}, 60 * int(np.count_nonzero(~np.isnan(minutes)))
    yield "gpu_seconds_total", {}, reporter.gpu_seconds
    for (direction, reason), count in list(reporter.scales.items()):
        yield "scales_total", {"direction": direction, "reason": reason}, count
    if outcome is None or status.last_decision is None:
        return
    yield "decision_info", {"reason": status.last_decision.reason}, 1
    yield "decision_timestamp_seconds", {}, reporter.reported_at_s
    yield "observed_generation", {}, status.observed_generation
    for condition in status.conditions:
        yield "condition", {"type": condition.type, "status": condition.status, "reason": condition.reason}, 1
    yield "slo_requests_total", {}, scaler.slo.requests
    yield "slo_misses_total", {}, scaler.slo.misses
    if status.savings and reporter.reported_at_s is not None:
        yield from _savings_readings(advance(status.savings, reporter.reported_at_s))
    if isinstance(outcome, Decided):
        yield "slo_error_budget_left_ratio", {}, budget_left(reporter.policy.spec, outcome.decision)
        yield from _decision_readings(outcome.decision)
        yield from _learned_readings(outcome.decision)
        yield from _gpu_readings(outcome)
        yield "published_replicas", {}, outcome.published
        if held := outcome.held:
            yield "held_connections", {}, held.connections
            yield "activator_wait_seconds_total", {}, held.total_wait_s
            for result in ("passed_on", "refused", "abandoned"):
                yield "activator_connections_total", {"result": result}, getattr(held, result)
        if outcome.decision.tokens is not None:
            yield from _token_readings(outcome.decision.tokens)


def _spec_readings(spec: Spec | str) -> Iterator[Reading]:
    yield "policy_info", {"mode": spec.mode if isinstance(spec, Spec) else "Invalid"}, 1
    if isinstance(spec, Spec):
        yield "max_replicas", {}, spec.max_replicas
        yield "slo_target_ratio", {}, spec.slo.percentile / 100


def _savings_readings(savings: SavingsStatus) -> Iterator[Reading]:
    own, other = ({"baseline": savings.baseline, "fleet": fleet} for fleet in ("warmline", "baseline"))
    yield "savings_gpu_hours", own, savings.gpu_hours
    yield "savings_gpu_hours", other, savings.baseline_gpu_hours
    yield "savings_gpus", own, savings.gpus
    yield "savings_gpus", other, savings.baseline_gpus
    yield "gpu_price", {}, savings.gpu_price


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
        yield "slo_attainment_low_ratio", {}, attainment.least_share
        yield "slo_attainment_high_ratio", {}, attainment.most_share
        yield "slo_attainment_estimated", {}, attainment.is_estimate


def _learned_readings(decision: Decision) -> Iterator[Reading]:
    if capacity := decision.capacity:
        yield "capacity_items_per_second", {"estimate": "low"}, capacity.low_items_per_s
        yield "capacity_items_per_second", {"estimate": "high"}, capacity.high_items_per_s
        yield "capacity_info", {"source": capacity.source}, 1
        if batches := capacity.batches:
            yield "batch_alpha_seconds", {}, batches.alpha_s
            yield "batch_beta_seconds", {}, batches.beta_s
            yield "max_batch_size", {}, batches.max_batch and round(batches.max_batch)
            yield "model_instances", {}, batches.seen_instances
    yield "cold_start_seconds", {}, decision.cold_start.duration_s
    yield "cold_start_info", {"source": decision.cold_start.source}, 1
    yield "cold_start_samples", {}, decision.cold_start.samples
    yield "lead_time_seconds", {}, decision.lead_s
    if start := decision.cold_start.start:
        for stage, seconds in (("node", start.node_s), ("image", start.image_s), ("model_load", start.model_load_s)):
            yield "cold_start_stage_seconds", {"stage": stage}, seconds


def _gpu_readings(decided: Decided) -> Iterator[Reading]:
    if gpus := count_gpus(decided.decision):
        yield "gpus_per_replica", {}, gpus.per_replica
        yield "current_gpus", {}, gpus.current
        yield "desired_gpus", {}, gpus.desired
        yield "held_gpus", {}, decided.held_gpus
    health = decided.findings.get(ConditionType.GPUS_HEALTHY)
    if health is not None and health.status != "Unknown":
        yield "gpu_fault_replicas", {}, len(decided.decision.outliers.gpus.named)
    if grant := decided.decision.grant:
        yield "budget_wanted_replicas", {"budget": grant.budget}, decided.decision.claim.wanted_replicas
        yield "budget_granted_replicas", {"budget": grant.budget}, grant.replicas


def _token_readings(tokens: TokenReport) -> Iterator[Reading]:
    for each in tokens.objectives:
        objective = {"objective": each.name}
        yield "objective_target_seconds", objective, each.target_s
        for estimate, share in (("working", each.share), ("low", each.least_share), ("high", each.most_share)):
            yield "objective_attainment_ratio", objective | {"estimate": estimate}, share
        yield "objective_attainment_estimated", objective, None if each.share is None else each.is_estimate
        yield "objective_capacity_items_per_second", objective, each.replica_items_per_s
    if tokens.binding is not None:
        yield "binding_info", {"limit": tokens.binding}, 1
    if speed := tokens.speed:
        yield "capacity_tokens_per_second", {"phase": "prefill"}, speed.prefill_tokens_per_s
        yield "capacity_tokens_per_second", {"phase": "decode"}, speed.decode_tokens_per_s
        yield "least_time_per_output_token_seconds", {}, speed.least_token_gap_s
    yield "request_tokens", {"kind": "prompt"}, tokens.prompt_tokens_per_request
    yield "request_tokens", {"kind": "output"}, tokens.output_tokens_per_request
    yield "kv_cache_ratio", {}, tokens.kv_cache_share
    yield "preemptions_per_second", {}, tokens.preemptions_per_s
