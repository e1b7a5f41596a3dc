"""Synthetic series for one workload's pods: all that the operator reads from Triton and from DCGM."""

import math
import threading
import uuid

import numpy as np

from benchmarks.scale import batching
from benchmarks.scale.plan import MODEL, SCRAPE_INTERVAL_S, SURGE_SCRAPES, Workload

PENDING = "nv_inference_pending_request_count"
# A pod's queue is far below this at any steady load, and far above it on the first scrape of a surge.
SURGING_QUEUE = 200
_SURGE_OVERLOAD = 1.4
_COUNTERS = (
    "nv_inference_request_success",
    "nv_inference_count",
    "nv_inference_exec_count",
    "nv_inference_request_duration_us",
    "nv_inference_queue_duration_us",
    "nv_inference_compute_input_duration_us",
    "nv_inference_compute_infer_duration_us",
    "nv_inference_compute_output_duration_us",
)
# A healthy GPU at its power cap. They give no row in an answer, but Prometheus has to look at each.
_GPU_HEALTH = {"DCGM_FI_DEV_XID_ERRORS": 0, "DCGM_FI_DEV_SM_CLOCK": 1410, "DCGM_FI_DEV_CLOCKS_EVENT_REASONS": 4}
_FAILURE_REASONS = ("OTHER", "BACKEND", "CANCELED", "REJECTED")


class PodSeries:
    """Safe to share between threads. Each scrape moves the counters on to its time."""

    def __init__(self, workload: Workload, seed: int) -> None:
        self.workload = workload
        self.surge_due_s = math.inf
        self._surge_scrapes_left = SURGE_SCRAPES
        self._random = np.random.default_rng(seed)
        self._lock = threading.Lock()
        self._last_s: float | None = None
        # By pod name, in the order of the arrays' columns.
        self._lines: dict[str, str] = {}
        self._counters = np.zeros((len(_COUNTERS), 0))
        self._backlog = np.zeros(0)

    @property
    def was_scraped(self) -> bool:
        return self._last_s is not None

    def add(self, pod: str, address: str, node: str) -> None:
        with self._lock:
            self._lines[pod] = _lines(self.workload.namespace, pod, address, node)
            self._counters = np.pad(self._counters, ((0, 0), (0, 1)))
            self._backlog = np.append(self._backlog, 0.0)

    def remove(self, pod: str) -> None:
        with self._lock:
            column = list(self._lines).index(pod)
            del self._lines[pod]
            self._counters = np.delete(self._counters, column, axis=1)
            self._backlog = np.delete(self._backlog, column)

    def scrape(self, now_s: float) -> str:
        with self._lock:
            if not self._lines:
                return ""
            elapsed_s = SCRAPE_INTERVAL_S if self._last_s is None else now_s - self._last_s
            self._last_s = now_s
            gauges = self._serve(self._requests_per_pod_s(now_s), elapsed_s)
            return "".join(self._lines.values()) % tuple(np.vstack([self._counters, *gauges]).T.ravel().tolist())

    def _requests_per_pod_s(self, now_s: float) -> float:
        # A surge covers whole scrape intervals, so that its first scrape holds it beyond doubt.
        if now_s >= self.surge_due_s and self._surge_scrapes_left:
            self._surge_scrapes_left -= 1
            return _SURGE_OVERLOAD * batching.MAX_REQUESTS_PER_S / self.workload.slowness
        return self.workload.requests_per_s(now_s) / len(self._lines)

    def _serve(self, requests_per_s: float, elapsed_s: float) -> list[np.ndarray]:
        """Adds to the counters, and returns the gauges in the order of `_lines`."""
        random, slowness, pods = self._random, self.workload.slowness, len(self._lines)
        most_per_s = batching.MAX_REQUESTS_PER_S / slowness
        offered = self._backlog + random.poisson(requests_per_s * elapsed_s, pods)
        done = np.minimum(offered, math.floor(most_per_s * elapsed_s))
        before, self._backlog = self._backlog, offered - done
        backlog_s, is_full = (before + self._backlog) / 2 / most_per_s, self._backlog > 0

        service = batching.service_at(done / elapsed_s * slowness)
        batches = np.round(done / np.where(is_full, batching.MAX_BATCH, service.mean_batch))
        compute_s = slowness * np.where(is_full, batching.FULL_BATCH_S, service.compute_s)
        compute_s *= random.normal(1, 0.003, pods)
        queue_s = slowness * service.queue_s * random.normal(1, 0.02, pods) + backlog_s
        compute_us, queue_us = 1e6 * done * compute_s, 1e6 * done * queue_s
        stages_us = (0.002 * compute_us, 0.993 * compute_us, 0.005 * compute_us)
        self._counters += np.array([done, done, batches, queue_us + compute_us + 50 * done, queue_us, *stages_us])

        pending = self._backlog + random.poisson(slowness * service.queue_s * done / elapsed_s)
        quantiles_us = 1e6 * (slowness * service.quantiles_s * random.normal(1, 0.01, pods) + backlog_s)
        busy = batches * slowness * batching.BETA_S + done * slowness * batching.ALPHA_S
        activity = np.minimum(1, busy / elapsed_s) * random.uniform(0.9, 0.97, pods)
        return [pending, quantiles_us, activity]


def _lines(namespace: str, pod: str, address: str, node: str) -> str:
    """A format with a place for each of a pod's values. The labels are those that a scrape of the pod would add."""
    labels = f'instance="{address}:8002",job="triton",namespace="{namespace}",pod="{pod}",model="{MODEL}",version="1"'
    gpu = (
        f'gpu="0",UUID="GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f"{pod}.{namespace}")}",device="nvidia0",'
        f'modelName="Synthetic",Hostname="{node}",job="dcgm-exporter",namespace="gpu-operator",pod="dcgm-{node}",'
        f'exported_container="triton",exported_namespace="{namespace}",exported_pod="{pod}"'
    )
    return "".join(
        [
            *(f"{name}{{{labels}}} %d\n" for name in (*_COUNTERS, PENDING)),
            *(f'nv_inference_request_summary_us{{{labels},quantile="{share}"}} %d\n' for share in batching.QUANTILES),
            *(f'nv_inference_request_failure{{{labels},reason="{reason}"}} 0\n' for reason in _FAILURE_REASONS),
            *(f"{name}{{{gpu}}} {value}\n" for name, value in _GPU_HEALTH.items()),
            f"DCGM_FI_PROF_GR_ENGINE_ACTIVE{{{gpu}}} %.6f\n",
        ]
    )
