"""A Triton model at a fixed rate: the count that holds the SLO, or why none does."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Literal, NamedTuple

from warmline.core.models.queueing import Replica, capacity_items_per_s
from warmline.tools.plan.floor import Floor, nexus_floor
from warmline.tools.plan.search import least_count, replicas_for
from warmline.tools.plan.steady import (
    IDLE,
    Count,
    Load,
    Outcome,
    Service,
    fewest_replicas,
    longest_run,
    rate_held,
    simulate,
    simulate_until_clear,
)
from warmline.wording import significant

Cause = Literal["batch", "host", "tail", "queue_delay", "bursts", "refusals", "shared_stage", "cores"]

_LARGE_FLEET = 100


class Unmet(NamedTuple):
    cause: Cause
    # The least SLO that can be held with these settings. None if this load can be held to none.
    least_latency_s: float | None


@dataclass(frozen=True, slots=True)
class HostPlan:
    # Cores at work over the whole fleet, on average.
    busy_cores: float
    # The fewest with which the count holds. Only where the cores were not given.
    cores_per_replica: int | None
    # The count if no request waited for a core. Only where they were given.
    replicas_with_ample_cores: int | None
    # What the shared stages or the supply of cores let through, and the count past which more GPUs add nothing.
    limit_rps: float | None
    most_useful_replicas: int | None


@dataclass(frozen=True, slots=True)
class RatePlan:
    service: Service
    load: Load
    floor: Floor | None
    at_floor: Outcome | None
    # One of these two is None.
    count: Count | None
    unmet: Unmet | None
    # What a replica holds within the SLO, leaving aside queues that the fleet shares. 0 if nothing.
    capacity_rps: float
    # By the formulas that the operator scales with, which know only mean times.
    model_replicas: int | None
    # With a long tail: the count that would do if every batch took its mean time, as it really fares.
    at_average: Outcome | None
    host: HostPlan | None

    @property
    def replicas(self) -> int | None:
        return round(self.count.answer.replicas) if self.count else None


def plan_at_rate(service: Service, load: Load) -> RatePlan:
    floor = nexus_floor(service.server, service.gpu_budget_s, load.requests_per_s)
    is_hopeless = plainly_unmet(service) is not None
    count = None if is_hopeless else fewest_replicas(service, load)
    unmet = None if count else _why_unmet(service, load)
    replicas = round(count.answer.replicas) if count else floor.replicas if floor else 1
    most = service.host.most_replicas
    if count and most is not None and replicas > most:
        least_s = simulate(service, load, most).latency_s if most else math.inf
        count, unmet = None, Unmet("cores", least_s if least_s < math.inf else None)
    capacity_rps = 0.0 if is_hopeless else _capacity_rps(service, load, replicas, count)
    return RatePlan(
        service,
        load,
        floor,
        at_floor=simulate(service, load, floor.replicas, longest_run(service.slo)) if floor else None,
        count=count,
        unmet=unmet,
        capacity_rps=capacity_rps,
        model_replicas=_model_replicas(service, load),
        at_average=_at_average(service, load) if service.server.service_spread else None,
        host=_host_plan(service, load, replicas if count else None, capacity_rps) if service.host.least_s else None,
    )


def attainment_by_count(plan: RatePlan, points: int = 12) -> list[Outcome]:
    """For a chart: counts from below the floor to above the answer, with shorter runs at those not already known."""
    count = plan.count
    known = [plan.at_floor, plan.at_average, *((count.fewer, count.answer) if count else ())]
    outcomes = {round(outcome.replicas): outcome for outcome in known if outcome}
    full = replicas_for(plan.load.requests_per_s, plan.service.max_requests_per_s)
    low, high = max(full, math.floor(0.85 * min(outcomes, default=full))), max(outcomes, default=4 * full) * 1.25 + 2
    for replicas in {round(low + (high - low) * step / (points - 1)) for step in range(points)} - set(outcomes):
        outcomes[replicas] = simulate(plan.service, plan.load, replicas, longest_run(plan.service.slo) // 7)
    return [outcomes[replicas] for replicas in sorted(outcomes)]


def _capacity_rps(service: Service, load: Load, replicas: int, count: Count | None) -> float:
    """The count's longer runs have the last word, and in a large fleet they leave nothing to find."""
    held_rps = load.requests_per_s / replicas if count else 0.0
    if count is None or service.unshared != service:
        return max(held_rps, rate_held(service.unshared, load, replicas))
    if replicas >= _LARGE_FLEET:
        return held_rps
    failed_rps = load.requests_per_s / count.fewer.replicas if count.fewer else math.inf
    return max(held_rps, min(rate_held(service, load, replicas), 0.995 * failed_rps))


