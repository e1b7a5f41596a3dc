"""Runs in a pod, and offers the kubelet devices that do not exist: `device_plugin.py RESOURCE ID...`."""

import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
from wire import field

_DIRECTORY = "unix:/var/lib/kubelet/device-plugins"
_ENDPOINT = "stand-in.sock"


def main(resource: str, *device_ids: str) -> None:
    def list_and_watch(_: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        ended = threading.Event()
        context.add_callback(ended.set)
        yield b"".join(field(1, field(1, device_id), field(2, "Healthy")) for device_id in device_ids)
        ended.wait()

    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        # The kubelet asks for one container at a time, and there is nothing to mount.
        "Allocate": grpc.unary_unary_rpc_method_handler(lambda *_: field(1)),
    }
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)])
    server.add_insecure_port(f"{_DIRECTORY}/{_ENDPOINT}")
    server.start()
    with grpc.insecure_channel(f"{_DIRECTORY}/kubelet.sock", [("grpc.default_authority", "localhost")]) as kubelet:
        request = field(1, "v1beta1") + field(2, _ENDPOINT) + field(3, resource)
        kubelet.unary_unary("/v1beta1.Registration/Register")(request, timeout=60)
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
