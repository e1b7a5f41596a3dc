"""GPU engine activity, as a cross-check.

It cannot size a fleet, since a batching server looks busy even at low load.
"""

import math
from dataclasses import dataclass
from statistics import fmean

from warmline.core.pods.fleet import Fleet
from warmline.core.timing import Timing

# Each pair is the threshold that raises a finding, and the looser one that keeps it (hysteresis).
_UNEXPLAINED_MARGIN = (0.3, 0.2)
_IDLE_BELOW = (0.3, 0.4)
_DEAD_BELOW = (0.01, 0.03)
_LOADED_BUSY_SHARE = 0.5
# With readings for only half of the pods, their GPUs may well be time-sliced with other workloads.
_LEAST_READ_SHARE = 0.55


@dataclass(frozen=True, slots=True)
class EngineReading:
    activity: float
    # What the request counters explain, on the same pods.
    busy_share: float
    measured_at_s: float
    is_unexplained: bool
    # The GPUs report no activity while the pods compute. Only real activity clears this; a drop in load does not.
    reads_zero_under_load: bool
    # When requests last queued on idle GPUs, while that is recent.
    queued_idle_at_s: float | None
    # The busy time of the pods without a reading, per pod with one; and the share of the pods that have a reading.
    busy_elsewhere: float = 0.0
    read_share: float = 1.0


def busy_share(fleet: Fleet) -> float | None:
    shares = [sample.load.busy_share for sample in fleet.samples]
    return fmean(shares) if shares else None


def read_engine(
    last: EngineReading | None, fleet: Fleet, has_queue: bool, timing: Timing, now_s: float
) -> EngineReading | None:
    """Smoothed, because the exporter gives point readings. None is unknown."""
    pairs = [
        (activity, sample.load.busy_share)
        for sample in fleet.samples
        if (activity := sample.pod.engine_activity) is not None and 0 <= activity <= 1
    ]
    if not pairs:
        # One failed scrape must not allow a scale-down that this reading blocks.
        return last if last and 0 <= now_s - last.measured_at_s <= timing.few_samples_s else None
    activity, busy = (fmean(values) for values in zip(*pairs, strict=True))
    # A time-sliced GPU's activity is credited to one of its pods, and is the work of the others too.
    elsewhere = (sum(sample.load.busy_share for sample in fleet.samples) - busy * len(pairs)) / len(pairs)
    read_share = len(pairs) / len(fleet.samples)
    if last is None:
        last = EngineReading(activity, busy, now_s, False, False, None, elsewhere, read_share)
    weight = 1 - math.exp(-max(0.0, now_s - last.measured_at_s) / (2 * timing.sample_s))
    activity = last.activity + weight * (activity - last.activity)
    busy = last.busy_share + weight * (busy - last.busy_share)
    elsewhere = last.busy_elsewhere + weight * (elsewhere - last.busy_elsewhere)
    read_share = last.read_share + weight * (read_share - last.read_share)
    is_unexplained = activity - busy - elsewhere > _UNEXPLAINED_MARGIN[last.is_unexplained]
    was_dead, queued_at_s = last.reads_zero_under_load, last.queued_idle_at_s
    if has_queue and activity < _IDLE_BELOW[queued_at_s is not None]:
        queued_at_s = now_s
    return EngineReading(
        activity,
        busy,
        now_s,
        busy_elsewhere=elsewhere,
        read_share=read_share,
        is_unexplained=is_unexplained and read_share > _LEAST_READ_SHARE,
        reads_zero_under_load=activity < _DEAD_BELOW[was_dead] and (was_dead or busy > _LOADED_BUSY_SHARE),
        queued_idle_at_s=queued_at_s
        if queued_at_s is not None and 0 <= now_s - queued_at_s < timing.linger_s
        else None,
    )
