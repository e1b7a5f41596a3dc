"""A plan at a fixed rate: the Nexus floor, the count that holds the SLO in simulation, and what lies between."""

import math
from dataclasses import dataclass, replace

from warmline.core.models.queueing import Replica, capacity_items_per_s
from warmline.tools.plan.fixed_rate_limits import Unmet, plainly_unmet, why_unmet
from warmline.tools.plan.floor import Floor, nexus_floor, replicas_for
from warmline.tools.plan.steady import Outcome, Service, longest_run, simulate
from warmline.tools.plan.steady_load import Load
from warmline.tools.plan.steady_search import Count, fewest_cores, fewest_replicas, rate_held

_LARGE_FLEET = 100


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
    unmet = None if count else why_unmet(service, load)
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


def unshared(service: Service) -> Service:
    """With the time of the stages that the fleet shares, but not their queues."""
    host = service.host
    if host.shared_limit_rps == math.inf:
        return service
    slo = replace(service.slo, latency_s=max(1e-9, service.slo.latency_s - host.serial_s))
    return replace(service, slo=slo, host=replace(host, serial_s=0.0, total_cores=None))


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
    if count is None or unshared(service) != service:
        return max(held_rps, rate_held(unshared(service), load, replicas))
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
        unlimited = replace(service, host=replace(host, cores_per_replica=None, total_cores=None))
        count = None if plainly_unmet(service) else fewest_replicas(unlimited, load, rough=True)
        ample = round(count.answer.replicas) if count else None
    elif host.cpu_s and replicas:
        cores = fewest_cores(service, load, replicas)
    limit_rps, useful = host.shared_limit_rps, None
    if capacity_rps and limit_rps < math.inf:
        useful = max(replicas or 1, replicas_for(limit_rps, capacity_rps))
    if host.most_replicas is not None:
        limit_rps = min(limit_rps, host.most_replicas * service.max_requests_per_s)
        useful = min(useful or host.most_replicas, host.most_replicas)
    return HostPlan(load.requests_per_s * host.cpu_s, cores, ample, limit_rps if limit_rps < math.inf else None, useful)
