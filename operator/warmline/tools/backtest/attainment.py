"""The share of the real requests that missed the SLO: counted where the series allow it, and otherwise a range."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from warmline.core.attainment import late_in_queue
from warmline.prometheus.window.misses import Late
from warmline.prometheus.window.record import Record
from warmline.sim.trace import Floats
from warmline.tools.backtest.play import Played

# A tail that is estimated from means may be off in time by this share, and by this much of the spread of batch times.
_TIME_ERROR, _ERROR_BY_SPREAD = 0.08, 0.15
# Bursts, and a batcher that waits to fill its batches, are told only roughly from counters.
_ERROR_IF_BUNCHED = 0.15
# Simulated steps whose mean latencies are within the first ratio are pooled. One beyond the second is like none.
_SAME_MEAN, _BEYOND = 1.04, 1.15
# With evidence for this share of the requests, the rest are taken to be like them.
_NEARLY_ALL = 0.95


class Misses(NamedTuple):
    """Of one objective. Failures are misses."""

    # The likely count in each step.
    by_step: Floats
    least: float
    most: float
    # What they are read from: "gateway", "histogram", "summaries" or "means"; or "nothing".
    source: str


def limits_around(target_s: float, spread: float, *, is_bunched: bool) -> list[float]:
    """The times to count simulated requests against, for the least, the likely and the most misses."""
    ratio = 1 + _TIME_ERROR + _ERROR_BY_SPREAD * min(1.0, spread) + _ERROR_IF_BUNCHED * is_bunched
    return [target_s * ratio, target_s, target_s / ratio]


def estimate_from_means(
    record: Record, played: Sequence[Played], templates: Sequence[str], limits_s: Sequence[float], overhead_s: float
) -> Floats:
    """Shares by limit and step. A real step misses as often as simulated ones of its template with its mean latency.

    So the simulation gives only the shape of the tail. When and how long the queues were is as recorded.
    """
    means_s, waits_s = np.nan_to_num(record.mean_latency_s - overhead_s), np.nan_to_num(record.mean_queue_s)
    steps = list(zip(means_s.tolist(), waits_s.tolist(), strict=True))
    shares = np.array([[late_in_queue(*step, limit_s) for step in steps] for limit_s in limits_s])
    for is_own in (np.array(templates) == name for name in set(templates)):
        timed = np.hstack([each.timed[:, is_own & (each.timed[0] > 0)] for each in played])
        if not timed.size:
            continue
        pools = np.unique(np.round(np.log(timed[1] / timed[0]) / np.log(_SAME_MEAN)), return_inverse=True)[1]
        requests, total_s, *late = (np.bincount(pools, row) for row in timed)
        simulated_s = total_s / requests
        for row, own in zip(shares, late, strict=True):
            # Well past the longest mean that was simulated, the operator's rule for a backlog takes over.
            like = np.interp(means_s, simulated_s, own / requests)
            row[is_own] = np.where(means_s > _BEYOND * simulated_s[-1], np.maximum(like, row), like)[is_own]
    return shares


def count_misses(record: Record, late: Late | None, estimate: Floats, *, has_means: bool) -> Misses:
    """`estimate` has the least, likely and most share by step. It fills in what `late` does not show."""
    served, failed = record.served, record.requests - record.served
    if late is None:
        late = Late(estimate * np.nan, estimate * np.nan, "means" if has_means else "nothing")
    is_timed = ~np.isnan(late.shares + late.unseen).any(axis=0)
    timed, untimed = served * is_timed, served * ~is_timed
    seen, unseen = (np.nan_to_num(each) @ timed for each in (late.shares, late.unseen))
    # Pods' summaries each cover a minute, so they are held against the estimate in all, and not step by step.
    guessed = np.clip(estimate @ timed - seen, 0, unseen)
    if timed.sum() >= _NEARLY_ALL * served.sum() and not has_means:
        estimate = np.outer(seen / max(1e-9, timed.sum()), np.ones(len(served)))
    least, likely, most = seen + guessed + estimate @ untimed
    if has_means:
        # Estimated misses are a mean, and the real ones are a count.
        chance = 2 * np.sqrt(likely)
        least, most = max(0.0, min(least, likely) - chance), min(served.sum(), max(most, likely) + chance)
    shape = np.where(is_timed & (seen[1] >= guessed[1]), np.nan_to_num(late.shares[1]), estimate[1]) * served
    by_step = failed + shape * likely / max(1e-9, shape.sum())
    return Misses(by_step, float(failed.sum() + least), float(failed.sum() + most), late.source)
