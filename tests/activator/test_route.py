"""Real clients and servers on loopback, with the activator between them. A cluster's Service is in e2e/cluster."""

import asyncio
import functools
import select
import socket
import ssl
from contextlib import asynccontextmanager

import aiohttp
import grpc
import pytest
import trustme
from aiohttp import web

from warmline.activator.route import Limits, Ports, Route, Share

LOOPBACK = "127.0.0.1"
# Larger than an HTTP/2 window, and than all that is read of a held connection.
LARGE = bytes(range(256)) * 2048


def on_a_loop(test):
    return functools.wraps(test)(lambda *args, **kwargs: asyncio.run(asyncio.wait_for(test(*args, **kwargs), 30)))


class Held(Route):
    def __init__(self, max_held=100, max_wait_s=60, quiet_s=60, share=None):
        self.wakes = 0
        super().__init__(Ports(LOOPBACK), share or Share(1000), Limits(max_held, max_wait_s, quiet_s), self._wake)
        self.port = self.listen(["main"])["main"]
        self.url = f"http://{LOOPBACK}:{self.port}"

    def _wake(self):
        self.wakes += 1

    async def holds(self, count):
        await until(lambda: self.held().connections == count)

    def release(self, port):
        self.set_backends({"main": [(LOOPBACK, port)]})


async def until(condition):
    while not condition():
        await asyncio.sleep(0.002)


@asynccontextmanager
async def http_server(handler, tls=None):
    app = web.Application(client_max_size=2 * len(LARGE))
    app.router.add_route("*", "/{path:.*}", handler)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, LOOPBACK, 0, ssl_context=tls).start()
    try:
        async with aiohttp.ClientSession() as session:
            yield runner.addresses[0][1], session
    finally:
        await runner.cleanup()


async def echo(request):
    return web.Response(body=await request.read(), headers={"Connection": "keep-alive", "X-Seen": request.path_qs})


@asynccontextmanager
async def grpc_server():
    async def once(request, _):
        return request

    async def each(requests, _):
        async for request in requests:
            yield request

    methods = {"Once": grpc.unary_unary_rpc_method_handler(once), "Each": grpc.stream_stream_rpc_method_handler(each)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("test", methods)])
    port = server.add_insecure_port(f"{LOOPBACK}:0")
    await server.start()
    try:
        yield port
    finally:
        await server.stop(None)


def channel_to(route):
    return grpc.aio.insecure_channel(f"{LOOPBACK}:{route.port}", [("grpc.enable_http_proxy", 0)])


@pytest.mark.parametrize("options", [{}, {"chunked": True}, {"expect100": True}])
@on_a_loop
async def test_a_held_request_is_answered_whole_and_its_connection_then_ends(options):
    route = Held()
    async with http_server(echo) as (port, session):
        asking = asyncio.create_task(session.post(f"{route.url}/infer?x=1", data=LARGE, **options).__aenter__())
        await route.holds(1)
        route.release(port)
        answer = await asking
        assert (await answer.read(), answer.headers["X-Seen"]) == (LARGE, "/infer?x=1")
        assert answer.headers.getall("Connection") == ["close"]
        await until(lambda: not route.connections)
    assert (route.wakes, route.held().passed_on, route.held().released_ago_s is None) == (1, 1, False)


@on_a_loop
async def test_a_stream_passes_as_it_is_written_and_a_pause_does_not_end_it():
    route, go_on = Held(quiet_s=0.01), asyncio.Event()

    async def tokens(request):
        answer = web.StreamResponse()
        await answer.prepare(request)
        await answer.write(b"first\n")
        await go_on.wait()
        await answer.write(b"second\n")
        return answer

    async with http_server(tokens) as (port, session):
        route.release(port)
        answer = await session.get(route.url)
        assert await answer.content.readline() == b"first\n"
        await until(lambda: route.held().asked_ago_s > 0.1)
        go_on.set()
        assert await answer.read() == b"second\n"
    assert (route.wakes, route.held().passed_on) == (0, 0)


@on_a_loop
async def test_grpc_calls_are_held_and_the_client_is_then_sent_elsewhere():
    route = Held(quiet_s=0.05)
    async with grpc_server() as port, channel_to(route) as channel:
        await channel.channel_ready()
        assert (route.wakes, route.held().asked_ago_s) == (0, None)
        calls = [channel.unary_unary("/test/Once")(each) for each in (b"small", LARGE)]
        stream = channel.stream_stream("/test/Each")()
        await route.holds(1)
        route.release(port)
        assert [await each for each in calls] == [b"small", LARGE]
        # The stream outlives the GOAWAY.
        await until(lambda: route.held().released_ago_s > 0.2)
        for message in (b"one", LARGE):
            await stream.write(message)
            assert await stream.read() == message
        [first] = route.connections
        await stream.done_writing()
        assert await stream.code() == grpc.StatusCode.OK
        await first
        assert await channel.unary_unary("/test/Once")(b"again") == b"again"


