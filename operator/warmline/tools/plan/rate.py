"""A Triton model at a fixed rate: the count that holds the SLO, or why none does."""

import math
from dataclasses import replace

from warmline.api.duration import format_duration
from warmline.core.models import queueing
from warmline.errors import InputError
from warmline.tools.plan.flags import PlanFlags
from warmline.tools.plan.floor import nexus_floor
from warmline.tools.plan.host import Host
from warmline.tools.plan.policy import MOST_REPLICAS, policy_of
from warmline.tools.plan.search import least_count, replicas_for
from warmline.tools.plan.steady import (
    IDLE,
    Count,
    Load,
    Outcome,
    Service,
    Slo,
    fewest_replicas,
    rate_held,
    simulate,
    simulate_until_clear,
)
from warmline.tools.plan.text import (
    fleet_holds,
    least_text,
    outcome_cells,
    rate_text,
    slo_text,
    time_text,
    with_fixed_cost,
)
from warmline.tools.replay.replica import Replica
from warmline.tools.report.answer import Answer, Chart, Section, Series, table_of
from warmline.wording import format_count, format_number, format_rate, significant

_LARGE_FLEET = 100
# Below this load, a fleet of many is there only so that no request meets another.
_NEARLY_IDLE = 0.05


def question(flags: PlanFlags, replica: Replica) -> tuple[Service, Load]:
    assert flags.rate_rps is not None
    assert flags.slo_s is not None
    cpu_s = replica.cpu_s if flags.preprocess_s is None else flags.preprocess_s
    if not cpu_s:
        flags.refuse("for use with a --preprocess time", "--cpu-cores", "--total-cpu-cores")
    if flags.total_cpu_cores and flags.total_cpu_cores < (flags.cpu_cores or 0):
        raise InputError("--total-cpu-cores: must be at least --cpu-cores, or not even one replica has its cores")
    host = Host(cpu_s, flags.cpu_cores, flags.total_cpu_cores, flags.serial_time_s or 0.0)
    service = Service(replica.server, Slo(flags.slo_s, flags.percentile), host, flags.seed)
    return service, Load(flags.rate_rps, flags.burst, (flags.sources or 0) * flags.in_step)


def answer(flags: PlanFlags, replica: Replica, service: Service, load: Load) -> Answer:
    floor = nexus_floor(service.server, service.gpu_budget_s, load.requests_per_s)
    count, most = fewest_replicas(service, load), service.host.most_replicas
    replicas = round(count.answer.replicas) if count else floor.replicas if floor else 1
    cause, least_s = (None, None) if count else _why_unmet(service, load)
    if count and most and replicas > most:
        count, cause, least_s = None, "cores", simulate(service, load, most).latency_s
    capacity_rps = 0.0 if service.plainly_unmet else _capacity_rps(service, load, replicas, count)
    at_floor, at_average = simulate(service, load, floor.replicas) if floor else None, _at_average(service, load)
    figures = {
        "rate_rps": load.requests_per_s,
        "batch_size": floor and floor.batch_size,
        "per_replica_rps": floor and floor.per_replica_rps,
        "floor_replicas": floor and floor.replicas,
        "replicas": count and replicas,
        "replicas_range": count and [count.least, count.sure],
        "capacity_rps": capacity_rps or None,
        "queueing_model_replicas": _model_replicas(service, load),
        "predicted": count and count.answer,
        "at_fewer": count and count.fewer,
        "at_floor": at_floor,
        "at_average": at_average,
        "unmet_cause": cause,
        "least_latency_s": least_s,
    }
    outside, useful = _outside_the_gpu(service, load, replicas if count else None, capacity_rps)
    goal = f"{slo_text(service.slo)} for {rate_text(load.requests_per_s)}"
    if count is None:
        least = f" {least_text(least_s)}" if least_s and least_s < math.inf else ""
        headline = f"No fleet can hold {goal}: {_causes(service, load)[cause]}.{least}"
        return Answer(headline, figures=figures, holds=False).followed_by(outside)

    section = _section(service, load, count, capacity_rps, at_floor, at_average)
    if flags.report:
        section = replace(section, charts=[_chart(service, load, replicas)])
    policy = policy_of(flags, replica, replicas, min(2 * replicas, useful or MOST_REPLICAS))
    found = Answer(fleet_holds(replicas, "replica", goal), [section], figures, policies=[policy]).followed_by(outside)
    subject = "With the present settings it" if flags.advise_batching else "It"
    return with_fixed_cost(found, round(replicas * replica.server.gpus, 6), flags.price, subject)


