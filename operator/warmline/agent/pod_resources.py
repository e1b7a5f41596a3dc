"""The kubelet's pod-resources API: which container was given which device."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

log = logging.getLogger(__name__)

_TIMEOUT_S = 2
_RESOURCE_PREFIX = "nvidia.com/"
_CHANNEL_OPTIONS = [
    # By default the socket's path is sent as the authority, which some of Go's servers refuse.
    ("grpc.default_authority", "localhost"),
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", 16 * 2**20),
    # A shared connection would carry its back-off over to the next channel.
    ("grpc.use_local_subchannel_pool", 1),
]
# As much of k8s.io/kubelet/pkg/apis/podresources/v1 as is read. Fields are numbered from 1, and a list is repeated.
_MESSAGES: dict[str, dict[str, str | list[str]]] = {
    "ContainerDevices": {"resource_name": "string", "device_ids": ["string"]},
    "ContainerResources": {"name": "string", "devices": ["ContainerDevices"]},
    "PodResources": {"name": "string", "namespace": "string", "containers": ["ContainerResources"]},
    "ListPodResourcesResponse": {"pod_resources": ["PodResources"]},
}


class Grant(NamedTuple):
    device_id: str
    namespace: str
    pod: str
    container: str


def _response_class() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="podresources.proto", package="v1", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, (name, shape) in enumerate(fields.items(), start=1):
            label, kind = (kinds.LABEL_REPEATED, shape[0]) if isinstance(shape, list) else (kinds.LABEL_OPTIONAL, shape)
            if kind == "string":
                message.field.add(name=name, number=number, label=label, type=kinds.TYPE_STRING)
            else:
                message.field.add(name=name, number=number, label=label, type=kinds.TYPE_MESSAGE, type_name=kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("v1.ListPodResourcesResponse"))


_Response = _response_class()


def list_grants(socket: Path) -> frozenset[Grant]:
    """Connects anew each time, because a kubelet that restarts makes a new socket. Raises grpc.RpcError."""
    with grpc.insecure_channel(f"unix:{socket.absolute()}", _CHANNEL_OPTIONS) as channel:
        call = channel.unary_unary("/v1.PodResourcesLister/List", bytes, _Response.FromString)
        response = call(b"", timeout=_TIMEOUT_S)
    return frozenset(
        Grant(device_id, pod.namespace, pod.name, container.name)
        for pod in response.pod_resources
        for container in pod.containers
        for devices in container.devices
        if devices.resource_name.startswith(_RESOURCE_PREFIX)
        for device_id in devices.device_ids
    )


class Kubelet:
    """`grants` is None unless the latest request succeeded, since a GPU may be reassigned in the meantime."""

    def __init__(self, socket: Path) -> None:
        self._socket = socket
        self.grants: frozenset[Grant] | None = None
        self.requests = Counter({"success": 0, "error": 0})

    def poll(self) -> None:
        was_failing = self.grants is None and self.requests.total() > 0
        try:
            self.grants = list_grants(self._socket)
        except grpc.RpcError as error:
            self.grants = None
            self.requests["error"] += 1
            if not was_failing:
                log.warning(
                    "GPUs are not mapped to pods until the kubelet answers at %s. If this lasts, check the chart's "
                    "agent.kubeletDir, and that the agent runs as root: %s",
                    self._socket,
                    error.details(),
                )
        else:
            self.requests["success"] += 1
            if was_failing:
                log.info("The kubelet answers again")
