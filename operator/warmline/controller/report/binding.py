"""Limits the status writes caused by `status.slo.binding`, which can alternate between two close limits."""

_TICKS_TO_SETTLE = 4


class BindingWrites:
    def __init__(self) -> None:
        self._written: str | None = None
        self._latest: str | None = None
        self._ticks = 0
        # Whether the last write was made only for a new binding. If so, the next change waits for a regular write.
        self._had_own_write = False

    @property
    def is_due(self) -> bool:
        if self._latest is None or self._latest == self._written:
            return False
        return self._written is None or (self._ticks >= _TICKS_TO_SETTLE and not self._had_own_write)

    def note(self, binding: str | None) -> None:
        self._latest, self._ticks = binding, self._ticks + 1 if binding == self._latest else 1

    def note_write(self, binding: str | None) -> None:
        self._had_own_write = self.is_due and self._written is not None
        self._written = binding
