"""Notices a writer that no object gives away, such as a GitOps tool, by its undoing of Warmline's writes."""

import math
from collections.abc import Set

from warmline.api.duration import format_duration

_MEMORY_S = 3600.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1800.0, 86_400.0


class Resets:
    """Times are on a monotonic clock."""

    def __init__(self) -> None:
        # Our last write while it stands, and the pod templates that there were then.
        self._written: tuple[int, Set[str]] | None = None
        # (when, to what count)
        self._undone: list[tuple[float, int]] = []
        self._pause_s = 0.0
        self._paused_until_s = -math.inf

    def note_write(self, replicas: int, templates: Set[str]) -> None:
        self._written = replicas, templates

    def forget_write(self) -> None:
        """Before another: one that gets no answer may have been stored, and must not pass for someone else's."""
        self._written = None

    def note_count(self, replicas: int, templates: Set[str], now_s: float) -> None:
        if self._written is None or replicas == self._written[0]:
            return
        is_release, self._written = not templates <= self._written[1], None
        # A release that applies its manifest's count does so once, and zero has a rule of its own.
        if is_release or replicas == 0:
            return
        is_repeat = now_s < self._paused_until_s + _MEMORY_S
        earlier = [(at_s, count) for at_s, count in self._undone[-2:] if now_s - at_s < _MEMORY_S]
        self._undone = [*earlier, (now_s, replicas)]
        # Once is a person. Twice to one count is a manifest, and three times is a conflict whoever it is.
        if is_repeat or len(earlier) == 2 or any(count == replicas for _, count in earlier):
            self._pause_s = min(_LONGEST_PAUSE_S, 2 * self._pause_s) if is_repeat else _FIRST_PAUSE_S
            self._paused_until_s = now_s + self._pause_s

    def why_paused(self, now_s: float) -> str | None:
        if now_s >= self._paused_until_s:
            return None
        return (
            f"something keeps undoing Warmline's writes, last to {self._undone[-1][1]}; take replicas out of the "
            "target's manifest, or have your GitOps tool ignore it. Warmline tries again in "
            f"{format_duration(math.ceil(self._paused_until_s - now_s))}, or as soon as the policy's spec is edited"
        )
