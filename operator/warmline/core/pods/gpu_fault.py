"""What one reading of one GPU shows to be wrong with it."""

from typing import Literal, NamedTuple

from warmline.core.observation import GpuReading
from warmline.core.pods.fleet import Sample

Cause = Literal["XidError", "GPUThrottled", "GPUImbalance"]
WORST_FIRST: tuple[Cause, ...] = ("XidError", "GPUThrottled", "GPUImbalance")

LOADED_ACTIVITY = 0.3


class GpuFault(NamedTuple):
    cause: Cause
    pod_name: str
    gpu_name: str
    # As first seen, so that the condition's message does not change with each sample.
    detail: str


def xid_fault(gpu: GpuReading) -> GpuFault:
    return GpuFault("XidError", gpu.pod_name, gpu.name, f"reported XID {gpu.xid}")


def own_fault(gpu: GpuReading, sample: Sample) -> GpuFault | None:
    if gpu.xid:
        return xid_fault(gpu)
    # An idle GPU lowers its clock, and that holds nothing back.
    is_working = sample.load.requests > 0 if gpu.activity is None else gpu.activity >= LOADED_ACTIVITY
    if is_working and gpu.throttles:
        return GpuFault("GPUThrottled", gpu.pod_name, gpu.name, f"is throttled ({', '.join(gpu.throttles)})")
    if is_working and gpu.activity is not None and gpu.clock_share is not None:
        return GpuFault(
            "GPUThrottled",
            gpu.pod_name,
            gpu.name,
            f"runs at {gpu.clock_share:.0%} of the clock speed of the pod's other GPUs",
        )
    return None
