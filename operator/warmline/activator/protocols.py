"""The little HTTP that the activator needs: to see that a request has arrived, and to close between requests.

Bodies and responses pass unchanged. Clients do not stay connected through the activator: HTTP/1 is told to close after
the first response, and HTTP/2 to open its next stream on a new connection.
"""

import asyncio
import re
import struct
import time
from contextlib import suppress

from warmline.activator.peer import Peer

# The most that is read of a connection before it has a pod.
_HELD_BYTES = 32_768
# Of a body, only enough to notice that the client of a small request has left.
_HELD_BODY_BYTES = 4096

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_METHOD = re.compile(rb"[A-Z]+(?: |\Z)")
_REQUEST_LINE = re.compile(rb"[A-Z]+ \S+ HTTP/1\.[01]\r\n")
_SCRAPE = re.compile(rb"\AGET /metrics/?[ ?]|^x-prometheus-scrape-timeout-seconds:", re.I | re.M)
_HEALTH_CHECK = re.compile(rb"^user-agent: *(kube-probe|GoogleHC|ELB-HealthChecker|Envoy/HC)", re.I | re.M)
_UPGRADE = re.compile(rb"^upgrade:", re.I | re.M)
_KEEP_ALIVE = re.compile(rb"^(?:connection|keep-alive):.*\r\n", re.I | re.M)

_DATA, _HEADERS, _RST_STREAM, _SETTINGS, _PING, _GOAWAY = 0, 1, 3, 4, 6, 7
_ACK = _END_STREAM = 1
_END_HEADERS = 4
_FRAME_HEAD_BYTES = 9
_INITIAL_WINDOW_SIZE, _DEFAULT_WINDOW_BYTES = 4, 65_535
_ANY_STREAM = 2**31 - 1
# After a GOAWAY, a client leaves it to the server to close. By now any stream that crossed the GOAWAY has shown.
_QUIET_AFTER_GOAWAY_S = 2.0
# `:status: 503` in HPACK, which leaves the client's table as it is.
_STATUS_503 = b"\x08\x03503"


class Call:
    """A connection in a protocol that the activator cannot read, such as TLS."""

    def __init__(self, client: Peer) -> None:
        self._client = client

    async def hold(self) -> None:
        """Ends once the client has left."""
        most_bytes = len(self._client.unread) + _HELD_BODY_BYTES
        while len(self._client.unread) < most_bytes:
            await self._client.fill()
        await self._client.await_end()

    async def refuse(self, cause: str) -> None:
        """Such a connection can only be closed."""

    async def pass_on(self, server: Peer, quiet_s: float) -> None:
        """Proxies the connection. It is closed if the server sent last, and nothing was sent for `quiet_s`."""
        up, down = asyncio.create_task(self._upward(server)), asyncio.create_task(self._downward(server))
        try:
            while not down.done() and not (up.done() and up.exception()):
                running = [task for task in (up, down) if not task.done()]
                await asyncio.wait(running, timeout=quiet_s / 4, return_when=asyncio.FIRST_COMPLETED)
                is_silent = time.monotonic() - max(server.last_received_s, self._client.last_received_s) >= quiet_s
                if is_silent and (up.done() or self._may_be_between_requests(server)):
                    break
        finally:
            up.cancel()
            down.cancel()
            await asyncio.gather(up, down, return_exceptions=True)
        await self._client.send_last(b"")

    def _may_be_between_requests(self, server: Peer) -> bool:
        return server.last_received_s >= self._client.last_received_s

    async def _upward(self, server: Peer) -> None:
        # A server may answer and close before it has read the whole request.
        with suppress(EOFError, BrokenPipeError, ConnectionResetError):
            await self._begin_upward(server)
            await self._client.copy_to(server)
        server.end_writing()

    async def _downward(self, server: Peer) -> None:
        await self._begin_downward(server)
        await server.copy_to(self._client)

    async def _begin_upward(self, server: Peer) -> None:
        """A hook to rewrite the start of what goes to the server."""

    async def _begin_downward(self, server: Peer) -> None:
        """A hook to rewrite the start of what goes to the client."""


class _Http1(Call):
    def __init__(self, client: Peer, head: bytes) -> None:
        super().__init__(client)
        self._head_bytes = len(head)
        self._may_upgrade = bool(_UPGRADE.search(head))
        self._is_opaque = False

    async def refuse(self, cause: str) -> None:
        await self._client.send_last(_answer("503 Service Unavailable\r\nRetry-After: 5", f"{cause}\n"))

    def _may_be_between_requests(self, server: Peer) -> bool:
        return self._is_opaque and super()._may_be_between_requests(server)

    async def _begin_upward(self, server: Peer) -> None:
        if not self._may_upgrade:
            await server.send(_closing(await self._client.take(self._head_bytes)))

    async def _begin_downward(self, server: Peer) -> None:
        while head := await server.peek_through(b"\r\n\r\n", _HELD_BYTES):
            status = head[9:12]
            if status == b"101":
                break
            await server.take(len(head))
            if not status.startswith(b"1"):
                await self._client.send(_closing(head))
                return
            await self._client.send(head)
        self._is_opaque = True


