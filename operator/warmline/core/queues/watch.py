"""Reads the queues on each tick, and remembers what takes several ticks to see."""

import math
from dataclasses import dataclass, field, replace
from statistics import fmean

from warmline.api.spec import Slo, Spec
from warmline.core.capacity.learner import Learner
from warmline.core.demand import Demand
from warmline.core.pods.fleet import Fleet
from warmline.core.queues.cap import QueueCap, read_queue_cap
from warmline.core.queues.closed_loop import ClosedLoop, find_closed_loop
from warmline.core.queues.pressure import QueuePressure, find_overloaded_pod, find_pressure, longest_wait_s
from warmline.core.timing import Timing

# Where no count can hold the SLO, a queue is judged against this multiple of the least latency.
_RELAXED_LATENCY = 3.0
# A batch server at its capacity has a mean latency of up to about this share of the SLO.
_SLACK_LATENCY_SHARE = 0.7
# The p99 of the time per token is about twice its mean, and grows by a quarter with a step of the load.
_SLACK_TOKEN_TIME_SHARE = 0.4


@dataclass(frozen=True, slots=True)
class Queues:
    cap: QueueCap = field(default_factory=QueueCap)
    closed_loop: ClosedLoop = field(default_factory=ClosedLoop)
    # When the cap was first proven.
    capped_since_s: float | None = None
    pressure: QueuePressure | None = None
    overloaded_pod: str | None = None
    # Requests are served well within the SLO on average, and no pod has a backlog.
    has_latency_slack: bool = False
    # The highest load per replica since `has_latency_slack` became true, in items a second.
    peak_with_slack_items_per_s: float = 0.0

    def reported_cap(self, timing: Timing, now_s: float) -> float | None:
        """A fixed number of clients looks like a cap, until a scale-up has shown the difference."""
        since_s = self.capped_since_s
        is_sure = since_s is not None and now_s - since_s >= timing.lead_s + timing.few_samples_s
        return self.cap.highest if is_sure else None


def read_queues(
    last: Queues,
    policy: Spec,
    fleet: Fleet,
    demand: Demand | None,
    learner: Learner,
    is_even: bool,
    timing: Timing,
    now_s: float,
) -> Queues:
    """`fleet` is without its outliers."""
    capacity, has_tokens = learner.capacity, policy.server.generates_tokens
    wait_s, instances = longest_wait_s(policy.slo, has_tokens), 1
    if capacity is not None and (batches := capacity.batches):
        instances = batches.seen_instances
    if capacity is not None and not capacity.is_attainable:
        wait_s = max(wait_s, _RELAXED_LATENCY * capacity.least_latency_s)
    closed_loop = find_closed_loop(last.closed_loop, fleet)
    cap = last.cap
    if policy.server.kind.tells == "batches":
        cap = read_queue_cap(last.cap, fleet, learner.evidence.template, wait_s, is_even, now_s)
    cap = QueueCap() if closed_loop.explains_cap and last.reported_cap(timing, now_s) is None else cap
    since_s = (now_s if last.capped_since_s is None else last.capped_since_s) if cap.is_proven else None
    queues = Queues(
        cap,
        closed_loop,
        since_s,
        None,
        find_overloaded_pod(fleet, wait_s),
        _has_latency_slack(fleet, wait_s, policy.slo),
    )
    if demand is None or not fleet.samples:
        return queues
    known = capacity.low_items_per_s if capacity else 0.0
    pressure = find_pressure(fleet, demand, wait_s, known, instances, cap.refused_share, timing)
    served = min(demand.items_per_s / fleet.ready, fmean(s.load.items / s.load.duration_s for s in fleet.samples))
    peak = max(last.peak_with_slack_items_per_s, served) if queues.has_latency_slack else 0.0
    return replace(queues, pressure=pressure, peak_with_slack_items_per_s=peak)


def _has_latency_slack(fleet: Fleet, wait_s: float, slo: Slo) -> bool:
    loads = [sample.load for sample in fleet.samples]
    if any(load.is_backlogged for load in loads):
        return False
    gaps_s = [load.tokens.mean_token_gap_s for load in loads if load.tokens and load.tokens.mean_token_gap_s]
    if gaps_s and fmean(gaps_s) > _SLACK_TOKEN_TIME_SHARE * (slo.time_per_output_token_s or math.inf):
        return False
    # By template, so that old pods do not hide new and slower ones.
    sums: dict[str, float] = {}
    for sample, load in zip(fleet.samples, loads, strict=True):
        over_s = (load.mean_queue_s if load.tokens else load.mean_latency_s) - _SLACK_LATENCY_SHARE * wait_s
        sums[sample.pod.template] = sums.get(sample.pod.template, 0.0) + over_s * load.requests
    return all(total <= 0 for total in sums.values())
