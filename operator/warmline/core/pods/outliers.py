"""Finds the pods that do not serve like the others: stuck, slow, or given too few requests."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from statistics import median_low
from typing import Literal, NamedTuple

from warmline.core.capacity.speeds import Speeds
from warmline.core.observation import Pod, PodLoad
from warmline.core.pods.fleet import Fleet, Sample
from warmline.core.pods.gpu_health import GpuHealth, check_gpus

Trouble = Literal["stuck", "slow", "idle"]
_LEAST_USEFUL_FIRST: tuple[Trouble | None, ...] = ("stuck", "slow", "idle", None)

# A pod is reported, and cleared, once this many samples in a row agree.
_AGREEING_SAMPLES = 4
# Each pair is the threshold to be reported, and the looser one to stay reported (hysteresis).
_SLOW_RATIO = (1.5, 1.25)
_IDLE_SHARE = (0.25, 0.4)
_FEWEST_ARRIVALS = (20, 5)


class Suspect(NamedTuple):
    pod_name: str
    named: Trouble | None
    # What the latest samples have shown in a row, how many of them, and when the first ended.
    seen: Trouble | None
    samples: int
    since_s: float


@dataclass(frozen=True, slots=True)
class Outliers:
    # By pod UID. A healthy fleet has none.
    suspects: Mapping[str, Suspect] = field(default_factory=dict)
    # A replica with a bad GPU is only reported, and removed first. If it also serves badly, it is a suspect too.
    gpus: GpuHealth = field(default_factory=GpuHealth)

    def trouble(self, pod: Pod) -> Trouble | None:
        suspect = self.suspects.get(pod.uid)
        return suspect.named if suspect else None

    @property
    def not_serving(self) -> frozenset[str]:
        """The UIDs of the pods that look stuck or underused. Their samples say nothing about a replica's capacity."""
        return frozenset(uid for uid, each in self.suspects.items() if {each.named, each.seen} & {"stuck", "idle"})

    def names(self, *troubles: Trouble) -> list[str]:
        return sorted(suspect.pod_name for suspect in self.suspects.values() if suspect.named in troubles)


def find_outliers(
    last: Outliers,
    fleet: Fleet,
    speeds: Speeds,
    burstiness: float,
    latency_s: float,
    pods: tuple[Pod, ...] = (),
) -> Outliers:
    suspects = {uid: suspect for uid, suspect in last.suspects.items() if uid in fleet.ready_uids}
    gpus = check_gpus(last.gpus, fleet, pods)
    samples = [sample for sample in fleet.samples if sample.is_established]
    if len(samples) < 2:
        return Outliers(suspects if fleet.ready > 1 else {}, gpus)
    rates = [sample.load.arrivals_per_s for sample in samples]
    # The rate at the pod that the average request goes to, which idle pods do not pull down.
    busy_rate = sum(rate * rate for rate in rates) / max(sum(rates), 1e-9)
    is_anyone_serving = any(sample.load.requests for sample in samples)
    for sample, rate, slowness in zip(samples, rates, _slownesses(samples, speeds), strict=True):
        if not sample.is_new:
            continue
        load, suspect = sample.load, suspects.get(sample.pod.uid)
        named = suspect.named if suspect else None
        is_slow = slowness > _SLOW_RATIO[named == "slow"]
        seen: Trouble | None = None
        if load.is_stalled or (load.failures > 0 and load.requests == 0):
            # If no pod serves, that is a signal problem of the whole fleet, not a fault of this pod.
            seen = "stuck" if is_anyone_serving or named == "stuck" else None
        elif is_slow:
            seen = "slow"
        elif rate < _IDLE_SHARE[named == "idle"] * busy_rate:
            is_past_chance = busy_rate * load.duration_s >= _FEWEST_ARRIVALS[named == "idle"] * max(1.0, burstiness)
            seen = "idle" if is_past_chance else None
        if seen or suspect:
            suspects[sample.pod.uid] = _with_sample(suspect, sample, seen, latency_s)
    return Outliers({uid: suspect for uid, suspect in suspects.items() if suspect.named or suspect.seen}, gpus)


def without_outliers(fleet: Fleet, outliers: Outliers) -> Fleet:
    """The pods that serve like the others."""
    samples = tuple(sample for sample in fleet.samples if not outliers.trouble(sample.pod))
    if len(samples) in (0, len(fleet.samples)):
        return fleet
    return replace(fleet, samples=samples, ready=fleet.ready - len(fleet.samples) + len(samples))


def new_pods_stay_idle(fleet: Fleet, outliers: Outliers) -> bool:
    """Whether new pods get no traffic, so that more would not help.

    The pods of a single scale-up do not prove it, since they may share a broken node.
    """
    if not outliers.suspects:
        return False
    by_age = sorted((sample.pod for sample in fleet.samples), key=lambda pod: -pod.start.created_s)
    newest = list(takewhile(lambda pod: outliers.trouble(pod) == "idle", by_age))
    are_two_orders = bool(newest) and newest[0].start.created_s - newest[-1].start.created_s > 4 * fleet.sample_s
    return are_two_orders or 2 * len(outliers.names("idle")) >= max(4, fleet.ready)


def order_for_removal(pods: tuple[Pod, ...], fleet: Fleet, outliers: Outliers) -> tuple[str, ...]:
    in_flight = {sample.pod.uid: _in_flight(sample.load) for sample in fleet.samples}
    with_bad_gpu = outliers.gpus.named

    def usefulness(pod: Pod) -> tuple[bool, bool, int, float, float]:
        # A pod without a sample may hold any number of requests.
        requests = in_flight.get(pod.uid, float("inf"))
        trouble = outliers.trouble(pod)
        rank = _LEAST_USEFUL_FIRST.index(trouble)
        # A stuck pod serves nothing, so it is removed even before one with a bad GPU.
        return trouble != "stuck", pod.uid not in with_bad_gpu, rank, requests, -pod.start.created_s

    return tuple(pod.uid for pod in sorted((pod for pod in pods if pod.is_ready), key=usefulness))


def _in_flight(load: PodLoad) -> float:
    return load.waiting + load.mean_compute_s * load.requests / load.duration_s


def _with_sample(suspect: Suspect | None, sample: Sample, seen: Trouble | None, latency_s: float) -> Suspect:
    end_s = sample.load.end_s
    if suspect is None or suspect.seen != seen or end_s < suspect.since_s:
        return Suspect(sample.pod.name, suspect.named if suspect else None, seen, 1, end_s)
    samples = min(suspect.samples + 1, _AGREEING_SAMPLES)
    # One batch of a slow model can span several samples.
    is_sure = samples == _AGREEING_SAMPLES and end_s - suspect.since_s >= 2 * latency_s
    return suspect._replace(named=seen if is_sure else suspect.named, samples=samples)


def _slownesses(samples: list[Sample], speeds: Speeds) -> list[float]:
    """Each pod's slowness over that of its template's usual pod."""
    by_template: dict[str, list[float]] = {}
    for sample in samples:
        by_template.setdefault(sample.pod.template, []).append(speeds.of(sample).slowness)
    usual = {template: median_low(each) for template, each in by_template.items()}
    return [speeds.of(sample).slowness / usual[sample.pod.template] for sample in samples]
