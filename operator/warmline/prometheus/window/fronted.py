"""The window of pods that have no series of their own, from their gateway's. One pod stands for them all."""

import math
from collections.abc import Mapping
from statistics import median

from warmline.api.spec import Server
from warmline.core.observation import Pod, PodStart
from warmline.prometheus.client import Prometheus
from warmline.prometheus.gateway import GatewayPast
from warmline.prometheus.history.kube_state import ready_pods_query
from warmline.prometheus.window.read import Fronted, PodPast, Question, Window
from warmline.prometheus.window.survey import WindowError
from warmline.prometheus.window.work import ModelPast, Work
from warmline.servers.reading.front import shared_out
from warmline.servers.reading.scrapes import GatewayPairs
from warmline.servers.reading.server import SEVERAL_CLUSTERS

_STEPS, _LONGEST_STEP_S = 60, 180
_STEPS_A_QUERY = 1000
_ALWAYS_READY = Pod("", "", "", PodStart(1.0, ready_s=1.0))


def read_fronted_window(prometheus: Prometheus, question: Question, server: Server, past: GatewayPast) -> Window | None:
    """None if the gateway has no series for the service. It covers only the time for which the count is known."""
    start_s, end_s = question.start_s, question.end_s
    pods_query, assumed = f"count({ready_pods_query(question.scope)})", tuple[str, ...]()
    if not prometheus.query_range(pods_query, start_s, end_s, math.ceil((end_s - start_s) / _STEPS)):
        if not question.ready_s:
            raise WindowError(
                "the workload's pods have no metrics and none is Ready, so their number is unknown; try again "
                "when a pod is Ready"
            )
        # A pod that has gone leaves no trace, so the count is known at best since the newest became Ready.
        start_s = max(start_s, math.ceil(max(question.ready_s.values())))
        pods_query, assumed = f"vector({len(question.ready_s)})", tuple(question.ready_s)
    counter = past.rates(1).total(past.gateway.metric, function="")
    coarse_s = max(1, math.ceil((end_s - start_s) / (5 * _STEPS)))
    if start_s >= end_s or not (seen := prometheus.query_range(counter, start_s, end_s, coarse_s)):
        return None
    start_s = max(start_s, int(seen[0].times_s[0]) - coarse_s)
    step_s = max(1, min(_LONGEST_STEP_S, math.ceil((end_s - start_s) / _STEPS)))
    pairs, work = GatewayPairs(), list[Work]()
    for first_s in range(start_s, end_s, _STEPS_A_QUERY * step_s):
        span = first_s, min(end_s, first_s + (_STEPS_A_QUERY - 1) * step_s), step_s
        counts = _by_time(prometheus, pods_query, *span)
        for at_s, front in past.read(prometheus, *span).items():
            if any(scrape.is_ambiguous for scrape in front.scrapes.values()):
                raise WindowError(SEVERAL_CLUSTERS)
            load, count = pairs.read(front, at_s), counts.get(at_s, 0)
            is_new = load is not None and load.start_s >= (work[-1].load.end_s - 1e-3 if work else start_s)
            if load and is_new and count and (each := shared_out(load, [_ALWAYS_READY] * count)[0]):
                work.append(Work(each))
    if not work:
        return None
    pod = PodPast({server.model: ModelPast(tuple(work), 0, True)}, work[0].load.start_s, work[-1].load.end_s)
    sample_s = median(each.load.duration_s for each in work)
    return Window(server, start_s, end_s, sample_s, {"": pod}, Fronted(past, assumed))


def _by_time(prometheus: Prometheus, query: str, start_s: int, end_s: int, step_s: int) -> Mapping[float, int]:
    return {
        at_s: round(value)
        for _, times_s, values in prometheus.query_range(query, start_s, end_s, step_s)
        for at_s, value in zip(times_s.tolist(), values.tolist(), strict=True)
        if math.isfinite(value)
    }
