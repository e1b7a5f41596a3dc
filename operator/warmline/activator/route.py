"""One policy's connections: accepted, held within its limits, and passed to a pod."""

import asyncio
import errno
import itertools
import math
import random
import socket
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NamedTuple

from warmline.activator.peer import Peer
from warmline.activator.protocols import Call, read_call
from warmline.api.activator import Held
from warmline.api.duration import format_duration

Address = tuple[str, int]

# Below the ports that the kernel gives to outgoing connections.
_PORTS = range(10_000, 30_000)
# Kept small, since the kernel's buffers count toward the pod's memory.
_RECEIVE_BUFFER_BYTES = 16_384
# A connection that has asked nothing for this long is closed.
_OPENING_S = 60.0
_CONNECT_S, _RETRY_S = 5.0, 0.25
# A pod that has just started would drop thousands of connections that came at once.
_CONNECTS_AT_ONCE = 32
_RATE_WINDOW_S = 30.0
# The rest of a namespace's share is left for its other policies, and for sending 503 responses.
_MOST_HELD_SHARE = 0.75


class Limits(NamedTuple):
    max_held: int
    max_wait_s: float
    # See `Call.pass_on`.
    quiet_s: float


@dataclass(slots=True)
class Share:
    """A namespace's part of the activator's connections and ports."""

    most: int
    used: int = 0


class Ports:
    """Hands out ports in order from a random start, so that late traffic to a closed port reaches no other policy."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self._next: Iterator[int] = itertools.islice(itertools.cycle(_PORTS), random.randrange(len(_PORTS)), None)

    def listen(self) -> socket.socket:
        for port in itertools.islice(self._next, len(_PORTS)):
            try:
                listener = socket.create_server((self.address, port), family=self.family, backlog=4096)
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
            else:
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
                listener.setblocking(False)
                return listener
        raise OSError(errno.EADDRINUSE, "every port is in use")


class Route:
    def __init__(self, ports: Ports, share: Share, limits: Limits, on_first_held: Callable[[], None]) -> None:
        self.limits = limits
        self.connections: set[asyncio.Task[None]] = set()
        self._ports = ports
        self._share = share
        self._on_first_held = on_first_held
        # By the name of the Service's port.
        self._listeners: dict[str, socket.socket] = {}
        self._pods: Mapping[str, Sequence[Address]] = {}
        self._refusal: str | None = None
        self._changed: asyncio.Future[None] = asyncio.Future()
        self._connecting = asyncio.Semaphore(_CONNECTS_AT_ONCE)
        self._turns = itertools.count()
        self._held = Held()
        self._asked_at_s = self._released_at_s = -math.inf
        self._recent_requests = 0.0

    def listen(self, names: Collection[str]) -> dict[str, int]:
        """Listens on one port for each of these Service port names, and closes all others."""
        loop = asyncio.get_running_loop()
        for name in self._listeners.keys() - set(names):
            with closing(self._listeners.pop(name)) as listener:
                loop.remove_reader(listener)
            self._share.used -= 1
        for name in set(names) - self._listeners.keys():
            if self._share.used >= self._share.most:
                raise OSError(
                    errno.EMFILE,
                    "the namespace has used up its share of the activator's connections; raise the chart's "
                    "activator.maxConnections",
                )
            self._listeners[name] = self._ports.listen()
            self._share.used += 1
            loop.add_reader(self._listeners[name], self._accept, name)
        return {name: self._listeners[name].getsockname()[1] for name in names}

    def set_backends(self, pods: Mapping[str, Sequence[Address]], refusal: str | None = None) -> None:
        """Sets the pods to proxy to. With `refusal`, a connection that finds no pod is rejected, not held."""
        if (pods, refusal) != (self._pods, self._refusal):
            self._pods, self._refusal = pods, refusal
            self._changed.set_result(None)
            self._changed = asyncio.Future()

    def held(self) -> Held:
        now_s = time.monotonic()
        asked_s, released_s = now_s - self._asked_at_s, now_s - self._released_at_s
        is_recent = asked_s < 2 * _RATE_WINDOW_S
        fresh = {
            "asked_ago_s": asked_s if math.isfinite(asked_s) else None,
            "released_ago_s": released_s if math.isfinite(released_s) else None,
            "requests_per_s": self._faded_requests(now_s) / _RATE_WINDOW_S if is_recent else 0.0,
        }
        return self._held.model_copy(update=fresh)

    def _faded_requests(self, now_s: float) -> float:
        return self._recent_requests * math.exp((self._asked_at_s - now_s) / _RATE_WINDOW_S)

    def _accept(self, name: str) -> None:
        try:
            connection, _ = self._listeners[name].accept()
        except OSError:
            return
        if self._share.used >= self._share.most:
            self._held.refused += 1
            connection.close()
            return
        self._share.used += 1
        task = asyncio.create_task(self._serve(connection, name))
        self.connections.add(task)
        task.add_done_callback(self.connections.discard)

    async def _serve(self, connection: socket.socket, port: str) -> None:
        try:
            with closing(connection), suppress(OSError, EOFError):
                async with asyncio.timeout(_OPENING_S):
                    call = await read_call(Peer(connection))
                if call is None:
                    return
                now_s = time.monotonic()
                self._recent_requests, self._asked_at_s = self._faded_requests(now_s) + 1, now_s
                found = await self._connect(port) or await self._hold(call, port)
                if isinstance(found, str):
                    self._held.refused += 1
                    await call.refuse(found)
                else:
                    with closing(found.socket):
                        await call.pass_on(found, self.limits.quiet_s)
        finally:
            self._share.used -= 1

    async def _hold(self, call: Call, port: str) -> Peer | str:
        """A connection to a pod, or why there is none."""
        held, limits, since_s = self._held, self.limits, time.monotonic()
        if held.connections >= min(limits.max_held, _MOST_HELD_SHARE * self._share.most):
            return (
                f"the service is starting, and {held.connections} connections are already waiting for it; try "
                "again later"
            )
        held.connections += 1
        if held.connections == 1:
            self._on_first_held()
        holding = asyncio.create_task(call.hold())
        try:
            while not holding.done():
                changed = self._changed
                if server := await self._connect(port):
                    self._released_at_s = time.monotonic()
                    held.note_wait(self._released_at_s - since_s)
                    return server
                left_s = since_s + limits.max_wait_s - time.monotonic()
                if self._refusal is not None or left_s <= 0:
                    return self._refusal or f"no pod was Ready within {format_duration(limits.max_wait_s)}"
                wait_s = min(left_s, _RETRY_S) if self._pods.get(port) else left_s
                await asyncio.wait((holding, changed), timeout=wait_s, return_when=asyncio.FIRST_COMPLETED)
            held.abandoned += 1
            raise EOFError
        finally:
            held.connections -= 1
            holding.cancel()
            await asyncio.gather(holding, return_exceptions=True)

    async def _connect(self, port: str) -> Peer | None:
        if not self._pods.get(port):
            return None
        async with self._connecting:
            if not (pods := self._pods.get(port)):
                return None
            server = Peer(socket.socket(self._ports.family))
            try:
                async with asyncio.timeout(_CONNECT_S):
                    await asyncio.get_running_loop().sock_connect(server.socket, pods[next(self._turns) % len(pods)])
            except OSError:
                server.socket.close()
                return None
            return server
