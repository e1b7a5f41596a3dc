"""Open-loop load: each request is sent when it is due, whether or not earlier ones have been answered."""

import asyncio
import gc
import math
import resource
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field

import numpy as np

from warmline.tools.serving.endpoint import ServingError

MAX_IN_FLIGHT = 4096
_WATCH_S = 0.25
# The load stops once this many requests in a row have failed, over at least this long.
_FAILURES_IN_A_ROW, _FAILING_S = 10, 5.0
# Past either of these, it is the client that limits the load.
_MAX_LATENESS_S, _MAX_CPU_SHARE = 0.05, 0.85


@dataclass(slots=True)
class Request:
    """Its times are in seconds from the start of the load. What did not happen has an infinite time."""

    due_s: float
    sent_s: float = math.inf
    answered_s: float = math.inf
    error: ServingError | None = None
    # For a language model: when each piece of the answer came, and the tokens as the server counted them.
    pieces_s: list[float] = field(default_factory=list)
    prompt_tokens: int = 0
    output_tokens: int = 0

    @property
    def latency_s(self) -> float:
        return self.answered_s - self.due_s

    @property
    def first_output_s(self) -> float:
        return self.pieces_s[0] if self.pieces_s else self.answered_s


# Sends one request, given the load's clock, and returns when it has been answered. Raises ServingError.
Send = Callable[[Request, Callable[[], float]], Awaitable[None]]
# Opens the connections that `Send` uses.
Sender = Callable[[], AbstractAsyncContextManager[Send]]


def random_arrivals_s(requests_per_s: float, duration_s: float, random: np.random.Generator) -> list[float]:
    """Poisson arrivals, but with exactly the expected count, so that a short run has the rate that it claims."""
    return sorted((duration_s * random.random(max(1, round(requests_per_s * duration_s)))).tolist())


class LoadRun:
    """A request that is due while `max_in_flight` others wait is not sent, so the server's backlog is bounded."""

    def __init__(self, sender: Sender, max_in_flight: int = MAX_IN_FLIGHT) -> None:
        self.requests: list[Request] = []
        self._sender, self._max_in_flight = sender, min(max_in_flight, MAX_IN_FLIGHT)
        self._started_s = time.monotonic()
        self._stop = threading.Event()
        self._failures_s: list[float] = []
        self._fatal: ServingError | None = None
        # The clock, and the CPU time that this process had used by then.
        self._cpu_s: list[tuple[float, float]] = []

    def now_s(self) -> float:
        return time.monotonic() - self._started_s

    def send(self, arrivals_s: Iterable[float], drain_s: float, watch: Callable[[], None] = lambda: None) -> None:
        """Answers are awaited for `drain_s` after the last arrival. This thread calls `watch` four times a second."""
        # Each request in flight has a connection of its own.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * self._max_in_flight), hard))
        # A collection that went through every loaded module would pass for the server's latency.
        gc.freeze()
        with ThreadPoolExecutor(1) as thread:
            sending = thread.submit(asyncio.run, self._send_all(arrivals_s, drain_s))
            try:
                while not wait([sending], _WATCH_S).done:
                    self._cpu_s.append((self.now_s(), time.process_time()))
                    watch()
            finally:
                self._stop.set()
                gc.unfreeze()
        sending.result()
        if self._fatal:
            raise ServingError(f"the load was stopped, because every request fails: {self._fatal}")

    def due_between(self, from_s: float, to_s: float) -> list[Request]:
        return [each for each in self.requests if from_s <= each.due_s < to_s]

    def client_kept_up(self, from_s: float, to_s: float) -> bool:
        """Whether this process sent its requests on time, and had CPU time to spare."""
        if lateness_s(self.due_between(from_s, to_s), 90) > _MAX_LATENESS_S:
            return False
        used = [each for each in self._cpu_s if from_s <= each[0] <= to_s]
        return len(used) < 2 or used[-1][1] - used[0][1] < _MAX_CPU_SHARE * (used[-1][0] - used[0][0])

    async def _send_all(self, arrivals_s: Iterable[float], drain_s: float) -> None:
        in_flight: set[asyncio.Task[None]] = set()
        async with self._sender() as send:
            self._started_s = time.monotonic()
            for due_s in arrivals_s:
                while (early_s := due_s - self.now_s()) > 0 and not self._stop.is_set():
                    await asyncio.sleep(min(early_s, _WATCH_S))
                if self._stop.is_set():
                    break
                self.requests.append(request := Request(due_s))
                if len(in_flight) < self._max_in_flight:
                    in_flight.add(task := asyncio.create_task(self._send_one(send, request)))
                    task.add_done_callback(in_flight.discard)
            end_s = self.now_s() + drain_s
            while in_flight and (left_s := end_s - self.now_s()) > 0 and not self._stop.is_set():
                await asyncio.wait(in_flight, timeout=min(left_s, _WATCH_S))
            for task in in_flight:
                task.cancel()
            await asyncio.gather(*in_flight, return_exceptions=True)

    async def _send_one(self, send: Send, request: Request) -> None:
        request.sent_s = self.now_s()
        try:
            await send(request, self.now_s)
        except ServingError as error:
            request.error = error.with_traceback(None)
            self._failures_s.append(self.now_s())
            if len(self._failures_s) >= _FAILURES_IN_A_ROW and self.now_s() - self._failures_s[0] >= _FAILING_S:
                self._fatal = error
                self._stop.set()
        else:
            request.answered_s = self.now_s()
            self._failures_s.clear()


def lateness_s(requests: Sequence[Request], percentile: float) -> float:
    """How long after they were due the client sent them."""
    return at_percentile([each.sent_s - each.due_s for each in requests if each.sent_s < math.inf] or [0], percentile)


def at_percentile(times_s: Sequence[float], percentile: float) -> float:
    return float(np.percentile(times_s, percentile, method="inverted_cdf"))
