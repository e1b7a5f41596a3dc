"""How many GPUs a pod's spec, or a workload's template, asks for."""

import functools
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from kubernetes.utils import parse_quantity

_WHOLE = re.compile(r"(?:nvidia|amd)\.com/gpu(?:\.shared)?")
# The first number is the compute slices: 3 in mig-3g.20gb, and 1 in its part mig-1c.3g.20gb.
_MIG = re.compile(r"nvidia\.com/mig-(\d)[cg]\..+")
_SLICES_PER_GPU = 7
# HAMi's ways to ask for a part of a GPU.
_PARTS = ("nvidia.com/gpumem", "nvidia.com/gpumem-percentage", "nvidia.com/gpucores")
_SHARING_LABELS = ("nvidia.com/gpu.sharing-strategy", "cloud.google.com/gke-gpu-sharing-strategy")


class PodGpus(NamedTuple):
    # None where they may come through a ResourceClaim, whose devices the pod does not show.
    amount: float | None
    # Other pods may run on the same device.
    is_shared: bool = False


class Template(NamedTuple):
    """What a workload says of the replicas that it will make."""

    gpus: float | None = None
    # A group's workers are created only once its leader is Ready.
    workers_await_leader: bool = False


# One copy serves all pods that ask for the same.
_pod_gpus = functools.lru_cache(maxsize=256)(PodGpus)


def read_gpus(spec: Mapping[str, Any]) -> PodGpus:
    """Adds up as the scheduler does: sidecars stay, and other init containers hand their devices on."""
    staying: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.get("initContainers") or ():
        asked = staying + _asked(container)
        peak |= asked
        if container.get("restartPolicy") == "Always":
            staying = asked
    for container in spec["containers"]:
        staying.update(_asked(container))
    units = staying | peak if peak else staying
    amount = sum(count * gpus_per_unit(name) for name, count in units.items())
    if not amount:
        return _pod_gpus(None if spec.get("resourceClaims") else 0.0)
    is_shared = any(name.endswith(".shared") or name in _PARTS for name in units)
    return _pod_gpus(amount, is_shared or _selects_shared_nodes(spec.get("nodeSelector") or {}))


def read_template(workload: Mapping[str, Any]) -> Template:
    """A custom resource may hold anything where others have their template. Its GPUs are then unknown."""
    try:
        spec = workload["spec"]
        if "leaderWorkerTemplate" not in spec:
            return Template(read_gpus(spec["template"]["spec"]).amount)
        group = spec["leaderWorkerTemplate"]
        worker = read_gpus(group["workerTemplate"]["spec"]).amount
        leader = read_gpus((group.get("leaderTemplate") or group["workerTemplate"])["spec"]).amount
        gpus = None if leader is None or worker is None else leader + max(0, group.get("size", 1) - 1) * worker
        return Template(gpus, spec.get("startupPolicy") == "LeaderReady")
    except (AttributeError, KeyError, TypeError, ValueError, ArithmeticError):
        return Template()


@functools.lru_cache(maxsize=256)
def gpus_per_unit(resource: str) -> float:
    if match := _MIG.fullmatch(resource):
        return int(match[1]) / _SLICES_PER_GPU
    return 1.0 if _WHOLE.fullmatch(resource) else 0.0


def _asked(container: Mapping[str, Any]) -> Counter[str]:
    # Kubernetes demands a limit for a device, and a request equal to it.
    limits = (container.get("resources") or {}).get("limits") or {}
    devices = (name for name in limits if gpus_per_unit(name) or name in _PARTS)
    return Counter({name: count for name in devices if (count := int(parse_quantity(limits[name]))) > 0})


def _selects_shared_nodes(selector: Mapping[str, str]) -> bool:
    has_strategy = any(selector.get(label, "none") != "none" for label in _SHARING_LABELS)
    return has_strategy or selector.get("nvidia.com/gpu.product", "").endswith("-SHARED")
