"""A window of the GPUs' series, from DCGM or the agent."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from warmline.prometheus import dcgm, gpus
from warmline.prometheus.client import Prometheus, Series, by_step
from warmline.prometheus.gpus import GpuSignals
from warmline.prometheus.scope import Scope
from warmline.prometheus.settings import SignalSettings
from warmline.prometheus.window.steps import MOST_SCRAPES, whole

_MOST_STEPS, _FEWEST_STEPS = 120, 20
_SHORTEST_STEP_S = 5
# Other workloads' GPUs in the namespace come with the answer.
_GPUS_A_POD = 8


@dataclass(frozen=True, slots=True)
class GpuWindow:
    step_s: int = _SHORTEST_STEP_S
    # By time, in order.
    steps: Mapping[float, GpuSignals] = field(default_factory=dict)
    # The pods whose GPUs have a series that says whether they are throttled.
    throttle_watched: frozenset[str] = frozenset()


def read_gpu_window(
    prometheus: Prometheus, settings: SignalSettings, namespace: str, pods: Collection[str], start_s: int, end_s: int
) -> GpuWindow:
    scope, pairs = Scope.of(namespace, settings), dcgm.labellings(settings)
    width = _GPUS_A_POD * max(1, len(pods))
    steps = max(_FEWEST_STEPS, min(_MOST_STEPS, MOST_SCRAPES // width))
    step_s = max(_SHORTEST_STEP_S, math.ceil((end_s - start_s) / steps))
    own = (
        each
        for span in whole(start_s, end_s, step_s, width)
        for each in prometheus.query_range(gpus.query(scope, pairs), *span, step_s)
        if any(value in pods for value in each.labels.values())
    )
    by_time = by_step(own)
    watched = prometheus.query_range(gpus.throttle_watch_query(scope, pairs), end_s, end_s, step_s)
    watched_pods = gpus.by_pod((Series(each.labels, 0.0, end_s) for each in watched), pairs).series
    return GpuWindow(
        step_s,
        {at_s: gpus.by_pod(answer, pairs) for at_s, answer in by_time.items()},
        frozenset(pod for own_namespace, pod in watched_pods if own_namespace == namespace),
    )
