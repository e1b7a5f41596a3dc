"""How fast each pod is. A pod of slowness 2 takes twice as long over the same work as the first pods that were seen.

One figure covers a slower GPU, a pod that is slow when new, a rollout to a slower model and a slow spell. Times are
converted by it, so what was learned at one speed serves at once for another.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median_low
from typing import NamedTuple

from warmline.core.models.model import Model
from warmline.core.pods.fleet import Fleet, Sample

# A change must be this many standard deviations beyond the error of the model, since every sample is tested.
_CHANGE_DEVIATIONS = 4.0
# One slow sample may be a pause, or a pod's first request.
_SAMPLES_TO_AGREE = 2
# A slow pod lowers the whole fleet's capacity, so it counts only after this many samples. Until then it may just have
# had a few heavy requests.
_SAMPLES_TO_LAST = 4
_NOISE_MEMORY_SAMPLES = 500
_LOAD_MEMORY, _OFFSET_WEIGHT = 0.9, 0.03
# A pod that is slower than older ones of its template may be warming up for this long. Sizing for it would order more
# pods that are as slow.
WARM_UP_S = 900.0
# Pods that became Ready within this long of their template's first pod count as its oldest.
_FIRST_PODS_S = 60.0
# Compute time below this share of the usual is more likely errors that the server counts as successes than a real
# speed-up. Such a pod is distrusted for a day.
_COLLAPSE, _COLLAPSE_SUSPECT_S = 0.1, 86_400.0
_REPORTED_SLOWDOWN = 1.2


class Run(NamedTuple):
    """The latest samples that agree with each other, and differ from the pod's known slowness."""

    slowness: float
    timings: float
    samples: int


class PodSpeed(NamedTuple):
    slowness: float
    # How many samples it has been judged on, and the last.
    samples: int = 0
    last: Run | None = None
    run: Run | None = None
    # Its latest samples show another speed, which is not yet confirmed.
    is_changing: bool = False
    changed_at_s: float = -math.inf
    # The smoothed ratio of its timings to its slowness. Small differences between pods must not count as variation in
    # the inputs.
    offset: float = 1.0
    # Decaying sums of its arrivals a second, and of the fleet's mean.
    load: float = 0.0
    fleet_load: float = 0.0


class Group(NamedTuple):
    """The pods of one speed."""

    slowness: float
    pods: int
    # Their load over the mean pod's, which a least-requests balancer lowers for slow pods.
    load_ratio: float = 1.0


class Slowdown(NamedTuple):
    ratio: float
    at_s: float


@dataclass(frozen=True, slots=True)
class Speeds:
    # The typical slowness: the lower quartile, since faults only slow pods down. A new pod starts with this value.
    usual: float = 1.0
    # By pod UID.
    pods: Mapping[str, PodSpeed] = field(default_factory=dict)
    # The variance of the logarithm of one timing, and the samples behind it. The first value is a cautious guess.
    noise: float = 0.5
    noise_samples: float = 1.0
    # The pods to size for, fastest first.
    groups: tuple[Group, ...] = (Group(1.0, 1),)
    slowdown: Slowdown | None = None
    # The UIDs of the pods whose compute time has collapsed.
    collapsed: frozenset[str] = frozenset()
    collapsed_since_s: float | None = None

    def of(self, sample: Sample) -> PodSpeed:
        return self.pods.get(sample.pod.uid) or PodSpeed(self.usual)

    def is_measured(self, sample: Sample) -> bool:
        speed = self.of(sample)
        return speed.samples >= _SAMPLES_TO_AGREE and not speed.is_changing

    def are_changing(self, fleet: Fleet) -> bool:
        return 4 * sum(self.of(sample).is_changing for sample in fleet.samples) > len(fleet.samples)


