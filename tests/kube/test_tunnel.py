"""The tunnel, against a stand-in for the API server's port-forward. The cluster tier uses the real one."""

import asyncio
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web
from kubernetes import client

from warmline.kube.tunnel import open_tunnel

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")


async def port_forward(request):
    """The pod's name says what it does. Any other pod sends back what it gets."""
    pod = request.match_info["pod"]
    if pod == "forbidden":
        return web.json_response({"message": "you may not"}, status=403)
    stream = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
    await stream.prepare(request)
    for channel in (0, 1):
        await stream.send_bytes(struct.pack("<BH", channel, int(request.query["ports"])))
    async for frame in stream:
        if pod == "reset":
            own = request.transport.get_extra_info("socket")
            own.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            request.transport.abort()
        else:
            await stream.send_bytes(b"\1connection refused" if pod == "deaf" else frame.data)
    return stream


@pytest.fixture(scope="module")
def cluster():
    loop, app = asyncio.new_event_loop(), web.Application()
    app.router.add_get("/api/v1/namespaces/shop/pods/{pod}/portforward", port_forward)
    runner = web.AppRunner(app, shutdown_timeout=1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    yield client.Configuration(f"http://127.0.0.1:{runner.addresses[0][1]}")
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def exchange(tunnel, content):
    with socket.create_connection(("127.0.0.1", tunnel.port), timeout=60) as connection:
        try:
            connection.sendall(content)
            return connection.makefile("rb").read(len(content))
        except ConnectionResetError:
            return b""


def test_many_connections_and_a_large_body_pass_unchanged(cluster):
    contents = [bytes([number]) * (2**21 if number == 0 else 1000) for number in range(40)]
    with open_tunnel(cluster, "shop", "echo", 8000) as tunnel, ThreadPoolExecutor(len(contents)) as pool:
        assert list(pool.map(lambda content: exchange(tunnel, content), contents)) == contents
    assert tunnel.failure is None


@pytest.mark.parametrize(
    ("pod", "failure"), [("forbidden", (403, "you may not")), ("deaf", (502, "connection refused")), ("reset", None)]
)
def test_a_broken_connection_closes_the_clients_and_keeps_the_cause(cluster, pod, failure):
    with open_tunnel(cluster, "shop", pod, 8000) as tunnel:
        assert exchange(tunnel, b"hello") == b""
    assert (tunnel.failure and (tunnel.failure.status, str(tunnel.failure))) == failure
