"""Two weeks of demand by the minute, for its daily shape and its peaks."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

MINUTES_A_DAY = 1440
# One extra hour, so that the minutes around this time two weeks ago are all kept.
PAST_MINUTES = 14 * MINUTES_A_DAY + 60


@dataclass(frozen=True, slots=True, eq=False)
class History:
    """Never changed in place."""

    # The means of the minutes before `minute`, oldest first. NaN marks one that was not seen.
    items_per_s: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))
    minute: int = 0
    minute_total: float = 0.0
    minute_samples: int = 0

    def with_sample(self, items_per_s: float, now_s: float) -> "History":
        minute = int(now_s // 60)
        # A clock that is set back adds to the open minute, rather than rewrite the past.
        if -MINUTES_A_DAY < minute - self.minute <= 0 and self.minute_samples:
            return History(self.items_per_s, self.minute, self.minute_total + items_per_s, self.minute_samples + 1)
        if not self.minute_samples or not 0 < minute - self.minute < PAST_MINUTES:
            return History(np.empty(0, np.float32), minute, items_per_s, 1)
        closed = np.full(minute - self.minute, np.nan, np.float32)
        closed[0] = self.minute_total / self.minute_samples
        return History(np.concatenate((self.items_per_s, closed))[-PAST_MINUTES:], minute, items_per_s, 1)

    def peak(self, within_s: float) -> float:
        return _highest(self.items_per_s[-max(1, round(within_s / 60)) :])

    def rise_days_ago(self, days: int, lead_s: float) -> float:
        """What demand added within a lead time of this minute, that many days ago. A step may be a minute early."""
        then = len(self.items_per_s) - days * MINUTES_A_DAY
        if then < 2:
            return 0.0
        before = _highest(self.items_per_s[then - 2 : then])
        after = _highest(self.items_per_s[then : then + int(lead_s // 60) + 3])
        return max(0.0, after - before) if before > 0 or not np.isnan(self.items_per_s[then - 1]) else 0.0


def _highest(values: NDArray[np.float32]) -> float:
    return float(np.fmax.reduce(values, initial=0.0))
