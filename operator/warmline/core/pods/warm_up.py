"""Keeps replicas longer when new pods miss the SLO while they warm up, so that they are restarted less often."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from warmline.core.capacity.speeds import WARM_UP_S, Speeds
from warmline.core.pods.fleet import Fleet

# Replicas are kept for so long that starting them again spends no more than this share of the error budget.
_BUDGET_SHARE = 0.4
# The hold begins when the first share of the error budget is spent, and reaches its full length at the second.
_SPENT_FROM, _SPENT_TO = 0.5, 0.8
# Beyond this, the replica costs more than its next start.
_LONGEST_HOLD_S = 3600.0
# A fast warm-up leaves no measurement, so the last slow one decays over this time.
_MEMORY_S = 86_400.0


@dataclass(frozen=True, slots=True)
class WarmUps:
    # For each new pod that is slower than the usual one, by UID: the seconds for which it has had a backlog.
    backlogged_s: Mapping[str, float] = field(default_factory=dict)
    # The longest of those among the pods that then got up to speed.
    lost_s: float = 0.0

    def hold_s(self, ready: int, miss_budget: float, miss_share: float) -> float:
        """One pod's share of the requests misses for `lost_s` with each start. `miss_share` is of the SLO's window."""
        urgency = min(1.0, max(0.0, (miss_share / miss_budget - _SPENT_FROM) / (_SPENT_TO - _SPENT_FROM)))
        return urgency * min(_LONGEST_HOLD_S, self.lost_s / (max(1, ready) * _BUDGET_SHARE * miss_budget))


def track_warm_ups(last: WarmUps, fleet: Fleet, speeds: Speeds, tick_s: float, now_s: float) -> WarmUps:
    backlogged_s = {uid: each_s for uid, each_s in last.backlogged_s.items() if uid in fleet.ready_uids}
    lost_s = last.lost_s * math.exp(-tick_s / _MEMORY_S)
    for sample in fleet.samples:
        uid, ready_s = sample.pod.uid, sample.pod.start.ready_s
        if ready_s is None or now_s - ready_s >= WARM_UP_S:
            backlogged_s.pop(uid, None)
        elif speeds.of(sample).slowness <= speeds.usual:
            lost_s = max(lost_s, backlogged_s.pop(uid, 0.0))
        elif sample.is_new and sample.load.is_backlogged:
            backlogged_s[uid] = backlogged_s.get(uid, 0.0) + sample.load.duration_s
    return WarmUps(backlogged_s, lost_s)
