"""Engine activity from GPU Performance Monitoring, on Hopper and later: the mean between two samples."""

from contextlib import suppress
from typing import Any

import pynvml


class GpmMeter:
    """For a whole GPU, or for one of its MIG instances. Calls to `read_percent` must be more than 100 ms apart."""

    def __init__(self, gpu_instance: int | None) -> None:
        self._gpu_instance = gpu_instance
        self._samples: list[Any] = []
        self._has_earlier = False

    def read_percent(self, gpu: Any) -> float | None:
        """None the first time, and the first time after an error."""
        had_earlier, self._has_earlier = self._has_earlier, False
        while len(self._samples) < 2:
            self._samples.append(pynvml.nvmlGpmSampleAlloc())
        self._samples.reverse()
        earlier, later = self._samples
        if self._gpu_instance is None:
            pynvml.nvmlGpmSampleGet(gpu, later)
        else:
            pynvml.nvmlGpmMigSampleGet(gpu, self._gpu_instance, later)
        self._has_earlier = True
        if not had_earlier:
            return None

        request = pynvml.c_nvmlGpmMetricsGet_t()
        request.version, request.numMetrics = pynvml.NVML_GPM_METRICS_GET_VERSION, 1
        request.sample1, request.sample2 = earlier, later
        metric = request.metrics[0]
        # The counterpart of DCGM's graphics engine activity.
        metric.metricId = pynvml.NVML_GPM_METRIC_GRAPHICS_UTIL
        pynvml.nvmlGpmMetricsGet(request)
        if metric.nvmlReturn != pynvml.NVML_SUCCESS:
            raise pynvml.NVMLError(metric.nvmlReturn)
        return float(metric.value)

    def close(self) -> None:
        while self._samples:
            with suppress(pynvml.NVMLError):
                pynvml.nvmlGpmSampleFree(self._samples.pop())
