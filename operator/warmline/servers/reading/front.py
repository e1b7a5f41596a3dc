"""Joins what a gateway saw of a service to what its pods did, so that the decision sees what clients do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from warmline.api.reasons import Reason
from warmline.core.observation import Pod, PodLoad, SignalProblem
from warmline.core.token_load import Histogram, TokenLoad
from warmline.servers.reading.gateways import Gateway
from warmline.servers.reading.server import SEVERAL_CLUSTERS, Scrape

# A sample that ended this many scrape intervals before the newest is from a gateway pod that no longer exists.
_STALE_SAMPLES = 2.5


class Front(NamedTuple):
    """The latest scrapes of a gateway's series for one service, by the gateway's instance."""

    preset: str
    service: str
    # None if the operator has no such preset.
    gateway: Gateway | None
    scrapes: Mapping[str, Scrape]

    def find_fault(self, is_idle: bool) -> SignalProblem | None:
        """`is_idle` says that the pods' own series show no request, so that the gateway need have none."""
        if self.gateway is None:
            message = (
                f"the operator has no gateway called {self.preset}; correct gateway.preset, or add it to the "
                "chart's wakeSources"
            )
        elif self.gateway.latency_metric is None:
            message = (
                f"the gateway {self.preset} has no latencyMetric, so latency cannot be measured; add one in the "
                "chart's wakeSources"
            )
        elif any(scrape.is_ambiguous for scrape in self.scrapes.values()):
            message = SEVERAL_CLUSTERS
        elif self.scrapes or is_idle:
            return None
        else:
            message = (
                f"{self.preset} has no metrics for the Service {self.service}. Check gateway.service, check that "
                "Prometheus scrapes the gateway, and send a request through it"
            )
        return SignalProblem(Reason.NO_METRICS, message)


def added_up(loads: Sequence[PodLoad]) -> PodLoad | None:
    """The rates of all of a gateway's instances, over the first one's sample."""
    return reduce(_plus, (_share_of(load, 1.0, loads[0]) for load in loads)) if loads else None


def without_stale(loads: Mapping[str, PodLoad]) -> dict[str, PodLoad]:
    newest_s = max((load.end_s for load in loads.values()), default=0.0)
    return {name: load for name, load in loads.items() if newest_s - load.end_s <= _STALE_SAMPLES * load.duration_s}


def shared_out(front: PodLoad | None, pods: Sequence[Pod], departures_s: Sequence[float] = ()) -> list[PodLoad | None]:
    """Splits the gateway's load equally over pods that have no metrics, counting those that were just removed."""
    if front is None:
        return [None] * len(pods)
    ready_for_s = [max(0.0, front.end_s - max(front.start_s, pod.start.ready_s or front.end_s)) for pod in pods]
    if not any(ready_for_s):
        return [None] * len(pods)
    total_s = sum(ready_for_s) + sum(max(0.0, min(at_s, front.end_s) - front.start_s) for at_s in departures_s)
    each = replace(_share_of(front, front.duration_s / total_s, front), tokens=None)
    return [each if time_s >= front.duration_s else None for time_s in ready_for_s]


def joined(front: PodLoad, loads: Sequence[PodLoad | None], ready: int) -> list[PodLoad | None]:
    """Each pod's load, with its part of the gateway's times and failures in place of its own."""
    own = [load for load in loads if load is not None]
    if not own or abs(front.end_s - own[0].end_s) > _STALE_SAMPLES * max(front.duration_s, own[0].duration_s):
        return list(loads)
    # Pods without a sample are taken to be like the others.
    arrivals_per_s = sum(load.arrivals_per_s for load in own) * ready / len(own)

    def share(load: PodLoad) -> float:
        return load.arrivals_per_s / arrivals_per_s if arrivals_per_s > 1e-9 else 1 / ready

    return [load and _with_front(load, _share_of(front, share(load), load)) for load in loads]


def _with_front(load: PodLoad, front: PodLoad) -> PodLoad:
    unseen = max(0.0, front.failures - load.failures)
    # A failure that the pod took for a success is in its demand already. One that never reached it is not.
    missed = front.requests + front.failures - front.errors - (load.requests + load.failures - load.errors)
    demand = min(unseen, max(0.0, missed), front.failures - front.errors)
    held, tokens = front.pending or 0.0, load.tokens
    if tokens and front.tokens:
        first, per_token = front.tokens.first_token, front.tokens.per_output_token
        tokens = replace(
            tokens, first_token=first or tokens.first_token, per_output_token=per_token or tokens.per_output_token
        )
    return replace(
        load,
        failures=load.failures + unseen,
        errors=load.errors + unseen - demand,
        pending=None if load.pending is None else load.pending + held,
        pending_growth=load.pending_growth + (front.pending_growth if front.in_flight is None else 0.0),
        end_to_end=front.end_to_end or load.end_to_end,
        tokens=tokens,
    )


def _share_of(load: PodLoad, share: float, span: PodLoad) -> PodLoad:
    """`share` of the load's rates, over the time range of `span`."""
    weight, tokens = share * span.duration_s / load.duration_s, load.tokens
    timed = tokens or TokenLoad()
    first, per_token, latency = (
        each and each.scaled(weight) for each in (timed.first_token, timed.per_output_token, load.end_to_end)
    )
    return PodLoad(
        span.start_s,
        span.end_s,
        requests=weight * load.requests,
        items=weight * load.items,
        failures=weight * load.failures,
        errors=weight * load.errors,
        abandoned=weight * load.abandoned,
        mean_latency_s=load.mean_latency_s,
        pending=load.pending and share * load.pending,
        pending_growth=weight * load.pending_growth,
        in_flight=load.in_flight and share * load.in_flight,
        end_to_end=latency,
        tokens=tokens and TokenLoad(first_token=first, per_output_token=per_token),
        is_latency_only=True,
    )


def _plus(one: PodLoad, other: PodLoad) -> PodLoad:
    def gauges(own: float | None, more: float | None) -> float | None:
        return more if own is None else own + (more or 0.0)

    def histograms(own: Histogram | None, more: Histogram | None) -> Histogram | None:
        return own.plus(more) if own and more else own or more

    requests, tokens = one.requests + other.requests, one.tokens or other.tokens
    if one.tokens and other.tokens:
        tokens = TokenLoad(
            first_token=histograms(one.tokens.first_token, other.tokens.first_token),
            per_output_token=histograms(one.tokens.per_output_token, other.tokens.per_output_token),
        )
    return replace(
        one,
        requests=requests,
        items=requests,
        failures=one.failures + other.failures,
        errors=one.errors + other.errors,
        abandoned=one.abandoned + other.abandoned,
        mean_latency_s=(one.requests * one.mean_latency_s + other.requests * other.mean_latency_s) / (requests or 1.0),
        pending=gauges(one.pending, other.pending),
        pending_growth=one.pending_growth + other.pending_growth,
        in_flight=gauges(one.in_flight, other.in_flight),
        end_to_end=histograms(one.end_to_end, other.end_to_end),
        tokens=tokens,
    )
