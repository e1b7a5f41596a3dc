"""One real Triton pod at a steady load, and one simulated pod given the very same arrivals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.live import plan
from benchmarks.live.client import Playback
from benchmarks.live.prediction import simulated_server
from e2e.testbed.cluster import Cluster
from e2e.testbed.load import Load, percentile_s
from e2e.testbed.workload import Workload
from warmline.sim.fleet import Fleet
from warmline.sim.layout import latency_bin_middles_s
from warmline.sim.server import ClusterModel
from warmline.sim.trace import RequestTrace

SHARES_OF_CAPACITY = (0.30, 0.55, 0.80)
TOLERANCE = 0.15
_MODEL = plan.RAMP.model
_SERVER = simulated_server(_MODEL)


class Figures(NamedTuple):
    mean_batch: float
    # Triton's summary covers about the last minute. The client's figure covers the whole run.
    summary_p99_s: float
    client_p99_s: float


@dataclass(frozen=True)
class Comparison:
    share_of_capacity: float
    requests: int
    real: Figures
    simulated: Figures

    @property
    def errors(self) -> list[float]:
        """The simulator's, for each figure, as a share of the real one."""
        return [simulated / real - 1 for real, simulated in zip(self.real, self.simulated, strict=True)]

    @property
    def within_tolerance(self) -> bool:
        return all(abs(error) <= TOLERANCE for error in self.errors)


def compare(cluster: Cluster, duration_s: float) -> list[Comparison]:
    """Runs every load side by side, each on its own pod, and removes the pods afterwards."""
    workloads = [Workload(cluster, f"steady-{share * 100:.0f}", _MODEL) for share in SHARES_OF_CAPACITY]
    loads = [Load(workload, seed=plan.SEED) for workload in workloads]
    for workload in workloads:
        workload.wait_until_ready()
    rates = [share * _SERVER.max_requests_per_s for share in SHARES_OF_CAPACITY]
    playbacks = [
        Playback(load, plan.LoadCurve(((0, rate), (duration_s, rate)))) for load, rate in zip(loads, rates, strict=True)
    ]
    # Each pod is read as soon as its load ends, since the summary forgets.
    seen = [(playback.requests(), _scrape(workload)) for playback, workload in zip(playbacks, workloads, strict=True)]
    for finished in (*loads, *workloads):
        finished.delete()
    return [
        Comparison(
            share,
            len(requests),
            real_figures(metrics, percentile_s(requests, 99)),
            simulated_figures([request.due_s for request in requests]),
        )
        for share, (requests, metrics) in zip(SHARES_OF_CAPACITY, seen, strict=True)
    ]


def real_figures(metrics: str, client_p99_s: float) -> Figures:
    """`metrics` is the page of a Triton with one model."""
    values = {
        # The parser adds this suffix to a counter that lacks it.
        (sample.name.removesuffix("_total"), sample.labels.get("quantile")): sample.value
        for family in text_string_to_metric_families(metrics)
        for sample in family.samples
    }
    mean_batch = values["nv_inference_count", None] / values["nv_inference_exec_count", None]
    return Figures(mean_batch, values["nv_inference_request_summary_us", "0.99"] / 1e6, client_p99_s)


def simulated_figures(arrivals_s: Sequence[float]) -> Figures:
    trace = RequestTrace(np.array(arrivals_s) - arrivals_s[0])
    fleet = Fleet(trace, _SERVER, ClusterModel(cold_start_s=0), slo_s=plan.SLO_S, replicas=1, seed=plan.SEED)
    fleet.advance(trace.duration_s)
    summary = fleet.summaries[fleet.pods[0].slot].sum(axis=0)
    fleet.finish()
    return Figures(float(fleet.totals["completed"] / fleet.totals["batches"]), _p99_s(summary), _p99_s(fleet.latencies))


def _p99_s(histogram: NDArray[np.int64]) -> float:
    counts = histogram.cumsum()
    return float(latency_bin_middles_s(plan.SLO_S)[np.searchsorted(counts, 0.99 * counts[-1])])


def _scrape(workload: Workload) -> str:
    name = workload.pods()[0]["metadata"]["name"]
    return workload.cluster.api.text(f"/api/v1/namespaces/{workload.namespace}/pods/{name}:8002/proxy/metrics")
