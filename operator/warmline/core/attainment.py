"""The share of requests within the SLO, over its window. A failure is a miss."""

import math
from dataclasses import dataclass

from warmline.api.spec import Slo
from warmline.core.observation import PodLoad
from warmline.core.pods.fleet import Fleet
from warmline.core.quantiles import miss_share_at

WINDOW_BUCKETS = 24
# A few scrapes without summaries, as when a pod wakes from idle, do not make the whole an estimate.
ESTIMATED_SHARE = 0.05


@dataclass(frozen=True, slots=True)
class Bucket:
    start_s: float
    requests: float = 0.0
    misses: float = 0.0
    # Requests whose misses come from a model, for want of latency summaries.
    estimated: float = 0.0


@dataclass(frozen=True, slots=True)
class AttainmentLog:
    latency_s: float = 0.0
    buckets: tuple[Bucket, ...] = ()
    # Of the latest samples alone.
    miss_share_now: float = 0.0


@dataclass(frozen=True, slots=True)
class Attainment:
    share: float
    is_estimate: bool


def record_attainment(log: AttainmentLog, fleet: Fleet, slo: Slo, modelled_miss: float, now_s: float) -> AttainmentLog:
    """`modelled_miss` is the queueing model's miss share at the present load, for pods that give only means."""
    # Misses counted against another latency say nothing of this one.
    kept = log.buckets if log.latency_s == slo.longest_s else ()
    buckets = [bucket for bucket in kept if now_s - slo.window_s < bucket.start_s <= now_s]
    if not buckets or now_s - buckets[-1].start_s >= slo.window_s / WINDOW_BUCKETS:
        buckets.append(Bucket(now_s))
    last = buckets.pop()
    requests, misses, estimated = last.requests, last.misses, last.estimated
    for load in (sample.load for sample in fleet.samples if sample.is_new):
        requests += load.requests + load.failures
        if load.latency_quantiles:
            misses += load.failures + load.requests * miss_share_at(load.latency_quantiles, slo.longest_s)
        else:
            misses += load.failures + load.requests * _estimate_miss(load, slo.longest_s, modelled_miss)
            estimated += load.requests
    share_now = (misses - last.misses) / (requests - last.requests) if requests > last.requests else log.miss_share_now
    return AttainmentLog(slo.longest_s, (*buckets, Bucket(last.start_s, requests, misses, estimated)), share_now)


def attainment(log: AttainmentLog) -> Attainment | None:
    requests = sum(bucket.requests for bucket in log.buckets)
    if requests <= 0:
        return None
    misses = sum(bucket.misses for bucket in log.buckets)
    estimated = sum(bucket.estimated for bucket in log.buckets)
    return Attainment(1 - misses / requests, estimated > ESTIMATED_SHARE * requests)


def _estimate_miss(load: PodLoad, latency_s: float, modelled_miss: float) -> float:
    slack_s = latency_s - (load.mean_latency_s - load.mean_queue_s)
    if slack_s <= 0:
        return 1.0
    # A backlog is no steady state. Its waits are taken as exponential.
    return math.exp(-slack_s / load.mean_queue_s) if load.is_backlogged else modelled_miss
