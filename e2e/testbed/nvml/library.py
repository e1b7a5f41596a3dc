"""Builds the stand-in NVML library, and describes GPUs to it. The format is at the top of nvml_stand_in.c."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from e2e.testbed.process import run
from e2e.testbed.tools import tool

NAME = "libnvidia-ml.so.1"
STATE_VARIABLE = "NVML_STAND_IN"
GIB = 2**30

Readings = Mapping[str, object]


def build(directory: Path, *, old_driver: bool = False) -> Path:
    compiler = shutil.which("cc") or tool("gcc")
    flags = ["-std=c11", "-shared", "-fPIC", *(["-DOLD_DRIVER"] if old_driver else [])]
    run([compiler, *flags, "-o", directory / NAME, Path(__file__).with_name("nvml_stand_in.c")])
    return directory / NAME


def gpu_uuid(index: int) -> str:
    return f"GPU-{index:08x}-aaaa-4bbb-8ccc-dddddddddddd"


def mig_uuid(index: int, slot: int) -> str:
    return f"MIG-{index:04x}{slot:04x}-eeee-5fff-8aaa-bbbbbbbbbbbb"


def driver(*gpus: Readings) -> dict[str, object]:
    own = {"driver.init": 0, "driver.version": "570.86.15", "driver.count": len(gpus)}
    return own | {key: value for gpu in gpus for key, value in gpu.items()}


def gpu(index: int, **changes: object) -> Readings:
    """A GPU without GPM or MIG, unless `changes` say otherwise. None takes a reading away."""
    readings = {
        "uuid": gpu_uuid(index),
        "model": "Stand-in GPU",
        "minor": index,
        "utilization": 40,
        "total_bytes": 80 * GIB,
        "reserved_bytes": GIB,
        "used_bytes": 30 * GIB,
        "sm_mhz": 1410,
        "memory_mhz": 1593,
        "power_mw": 250_500,
        "limit_mw": 400_000,
        "throttle": 0,
        "events": 1,
        "gpm": 0,
    }
    return {f"{index}.{name}": value for name, value in (readings | changes).items()}


def mig_gpu(index: int, gpu_instances: Sequence[int], **changes: object) -> Readings:
    """One MIG device for each entry of `gpu_instances`. An ID that is repeated has several compute instances."""
    readings = dict(gpu(index, **{"mig": 1, "gpm": 1, "utilization": None} | changes))
    for slot, instance in enumerate(gpu_instances):
        own = {
            "uuid": mig_uuid(index, slot),
            "gpu_instance": instance,
            "compute_instance": gpu_instances[:slot].count(instance),
            "total_bytes": 10 * GIB,
            "used_bytes": instance * GIB,
        }
        readings |= {f"{index}/{slot}.{name}": value for name, value in own.items()}
    return readings


def state_text(readings: Readings) -> str:
    return "".join(f"{key} {value}\n" for key, value in readings.items() if value is not None)