def _capacity_rps(service: Service, load: Load, replicas: int, count: Count | None) -> float:
    """What a replica holds within the SLO, leaving aside queues that the fleet shares.

    The count's longer runs have the last word, and in a large fleet they leave nothing to find.
    """
    held_rps = load.requests_per_s / replicas if count else 0.0
    if count is None or service.unshared != service:
        return max(held_rps, rate_held(service.unshared, load, replicas))
    if replicas >= _LARGE_FLEET:
        return held_rps
    failed_rps = load.requests_per_s / count.fewer.replicas if count.fewer else math.inf
    return max(held_rps, min(rate_held(service, load, replicas), 0.995 * failed_rps))


def _model_replicas(service: Service, load: Load) -> int | None:
    """By the formulas that the operator scales with, which know only mean times."""
    server, slo = service.server, service.slo
    replica = queueing.Replica(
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
    return replicas_for(load.requests_per_s, queueing.capacity_items_per_s(replica, slo.latency_s, 1 - slo.share))


def _at_average(service: Service, load: Load) -> Outcome | None:
    """With a long tail: the count that would do if every batch took its mean time, as it really fares."""
    even = service.with_server(replace(service.server, service_spread=0.0))
    count = fewest_replicas(even, load, rough=True) if service.server.service_spread else None
    return simulate(service, load, count.answer.replicas) if count else None


def _why_unmet(service: Service, load: Load) -> tuple[str, float | None]:
    """The cause, and the least SLO that can be held with these settings, if any can."""
    server, host = service.server, service.host
    if load.requests_per_s >= host.shared_limit_rps:
        return "shared_stage", None
    idle = simulate(service, load, math.ceil(load.requests_per_s / service.max_requests_per_s / IDLE))
    if idle.latency_s == math.inf:
        return "refusals", None
    # These two are of a request that has a replica to itself.
    delay_s = 0.0 if 1 in (server.max_batch, *server.preferred_batches) else server.max_queue_delay_s
    least_s = host.least_s + delay_s + server.batch_s(1) * service.tail_factor
    is_shared = host.shared_limit_rps < math.inf
    cause = "bursts" if load.burst > 1 else "shared_stage" if is_shared else "tail"
    if delay_s and least_s > service.slo.latency_s:
        cause = "queue_delay"
    if is_shared or load.burst > 1:
        least_s = idle.latency_s
    # A shared queue so near its limit that it never settles may look quick enough in a run.
    return service.plainly_unmet or cause, significant(least_s, 6) if least_s > service.slo.latency_s else None


def _causes(service: Service, load: Load) -> dict[str | None, str]:
    server, host, one_s = service.server, service.host, service.server.batch_s(1)
    return {
        "batch": f"even a batch of 1 takes {time_text(one_s)}",
        "host": f"a batch of 1 takes {time_text(one_s)}, after {time_text(host.least_s)} outside the GPU",
        "tail": f"a batch of 1 takes {time_text(one_s)} on average, but {100 - service.slo.percentile:g}% of them "
        f"take over {format_duration(one_s * service.tail_factor)}",
        "queue_delay": f"the batcher's delay of {time_text(server.max_queue_delay_s)} leaves too little time to run",
        "bursts": f"with these settings, a group of {load.burst:,} takes too long even on an idle replica",
        "refusals": "the queue's size or timeout turns too many requests away, even on an idle replica",
        "shared_stage": "requests queue too long for a stage that all replicas share",
        "cores": f"{host.total_cores} cores allow only {format_count(host.most_replicas or 0, 'replica')}",
    }


def _section(
    service: Service, load: Load, count: Count, capacity_rps: float, at_floor: Outcome | None, average: Outcome | None
) -> Section:
    rows = {count.answer: "plan"}
    text = [
        f"One replica holds the SLO up to about {format_rate(significant(capacity_rps, 3))}. Load is a share of "
        f"the {rate_text(service.max_requests_per_s)} that it serves at most."
    ]
    if count.fewer:
        rows[count.fewer] = "one fewer" if count.answer.replicas - count.fewer.replicas == 1 else "fewer"
        if count.fewer.utilisation < _NEARLY_IDLE:
            text.append("These replicas are nearly idle, so a slightly longer SLO may save many of them.")
    if at_floor and at_floor.replicas < count.answer.replicas:
        rows.setdefault(at_floor, "Nexus floor")
        text.append(
            f"A textbook estimate, the Nexus floor, gives {format_count(at_floor.replicas, 'replica')}, because it "
            "assumes evenly spaced requests that fill every batch."
        )
    if average and not average.holds:
        fleet, share = format_count(average.replicas, "replica"), outcome_cells(average)["In SLO"]
        text.append(
            f"If every batch took its mean time, {fleet} would do. Batch times vary, so only {share} of requests are "
            f"within {time_text(service.slo.latency_s)} there."
        )
    if count.least != count.sure:
        safe = f"Take {count.sure:,} to be safe." if count.sure else "No count is clearly safe."
        text.append(f"Too close to call: within the simulation's error, {count.least:,} may hold. {safe}")
    arrivals = f"random arrivals{f' in groups of {load.burst:,}' * (load.burst > 1)}"
    if load.sources_in_step:
        arrivals = f"{format_count(load.sources_in_step, 'source')} in step"
    table = table_of({"": name} | outcome_cells(outcome) for outcome, name in rows.items())
    return Section(f"Simulation, with {arrivals}", text, table=table)


def _outside_the_gpu(
    service: Service, load: Load, replicas: int | None, capacity_rps: float
) -> tuple[Answer, int | None]:
    """With the count past which more GPUs add nothing, if there is one."""
    host, facts, ample, useful = service.host, [], None, None
    if not host.least_s:
        return Answer("", figures={"host": None}), None
    busy_cores, cores = load.requests_per_s * host.cpu_s, host.cores_per_replica
    if host.cpu_s:
        working = f"{rate_text(load.requests_per_s)} x {time_text(host.cpu_s)}"
        facts.append(("CPU", f"{working} = {format_number(busy_cores, 4)} busy cores"))
    if cores or host.total_cores:
        count = fewest_replicas(service.with_ample_cores, load, rough=True)
        if (ample := round(count.answer.replicas) if count else None) and ample < (replicas or math.inf):
            facts.append(("Cores", f"with more of them, {format_count(ample, 'replica')} would do"))
    elif host.cpu_s and replicas and (cores := _fewest_cores(service, load, replicas)):
        facts.append(("Cores", f"each replica needs {cores:,} for the count to hold"))

    limit_rps = host.shared_limit_rps
    if capacity_rps and limit_rps < math.inf:
        useful = max(replicas or 1, replicas_for(limit_rps, capacity_rps))
    if host.most_replicas:
        limit_rps = min(limit_rps, host.most_replicas * service.max_requests_per_s)
        useful = min(useful or host.most_replicas, host.most_replicas)
    if limit_rps < math.inf:
        no_help = f", so more GPUs stop helping at {format_count(useful, 'replica')}" if useful else ""
        facts.append(("Limit", f"the fleet cannot pass {rate_text(limit_rps)}{no_help}"))
    figures = {
        "busy_cores": busy_cores,
        "cores_per_replica": cores,
        "replicas_with_ample_cores": ample,
        "limit_rps": limit_rps,
        "most_useful_replicas": useful,
    }
    return Answer("", [Section("Outside the GPU", facts=facts)], {"host": figures}), useful


def _fewest_cores(service: Service, load: Load, replicas: int) -> int | None:
    """For each of that many replicas, such that they still hold the SLO."""

    def holds(cores: int) -> bool:
        host = replace(service.host, cores_per_replica=cores)
        return simulate_until_clear(replace(service, host=host), load, replicas, service.short_run).holds

    fewest = math.floor(load.requests_per_s / replicas * service.host.cpu_s) + 1
    return least_count(holds, fewest, 16 * fewest + 2**15, fewest=fewest, resolution=0.02)


def _chart(service: Service, load: Load, replicas: int) -> Chart:
    slo = service.slo
    counts = sorted({replicas + 1, *(math.ceil(replicas * percent / 100) for percent in range(60, 140, 5))})
    runs = [simulate(service, load, count, None if count == replicas else service.short_run) for count in counts]
    return Chart(
        "Latency by the count of replicas",
        "Replicas",
        "Latency",
        [Series(f"p{slo.percentile:g}", counts, [run.latency_s for run in runs])],
        levels=[(f"SLO, {time_text(slo.latency_s)}", slo.latency_s)],
        marks=[(f"Plan, {replicas:,}", replicas)],
        y_is_time=True,
        log_y=True,
    )
