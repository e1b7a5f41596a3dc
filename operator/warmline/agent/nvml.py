"""Starts NVML, and wraps its calls so that one failed reading does not affect the others."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import pynvml

log = logging.getLogger(__name__)
T = TypeVar("T")

# Not faults: a feature that the GPU or driver lacks, or an empty MIG slot.
_ABSENT = {pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_FUNCTION_NOT_FOUND, pynvml.NVML_ERROR_NOT_FOUND}
_LOST = {pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED}
_FIXES = {
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: (
        "libnvidia-ml.so.1 was not found. Run the agent only on nodes with the driver, "
        "and set the chart's agent.runtimeClassName or agent.driverLibraryDir"
    ),
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "its kernel module is not loaded, or /dev/nvidiactl is not in the container",
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "its library and kernel module differ in version. Restart the node",
}


class StartError(Exception):
    """The message is one line, with the cause and the fix."""


def start_nvml() -> tuple[str, int]:
    """Returns the driver's version and the number of GPUs."""
    try:
        pynvml.nvmlInit()
        version, count = pynvml.nvmlSystemGetDriverVersion(), pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        fix = _FIXES.get(error.value) or f"NVML says '{error}'. Check that nvidia-smi works on this node"
        raise StartError(f"no usable NVIDIA driver: {fix}") from error
    if not count:
        raise StartError("the NVIDIA driver shows no GPU: in a container, set NVIDIA_VISIBLE_DEVICES=all")
    return version, count


def stop_nvml() -> None:
    with suppress(pynvml.NVMLError):
        pynvml.nvmlShutdown()


class Calls:
    """One GPU's calls. Failures are counted by reading, and each kind is logged once."""

    def __init__(self, gpu_index: int) -> None:
        self._gpu_index = gpu_index
        self._logged: set[tuple[str, int]] = set()
        self.errors: Counter[str] = Counter()
        # Whether any call has found the GPU lost since this was last cleared.
        self.lost = False

    def read(self, reading: str, function: Callable[..., T], *arguments: Any) -> T | None:
        try:
            return function(*arguments)
        except pynvml.NVMLError as error:
            self.note(reading, error)
            return None

    def note(self, reading: str, error: Any) -> None:
        if error.value in _ABSENT:
            return
        self.lost |= error.value in _LOST
        self.errors[reading] += 1
        if (reading, error.value) not in self._logged:
            self._logged.add((reading, error.value))
            denied = error.value == pynvml.NVML_ERROR_NO_PERMISSION
            hint = ". On a MIG node, set the chart's agent.mig" if denied else ""
            log.warning("GPU %d: cannot read %s: %s%s", self._gpu_index, reading, error, hint)
