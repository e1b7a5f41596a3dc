"""Tracks backlogs. They show a replica's throughput, but their latency says nothing about the present load."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from warmline.core.latency import SUMMARY_WINDOW_S
from warmline.core.means import Means, added, means_of
from warmline.core.observation import PodLoad
from warmline.core.pods.fleet import Fleet, Sample
from warmline.core.shape import Shape

# A mean wait of this many SLOs is an overload or a pause, and no steady state.
_INCIDENT_SLOS = 2.0
# Latency is not used if its requests arrived under a load this many times the present one. With a queue, a smaller
# ratio is enough.
_FALLEN_RATIO, _FALLEN_RATIO_IN_QUEUE = 1.3, 1.1
_RISEN_RATIO, _STARTING_RATIO = 1.15, 2.2
_OLDEST_OVER_MEAN = 1.5
_KEPT_LOADS = 40
# A measured throughput needs this many ticks and requests: one sample may be a pause, and a few requests may all be
# long ones.
_SATURATED_TICKS, _SATURATED_REQUESTS = 2, 20
_SAME_OVERLOAD_S = 600.0
_SATURATION_KEPT_S = 3 * 86_400.0


class Queueing(NamedTuple):
    """A run of one pod's samples that all had a queue."""

    since_s: float
    until_s: float
    is_incident: bool


@dataclass(frozen=True, slots=True)
class Backlogs:
    # By pod UID. Each is kept until it has left the server's latency summaries.
    runs: Mapping[str, Queueing] = field(default_factory=dict)
    # (when, items a second) of the latest loads on a replica.
    loads: tuple[tuple[float, float], ...] = ()

    def changes_s(self, noise_share: float) -> tuple[float, float, float]:
        """When the load was last far higher than now, a little higher, and a little lower."""
        load, margin = self.loads[-1][1], 1 + 2 * noise_share
        far = higher = lower = -math.inf
        for at_s, old in self.loads:
            far = at_s if old > _FALLEN_RATIO * margin * load else far
            higher = at_s if old > _FALLEN_RATIO_IN_QUEUE * margin * load else higher
            lower = at_s if old * _RISEN_RATIO * margin < load else lower
        return far, higher, lower

    def has_jumped(self, noise_share: float) -> bool:
        """Whether the latest samples may span two very different loads, so that their means describe neither."""
        low, high = sorted((self.loads[-2:][0][1], self.loads[-1][1]))
        return high > _FALLEN_RATIO * (1 + 2 * noise_share) * low

    def is_climbing(self, noise_share: float) -> bool:
        """Whether the load has just jumped up from a steady level. Traffic that is only starting does not count."""
        if len(self.loads) < 3 or not self.has_jumped(noise_share):
            return False
        (_, first), (_, second), (_, third) = self.loads[-3:]
        return second < third and second < _STARTING_RATIO * first

    def is_draining(self, now_s: float) -> bool:
        return any(run.is_incident and now_s - run.since_s < _SAME_OVERLOAD_S for run in self.runs.values())

    def is_steady(self, sample: Sample) -> bool:
        """False while the pod works off a queue that an incident or a higher load left."""
        return sample.pod.uid not in self.runs or self.is_of_present_load(sample, self.changes_s(0.0), 0.0)

    def is_of_present_load(self, sample: Sample, changes_s: tuple[float, float, float], window_s: float) -> bool:
        """Whether the latency recorded over the sample, and `window_s` before it, comes from the present load alone."""
        (far_s, higher_s, lower_s), load = changes_s, sample.load
        start_s, run = load.start_s - window_s, self.runs.get(sample.pod.uid)
        if run is not None and run.until_s >= start_s and (run.is_incident or higher_s >= run.since_s):
            return False
        if window_s:
            return max(higher_s, lower_s) <= start_s + load.duration_s
        first = load.tokens.first_token if load.tokens else None
        first_s = first.total_s / first.requests if first and first.requests >= 1 else 0.0
        return far_s <= load.end_s - _OLDEST_OVER_MEAN * max(first_s, load.mean_latency_s)


@dataclass(frozen=True, slots=True)
class Saturation:
    """What pods served during a backlog, converted to slowness 1. Only this shows the idle time between batches."""

    means: Means
    shape: Shape
    ticks: int
    seen_at_s: float

    def believed(self, now_s: float) -> "Saturation | None":
        """None if there is too little data.

        The limit is raised as it ages, slowly at first, so that a wrong one is retested in small steps.
        """
        age = abs(now_s - self.seen_at_s) / _SATURATION_KEPT_S
        if self.ticks < _SATURATED_TICKS or self.means.requests < _SATURATED_REQUESTS or age > 1:
            return None
        return Saturation(self.means.slowed(1 / (1 + age**3)), self.shape, self.ticks, self.seen_at_s)


def track_backlogs(last: Backlogs, fleet: Fleet, items_per_s: float, wait_s: float, now_s: float) -> Backlogs:
    runs = {uid: run for uid, run in last.runs.items() if 0 <= now_s - run.until_s < 2 * SUMMARY_WINDOW_S + 120}
    for sample in fleet.samples:
        load = sample.load
        is_incident = load.mean_queue_s > _INCIDENT_SLOS * max(wait_s, load.mean_compute_s / 2)
        is_incident |= load.is_stalled and load.duration_s > wait_s
        if sample.is_new and (is_incident or load.is_backlogged):
            run = runs.get(sample.pod.uid)
            if run is None or run.until_s < load.start_s - load.duration_s / 2:
                run = Queueing(load.start_s, load.end_s, False)
            runs[sample.pod.uid] = Queueing(run.since_s, load.end_s, run.is_incident or is_incident)
    return Backlogs(runs, (*(each for each in last.loads[-_KEPT_LOADS:] if each[0] < now_s), (now_s, items_per_s)))


def track_saturation(
    last: Saturation | None, full: Sequence[tuple[PodLoad, float]], served: float, shape: Shape, now_s: float
) -> Saturation | None:
    """`full` is the saturated pods' samples and slownesses, if they are most. `served` is the load of the others."""
    if not full:
        # If a replica now serves more without a queue, the measured limit was a temporary slowdown.
        is_beaten = last and last.shape.distance(shape) < 0.1 and served > 1.05 * last.means.items_per_s
        return None if is_beaten else last
    means = added(means_of(load).slowed(1 / slowness) for load, slowness in full)
    if last is None or last.shape.distance(shape) > 0.2:
        return Saturation(means, shape, 1, now_s)
    is_same_overload = 0 <= now_s - last.seen_at_s <= _SAME_OVERLOAD_S
    if not is_same_overload and last.believed(now_s) is None:
        return Saturation(means, shape, 1, now_s)
    return Saturation(added((last.means.scaled(0.9), means)), shape, last.ticks + 1, now_s)
