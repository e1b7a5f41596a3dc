"""`warmline plan` at a fixed rate: from the flags to the plan, its JSON and its charts."""

import math
from dataclasses import replace

from warmline.errors import InputError
from warmline.tools.plan.figures import figure, outcome_json, time_text
from warmline.tools.plan.fixed_rate import RatePlan, attainment_by_count, plan_at_rate
from warmline.tools.plan.flags import PlanFlags
from warmline.tools.plan.host import Host
from warmline.tools.plan.parts import policy_of
from warmline.tools.plan.policy import MOST_REPLICAS
from warmline.tools.plan.rate_host import host_sections
from warmline.tools.plan.rate_text import floor_section, headline, notes, simulation_section
from warmline.tools.plan.steady import Service, Slo
from warmline.tools.plan.steady_load import Load
from warmline.tools.replay.replica import Replica
from warmline.tools.report.answer import Answer, Chart, Section, Series

_CHART_BATCHES = 256


def answer(flags: PlanFlags, replica: Replica) -> Answer:
    plan = plan_at_rate(service_of(flags, replica), load_of(flags))
    sections = [floor_section(plan), simulation_section(plan), *host_sections(plan)]
    if flags.report:
        sections.append(Section("Charts", charts=_charts(plan)))
    found = Answer(headline(plan), sections, _figures(plan), notes(plan))
    if plan.replicas is None:
        return replace(found, holds=False)
    useful = plan.host.most_useful_replicas if plan.host else None
    policy = policy_of(flags, replica, plan.replicas, min(2 * plan.replicas, useful or MOST_REPLICAS))
    return replace(found, gpus=plan.replicas * replica.server.gpus, policies=[policy])


def service_of(flags: PlanFlags, replica: Replica) -> Service:
    assert flags.slo_s is not None
    profile, cpu_s = replica.profile, flags.preprocess_s
    if cpu_s is None:
        cpu_s = (profile.preprocess_s or 0.0) + (profile.postprocess_s or 0.0) if profile else 0.0
    if not cpu_s:
        flags.refuse("for use with a --preprocess time", "--cpu-cores", "--total-cpu-cores")
    if flags.total_cpu_cores and flags.total_cpu_cores < (flags.cpu_cores or 0):
        raise InputError("--total-cpu-cores: must be at least --cpu-cores, or not even one replica has its cores")
    host = Host(cpu_s, flags.cpu_cores, flags.total_cpu_cores, flags.serial_time_s or 0.0)
    return Service(replica.server, Slo(flags.slo_s, flags.percentile), host, flags.seed)


def load_of(flags: PlanFlags) -> Load:
    assert flags.rate_rps is not None
    return Load(flags.rate_rps, flags.burst, (flags.sources or 0) * flags.in_step)


def _figures(plan: RatePlan) -> dict[str, object]:
    floor, count, unmet, host = plan.floor, plan.count, plan.unmet, plan.host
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
        "host": host
        and {
            "busy_cores": figure(host.busy_cores),
            "cores_per_replica": host.cores_per_replica or plan.service.host.cores_per_replica,
            "replicas_with_ample_cores": host.replicas_with_ample_cores,
            "limit_rps": figure(host.limit_rps),
            "most_useful_replicas": host.most_useful_replicas,
        },
    }


def _charts(plan: RatePlan) -> list[Chart]:
    server, slo, floor = plan.service.server, plan.service.slo, plan.floor
    outcomes = [outcome for outcome in attainment_by_count(plan) if outcome.latency_s < math.inf]
    counts, at_percentile = [outcome.replicas for outcome in outcomes], f"p{slo.percentile:g}"
    marked = {"floor": floor and floor.replicas, "plan": plan.replicas}
    by_count = Chart(
        "Simulated latency by the count of replicas",
        "replicas",
        "latency",
        [
            Series(at_percentile, counts, [outcome.latency_s for outcome in outcomes]),
            Series("mean", counts, [outcome.mean_latency_s for outcome in outcomes]),
        ],
        levels=[(f"SLO, {time_text(slo.latency_s)}", slo.latency_s)],
        marks=[(f"{name}, {replicas:,}", replicas) for name, replicas in marked.items() if replicas],
        y_is_time=True,
        log_y=any(outcome.latency_s > 5 * slo.latency_s for outcome in outcomes),
    )
    sizes = sorted({*range(1, server.max_batch, 1 + server.max_batch // _CHART_BATCHES), server.max_batch})
    by_size = Chart(
        "The Nexus rule: the largest batch that runs in half of the SLO",
        "batch size",
        "time of a batch",
        [
            Series(
                "mean",
                sizes,
                [server.batch_s(size) * server.busy_stretch for size in sizes],
                "line" if len(sizes) > 1 else "points",
            )
        ],
        levels=[("half of the GPU's share of the SLO", max(0.0, plan.service.gpu_budget_s / 2))],
        marks=[(f"batch {floor.batch_size}", floor.batch_size)] if floor else [],
        y_is_time=True,
    )
    return [by_count, by_size] if outcomes else [by_size]