@on_a_loop
async def test_a_held_http2_connection_has_its_pings_answered():
    route = Held()
    reader, writer = await asyncio.open_connection(LOOPBACK, route.port)
    headers, ping = b"\0\0\1\1\4\0\0\0\1\x82", b"\0\0\x08\6\0\0\0\0\0" + b"12345678"
    writer.write(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + headers + ping)
    await reader.readuntil(b"\0\0\x08\6\1\0\0\0\0" + b"12345678")
    assert route.held().connections == 1


@on_a_loop
async def test_tls_passes_and_ends_only_after_the_server_has_spoken_last():
    route, authority, go_on = Held(quiet_s=0.5), trustme.CA(), asyncio.Event()
    served, trusted = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), ssl.create_default_context()
    authority.issue_cert(LOOPBACK).configure_cert(served)
    authority.configure_trust(trusted)
    served.num_tickets = 0

    async def slow(request):
        await go_on.wait()
        return await echo(request)

    async with http_server(slow, served) as (port, session):
        asking = asyncio.create_task(
            session.post(f"https://{LOOPBACK}:{route.port}", data=b"x", ssl=trusted).__aenter__()
        )
        await route.holds(1)
        route.release(port)
        await until(lambda: route.held().asked_ago_s > 1)
        go_on.set()
        assert await (await asking).read() == b"x"
        await until(lambda: not route.connections)


@on_a_loop
async def test_a_websocket_passes():
    async def talk(request):
        line = web.WebSocketResponse()
        await line.prepare(request)
        await line.send_str((await line.receive_str()).upper())
        return line

    route = Held()
    async with http_server(talk) as (port, session):
        route.release(port)
        async with session.ws_connect(route.url) as line:
            await line.send_str("hello")
            assert await line.receive_str() == "HELLO"


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("/metrics", {}),
        ("/stats", {"X-Prometheus-Scrape-Timeout-Seconds": "10"}),
        ("/", {"User-Agent": "GoogleHC/1.0"}),
    ],
)
@on_a_loop
async def test_scrapes_and_probes_wake_nothing_and_reach_no_pod(path, headers):
    route = Held()
    async with http_server(echo) as (port, session):
        socket.create_connection((LOOPBACK, route.port)).close()
        for _ in range(2):
            answer = await session.get(route.url + path, headers=headers)
            assert (answer.status, await answer.text(), answer.headers.get("X-Seen")) == (200, "", None)
            route.release(port)
        await until(lambda: not route.connections)
    assert (route.wakes, route.held().asked_ago_s) == (0, None)


@pytest.mark.parametrize(
    ("limits", "words"),
    [({"max_held": 0}, "0 connections are already waiting"), ({"max_wait_s": 0.01}, "Ready within 10ms")],
)
@on_a_loop
async def test_past_a_limit_the_caller_is_told_so(limits, words):
    route = Held(**limits)
    async with aiohttp.ClientSession() as session, channel_to(route) as channel:
        answer = await session.post(route.url, data=b"x" * 20_000)
        assert (answer.status, words in await answer.text()) == (503, True)
        assert await channel.unary_unary("/test/Once")(b"x").code() == grpc.StatusCode.UNAVAILABLE
    assert route.held().refused == 2


@pytest.mark.parametrize("body_bytes", [0, *[10_000] * hasattr(select, "POLLRDHUP")])
@on_a_loop
async def test_a_client_that_leaves_gives_up_its_place_and_a_policy_that_goes_frees_the_rest(body_bytes):
    route = Held()
    (_, leaving), (staying, writer) = [await asyncio.open_connection(LOOPBACK, route.port) for _ in range(2)]
    for each in (leaving, writer):
        each.write(b"GET /jobs/7/metrics HTTP/1.1\r\n\r\n" + b"x" * body_bytes)
    await route.holds(2)
    leaving.close()
    await route.holds(1)
    route.set_backends({}, "gone")
    assert (await staying.read()).endswith(b"\r\n\r\ngone\n")
    assert (route.held().abandoned, route.held().refused) == (1, 1)


@on_a_loop
async def test_a_pod_that_does_not_listen_yet_is_tried_again():
    route = Held()
    with socket.socket() as late:
        late.bind((LOOPBACK, 0))
        route.release(late.getsockname()[1])
        _, writer = await asyncio.open_connection(LOOPBACK, route.port)
        writer.write(b"\x16hello")
        await route.holds(1)
        late.listen()
        late.setblocking(False)
        connection, _ = await asyncio.get_running_loop().sock_accept(late)
        with connection:
            assert await asyncio.get_running_loop().sock_recv(connection, 9) == b"\x16hello"


@on_a_loop
async def test_a_namespace_cannot_take_more_than_its_share():
    share = Share(4)
    first, second, others = Held(share=share), Held(share=share), Held()
    silent = [await asyncio.open_connection(LOOPBACK, first.port) for _ in range(2)]
    await until(lambda: share.used == 4)
    reader, _ = await asyncio.open_connection(LOOPBACK, second.port)
    assert await reader.read() == b""
    with pytest.raises(OSError, match="its share"):
        second.listen(["main", "more"])
    _, writer = await asyncio.open_connection(LOOPBACK, others.port)
    writer.write(b"GET / HTTP/1.1\r\n\r\n")
    await others.holds(1)
    silent[0][1].close()
    await until(lambda: share.used == 3)