class _Http2(Call):
    """A gRPC client sends nothing until it has the server's settings, and gives up on a server that answers no ping."""

    def __init__(self, client: Peer) -> None:
        super().__init__(client)
        self._kept = bytearray(_PREFACE)
        # The streams whose response has not ended.
        self._streams: set[int] = set()
        self._last_stream = 0
        # The client's SETTINGS that were acknowledged here, and ours that it has yet to acknowledge.
        self._acknowledged = self._owed = 0

    async def open(self) -> None:
        """Returns at the first request. With no window, its body stays with the client."""
        await self._client.take(len(_PREFACE))
        await self._set_window(0)
        while not self._last_stream and await self._keep_frame():
            pass

    async def hold(self) -> None:
        while await self._keep_frame():
            pass
        await self._client.await_end()

    async def refuse(self, cause: str) -> None:
        answers = (_frame(_HEADERS, _END_STREAM | _END_HEADERS, _STATUS_503, each) for each in sorted(self._streams))
        await self._client.send_last(b"".join(answers) + _goaway(self._last_stream, cause))

    async def pass_on(self, server: Peer, quiet_s: float) -> None:
        await self._set_window(_DEFAULT_WINDOW_BYTES)
        await self._client.send(_goaway(_ANY_STREAM, "the Service has pods now"))
        await super().pass_on(server, min(quiet_s, _QUIET_AFTER_GOAWAY_S))

    def _may_be_between_requests(self, server: Peer) -> bool:
        return not self._streams

    async def _begin_upward(self, server: Peer) -> None:
        await server.send(self._kept)
        self._kept.clear()
        await self._copy_frames(self._client, server, self._owed)

    async def _begin_downward(self, server: Peer) -> None:
        await self._copy_frames(server, self._client, self._acknowledged)

    async def _copy_frames(self, source: Peer, destination: Peer, acks_to_drop: int) -> None:
        """The first acknowledgements of SETTINGS belong to the exchange that the client had with the activator."""
        while True:
            length, kind, flags, stream = _read_head(await source.peek(_FRAME_HEAD_BYTES))
            if kind == _SETTINGS and flags & _ACK and acks_to_drop > 0:
                await source.take(_FRAME_HEAD_BYTES)
                acks_to_drop -= 1
                continue
            if source is self._client:
                self._note_request(kind, stream)
            await source.copy_to(destination, _FRAME_HEAD_BYTES + length)
            if source is not self._client and (
                kind == _RST_STREAM or (kind in (_DATA, _HEADERS) and flags & _END_STREAM)
            ):
                self._streams.discard(stream)

    def _note_request(self, kind: int, stream: int) -> None:
        if kind == _HEADERS and stream > self._last_stream:
            self._last_stream = stream
            self._streams.add(stream)
        elif kind == _RST_STREAM:
            self._streams.discard(stream)

    async def _set_window(self, size: int) -> None:
        self._owed += 1
        await self._client.send(_frame(_SETTINGS, 0, struct.pack(">HI", _INITIAL_WINDOW_SIZE, size)))

    async def _keep_frame(self) -> bool:
        """False if there is no room for it."""
        length, kind, flags, stream = _read_head(await self._client.peek(_FRAME_HEAD_BYTES))
        self._note_request(kind, stream)
        if len(self._kept) + length > _HELD_BYTES:
            return False
        frame = await self._client.take(_FRAME_HEAD_BYTES + length)
        if kind == _SETTINGS and flags & _ACK:
            self._owed -= 1
        elif kind == _PING:
            await self._client.send(_frame(_PING, _ACK, frame[_FRAME_HEAD_BYTES:]))
        else:
            self._kept += frame
            if kind == _SETTINGS:
                self._acknowledged += 1
                await self._client.send(_frame(_SETTINGS, _ACK, b""))
        return True


async def read_call(client: Peer) -> Call | None:
    """Returns once a request has begun. None for a scrape or a health check, which has had its answer."""
    await client.fill()
    while len(client.unread) < len(_PREFACE) and _PREFACE.startswith(client.unread):
        await client.fill()
    if client.unread.startswith(_PREFACE):
        call = _Http2(client)
        try:
            await call.open()
        except asyncio.CancelledError:
            with suppress(OSError):
                client.socket.send(_goaway(0, "no request came"))
            raise
        return call
    line = await client.peek_through(b"\n", _HELD_BYTES) if _METHOD.match(client.unread) else None
    head = await client.peek_through(b"\r\n\r\n", _HELD_BYTES) if line and _REQUEST_LINE.fullmatch(line) else None
    if head is None:
        return Call(client)
    if _SCRAPE.search(head) or _HEALTH_CHECK.search(head):
        # Not an error, or a gateway would stop sending to the Service, and a monitor would report it down.
        await client.send_last(_answer("200 OK", ""))
        return None
    return _Http1(client, head)


def _answer(status: str, text: str) -> bytes:
    body = text.encode()
    head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    return head.encode() + body


def _closing(head: bytes) -> bytes:
    return _KEEP_ALIVE.sub(b"", head).removesuffix(b"\r\n") + b"Connection: close\r\n\r\n"


def _frame(kind: int, flags: int, payload: bytes, stream: int = 0) -> bytes:
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


def _read_head(head: bytes) -> tuple[int, int, int, int]:
    """A frame's length, kind, flags and stream."""
    first, flags, stream = struct.unpack(">IBI", head)
    return first >> 8, first & 0xFF, flags, stream & _ANY_STREAM


def _goaway(last_stream: int, cause: str) -> bytes:
    return _frame(_GOAWAY, 0, struct.pack(">II", last_stream, 0) + cause.encode())
