"""A plan at a fixed rate, in words: the working of the floor, what was simulated, and why the two differ."""

from warmline.api.duration import format_duration
from warmline.tools.plan.figures import (
    attainment_text,
    number_text,
    outcome_cells,
    outcome_header,
    rounded_up_text,
    slo_text,
    time_text,
)
from warmline.tools.plan.fixed_rate import RatePlan
from warmline.tools.plan.fixed_rate_limits import Unmet, lone_delay_s, lone_latency_s, tail_factor
from warmline.tools.plan.floor import Floor
from warmline.tools.plan.steady_search import Count
from warmline.tools.report.answer import Section
from warmline.wording import format_count, format_rate, significant

# Below this load, a fleet of many is there only so that no request meets another.
_NEARLY_IDLE = 0.05


def headline(plan: RatePlan) -> str:
    slo, rate = slo_text(plan.service.slo), f"{number_text(plan.load.requests_per_s)} req/s"
    if plan.unmet:
        least_s = plan.unmet.least_latency_s
        least = f" The least that can be met is {rounded_up_text(least_s)}." if least_s else ""
        settings = " with these settings" * (plan.unmet.cause in ("queue_delay", "bursts", "refusals"))
        return f"No fleet can hold {slo} for {rate}{settings}: {_cause(plan, plan.unmet)}.{least}"
    floor = f"The Nexus floor is {plan.floor.replicas:,}." if plan.floor else "The Nexus rule has no answer."
    return f"{format_count(plan.replicas or 0, 'replica')} hold{'s' * (plan.replicas == 1)} {slo} for {rate}. {floor}"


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


def floor_section(plan: RatePlan) -> Section:
    service, floor, server = plan.service, plan.floor, plan.service.server
    title, outside_s = (
        "Floor, by the Nexus rule: a request waits out one batch and runs in the next",
        service.host.least_s,
    )
    if floor is None:
        one_s = server.batch_s(1) * server.busy_stretch
        needed = rounded_up_text(2 * one_s + outside_s)
        took = time_text(one_s) + " with every instance busy" * (server.busy_stretch > 1)
        return Section(title, [f"None. A batch of 1 takes {took}, so the rule needs an SLO of {needed}."])
    size, slo = floor.batch_size, time_text(service.slo.latency_s)
    half = f"({slo} - {time_text(outside_s)} outside the GPU) / 2" if outside_s else f"{slo} / 2"
    took = "its measured time"
    if not server.batch_times_s:
        took = f"{time_text(server.alpha_s)} x {size} + {time_text(server.beta_s)}"
    if server.busy_stretch > 1:
        took = f"({took}) x {server.busy_stretch:g} for concurrent batches"
    limit = "the largest allowed" if size == server.max_batch else f"the largest within {half}"
    instances = f"{server.instances} instances x " * (server.instances > 1)
    per_replica = number_text(floor.per_replica_rps)
    facts = [
        ("Batch", f"{size}, {limit}: {took} = {time_text(floor.batch_s)}"),
        ("A replica", f"{instances}{size} / {time_text(floor.batch_s)} = {per_replica} req/s"),
        ("Replicas", f"{number_text(plan.load.requests_per_s)} / {per_replica}, rounded up = {floor.replicas:,}"),
    ]
    return Section(title, facts=facts)


def simulation_section(plan: RatePlan) -> Section:
    count = plan.count
    named = {"floor": plan.at_floor, "by the average": plan.at_average}
    if count and count.fewer:
        named["one fewer" if count.answer.replicas - count.fewer.replicas == 1 else "fewer"] = count.fewer
    named["plan"] = count.answer if count else None
    outcomes = {outcome.replicas: outcome for outcome in named.values() if outcome}
    rows = [
        [", ".join(name for name, one in named.items() if one and one.replicas == replicas), *outcome_cells(outcome)]
        for replicas, outcome in sorted(outcomes.items())
    ]
    text = [_difference(plan, count), _average(plan), _capacity(plan), _doubt(count)] if count else [_average(plan)]
    table = [["", *outcome_header(plan.service.slo)], *rows] if rows else []
    return Section(f"Simulation, with {_arrivals(plan)}", list(filter(None, text)), table=table)


