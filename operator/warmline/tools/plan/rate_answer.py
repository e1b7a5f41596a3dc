"""`warmline plan` for a Triton model at a fixed rate: from its flags to its answer."""

import math
from dataclasses import asdict, replace

from warmline.api.duration import format_duration
from warmline.errors import InputError
from warmline.tools.plan.flags import PlanFlags
from warmline.tools.plan.host import Host
from warmline.tools.plan.policy import MOST_REPLICAS, policy_of
from warmline.tools.plan.rate import (
    HostPlan,
    RatePlan,
    Unmet,
    attainment_by_count,
    lone_latency_s,
    plan_at_rate,
    tail_factor,
)
from warmline.tools.plan.steady import Count, Load, Service, Slo
from warmline.tools.plan.text import (
    attainment_text,
    figure,
    fleet_holds,
    least_text,
    number_text,
    outcome_cells,
    outcome_header,
    outcome_json,
    slo_text,
    time_text,
    with_fixed_cost,
)
from warmline.tools.replay.replica import Replica
from warmline.tools.report.answer import Answer, Chart, Section, Series
from warmline.wording import format_count, format_rate, significant

# Below this load, a fleet of many is there only so that no request meets another.
_NEARLY_IDLE = 0.05


def rate_plan(flags: PlanFlags, replica: Replica) -> RatePlan:
    assert flags.rate_rps is not None
    assert flags.slo_s is not None
    profile, cpu_s = replica.profile, flags.preprocess_s
    if cpu_s is None:
        cpu_s = (profile.preprocess_s or 0.0) + (profile.postprocess_s or 0.0) if profile else 0.0
    if not cpu_s:
        flags.refuse("for use with a --preprocess time", "--cpu-cores", "--total-cpu-cores")
    if flags.total_cpu_cores and flags.total_cpu_cores < (flags.cpu_cores or 0):
        raise InputError("--total-cpu-cores: must be at least --cpu-cores, or not even one replica has its cores")
    host = Host(cpu_s, flags.cpu_cores, flags.total_cpu_cores, flags.serial_time_s or 0.0)
    service = Service(replica.server, Slo(flags.slo_s, flags.percentile), host, flags.seed)
    return plan_at_rate(service, Load(flags.rate_rps, flags.burst, (flags.sources or 0) * flags.in_step))


def answer(flags: PlanFlags, replica: Replica, plan: RatePlan) -> Answer:
    goal, load = slo_text(plan.service.slo), f"for {number_text(plan.load.requests_per_s)} req/s"
    host = [_host_section(plan, plan.host)] if plan.host else []
    if plan.unmet:
        cause, least_s = plan.unmet
        settings = " with these settings" * (cause in ("queue_delay", "bursts", "refusals"))
        headline = f"No fleet can hold {goal} {load}{settings}: {_cause(plan, plan.unmet)}."
        return Answer(f"{headline} {least_text(least_s)}" if least_s else headline, host, _figures(plan), holds=False)
    assert plan.count
    assert plan.replicas
    section = _simulation_section(plan, plan.count)
    if flags.report:
        section = replace(section, charts=[_chart(plan)])
    useful = plan.host.most_useful_replicas if plan.host else None
    policy = policy_of(flags, replica, plan.replicas, min(2 * plan.replicas, useful or MOST_REPLICAS))
    notes = []
    if plan.count.fewer and plan.count.fewer.utilisation < _NEARLY_IDLE:
        notes.append(
            f"These replicas are nearly idle. A request that is alone takes "
            f"{format_duration(lone_latency_s(plan.service))}, so a slightly longer SLO may save many of them."
        )
    headline = fleet_holds(plan.replicas, "replica", goal, load)
    found = Answer(headline, [section, *host], _figures(plan), notes, policies=[policy])
    subject = "With the present settings it" if flags.advise_batching else "It"
    return with_fixed_cost(found, round(plan.replicas * replica.server.gpus, 6), flags.price, subject)


def _cause(plan: RatePlan, unmet: Unmet) -> str:
    server, host, slo = plan.service.server, plan.service.host, plan.service.slo
    one_s = server.batch_s(1)
    causes = {
        "batch": f"even a batch of 1 takes {time_text(one_s)}",
        "host": f"a batch of 1 takes {time_text(one_s)}, after {time_text(host.least_s)} outside the GPU",
        "tail": f"a batch of 1 takes {time_text(one_s)} on average, but {100 - slo.percentile:g}% of them take over "
        f"{format_duration(one_s * tail_factor(plan.service))}",
        "queue_delay": f"the batcher's delay of {time_text(server.max_queue_delay_s)} leaves too little time to run",
        "bursts": f"a group of {plan.load.burst:,} takes too long even on an idle replica",
        "refusals": "the queue's size or timeout turns too many requests away, even on an idle replica",
        "shared_stage": "requests queue too long for what all replicas share"
        if plan.load.requests_per_s < host.shared_limit_rps
        else f"what all replicas share passes at most {number_text(host.shared_limit_rps)} req/s",
        "cores": f"{host.total_cores} cores allow only {format_count(host.most_replicas or 0, 'replica')}",
    }
    return causes[unmet.cause]


