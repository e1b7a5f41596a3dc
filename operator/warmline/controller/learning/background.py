"""One thread for work that can wait. It shares its time fairly between namespaces, and gives way to the ticks."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

_log = logging.getLogger(__name__)
# A job that has run for this long goes on after the others have had their turn.
_TURN_S = 1.0
# Slow jobs are charged this much in advance, so that quick jobs run first.
_HEAD_START_S = 1.0
_BURST_S, _LONGEST_REST_S = 0.004, 0.25
# While other threads are busy, it rests this many times as long as it works.
_REST_RATIO = 2
# The same ratio while the operator or Prometheus is overloaded. Work never stops, since scale-downs wait for it.
_OVERLOADED_REST_RATIO, _LONGEST_OVERLOADED_REST_S = 9, 15.0

# A job is a generator that yields wherever it can be interrupted.
Job = Iterator[None]


@dataclass(slots=True)
class _JobQueue:
    # The thread time that this queue has used. A new queue starts level with the others.
    spent_s: float
    handicap_s: float
    jobs: deque[Job] = field(default_factory=deque)


class Background:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._changed = threading.Condition()
        self._queues: dict[tuple[bool, str], _JobQueue] = {}
        self._level_s = 0.0
        self._cpu_s = (0.0, 0.0)
        self.is_overloaded = False
        self.closed = threading.Event()
        threading.Thread(target=self._run, name="history", daemon=True).start()

    def submit(self, namespace: str, job: Job, *, is_slow: bool) -> None:
        with self._changed:
            queue = self._queues.setdefault((is_slow, namespace), _JobQueue(0.0, is_slow * _HEAD_START_S))
            if not queue.jobs:
                # Time that was not used is not saved up.
                queue.spent_s = max(queue.spent_s, self._level_s)
            queue.jobs.append(job)
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self.closed.set()
            self._changed.notify()

    def give_way(self) -> None:
        """Jobs call this every few milliseconds. It sleeps if other threads are busy, so that ticks get the GIL."""
        own_s, all_s = time.thread_time(), time.process_time()
        worked_s = own_s - self._cpu_s[0]
        if worked_s >= _BURST_S:
            others_s = all_s - self._cpu_s[1] - worked_s
            self._cpu_s = (own_s, all_s)
            if others_s > worked_s / 4:
                self.closed.wait(min(_LONGEST_REST_S, _REST_RATIO * worked_s))

    def _run(self) -> None:
        while (queue := self._next_queue()) is not None:
            started_s = self._clock()
            is_done = self._take_turn(queue.jobs[0], started_s + _TURN_S)
            spent_s = self._clock() - started_s
            with self._changed:
                queue.spent_s += spent_s
                if is_done:
                    queue.jobs.popleft()
            if self.is_overloaded:
                self.closed.wait(min(_LONGEST_OVERLOADED_REST_S, _OVERLOADED_REST_RATIO * spent_s))

    def _next_queue(self) -> _JobQueue | None:
        with self._changed:
            self._changed.wait_for(lambda: self.closed.is_set() or any(queue.jobs for queue in self._queues.values()))
            if self.closed.is_set():
                return None
            self._queues = {
                key: queue for key, queue in self._queues.items() if queue.jobs or queue.spent_s > self._level_s
            }
            waiting = (queue for queue in self._queues.values() if queue.jobs)
            queue = min(waiting, key=lambda queue: queue.spent_s + queue.handicap_s)
            self._level_s = max(self._level_s, queue.spent_s)
            return queue

    def _take_turn(self, job: Job, until_s: float) -> bool:
        try:
            for _ in job:
                self.give_way()
                if self._clock() >= until_s or self.closed.is_set():
                    return False
        except Exception:
            _log.exception("a background job failed")
        return True
