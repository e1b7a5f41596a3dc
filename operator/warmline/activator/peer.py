"""One end of a TCP connection. It reads only what it is asked to, so a held request's body stays with its client."""

import asyncio
import select
import socket
import time
from contextlib import suppress

_HELD_CHUNK_BYTES, _CHUNK_BYTES = 2048, 16_384
_DRAIN_S, _LOOK_EVERY_S = 2.0, 1.0


class Peer:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self.socket = connection
        self.unread = bytearray()
        self.last_received_s = time.monotonic()

    async def fill(self, most_bytes: int = _HELD_CHUNK_BYTES) -> None:
        """Raises EOFError at the end. Unlike `sock_recv`, it loses nothing if it is cancelled."""
        loop = asyncio.get_running_loop()
        while True:
            readable, number = loop.create_future(), self.socket.fileno()
            loop.add_reader(number, _resolve, readable)
            try:
                await readable
            finally:
                loop.remove_reader(number)
            with suppress(BlockingIOError):
                if not (data := self.socket.recv(most_bytes)):
                    raise EOFError
                self.unread += data
                self.last_received_s = time.monotonic()
                return

    async def await_end(self) -> None:
        """Waits for the peer to close, without reading. A close behind a full receive buffer is not noticed."""
        ended = select.poll()
        ended.register(self.socket, getattr(select, "POLLRDHUP", 0))
        while not ended.poll(0):
            await asyncio.sleep(_LOOK_EVERY_S)

    async def peek(self, count: int) -> bytes:
        while len(self.unread) < count:
            await self.fill()
        return bytes(self.unread[:count])

    async def take(self, count: int) -> bytes:
        data = await self.peek(count)
        del self.unread[:count]
        return data

    async def peek_through(self, end: bytes, most_bytes: int) -> bytes | None:
        """None if `end` does not come that soon."""
        while (at := self.unread.find(end)) < 0:
            if len(self.unread) >= most_bytes:
                return None
            await self.fill()
        return bytes(self.unread[: at + len(end)])

    async def send(self, data: bytes | bytearray) -> None:
        await asyncio.get_running_loop().sock_sendall(self.socket, data)

    async def copy_to(self, other: "Peer", count: float = float("inf")) -> None:
        """Raises EOFError if the connection ends before that many bytes."""
        while count > 0:
            if not self.unread:
                await self.fill(_CHUNK_BYTES)
            data = await self.take(int(min(count, len(self.unread))))
            await other.send(data)
            count -= len(data)

    def end_writing(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)

    async def send_last(self, data: bytes) -> None:
        """A close with unread bytes would reset the connection, and the client might never see the answer."""
        with suppress(EOFError, TimeoutError):
            async with asyncio.timeout(_DRAIN_S):
                await self.send(data)
                self.end_writing()
                while True:
                    self.unread.clear()
                    await self.fill(_CHUNK_BYTES)


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
