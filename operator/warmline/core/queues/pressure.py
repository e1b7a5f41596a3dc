"""The fast path: a queue that threatens the SLO raises the count at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from warmline.api.spec import Slo
from warmline.core.demand import Demand
from warmline.core.observation import PodLoad
from warmline.core.pods.fleet import Fleet, Sample, whole_replicas
from warmline.core.timing import Timing
from warmline.wording import format_count

# At the edge of the SLO, the mean wait takes about half of the time that compute leaves.
_THREATENING_SHARE_OF_SLACK = 0.7
_QUEUED_BATCHES, _LARGE_BATCH = 0.75, 6
# Fewer requests than these, served or waiting, are too few to act on.
_FEWEST_REQUESTS, _FEWEST_WAITING = 5, 3
# A pod with a queue is serving all that it can. It holds the SLO at somewhat less.
_HELD_SHARE_OF_THROUGHPUT = 0.85
_LARGEST_BACKLOG_SHARE = 0.25
# A pod that turns away or loses this many requests for each that it serves is overloaded.
_SHED_SHARE = 0.05
# Refusals are inferred, not counted, so they may about double the fleet and no more.
_MOST_REFUSED_SHARE = 0.4
# An instance that is busy for all but this share of two samples in a row is never idle.
_NEVER_IDLE = 0.03
_FULL_CACHE_SHARE, _PREEMPTED_SHARE = 0.95, 0.05
# A language model's request may wait this share of its latency; or, with neither that nor a time to first token in the
# SLO, as long as this many tokens may take.
_WAITING_SHARE_OF_LATENCY, _WAITING_TOKENS = 0.25, 100


@dataclass(frozen=True, slots=True)
class QueuePressure:
    pods: int
    mean_queue_s: float
    pending: float | None
    held_items_per_s: float
    demand_replicas: float
    backlog_replicas: float
    # The share of arrivals that is taken to be refused or held elsewhere. `demand_replicas` allows for it.
    refused_share: float
    # In words, where it is more than the length of the queue.
    cause: str = ""
    # The queue is in front of the pods, so their times leave it out.
    is_hidden: bool = False
    # Requests fail because the pods are overloaded.
    is_shedding: bool = False

    @property
    def replicas(self) -> int:
        """The total count that the queue needs. Pods that are starting already count toward it."""
        return whole_replicas(self.demand_replicas + self.backlog_replicas)


def longest_wait_s(slo: Slo, has_tokens: bool) -> float:
    """How long a request may wait in the queue before the server starts on it."""
    if slo.time_to_first_token_s is not None or not has_tokens:
        return slo.time_to_first_token_s or slo.longest_s
    return _WAITING_TOKENS * slo.longest_s if slo.latency_s is None else _WAITING_SHARE_OF_LATENCY * slo.latency_s


def saturated(samples: Sequence[Sample], wait_s: float) -> list[Sample]:
    """The samples of pods that had a backlog from one scrape to the next, and so ran at their full throughput."""
    usual_per_s = _usual_starts_per_s(samples)
    return [
        sample
        for sample in samples
        if (load := sample.load).items >= 1
        and not load.has_lost_work
        and (load.tokens is not None or load.is_backlogged)
        and _would_wait_s(load, load.waiting - max(0.0, load.pending_growth), usual_per_s) > wait_s
        and load.waiting >= 1
    ]


def find_overloaded_pod(fleet: Fleet, wait_s: float) -> str | None:
    """A pod whose requests wait far past the SLO. Fewer replicas would send it more."""
    overloaded = [each for each in fleet.samples if each.load.tokens is None and each.load.mean_queue_s > 2 * wait_s]
    return next((sample.pod.name for sample in overloaded or saturated(fleet.samples, 2 * wait_s)), None)


def find_pressure(
    fleet: Fleet,
    demand: Demand,
    wait_s: float,
    known_items_per_s: float,
    instances: int,
    refused_share: float,
    timing: Timing,
) -> QueuePressure | None:
    """`known_items_per_s` is the learned capacity, or 0. `instances` is the most that were seen to run at once."""
    usual_per_s, cause = _usual_starts_per_s(fleet.samples), ""
    loads = [each.load for each in fleet.samples if _is_threatening(each.load, wait_s, usual_per_s, refused_share > 0)]
    if is_hidden := not loads and all(_is_kept_busy(sample, instances) for sample in fleet.samples):
        loads, refused_share = [sample.load for sample in fleet.samples], _MOST_REFUSED_SHARE
        cause = "the pods are never idle, so requests may be queued in a gateway or in the clients"
    # A queue on a minority of the pods means a faulty pod or uneven load balancing. More replicas fix neither.
    if 2 * len(loads) <= len(fleet.samples):
        return None
    if 2 * sum(map(_is_out_of_cache, loads)) >= len(loads):
        preemptions = sum(load.tokens.preemptions for load in loads if load.tokens)
        cause = "the KV cache is full"
        if round(preemptions):
            cause += f", and the server preempted {format_count(round(preemptions), 'request')} since the last scrape"
    if is_shedding := 2 * sum(map(_is_shedding, loads)) >= len(loads):
        refused, abandoned = sum(load.refused for load in loads), sum(load.abandoned for load in loads)
        counts = {"requests were refused": refused, "clients gave up": abandoned}
        lost = " and ".join(f"{n:.0f} {what}" for what, n in counts.items() if n >= 0.5)
        cause = f"the pods are overloaded: {lost} since the last scrape"
    held_items_per_s = _HELD_SHARE_OF_THROUGHPUT * fmean(map(_throughput, loads))
    if any(load.has_lost_work for load in loads):
        # Cancelled requests hide these pods' throughput. If no capacity is known, the pods are doubled.
        unseen = known_items_per_s or demand.items_per_s / fleet.ready / 2
        held_items_per_s = max(
            held_items_per_s, min(unseen, _HELD_SHARE_OF_THROUGHPUT * demand.items_per_s / fleet.ready)
        )
    # Pods that complete far less than they are known to may only have paused. That at most doubles them.
    held_items_per_s = max(held_items_per_s, min(known_items_per_s, demand.items_per_s / fleet.ready) / 2, 1e-9)
    refused_share = min(refused_share, _MOST_REFUSED_SHARE)
    demand_replicas = demand.items_per_s / (1 - refused_share) / held_items_per_s
    # New pods take none of the old pods' queues. They only leave the old pods time to work them off.
    backlog_requests = sum(
        load.waiting + max(0.0, load.pending_growth) / load.duration_s * timing.cold_start_s for load in loads
    )
    backlog_replicas = backlog_requests * demand.items_per_request / (held_items_per_s * timing.lead_s)
    # A language model records a request's queue time when it ends, which is a whole answer too late.
    waits_s = [_would_wait_s(load, load.waiting, usual_per_s) if load.tokens else load.mean_queue_s for load in loads]
    return QueuePressure(
        pods=len(loads),
        mean_queue_s=fmean(waits_s),
        pending=None if any(load.pending is None for load in loads) else sum(load.waiting for load in loads),
        held_items_per_s=held_items_per_s,
        demand_replicas=demand_replicas,
        backlog_replicas=min(backlog_replicas, _LARGEST_BACKLOG_SHARE * demand_replicas),
        refused_share=refused_share,
        cause=cause,
        is_hidden=is_hidden,
        is_shedding=is_shedding,
    )


def _is_threatening(load: PodLoad, wait_s: float, usual_per_s: float, is_capped: bool) -> bool:
    if _is_shedding(load) and _is_loaded(load, wait_s):
        return True
    if load.tokens is not None:
        return load.items >= 1 and (_would_wait_s(load, load.waiting, usual_per_s) > wait_s or _is_out_of_cache(load))
    if min(load.items, load.batches, load.requests) < 1:
        return False
    # A wait on a pod with time to spare is the batcher's delay, which more replicas do not shorten.
    if is_capped or load.busy_share < 0.5:
        return is_capped
    slack_s = wait_s - load.mean_compute_s
    if slack_s <= 0:
        # If compute time alone is over the SLO, more replicas help only by making the batches smaller.
        slack_s = load.mean_compute_s if load.requests < 2 * load.batches else 0.0
    waits_long = load.mean_latency_s - load.mean_compute_s > _THREATENING_SHARE_OF_SLACK * slack_s
    # A wait for the running batch alone is no queue. More replicas shorten it only if the batches are large.
    waits_long &= (
        load.mean_queue_s > _QUEUED_BATCHES * load.mean_compute_s or load.requests > _LARGE_BATCH * load.batches
    )
    # Queue time describes requests that are done. The gauge shows what those still waiting will get.
    is_backed_up = load.waiting > 2 * load.requests / load.batches + _FEWEST_REQUESTS
    will_wait_long = is_backed_up and load.waiting * load.duration_s / load.requests > wait_s
    return (waits_long and load.requests >= _FEWEST_REQUESTS) or will_wait_long


def _is_shedding(load: PodLoad) -> bool:
    return load.refused + load.abandoned >= max(_FEWEST_WAITING, _SHED_SHARE * load.requests)


def _is_loaded(load: PodLoad, wait_s: float) -> bool:
    """Clients also leave for reasons of their own, and a server that hangs fails requests at any load."""
    if not load.is_latency_only:
        return load.items >= 1 and (load.refused > 0 or load.waiting >= _FEWEST_WAITING)
    return load.abandoned > load.requests and load.arrivals_per_s * wait_s > 1


def _is_kept_busy(sample: Sample, instances: int) -> bool:
    """Whether the pod is always busy yet has no queue, as behind a gateway that sends one request at a time."""
    return all(
        load is not None
        and load.tokens is None
        and not load.is_latency_only
        and _FEWEST_REQUESTS <= load.requests <= 1.02 * load.batches
        and load.mean_queue_s < 0.05 * load.mean_compute_s
        and abs(load.busy_instances - instances) < _NEVER_IDLE * instances + 1 / load.batches
        for load in (sample.load, sample.previous)
    )


def _throughput(load: PodLoad) -> float:
    """A slow model's sample holds few requests, and may begin or end idle."""
    is_partly_idle = load.tokens is None and load.batches < 20
    return load.items / load.duration_s / (min(1.0, max(0.5, load.busy_share)) if is_partly_idle else 1.0)


def _usual_starts_per_s(samples: Sequence[Sample]) -> float:
    return fmean([sample.load.requests / sample.load.duration_s for sample in samples]) if samples else 0.0


def _would_wait_s(load: PodLoad, waiting: float, usual_per_s: float) -> float:
    """One long prompt can take up a whole sample, so a pod is taken to be no slower than the others."""
    starts_per_s = max(max(1.0, load.requests) / load.duration_s, usual_per_s)
    return waiting / starts_per_s if waiting >= _FEWEST_WAITING else 0.0


def _is_out_of_cache(load: PodLoad) -> bool:
    tokens = load.tokens
    if tokens is None:
        return False
    is_full = (tokens.kv_cache_share or 0.0) >= _FULL_CACHE_SHARE and load.waiting + tokens.preemptions >= 1
    return is_full or tokens.preemptions >= max(2.0, _PREEMPTED_SHARE * load.requests)
