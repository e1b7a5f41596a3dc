"""Reads one GPU and its MIG instances."""

import time
from typing import Any

import pynvml

from warmline.agent.gpm import GpmMeter
from warmline.agent.nvml import Calls
from warmline.agent.readings import ActivitySource, Identity, MigDevice, Reading, Usage

_CLOCKS = {"sm": pynvml.NVML_CLOCK_SM, "memory": pynvml.NVML_CLOCK_MEM}
# The other bits, such as idle or a clock set by hand, are not faults.
THROTTLE_REASONS = {
    "power_cap": pynvml.nvmlClocksEventReasonSwPowerCap,
    "hardware_slowdown": pynvml.nvmlClocksEventReasonHwSlowdown,
    "software_thermal": pynvml.nvmlClocksEventReasonSwThermalSlowdown,
    "hardware_thermal": pynvml.nvmlClocksEventReasonHwThermalSlowdown,
    "power_brake": pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown,
}


class Gpu:
    """`identity` and `mig_devices` are the last that were known, so that a lost GPU can still name its pod."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.calls = Calls(index)
        self.identity: Identity | None = None
        self.mig_devices: tuple[MigDevice, ...] = ()
        self._meters: dict[int | None, GpmMeter] = {}

    def read(self) -> Reading:
        started_s, read = time.monotonic(), self.calls.read
        self.calls.lost = False
        gpu = read("identity", pynvml.nvmlDeviceGetHandleByIndex, self.index)
        if gpu is None or not self._identify(gpu):
            return Reading(started_s, "lost" if self.calls.lost else "failing")

        usage = self._usage(gpu)
        megahertz = {name: read("clock", pynvml.nvmlDeviceGetClockInfo, gpu, kind) for name, kind in _CLOCKS.items()}
        clocks_hertz = {name: value * 10**6 for name, value in megahertz.items() if value is not None}
        mask = read("throttle_reasons", _throttle_mask, gpu)
        throttled = {} if mask is None else {name: bool(mask & bit) for name, bit in THROTTLE_REASONS.items()}
        power_mw = read("power", pynvml.nvmlDeviceGetPowerUsage, gpu)
        limit_mw = read("power", pynvml.nvmlDeviceGetEnforcedPowerLimit, gpu)

        answered = clocks_hertz or throttled or power_mw is not None or any(each != Usage() for each in usage.values())
        return Reading(
            at_s=started_s,
            state="lost" if self.calls.lost else "answering" if answered else "failing",
            usage=usage,
            clocks_hertz=clocks_hertz,
            throttled=throttled,
            power_watts=None if power_mw is None else power_mw / 1000,
            power_limit_watts=None if limit_mw is None else limit_mw / 1000,
        )

    def close(self) -> None:
        self._keep_meters(set())

    def _identify(self, gpu: Any) -> bool:
        read = self.calls.read
        uuid = read("identity", pynvml.nvmlDeviceGetUUID, gpu)
        if uuid:
            model = read("identity", pynvml.nvmlDeviceGetName, gpu) or ""
            minor = read("identity", pynvml.nvmlDeviceGetMinorNumber, gpu)
            if not self.calls.lost or self.identity is None:
                self.identity = Identity(self.index, uuid, model, minor)
        return bool(uuid)

    def _usage(self, gpu: Any) -> dict[int | None, Usage]:
        mode = self.calls.read("mig", pynvml.nvmlDeviceGetMigMode, gpu)
        # The second of the pair is the mode after the next reset.
        partitioned = mode[0] == pynvml.NVML_DEVICE_MIG_ENABLE if mode else bool(self.mig_devices)
        found = self._find_mig_devices(gpu) if partitioned else {}
        if not self.calls.lost:
            self.mig_devices = tuple(found)
        instances: dict[int | None, Any] = {device.gpu_instance: handle for device, handle in found.items()}

        support = self.calls.read("gpm", pynvml.nvmlGpmQueryDeviceSupport, gpu)
        metered: set[int | None] = set(instances) if partitioned else {None}
        self._keep_meters(metered if support and support.isSupportedDevice else set())

        usage = {}
        for instance, handle in ({None: gpu} | instances).items():
            activity, source = self._activity(gpu, instance, whole=not partitioned)
            memory = self.calls.read("memory", _memory, handle)
            used_bytes, total_bytes = (memory.used, memory.total) if memory else (None, None)
            usage[instance] = Usage(activity, source, used_bytes, total_bytes)
        return usage

    def _find_mig_devices(self, gpu: Any) -> dict[MigDevice, Any]:
        """Asked at each reading, since a node's GPUs are partitioned anew while it runs."""
        read, found = self.calls.read, {}
        for index in range(read("mig", pynvml.nvmlDeviceGetMaxMigDeviceCount, gpu) or 0):
            handle = read("mig", pynvml.nvmlDeviceGetMigDeviceHandleByIndex, gpu, index)
            instance = None if handle is None else read("mig", pynvml.nvmlDeviceGetGpuInstanceId, handle)
            if instance is not None:
                uuid = read("mig", pynvml.nvmlDeviceGetUUID, handle)
                compute_instance = read("mig", pynvml.nvmlDeviceGetComputeInstanceId, handle)
                found[MigDevice(index, uuid, instance, compute_instance)] = handle
        return found

    def _keep_meters(self, instances: set[int | None]) -> None:
        for instance in self._meters.keys() - instances:
            self._meters.pop(instance).close()
        self._meters |= {instance: GpmMeter(instance) for instance in instances - self._meters.keys()}

    def _activity(self, gpu: Any, instance: int | None, whole: bool) -> tuple[float | None, ActivitySource | None]:
        meter = self._meters.get(instance)
        if meter and (ratio := _ratio(self.calls.read("gpm", meter.read_percent, gpu))) is not None:
            return ratio, "gpm"
        # Under MIG there is no utilisation, and a zero would pass for an idle GPU.
        rates = self.calls.read("utilization", pynvml.nvmlDeviceGetUtilizationRates, gpu) if whole else None
        if rates and (ratio := _ratio(rates.gpu)) is not None:
            return ratio, "utilization"
        return None, None


def _ratio(percent: float | None) -> float | None:
    """Rounding can give a little over 100%. A larger value, or NaN, is discarded."""
    return min(percent / 100, 1) if percent is not None and 0 <= percent <= 102 else None


def _throttle_mask(gpu: Any) -> int:
    try:
        return int(pynvml.nvmlDeviceGetCurrentClocksEventReasons(gpu))
    except pynvml.NVMLError_FunctionNotFound:
        return int(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(gpu))


def _memory(handle: Any) -> Any:
    try:
        # The older call counts the driver's own reserve as used.
        return pynvml.nvmlDeviceGetMemoryInfo(handle, pynvml.nvmlMemory_v2)
    except (pynvml.NVMLError_FunctionNotFound, pynvml.NVMLError_NotSupported):
        return pynvml.nvmlDeviceGetMemoryInfo(handle)
