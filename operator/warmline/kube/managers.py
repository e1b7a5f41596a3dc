"""Who last set a workload's replicas. Field managers name themselves, so this is a hint."""

import hashlib
import json
from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from warmline.kube.client import FIELD_MANAGER

# Prefixes of field managers' names. Tools that use server-side apply are recognized without an entry.
_MANIFEST_TOOLS = (
    "kubectl-client-side-apply",
    "kubectl-replace",
    "helm",
    "argocd",
    "kustomize-controller",
    "fleet",
    "kapp",
    "spinnaker",
    "terraform",
    "hashicorp",
    "pulumi",
)
_AUTOSCALERS = ("kube-controller-manager", "keda")


class Writer(IntEnum):
    """Where several own the field, the highest is taken to have set it."""

    WARMLINE = 0
    AUTOSCALER = 1
    MANIFEST = 2
    PERSON = 3


class LastWrite(NamedTuple):
    writer: Writer = Writer.PERSON
    # Empty if it is unknown.
    manager: str = ""
    # A hash of the spec without its replicas. A new release changes it.
    spec_hash: str = ""


def read_last_write(workload: Mapping[str, Any]) -> LastWrite:
    owners = [
        (_writer(entry), entry.get("manager", ""))
        for entry in (workload.get("metadata") or {}).get("managedFields") or ()
        if "f:replicas" in (entry.get("fieldsV1") or {}).get("f:spec", ())
    ]
    rest = {key: value for key, value in (workload.get("spec") or {}).items() if key != "replicas"}
    spec_hash = hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()
    writer, manager = max(owners, default=(Writer.PERSON, ""))
    return LastWrite(writer, manager, spec_hash)


def _writer(entry: Mapping[str, Any]) -> Writer:
    manager = entry.get("manager", "").lower()
    if manager == FIELD_MANAGER:
        return Writer.WARMLINE
    if manager.startswith(_AUTOSCALERS):
        return Writer.AUTOSCALER
    is_applied = entry.get("operation") == "Apply" or manager.startswith(_MANIFEST_TOOLS)
    return Writer.MANIFEST if is_applied and entry.get("subresource") != "scale" else Writer.PERSON
