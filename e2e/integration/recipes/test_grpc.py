"""docs/policies.md#grpc-load-balancing, on real Tritons."""

import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import pytest
from tritonclient.grpc import InferenceServerClient, InferInput

from e2e.integration.recipes.pages import blocks, yaml_with
from e2e.testbed.local_triton import LocalTriton, add_sleeping_model
from e2e.testbed.model import Model
from e2e.testbed.wait import wait_for


@pytest.fixture(scope="module")
def tritons(tmp_path_factory, can_run_triton):
    """One as it comes, and one with the page's flags."""
    age, grace = yaml_with("policies.md", "connection-age")
    servers = [
        LocalTriton(tmp_path_factory.mktemp("triton"), flags) for flags in ([], [age.replace("30000", "1000"), grace])
    ]
    with ExitStack() as cleanup, ThreadPoolExecutor() as pool, pytest.MonkeyPatch.context() as monkeypatch:
        for name in ("grpc_proxy", "https_proxy", "http_proxy"):
            monkeypatch.delenv(name, raising=False)
        for server in servers:
            add_sleeping_model(server.repository, Model(alpha_s=0, beta_s=0.05))
            cleanup.callback(server.stop)
        list(pool.map(LocalTriton.start, servers))
        yield servers
        list(pool.map(LocalTriton.stop, servers))


class Relay(socketserver.BaseRequestHandler):
    """As a Service does, it chooses a pod once for each connection."""

    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.pod.grpc_port)) as pod:
            threading.Thread(target=copy, args=(self.request, pod), daemon=True).start()
            copy(pod, self.request)


def copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@contextmanager
def client_of_a_service_that_gains(new, *, besides):
    """The client has its connection, and every later one would go to the new pod."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads, relay.pod = True, besides
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        try:
            with InferenceServerClient(f"127.0.0.1:{relay.server_address[1]}") as client:
                infer(client)
                relay.pod = new
                yield client
        finally:
            relay.shutdown()


def infer(client):
    tensor = InferInput("INPUT", [1, 1], "FP32").set_data_from_numpy(np.full((1, 1), 3, np.float32))
    assert client.infer("detector", [tensor], client_timeout=60).as_numpy("OUTPUT").item() == 7


def served(triton):
    with InferenceServerClient(f"127.0.0.1:{triton.grpc_port}") as client:
        return client.get_inference_statistics("detector").model_stats[0].inference_count


def send_until_it_reaches(triton, client):
    before = served(triton)
    wait_for(lambda: infer(client) or served(triton) > before, "a request to reach the server", timeout_s=60)


def test_a_plain_client_never_reaches_a_new_pod(tritons):
    plain, other = tritons
    before = served(other)
    with client_of_a_service_that_gains(other, besides=plain) as client:
        # Longer than the other's connection age.
        for _ in range(25):
            infer(client)
    assert served(other) == before


def test_a_connection_age_moves_it_and_loses_no_request(tritons):
    other, ageing = tritons
    with client_of_a_service_that_gains(other, besides=ageing) as client:
        send_until_it_reaches(other, client)


def test_the_pages_client_uses_every_pod_though_no_connection_ends(tritons):
    [code] = blocks("policies.md", "python")
    names = {}
    # The one without a connection age comes first, so that gRPC's default would stay on it.
    addresses = ",".join(f"127.0.0.1:{triton.grpc_port}" for triton in tritons)
    exec(code.replace("dns:///detector-grpc:8001", f"ipv4:{addresses}"), names)
    with names["client"] as client:
        for triton in (*tritons, *tritons):
            send_until_it_reaches(triton, client)
