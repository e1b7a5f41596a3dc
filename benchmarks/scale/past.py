"""Each workload's synthetic past: one departed pod that served all of its demand, sampled once a minute."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.scale.plan import DAY_S, MODEL, SEED, Workload
from e2e.testbed.backfill import PastSeries, backfill

_STEP_S = 60


def write_past(prometheus_directory: Path, workloads: Sequence[Workload], days: float) -> None:
    times_s = time.time() + np.arange(-days * DAY_S, 0, _STEP_S)
    random = np.random.default_rng(SEED + 2)

    def series(workload: Workload) -> PastSeries:
        labels = {"namespace": workload.namespace, "pod": workload.new_pod_name(random), "model": MODEL, "version": "1"}
        served = np.cumsum(random.poisson(workload.requests_per_s(times_s) * _STEP_S))
        return PastSeries("nv_inference_count", labels, times_s, served)

    if times_s.size:
        backfill(prometheus_directory, map(series, workloads))
