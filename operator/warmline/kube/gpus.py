"""How many GPUs a pod's spec, or a workload's template, asks for. Any accelerator counts as a GPU."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from kubernetes.utils import parse_quantity

# The first number is the compute slices: 3 in mig-3g.20gb, and 1 in its part mig-1c.3g.20gb.
_MIG = re.compile(r"nvidia\.com/mig-(\d)[cg]\..+")
_SLICES_PER_GPU = 7
# A device plugin may name a resource as it likes, such as after the model of the card. So the vendor decides.
_ACCELERATOR = re.compile(
    r"(nvidia\.com|amd\.com|habana\.ai|cambricon\.com|hygon\.com|tenstorrent\.com|xilinx\.com)/.+"
    r"|aws\.amazon\.com/neuron.*|huawei\.com/ascend.+|qualcomm\.com/qaic.*|.*(gpu|vcuda|\b[tn]pu|\baccel).*"
)
# Memory or time on a device, as HAMi, Volcano and others let a pod ask for it.
_PART = re.compile(r".*(mem|memory|memory\.max|(?<!neuron)cores?|percentage|priority|ratio|tiles)")
# Network cards and the like, by a word of their resource or device class.
_OTHER_DEVICE = re.compile(
    r"(?!.*\b(gpu|tpu|npu)\b).*(?<![a-z])(rdma|hostdev|sriov|ib|infiniband|mlnx[a-z]*|mellanox|roce|dra\.?net"
    r"|network(s|ing)?|v?nics?|vpc|compute-domain|fuse|kvm|tun|sgx)(?![a-z])"
)
_SHARING_LABELS = ("nvidia.com/gpu.sharing-strategy", "cloud.google.com/gke-gpu-sharing-strategy")


class DeviceClaim(NamedTuple):
    resource: Literal["resourceclaims", "resourceclaimtemplates"]
    name: str
    # It was made for one pod, and so is never replaced.
    is_generated: bool = False


# The GPUs behind a claim, or None if they cannot be counted.
ClaimCounter = Callable[[DeviceClaim], float | None]


class PodGpus(NamedTuple):
    # None where they cannot be counted from the pod alone.
    amount: float | None
    # Other pods may run on the same device.
    is_shared: bool = False
    # Where there are claims, the GPUs that the pod has besides them.
    claims: tuple[DeviceClaim, ...] = ()
    besides_claims: float = 0.0

    @property
    def least(self) -> float:
        return self.besides_claims if self.amount is None else self.amount

    def with_claims(self, count: ClaimCounter) -> "PodGpus":
        amounts = [amount for claim in self.claims if (amount := count(claim)) is not None]
        is_counted = self.claims and len(amounts) == len(self.claims)
        return PodGpus(self.besides_claims + sum(amounts), self.is_shared) if is_counted else self


class Template(NamedTuple):
    """What a workload says of the replicas that it will make."""

    gpus: float | None = None
    # A group's workers are created only once its leader is Ready.
    workers_await_leader: bool = False


# Pods with the same request share one object, to save memory.
_pod_gpus = functools.lru_cache(maxsize=256)(PodGpus)


def read_gpus(spec: Mapping[str, Any], status: Mapping[str, Any] | None = None) -> PodGpus:
    """Sums as the scheduler does: sidecars add to the total, and other init containers only set a minimum."""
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
    has_part = any(map(_is_part, units))
    amount = sum(count * gpus_per_unit(name) for name, count in units.items())
    if units and not amount:
        return _pod_gpus(None, has_part)
    is_shared = has_part or any(name.endswith(".shared") for name in units)
    is_shared = is_shared or (amount > 0 and _selects_shared_nodes(spec.get("nodeSelector") or {}))
    claims = tuple(_read_claim(entry, status or {}) for entry in spec.get("resourceClaims") or ())
    return _pod_gpus(None, is_shared, claims, amount) if claims else _pod_gpus(amount, is_shared)


def read_template(workload: Mapping[str, Any], count: ClaimCounter = lambda _: None) -> Template:
    """A custom resource may hold anything where others have their template. Its GPUs are then unknown."""

    def gpus_of(template: Mapping[str, Any]) -> float | None:
        return read_gpus(template["spec"]).with_claims(count).amount

    try:
        spec = workload["spec"]
        if "leaderWorkerTemplate" not in spec:
            return Template(gpus_of(spec["template"]))
        group = spec["leaderWorkerTemplate"]
        worker, leader = (
            gpus_of(group["workerTemplate"]),
            gpus_of(group.get("leaderTemplate") or group["workerTemplate"]),
        )
        gpus = None if leader is None or worker is None else leader + max(0, group.get("size", 1) - 1) * worker
        return Template(gpus, spec.get("startupPolicy") == "LeaderReady")
    except (AttributeError, KeyError, TypeError, ValueError, ArithmeticError):
        return Template()


def claimed_gpus(body: Mapping[str, Any]) -> float | None:
    """The GPUs of a ResourceClaim or its template. An unknown class counts as a GPU. The largest alternative counts."""
    total = 0
    for request in (body["spec"].get("spec", body["spec"]).get("devices") or {}).get("requests") or ():
        choices = request.get("firstAvailable") or [request["exactly"]]
        choices = [choice for choice in choices if not _OTHER_DEVICE.match(choice["deviceClassName"])]
        if any(choice.get("allocationMode", "ExactCount") != "ExactCount" for choice in choices):
            return None
        total += max((choice.get("count", 1) for choice in choices), default=0)
    return float(total)


@functools.lru_cache(maxsize=256)
def gpus_per_unit(resource: str) -> float:
    if match := _MIG.fullmatch(resource):
        return int(match[1]) / _SLICES_PER_GPU
    return float(_may_be_gpu(resource) and not _is_part(resource) and bool(_ACCELERATOR.fullmatch(resource.lower())))


@functools.lru_cache(maxsize=256)
def _may_be_gpu(resource: str) -> bool:
    is_extended = "/" in resource and not resource.partition("/")[0].endswith("kubernetes.io")
    return is_extended and not _OTHER_DEVICE.match(resource.lower())


def _is_part(resource: str) -> bool:
    return bool(_PART.fullmatch(resource) and _ACCELERATOR.fullmatch(resource.lower()))


def _asked(container: Mapping[str, Any]) -> Counter[str]:
    # Kubernetes demands a limit for a device, and a request equal to it.
    limits = (container.get("resources") or {}).get("limits") or {}
    return Counter(
        {name: count for name in filter(_may_be_gpu, limits) if (count := int(parse_quantity(limits[name])))}
    )


def _read_claim(entry: Mapping[str, Any], status: Mapping[str, Any]) -> DeviceClaim:
    """A pod's own claim comes before the template, which may since have been replaced."""
    for made in status.get("resourceClaimStatuses") or ():
        if made["name"] == entry["name"] and made.get("resourceClaimName"):
            return DeviceClaim("resourceclaims", made["resourceClaimName"], is_generated=True)
    if name := entry.get("resourceClaimTemplateName"):
        return DeviceClaim("resourceclaimtemplates", name)
    return DeviceClaim("resourceclaims", entry.get("resourceClaimName", ""))


def _selects_shared_nodes(selector: Mapping[str, str]) -> bool:
    has_strategy = any(selector.get(label, "none") != "none" for label in _SHARING_LABELS)
    return has_strategy or selector.get("nvidia.com/gpu.product", "").endswith("-SHARED")
