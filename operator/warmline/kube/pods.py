"""Reads a Pod object down to the little that the operator needs."""

import functools
import hashlib
import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from warmline.core.observation import GpuReading, Pod, PodStart
from warmline.kube.drain import Drain, read_drain
from warmline.kube.gpus import PodGpus, read_gpus

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
GROUP_PREFIX = "leaderworkerset.sigs.k8s.io/"
_GROUP_SIZE = f"{GROUP_PREFIX}size"
_TEMPLATE_LABELS = (
    f"{GROUP_PREFIX}template-revision-hash",
    "pod-template-hash",
    "controller-revision-hash",
    "rollouts-pod-template-hash",
)


class Owner(NamedTuple):
    kind: str
    name: str


# An owner's pods share one object, to save memory.
_owner = functools.lru_cache(maxsize=256)(Owner)


@dataclass(frozen=True, slots=True)
class PodRecord:
    labels: Mapping[str, str]
    pod: Pod
    resource_version: str
    drain: Drain
    deletion_cost: str | None
    gpus: PodGpus
    # The pods of its LeaderWorkerSet group, with the leader.
    group_size: int
    # It is terminating: it takes no new requests, even while it reports Ready, but it still holds its GPUs.
    is_leaving: bool
    owner: Owner | None


def read_pod(body: Mapping[str, Any]) -> PodRecord | None:
    """None for a pod that is finished, or that is terminating and holds no GPU."""
    metadata, status = body["metadata"], body.get("status") or {}
    if status.get("phase") in ("Succeeded", "Failed"):
        return None
    gpus, is_leaving = read_gpus(body["spec"], status), bool(metadata.get("deletionTimestamp"))
    if is_leaving and (gpus.amount == 0 or not body["spec"].get("nodeName")):
        return None
    created_s = _seconds(metadata["creationTimestamp"])
    true_since_s = {
        condition["type"]: _seconds(condition.get("lastTransitionTime") or metadata["creationTimestamp"])
        for condition in status.get("conditions") or ()
        if condition.get("status") == "True"
    }
    containers = status.get("containerStatuses") or ()
    started = [((container.get("state") or {}).get("running") or {}).get("startedAt") for container in containers]
    # Sibling pods have the same labels, and there may be tens of thousands of them.
    labels = {sys.intern(key): sys.intern(value) for key, value in (metadata.get("labels") or {}).items()}
    start = PodStart(
        created_s=created_s,
        scheduled_s=true_since_s.get("PodScheduled", created_s if body["spec"].get("nodeName") else None),
        running_s=max(_seconds(each) for each in started if each) if started and all(started) else None,
        ready_s=true_since_s.get("Ready"),
        restarted=any(container.get("restartCount") for container in containers),
    )
    annotations, name = metadata.get("annotations") or {}, metadata["name"]
    size = annotations.get(_GROUP_SIZE, "")
    known_gpus = (GpuReading(name, is_shared=True),) if gpus.is_shared else ()
    return PodRecord(
        labels,
        Pod(metadata["uid"], name, _template(labels, body["spec"]), start, gpus=known_gpus),
        metadata.get("resourceVersion", ""),
        read_drain(body["spec"]),
        annotations.get(DELETION_COST),
        gpus,
        int(size) if size.isdecimal() and len(size) < 10 else 1,
        is_leaving,
        owner_of(metadata),
    )


def owner_of(metadata: Mapping[str, Any]) -> Owner | None:
    """The owner reference that is marked as the controller."""
    references = metadata.get("ownerReferences") or ()
    return next((_owner(each["kind"], each["name"]) for each in references if each.get("controller")), None)


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def _template(labels: Mapping[str, str], spec: Mapping[str, Any]) -> str:
    for label in _TEMPLATE_LABELS:
        if label in labels:
            return labels[label]
    # Not the environment: controllers and webhooks put each pod's own name and rank there.
    what_runs = [[each.get(key) for key in ("image", "command", "args", "resources")] for each in spec["containers"]]
    return hashlib.sha256(json.dumps(what_runs, sort_keys=True).encode()).hexdigest()[:10]
