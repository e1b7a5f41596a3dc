"""Measures overload. Under it, history reads slow down first, then status writes, then the ticks themselves."""

import asyncio
import logging
from collections.abc import Callable
from statistics import median_low

_log = logging.getLogger(__name__)
# Slots that overlap slow each other until all of their queries time out.
_MOST_OVERLAPPING = 3
# With ticks further apart than this, a wake source's windows would not overlap, and a request could be missed.
_LONGEST_STRETCH = 2.25
_NOTICED_STRETCH = 1.1


class LoadMonitor:
    def __init__(self, timeout_s: float, clock: Callable[[], float]) -> None:
        self._timeout_s, self._clock = timeout_s, clock
        self._started_s: dict[asyncio.Task[None], float] = {}
        # By slot: from its query to its last decision.
        self.durations_s: dict[int, float] = {}
        # The last tick took this many times as long as it should.
        self.stretch = 1.0

    def is_slow(self, duration_s: float) -> bool:
        return duration_s >= self._timeout_s / 3

    @property
    def is_behind(self) -> bool:
        """Judged by the median slot, so that one slow namespace does not count."""
        return self.stretch > 1 or self.is_slow(median_low(list(self.durations_s.values()) or [0.0]))

    def note_start(self, slot: asyncio.Task[None]) -> None:
        self._started_s[slot] = self._clock()
        slot.add_done_callback(self._started_s.pop)

    async def wait_for_room(self, slot_s: float) -> float:
        """Returns how long the next slot had to wait. A slot that is past the timeout is not waited for."""
        start_s = self._clock()
        running = [slot for slot, at_s in self._started_s.items() if start_s - at_s < self._timeout_s]
        if len(running) < _MOST_OVERLAPPING:
            return 0.0
        # Above the limit, one finished slot is not enough to make room.
        when = asyncio.FIRST_COMPLETED if len(running) == _MOST_OVERLAPPING else asyncio.ALL_COMPLETED
        await asyncio.wait(running, timeout=(_LONGEST_STRETCH - 1) * slot_s, return_when=when)
        return self._clock() - start_s

    def end_tick(self, stretch: float) -> None:
        last, self.stretch = self.stretch, stretch if stretch >= _NOTICED_STRETCH else 1.0
        if last == 1 < self.stretch:
            _log.warning(
                "the operator is overloaded, so it decides less often than the tick setting asks. Give "
                "Prometheus and the operator more CPU"
            )
        elif last > 1 == self.stretch:
            _log.info("ticks are back at their usual rate")