def measure_speeds(
    last: Speeds, fleet: Fleet, model: Model | None, template: str | None, is_rolling_out: bool, now_s: float
) -> Speeds:
    """`template` is the one that the model was fitted to."""
    pods = {uid: speed for uid, speed in last.pods.items() if uid in fleet.ready_uids}
    new = [sample for sample in fleet.samples if sample.is_new]
    if not new:
        return last
    noise, noise_samples = last.noise, last.noise_samples
    rates = [sample.load.arrivals_per_s for sample in new]
    mean_rate = sum(rates) / len(rates)
    for sample, rate in zip(new, rates, strict=True):
        speed = last.of(sample)
        if sample.is_established:
            load, fleet_load = _LOAD_MEMORY * speed.load + rate, _LOAD_MEMORY * speed.fleet_load + mean_rate
            speed = PodSpeed(*speed[:-2], load, fleet_load)
        is_known = speed.samples >= _SAMPLES_TO_AGREE or sample.pod.template == template
        if model is not None and (timed := model.slowness(sample, speed.slowness if is_known else None)) is not None:
            seen = Run(min(1e6, max(1e-6, timed[0])), timed[1], 1)
            if speed.last is not None:
                # Successive samples of one pod differ by chance alone, but for a rare change, which is clipped.
                square = math.log(seen.slowness / speed.last.slowness) ** 2 / (
                    1 / seen.timings + 1 / speed.last.timings
                )
                noise_samples = min(noise_samples + 1, _NOISE_MEMORY_SAMPLES)
                noise += (min(square, 16 * noise + 0.01) - noise) / noise_samples
            speed = _judged(
                speed,
                seen,
                model.speed_error,
                noise,
                [last.usual, *(group.slowness for group in last.groups)],
                pods,
                now_s,
            )
        elif speed.is_changing:
            speed = speed._replace(is_changing=False)
        pods[sample.pod.uid] = speed

    collapsed = frozenset(uid for uid, speed in pods.items() if speed.slowness < _COLLAPSE * min(1.0, last.usual))
    since_s = (now_s if last.collapsed_since_s is None else last.collapsed_since_s) if collapsed else None
    if since_s is not None and now_s - since_s >= _COLLAPSE_SUSPECT_S:
        collapsed = frozenset()
    speeds = Speeds(last.usual, pods, noise, noise_samples, last.groups, last.slowdown, collapsed, since_s)
    lasting = _lasting(speeds, fleet, is_rolling_out, now_s)
    if not lasting:
        return speeds
    usual = sorted(speed.slowness for speed in lasting)[(len(lasting) - 1) // 4]
    slowdown = Slowdown(usual / last.usual, now_s) if usual > _REPORTED_SLOWDOWN * last.usual else last.slowdown
    return Speeds(usual, pods, noise, noise_samples, groups_of(lasting), slowdown, collapsed, since_s)


def groups_of(speeds: list[PodSpeed]) -> tuple[Group, ...]:
    by_slowness: dict[float, list[PodSpeed]] = {}
    for speed in speeds:
        by_slowness.setdefault(speed.slowness, []).append(speed)
    overall = load_ratio(speeds)
    return tuple(Group(key, len(each), load_ratio(each) / overall) for key, each in sorted(by_slowness.items()))


def load_ratio(speeds: list[PodSpeed]) -> float:
    fleet_load = sum(speed.fleet_load for speed in speeds)
    return max(0.1, sum(speed.load for speed in speeds) / fleet_load) if fleet_load > 1e-9 else 1.0


def _judged(
    speed: PodSpeed,
    seen: Run,
    error: float,
    noise: float,
    known: list[float],
    pods: Mapping[str, PodSpeed],
    now_s: float,
) -> PodSpeed:
    def differs(run: Run, slowness: float) -> bool:
        return abs(math.log(run.slowness / slowness)) > error + _CHANGE_DEVIATIONS * math.sqrt(noise / run.timings)

    run, old = seen, speed.run
    if old is not None and not differs(seen, old.slowness):
        timings = old.timings + seen.timings
        run = Run((old.slowness * old.timings + seen.slowness * seen.timings) / timings, timings, old.samples + 1)
    samples = speed.samples + 1
    offset = speed.offset + max(_OFFSET_WEIGHT, 1 / samples) * (seen.slowness / speed.slowness - speed.offset)
    loads = speed[-2:]
    if abs(math.log(run.slowness / speed.slowness)) <= error:
        return PodSpeed(speed.slowness, samples, seen, None, False, speed.changed_at_s, offset, *loads)
    is_changing = differs(run, speed.slowness)
    if not is_changing or run.samples < _SAMPLES_TO_AGREE:
        return PodSpeed(speed.slowness, samples, seen, run, is_changing, speed.changed_at_s, offset, *loads)
    # Pods of about one speed share one figure, and so their measurements.
    others = [each for each in (*known, 1.0, *(other.slowness for other in pods.values())) if each != speed.slowness]
    nearest = min(others, key=lambda each: abs(math.log(each / run.slowness)), default=math.inf)
    is_near = abs(math.log(nearest / run.slowness)) < error + math.sqrt(noise / run.timings)
    slowness = nearest if is_near else run.slowness
    return PodSpeed(slowness, samples, seen, None, False, now_s, run.slowness / slowness, *loads)


def _lasting(speeds: Speeds, fleet: Fleet, is_rolling_out: bool, now_s: float) -> list[PodSpeed]:
    """The pods that show what the fleet will be like once a rollout or a warm-up is over."""
    judged = [
        (sample.pod, speeds.of(sample))
        for sample in fleet.samples
        if speeds.of(sample).samples >= _SAMPLES_TO_AGREE and sample.pod.uid not in speeds.collapsed
    ]
    if len({speed.slowness for _, speed in judged}) > 1:
        since_s = now_s - _SAMPLES_TO_LAST * fleet.sample_s
        settled = [pair for pair in judged if pair[1].changed_at_s <= since_s or pair[1].slowness <= speeds.usual]
        judged = settled if 4 * len(settled) >= 3 * len(judged) else judged
        first_s: dict[str, float] = {}
        slowest_old: dict[str, float] = {}
        for pod, speed in sorted(judged, key=lambda pair: pair[0].start.ready_s or 0.0):
            ready_s = pod.start.ready_s or 0.0
            if ready_s <= max(now_s - WARM_UP_S, first_s.setdefault(pod.template, ready_s) + _FIRST_PODS_S):
                slowest_old[pod.template] = max(speed.slowness, slowest_old.get(pod.template, 0.0))
        judged = [(pod, speed) for pod, speed in judged if speed.slowness <= slowest_old[pod.template]]
        if is_rolling_out:
            template = max((pod for pod, _ in judged), key=lambda pod: pod.start.created_s).template
            newest = [speed for pod, speed in judged if pod.template == template]
            if median_low(each.slowness for each in newest) > min(speed.slowness for _, speed in judged):
                return newest
    return [speed for _, speed in judged]
