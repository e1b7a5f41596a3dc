"""Delays status writes and Events for a warning that keeps turning on and off.

An overloaded Prometheus fails some of each policy's queries. Reporting every change would load the API server too.
"""

from warmline.api.status import Status
from warmline.controller.report.conditions import is_warning
from warmline.controller.report.status import counts_of

_ONSETS_TO_FLAP = 3
_TICKS_REMEMBERED = 40
_TICKS_TO_SETTLE = 8

# A condition's type, status and reason.
_State = tuple[str, str, str]


class Flapping:
    def __init__(self) -> None:
        self._ticks = 0
        self._onset_ticks: dict[_State, list[int]] = {}
        self._turned_at_tick: dict[_State, int] = {}
        # Replaced and never changed, since `can_wait` is asked from other threads.
        self._flapping: frozenset[_State] = frozenset()

    def note(self, status: Status, last: Status) -> None:
        """Once a tick."""
        self._ticks += 1
        if status is not last and last.conditions:
            states = _states(status)
            for state in states ^ _states(last):
                self._turned_at_tick[state] = self._ticks
                if state in states:
                    self._note_onset(state)
        if self._flapping:
            settled_tick = self._ticks - _TICKS_TO_SETTLE
            self._flapping = frozenset(each for each in self._flapping if self._turned_at_tick[each] > settled_tick)

    def can_wait(self, status: Status, told: Status) -> bool:
        """Only the end of a flapping warning can wait, with the conditions that change together with it."""
        flapping = self._flapping
        if not flapping or counts_of(status) != counts_of(told):
            return False
        ended, begun = _states(told) - _states(status), _states(status) - _states(told)
        return ended | begun <= flapping and _has_warning(ended) and not _has_warning(begun)

    def _note_onset(self, state: _State) -> None:
        recent = [tick for tick in self._onset_ticks.get(state, ()) if tick > self._ticks - _TICKS_REMEMBERED]
        self._onset_ticks[state] = [*recent, self._ticks]
        if len(self._onset_ticks[state]) >= _ONSETS_TO_FLAP:
            self._flapping |= {state}


def _states(status: Status) -> set[_State]:
    return {(each.type, each.status, each.reason) for each in status.conditions}


def _has_warning(states: set[_State]) -> bool:
    return any(is_warning(*state) for state in states)
