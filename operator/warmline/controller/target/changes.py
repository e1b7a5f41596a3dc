"""Follows what others do to a target's count: a person's scale-up, a release, or a GitOps tool's reset."""

import math
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from warmline.api.duration import format_duration
from warmline.api.status import ManualScaleStatus
from warmline.core.observation import ManualFloor
from warmline.kube.managers import LastWrite, Writer
from warmline.wording import format_count, format_time

# How long a count that someone raised is kept.
FLOOR_S = 3600.0
# A reset is someone undoing Warmline's write. Resets are forgotten after this long. Flux usually syncs every 10m.
_RESETS_END_S = 900.0
_FIRST_WAIT_S = 15.0


class OutsideChanges:
    """For one target. Times are on a monotonic clock."""

    def __init__(self) -> None:
        self._count: int | None = None
        self._version = self._spec_hash = ""
        # The count in a write sent since the last read. A write that timed out may still have been stored.
        self._sent: int | None = None
        # When Warmline set the present count. None if someone else did.
        self._written_at_s: float | None = None
        self._floor, self._floor_by, self._floor_until_s = 0, "", -math.inf
        self._resets, self._reset_at_s, self._reset_write_s = 0, -math.inf, -math.inf
        self._reset = LastWrite()
        self._was_reset_down = False

    def restore(
        self, kept: ManualScaleStatus, replicas: int, write: LastWrite | None, now_s: float, epoch_s: float
    ) -> None:
        """From the status, after a restart. `epoch_s` is the present on the wall clock."""
        with suppress(ValueError):
            self._floor_until_s = now_s + min(FLOOR_S, datetime.fromisoformat(kept.until).timestamp() - epoch_s)
            self._floor, self._floor_by = kept.replicas, kept.manager
            if write is not None:
                self._lower_floor(replicas, write)

    def _lower_floor(self, replicas: int, write: LastWrite) -> None:
        if write.writer is Writer.PERSON or write.manager == self._floor_by:
            self._floor = min(self._floor, replicas)

    def to_keep(self, now_s: float, epoch_s: float) -> ManualScaleStatus | None:
        if self.floor(now_s) is None:
            return None
        until = format_time(round(epoch_s + self._floor_until_s - now_s))
        return ManualScaleStatus(replicas=self._floor, manager=self._floor_by[:64], until=until)

    def note_sending(self, replicas: int) -> None:
        self._sent = replicas

    def note_written(self, replicas: int, now_s: float) -> None:
        self._count, self._written_at_s = replicas, now_s

    def forget_resets(self) -> None:
        self._resets = 0

    def note_count(self, replicas: int, version: str, read_write: Callable[[], LastWrite | None], now_s: float) -> None:
        """`read_write` asks the API server, and is called only for a new version of the target. None is no answer."""
        last, sent = self._count, self._sent
        if (replicas, version) == (last, self._version) or (write := read_write()) is None:
            return
        last_hash, self._spec_hash = self._spec_hash, write.spec_hash or self._spec_hash
        self._count, self._version, self._sent = replicas, version, None
        if last is None or replicas == last:
            return
        if write.writer is Writer.WARMLINE or replicas == sent:
            self._written_at_s = now_s
            return
        written_at_s, self._written_at_s = self._written_at_s, None
        if replicas < last:
            self._lower_floor(replicas, write)
        is_release = write.writer is Writer.MANIFEST and last_hash not in ("", write.spec_hash)
        if is_release:
            return
        if replicas > last and write.writer is not Writer.AUTOSCALER:
            self._floor, self._floor_by, self._floor_until_s = replicas, write.manager, now_s + FLOOR_S
        # Scaling to zero is handled elsewhere. A person's scale-up is not a reset, since it is kept as a minimum.
        if written_at_s is not None and replicas and (replicas < last or write.writer is not Writer.PERSON):
            self._resets = 1 + (self._resets if now_s - self._reset_at_s < _RESETS_END_S else 0)
            self._reset, self._reset_at_s, self._reset_write_s = write, now_s, written_at_s
            self._was_reset_down = replicas < last

    def floor(self, now_s: float) -> ManualFloor | None:
        if now_s >= self._floor_until_s or not self._floor:
            return None
        who = f"someone, using {self._floor_by[:64]}," if self._floor_by else "someone"
        left = format_duration(60 * math.ceil((self._floor_until_s - now_s) / 60))
        return ManualFloor(
            self._floor,
            f"{who} set {format_count(self._floor, 'replica')} by hand; Warmline keeps that many, or "
            f"maxReplicas if that is fewer, for another {left}",
        )

    def warning(self, now_s: float) -> str | None:
        """The message for a tool or person that keeps undoing the writes. One change by a person gives none."""
        least = 2 if self._reset.writer is Writer.PERSON else 1
        if self._resets < least or now_s - self._reset_at_s >= _RESETS_END_S:
            return None
        return (
            f"{self._reset.manager[:64] or 'something'} keeps resetting the replica count that Warmline sets. Remove "
            "replicas from the target's manifest, or make your GitOps tool ignore that field. To set the count by "
            "hand, set mode: Paused"
        )

    def why_waiting(self, cold_start_s: float, max_replicas: int, now_s: float) -> str | None:
        """An undone scale-up is retried with exponential backoff, up to one cold start apart."""
        if self._resets < 2 or self._written_at_s is not None:
            return None
        if self._was_reset_down:
            wait_s = min(cold_start_s, _FIRST_WAIT_S * 2 ** min(self._resets - 2, 20))
        else:
            # A count that was reset upward is kept as a minimum, unless it is above maxReplicas. Lowering it is not
            # urgent.
            wait_s = FLOOR_S if (self._count or 0) > max_replicas else 0.0
        left_s = self._reset_write_s + wait_s - now_s
        if left_s <= 0:
            return None
        left = format_duration(math.ceil(left_s))
        return f"Warmline's last {self._resets} writes were undone, so it tries again in {left}"