def _model_replicas(service: Service, load: Load) -> int | None:
    server, slo = service.server, service.slo
    replica = Replica(
        server.alpha_s * server.busy_stretch,
        server.beta_s * server.busy_stretch,
        server.max_batch,
        server.instances,
        items_per_arrival=load.burst,
        delay_s=server.max_queue_delay_s,
        extra_s=service.host.least_s,
    )
    if load.sources_in_step or replica.full_batch_s <= 0 or replica.least_latency_s >= slo.latency_s:
        return None
    return replicas_for(load.requests_per_s, capacity_items_per_s(replica, slo.latency_s, 1 - slo.share))


def _at_average(service: Service, load: Load) -> Outcome | None:
    even = service.with_server(replace(service.server, service_spread=0.0))
    count = None if plainly_unmet(even) else fewest_replicas(even, load, rough=True)
    return simulate(service, load, count.answer.replicas, longest_run(service.slo)) if count else None


def _host_plan(service: Service, load: Load, replicas: int | None, capacity_rps: float) -> HostPlan:
    host = service.host
    cores = ample = None
    if host.cpu_s and (host.cores_per_replica or host.total_cores):
        count = None if plainly_unmet(service) else fewest_replicas(service.with_ample_cores, load, rough=True)
        ample = round(count.answer.replicas) if count else None
    elif host.cpu_s and replicas:
        cores = _fewest_cores(service, load, replicas)
    limit_rps, useful = host.shared_limit_rps, None
    if capacity_rps and limit_rps < math.inf:
        useful = max(replicas or 1, replicas_for(limit_rps, capacity_rps))
    if host.most_replicas is not None:
        limit_rps = min(limit_rps, host.most_replicas * service.max_requests_per_s)
        useful = min(useful or host.most_replicas, host.most_replicas)
    return HostPlan(
        load.requests_per_s * host.cpu_s,
        cores,
        ample,
        significant(limit_rps, 8) if limit_rps < math.inf else None,
        useful,
    )


def _fewest_cores(service: Service, load: Load, replicas: int) -> int | None:
    """For each of that many replicas, such that they still hold the SLO."""

    def holds(cores: int) -> bool:
        host = replace(service.host, cores_per_replica=cores)
        return simulate_until_clear(replace(service, host=host), load, replicas, longest_run(service.slo) // 7).holds

    fewest = math.floor(load.requests_per_s / replicas * service.host.cpu_s) + 1
    return least_count(holds, fewest, 16 * fewest + 2**15, fewest=fewest, resolution=0.02)


def lone_latency_s(service: Service) -> float:
    """At the SLO's percentile, of a request that has a replica to itself."""
    return service.host.least_s + _lone_delay_s(service) + service.server.batch_s(1) * tail_factor(service)


def _lone_delay_s(service: Service) -> float:
    server = service.server
    return 0.0 if 1 in (server.max_batch, *server.preferred_batches) else server.max_queue_delay_s


def tail_factor(service: Service) -> float:
    """A batch's time at the SLO's percentile, over its mean."""
    sigma = service.server.service_sigma
    return math.exp(sigma * NormalDist().inv_cdf(service.slo.share) - sigma**2 / 2)


def plainly_unmet(service: Service) -> Cause | None:
    """What arithmetic shows, at any load and with any batching."""
    server, slo_s = service.server, service.slo.latency_s * (1 + 1e-9)
    quickest_s = min(map(server.batch_s, range(1, server.max_batch + 1)))
    if quickest_s * tail_factor(service) + service.host.least_s <= slo_s:
        return None
    return "batch" if quickest_s > slo_s else "host" if quickest_s + service.host.least_s > slo_s else "tail"


def _why_unmet(service: Service, load: Load) -> Unmet:
    """For an SLO that no count was found to hold."""
    host, least_s = service.host, lone_latency_s(service)
    if load.requests_per_s >= host.shared_limit_rps:
        return Unmet("shared_stage", None)
    idle = simulate(service, load, math.ceil(load.requests_per_s / service.max_requests_per_s / IDLE))
    if idle.latency_s == math.inf:
        return Unmet("refusals", None)
    is_shared, is_lone_late = host.shared_limit_rps < math.inf, least_s > service.slo.latency_s
    # Requests that come together do not wait out the delay alone.
    lone_cause: Cause = "queue_delay" if _lone_delay_s(service) and is_lone_late else "tail"
    other_cause: Cause = "bursts" if load.burst > 1 else "shared_stage" if is_shared else lone_cause
    cause = plainly_unmet(service) or (lone_cause if lone_cause == "queue_delay" else other_cause)
    if is_shared or load.burst > 1:
        least_s = significant(idle.latency_s, 6)
    # A shared queue so near its limit that it never settles may look quick enough in a run.
    return Unmet(cause, least_s if least_s > service.slo.latency_s else None)