def _simulation_section(plan: RatePlan, count: Count) -> Section:
    service, load, floor, average = plan.service, plan.load, plan.floor, plan.at_average
    rows = {count.answer: "plan"}
    if count.fewer:
        rows[count.fewer] = "one fewer" if count.answer.replicas - count.fewer.replicas == 1 else "fewer"
    text = [
        f"One replica holds the SLO up to about {format_rate(significant(plan.capacity_rps, 3))}. Load is a share of "
        f"the {number_text(service.max_requests_per_s)} req/s that it serves at most."
    ]
    if floor and plan.at_floor and floor.replicas < count.answer.replicas:
        text.append(
            f"A textbook estimate, the Nexus floor, gives {format_count(floor.replicas, 'replica')}, because it "
            f"assumes evenly spaced requests that fill every batch of {floor.batch_size}."
        )
        rows.setdefault(plan.at_floor, "Nexus floor")
    if average and not average.holds:
        text.append(
            f"If every batch took its mean time, {format_count(average.replicas, 'replica')} would do. Batch times "
            f"vary, so only {attainment_text(average)} of requests are within {time_text(service.slo.latency_s)} there."
        )
    if count.sure is None:
        text.append("Too close to call: no count clears the SLO by more than the simulation's error.")
    elif count.least != count.sure:
        text.append(
            f"Too close to call: within the simulation's error the count is from {count.least:,} to {count.sure:,}. "
            f"Take {count.sure:,} to be safe."
        )
    arrivals = f"random arrivals{f' in groups of {load.burst:,}' * (load.burst > 1)}"
    if load.sources_in_step:
        arrivals = f"{format_count(load.sources_in_step, 'source')} in step"
    table = [["", *outcome_header(service.slo)]]
    table += [[rows[each], *outcome_cells(each)] for each in sorted(rows, key=lambda each: -each.replicas)]
    return Section(f"Simulation, with {arrivals}", text, table=table)


def _host_section(plan: RatePlan, found: HostPlan) -> Section:
    host, facts = plan.service.host, []
    if host.cpu_s:
        rate, busy = number_text(plan.load.requests_per_s), number_text(found.busy_cores)
        facts.append(("CPU", f"{rate} req/s x {time_text(host.cpu_s)} = {busy} busy cores"))
    if found.cores_per_replica:
        facts.append(("Cores", f"each replica needs {found.cores_per_replica:,} for the count to hold"))
    elif cores := host.cores_per_replica or host.total_cores:
        said = f"{cores:,} {'a replica' if host.cores_per_replica else 'in all'} / {time_text(host.cpu_s)}"
        said += f" = {number_text(cores / host.cpu_s)} req/s at most"
        if (ample := found.replicas_with_ample_cores) and ample < (plan.replicas or math.inf):
            said += f". With enough cores, {format_count(ample, 'replica')} would do"
        facts.append(("Cores", said))
    if host.serial_s:
        facts.append(("Serial", f"1 / {time_text(host.serial_s)} = {number_text(host.serial_limit_rps)} req/s at most"))
    if found.limit_rps:
        said = f"the fleet cannot pass {number_text(found.limit_rps)} req/s"
        if found.most_useful_replicas:
            said += f", so more GPUs stop helping at {format_count(found.most_useful_replicas, 'replica')}"
        facts.append(("Limit", said))
    return Section("Outside the GPU", facts=facts)


def _figures(plan: RatePlan) -> dict[str, object]:
    floor, count, unmet, host = plan.floor, plan.count, plan.unmet, plan.host
    cores = (host and host.cores_per_replica) or plan.service.host.cores_per_replica
    return {
        "rate_rps": plan.load.requests_per_s,
        "slo_s": figure(plan.service.slo.latency_s),
        "percentile": plan.service.slo.percentile,
        "batch_size": floor and floor.batch_size,
        "per_replica_rps": floor and floor.per_replica_rps,
        "floor_replicas": floor and floor.replicas,
        "replicas": plan.replicas,
        "replicas_range": count and [count.least, count.sure],
        "capacity_rps": figure(plan.capacity_rps or None),
        "queueing_model_replicas": plan.model_replicas,
        "predicted": count and outcome_json(count.answer),
        "at_fewer": count and outcome_json(count.fewer),
        "at_floor": outcome_json(plan.at_floor),
        "at_average": outcome_json(plan.at_average),
        "unmet_cause": unmet and unmet.cause,
        "least_latency_s": unmet and figure(unmet.least_latency_s),
        "host": host and asdict(host) | {"busy_cores": figure(host.busy_cores), "cores_per_replica": cores},
    }


def _chart(plan: RatePlan) -> Chart:
    slo, outcomes = plan.service.slo, [each for each in attainment_by_count(plan) if each.latency_s < math.inf]
    counts = [outcome.replicas for outcome in outcomes]
    return Chart(
        "Latency by the count of replicas",
        "Replicas",
        "Latency",
        [
            Series(f"p{slo.percentile:g}", counts, [outcome.latency_s for outcome in outcomes]),
            Series("Mean", counts, [outcome.mean_latency_s for outcome in outcomes]),
        ],
        levels=[(f"SLO, {time_text(slo.latency_s)}", slo.latency_s)],
        marks=[(f"Plan, {plan.replicas:,}", plan.replicas or 0)],
        y_is_time=True,
        log_y=any(outcome.latency_s > 5 * slo.latency_s for outcome in outcomes),
    )
