"""Matches the device IDs that the kubelet gives to GPUs and MIG instances."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from warmline.agent.pod_resources import Grant
from warmline.agent.readings import Identity, MigDevice

# One share of a time-sliced or MPS device, as NVIDIA's device plugin and GKE's write it.
_SHARE = re.compile(r"(::|/vgpu)\d+$")


class Holder(NamedTuple):
    namespace: str
    pod: str
    container: str
    shared: bool


def device_ids(gpu: Identity, mig_devices: Sequence[MigDevice]) -> dict[str, int | None]:
    """Every name that a device plugin may have for the GPU, which gives None, or for one of its GPU instances."""
    names: dict[str, int | None] = {gpu.uuid: None, str(gpu.index): None}
    if gpu.minor is not None:
        names[f"nvidia{gpu.minor}"] = None
    for device in mig_devices:
        instance = device.gpu_instance
        # The second is the UUID of drivers before R470.
        own = [f"{gpu.index}:{device.index}", f"MIG-{gpu.uuid}/{instance}/{device.compute_instance}", device.uuid]
        if gpu.minor is not None:
            own.append(f"nvidia{gpu.minor}/gi{instance}")
        names |= {name: instance for name in own if name}
    return names


def without_share(device_id: str) -> str:
    return _SHARE.sub("", device_id)


def find_holders(names: dict[str, int | None], grants: Iterable[Grant]) -> dict[int | None, frozenset[Holder]]:
    held = defaultdict(list)
    for grant in grants:
        if (name := without_share(grant.device_id)) in names:
            held[names[name]].append(grant)
    return {instance: _holders(own) for instance, own in held.items()}


def _holders(grants: Sequence[Grant]) -> frozenset[Holder]:
    # Two pods may also hold compute instances of one GPU instance, whose activity is all that can be read.
    several_pods = len({(grant.namespace, grant.pod) for grant in grants}) > 1
    shared = several_pods or any(_SHARE.search(grant.device_id) for grant in grants)
    return frozenset(Holder(grant.namespace, grant.pod, grant.container, shared) for grant in grants)