def _arrivals(plan: RatePlan) -> str:
    load = plan.load
    if load.sources_in_step:
        return f"{format_count(load.sources_in_step, 'source')} in step"
    return f"random arrivals{f' in groups of {load.burst:,}' * (load.burst > 1)}"


def _difference(plan: RatePlan, count: Count) -> str:
    floor, answer, slo = plan.floor, count.answer, plan.service.slo
    if floor is None or plan.at_floor is None:
        return (
            "The rule has every request wait for a whole batch. The SLO holds all the same, on replicas so lightly "
            "loaded that few wait that long."
        )
    if answer.replicas == floor.replicas:
        return ""
    if answer.replicas > floor.replicas:
        late = "the queues grow without end"
        if plan.at_floor.requests:
            late = f"only {attainment_text(plan.at_floor)} of requests are in time"
        if plan.at_floor.attainment >= slo.share:
            late = "the load is too near the limit for any run to show that it holds"
        return f"{_what_the_rule_omits(plan, floor)} On the floor's {floor.replicas:,}, {late}."
    several = ", more so with several instances" * (plan.service.server.instances > 1)
    return (
        f"The rule has every request wait for a whole batch, which keeps batches to {floor.batch_size}. Most wait less"
        f"{several}, and {100 - slo.percentile:g}% may be late, so fewer replicas than the floor will do."
    )


def _what_the_rule_omits(plan: RatePlan, floor: Floor) -> str:
    server, load = plan.service.server, plan.load
    group = load.group(floor.replicas)
    cores_cost = plan.host and (plan.host.replicas_with_ample_cores or plan.replicas or 0) < (plan.replicas or 0)
    omitted = {
        "random ones bunch": not load.sources_in_step,
        f"here about {group:,.0f} reach a replica at once": group >= 1.5,
        "chance sends some replicas more than their share": bool(load.sources_in_step),
        "batch times vary": server.service_spread >= 0.05,
        f"the batcher waits up to {time_text(server.max_queue_delay_s)}": lone_delay_s(plan.service) > 0,
        "requests queue outside the GPU": bool(cores_cost or plan.service.host.serial_s),
        "the queue turns some away": bool(plan.at_floor and plan.at_floor.dropped_share),
    }
    *first, last = [reason for reason, applies in omitted.items() if applies]
    reasons = f"{', '.join(first)} and {last}" if first else last
    return f"The rule assumes evenly spaced requests that fill each batch of {floor.batch_size} exactly, but {reasons}."


def _average(plan: RatePlan) -> str:
    average, slo = plan.at_average, plan.service.slo
    if average is None or average.holds:
        return ""
    return (
        f"If every batch took its mean time, {format_count(average.replicas, 'replica')} would do. With the tail of "
        f"batch times, only {attainment_text(average)} of requests are within {time_text(slo.latency_s)} there, at "
        f"{average.utilisation:.0%} load."
    )


def _capacity(plan: RatePlan) -> str:
    model = f" A queueing model gives {format_count(plan.model_replicas, 'replica')}." if plan.model_replicas else ""
    return (
        f"A replica holds the SLO up to about {format_rate(significant(plan.capacity_rps, 3))}. Load is a share "
        f"of the {number_text(plan.service.max_requests_per_s)} that it serves at most.{model}"
    )


def _doubt(count: Count) -> str:
    if count.least == count.sure:
        return ""
    if count.sure is None:
        return "Too close to call: no count clears the SLO by more than chance in the simulation."
    between = "or" if count.sure == count.least + 1 else "to"
    return (
        f"Too close to call: within the simulation's error the count is {count.least:,} {between} {count.sure:,}. "
        f"Take {count.sure:,} to be safe."
    )


def notes(plan: RatePlan) -> list[str]:
    if not (plan.count and plan.count.fewer and plan.count.fewer.utilisation < _NEARLY_IDLE):
        return []
    return [
        f"These replicas are nearly idle. A request that is alone takes "
        f"{format_duration(lone_latency_s(plan.service))}, so a slightly longer SLO may save many of them."
    ]
