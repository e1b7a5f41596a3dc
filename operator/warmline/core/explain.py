"""The arithmetic of a decision, in words. Each result follows from the figures as they are printed."""

import math
from collections.abc import Sequence

from warmline.api.duration import format_duration
from warmline.core.cold_start import ColdStart
from warmline.core.latency import WORDING
from warmline.core.need import Need
from warmline.core.pods.fleet import whole_replicas
from warmline.core.queues.pressure import QueuePressure
from warmline.core.token_report import TokenReport
from warmline.wording import format_count

# What the headroom is for, by its source. Each takes the cold start.
_PURPOSES = {
    "DeclaredSpike": "for the spike in spec.spike, with {}",
    "DailyShape": "for the usual rise at this time of day, with {}",
    "RecentPeak": "in case the recent peak returns during {}",
}
_COLD_STARTS = {
    "Default": "a cold start (assumed to be {} until one is measured)",
    "Guess": "a cold start ({}, from coldStart.initial, until one is measured)",
    "WithSpareNode": "a {} start on a spare node",
    "LowerBound": "a cold start of at least {}",
}


def explain_need(need: Need, cold_start: ColdStart, tokens: TokenReport | None) -> list[str]:
    """The queue and the demand each call for a count. The message shows only the higher one."""
    unit = "req/s" if need.demand.items_per_request < 1.005 else "tokens/s" if tokens else "items/s"
    pressure, rate, headroom = need.pressure, need.replica_items_per_s, need.headroom
    planned = (headroom.base_items_per_s + headroom.items_per_s) / rate + need.other_replicas if rate else 0.0
    parts = [_queue_cause(pressure)] if pressure else []
    if pressure and pressure.replicas >= whole_replicas(planned):
        parts.append(_for_queue(need, pressure, unit))
    elif rate is not None:
        parts.append(_for_demand(need, rate, cold_start, unit, tokens))
    else:
        parts.append(f"the load is {figure(need.demand.items_per_s)} {unit}")
    if need.sick_pods:
        parts.append(f"stuck or slow pods add {format_count(need.sick_pods, 'replica')} to that")
    if need.clients:
        at_once = format_count(need.clients, "request")
        parts.append(f"the clients send only {at_once} at a time, so any replicas beyond {need.clients} would be idle")
    return parts


def figure(value: float, more_digits: int = 0) -> str:
    """At least three significant digits, and none after the point from 100 on."""
    decimals = 2 - math.floor(math.log10(value)) if value >= 1e-4 else 2
    return f"{value:.{max(0, decimals + more_digits)}f}"


def _for_demand(need: Need, rate: float, cold_start: ColdStart, unit: str, tokens: TokenReport | None) -> str:
    headroom, demand = need.headroom, need.demand.items_per_s
    # Negative where the plan is for less than the present demand.
    beyond_demand = (headroom.base_items_per_s + headroom.items_per_s - demand) / rate
    load, each, replicas, others, spare = _printed(demand, rate, (need.other_replicas, beyond_demand))
    limit = f" (set by {WORDING[tokens.binding]})" if tokens and tokens.binding else ""
    text = f"{load} {unit} at {each} {unit} per replica{limit} needs {replicas} replicas"
    if float(others):
        text += f", plus {others} for other models on the same pods"
    if float(spare) < 0:
        text += f", minus {spare.removeprefix('-')} because the SLO's error budget allows a slight overload"
    elif float(spare):
        # Headroom larger than the demand means that the demand has just fallen, and the forecast has not yet.
        change = "returns to its recent level" if headroom.items_per_s > headroom.base_items_per_s else "rises"
        start = _COLD_STARTS.get(cold_start.source, "a {} cold start").format(format_duration(cold_start.duration_s))
        purpose = _PURPOSES.get(headroom.source, f"in case the load {change} during {{}}")
        text += f", plus {spare} of headroom {purpose.format(start)}"
    return text


def _queue_cause(pressure: QueuePressure) -> str:
    text = pressure.cause or f"requests wait {format_duration(pressure.mean_queue_s)} in the queue"
    if pressure.pending is not None and not pressure.is_hidden:
        text += f" ({pressure.pending:.0f} waiting now)"
    return text


def _for_queue(need: Need, pressure: QueuePressure, unit: str) -> str:
    offered = need.demand.items_per_s / (1 - pressure.refused_share)
    load, each, replicas, backlog = _printed(offered, pressure.held_items_per_s, (pressure.backlog_replicas,))
    text = f"{load} {unit}"
    if pressure.refused_share:
        text += f" (of which an estimated {pressure.refused_share:.0%} does not reach the pods)"
    text += f" at {each} {unit} per replica needs {replicas} replicas"
    return f"{text}, plus {backlog} to empty the queue" if float(backlog) else text


def _printed(load: float, rate: float, added: Sequence[float]) -> list[str]:
    """The load, the rate, their quotient and the added replicas, with enough digits for their sum to give the count."""
    needed = load / rate + sum(added)
    count = whole_replicas(needed)
    # A load that has ended fades without reaching zero. What is left of it is shown as none.
    for digits in range(6 if needed >= 5e-4 else 1):
        shown = figure(load, digits), figure(rate, digits)
        terms = [f"{each:.{1 + digits}f}" for each in (float(shown[0]) / max(float(shown[1]), 1e-9), *added)]
        if whole_replicas(sum(map(float, terms))) == count:
            break
    return [*shown, *terms]
