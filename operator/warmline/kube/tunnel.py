"""A port on loopback that leads to a pod's port through the API server, as `kubectl port-forward` gives."""

import json
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from urllib.parse import quote

import websocket
from kubernetes import client
from kubernetes.stream.ws_client import PortForward, create_websocket, get_websocket_url

from warmline.kube.transport import KubeError

_TIMEOUT_S = 30
_CHUNK_BYTES = 2**18


class _Forward(PortForward):  # type: ignore[misc]
    def _proxy(self) -> None:
        """On a reset connection, the library's thread would print a traceback and leave the client waiting."""
        with suppress(OSError, websocket.WebSocketException):
            super()._proxy()
        for port in self.local_ports.values():
            port.python.close()
        self.websocket.shutdown()


class Tunnel(socketserver.ThreadingTCPServer):
    """The Kubernetes client forwards one connection and opens no port, and Triton's clients need a port."""

    daemon_threads = True
    # A load test opens hundreds of connections at once.
    request_queue_size = 1024

    def __init__(self, configuration: client.Configuration, path: str, pod_port: int) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self._configuration, self._path, self._pod_port = configuration, path, pod_port
        self.port = self.server_address[1]
        # Why the latest connection broke, which its client sees only as a closed socket.
        self.failure: KubeError | None = None

    def finish_request(self, request: object, client_address: object) -> None:
        assert isinstance(request, socket.socket)
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            forward = _Forward(self._connect(), [self._pod_port])
        except KubeError as error:
            self.failure = error
            return
        with closing(forward.socket(self._pod_port)) as remote:
            threading.Thread(target=_send, args=(request, remote), daemon=True).start()
            _copy(remote, request)
        if message := forward.error(self._pod_port):
            self.failure = KubeError(502, message.strip())

    def _connect(self) -> websocket.WebSocket:
        headers = {"sec-websocket-protocol": "v4.channel.k8s.io"}
        # The library takes no timeout but this one.
        websocket.setdefaulttimeout(_TIMEOUT_S)
        try:
            if token := self._configuration.auth_settings().get("BearerToken"):
                headers["authorization"] = token["value"]
            url = get_websocket_url(self._configuration.host.rstrip("/") + self._path)
            remote: websocket.WebSocket = create_websocket(self._configuration, url, headers)
        except websocket.WebSocketBadStatusException as error:
            raise KubeError(error.status_code, _message_of(error)) from None
        except (OSError, ValueError, websocket.WebSocketException) as error:
            raise KubeError(None, f"the API server did not answer ({type(error).__name__})") from None
        return remote


@contextmanager
def open_tunnel(configuration: client.Configuration, namespace: str, pod: str, port: int) -> Iterator[Tunnel]:
    """Nothing is asked of the API server until a client connects."""
    path = f"/api/v1/namespaces/{quote(namespace, safe='')}/pods/{quote(pod, safe='')}/portforward?ports={port}"
    with Tunnel(configuration, path, port) as tunnel:
        threading.Thread(target=tunnel.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield tunnel
        finally:
            tunnel.shutdown()


def _send(local: socket.socket, remote: socket.socket) -> None:
    _copy(local, remote)
    with suppress(OSError):
        remote.shutdown(socket.SHUT_WR)


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while content := source.recv(_CHUNK_BYTES):
            sink.sendall(content)


def _message_of(error: websocket.WebSocketBadStatusException) -> str:
    try:
        return str(json.loads(error.resp_body or "")["message"])
    except (ValueError, TypeError, KeyError):
        return f"the API server answered HTTP {error.status_code}"
