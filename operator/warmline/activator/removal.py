"""Removes the activator from all Services, and warns about those that are left with no pod."""

import hashlib
import time
from contextlib import suppress

from warmline.api.activator import MANAGED_BY_LABEL, MANAGER, SERVICE_LABEL
from warmline.kube.client import event_body
from warmline.kube.reading import get_if_there, list_all
from warmline.kube.slices import API, SliceClient
from warmline.kube.transport import KubeError, Transport
from warmline.wording import format_time


def remove_all(slices: SliceClient) -> list[str]:
    """Returns a line for each Service that is left at zero."""
    transport, services = slices.transport, set()
    for each in list(slices.list_all()):
        slices.delete(each)
        services.add((each.namespace, each.service))
    return [
        warn_left_at_zero(transport, namespace, service, "Warmline's activator was removed")
        for namespace, service in sorted(services)
        if not _has_pods(transport, namespace, service)
    ]


def warn_left_at_zero(transport: Transport, namespace: str, service: str, cause: str) -> str:
    """Posts a Warning Event on the Service, and returns its message."""
    message = (
        f"{cause} while the Service {namespace}/{service} had no Ready pod. Requests to it fail until you scale its "
        "workload up, for example with kubectl scale --replicas=1"
    )
    with suppress(KubeError):
        found = get_if_there(transport, f"/api/v1/namespaces/{namespace}/services/{service}")
        about = {"apiVersion": "v1", "kind": "Service", "namespace": namespace, "name": service}
        about["uid"] = found["metadata"]["uid"] if found else ""
        event = event_body(about, True, "LeftAtZero", message, format_time(time.time()))
        # Every activator pod posts this. They all use the same name, so only one Event is created.
        digest = hashlib.sha256(f"{message}{time.time() // 60}".encode()).hexdigest()[:12]
        event["metadata"] = {"name": f"{service}.{digest}"}
        transport.call("POST", f"/api/v1/namespaces/{namespace}/events", body=event)
    return message


def _has_pods(transport: Transport, namespace: str, service: str) -> bool:
    selector = f"{SERVICE_LABEL}={service},{MANAGED_BY_LABEL}!={MANAGER}"
    found = list_all(transport, f"{API}/namespaces/{namespace}/endpointslices", selector)
    return any(each["conditions"].get("ready", True) for body in found for each in body.get("endpoints") or ())
