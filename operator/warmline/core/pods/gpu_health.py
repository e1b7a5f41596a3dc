"""Finds replicas that one bad GPU slows down. Shards wait for each other, so the slowest GPU sets the speed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import median, median_low
from typing import NamedTuple

from warmline.core.observation import Pod
from warmline.core.pods.fleet import Fleet, Sample
from warmline.core.pods.gpu_fault import LOADED_ACTIVITY, WORST_FIRST, GpuFault, own_fault, xid_fault

# An exporter's values are point readings, and each is repeated for 30 s. No single one counts for longer than that.
_LONGEST_STEP_S = 30.0
_SMOOTHING_S = 180.0
# A fault is reported once it has been present this much longer than absent, and is cleared the same way.
_EVIDENCE_S = 120.0
# An idle GPU cools down and shows no imbalance, just when a scale-down should remove it. So at low load a reported
# fault clears only slowly.
_QUIET_EVIDENCE_S = 3600.0
# How far the least active GPU is below the most active, as a share, beyond what is usual for the template. The pair is
# the threshold to be reported, and the looser one to stay reported.
_EXCESS_SPREAD = (0.3, 0.2)
_EVEN_SPREAD = 0.1
# To be reported, it must pass the threshold by this many standard errors, so that noisy readings need more.
_STANDARD_ERRORS = 2.0

GpuKey = tuple[str, str]


class _Activity(NamedTuple):
    mean: float
    # Of the readings about their mean.
    variance: float


@dataclass(frozen=True, slots=True)
class ReplicaGpus:
    activity: Mapping[GpuKey, _Activity] = field(default_factory=dict)
    measured_s: float = 0.0
    unseen_s: float = 0.0
    is_shared: bool = False
    # Its GPUs have been seen to work evenly, so a later imbalance is not its design.
    was_even: bool = False
    suspect: GpuFault | None = None
    # At 1 the fault is reported, and at 0 it is cleared.
    evidence: float = 0.0
    is_named: bool = False


@dataclass(frozen=True, slots=True)
class GpuHealth:
    # By the UID of the pod, or of the group's leader. Replicas on one healthy GPU are not among them.
    replicas: Mapping[str, ReplicaGpus] = field(default_factory=dict)

    @property
    def named(self) -> dict[str, GpuFault]:
        return {uid: each.suspect for uid, each in self.replicas.items() if each.suspect and each.is_named}


def check_gpus(last: GpuHealth, fleet: Fleet, pods: tuple[Pod, ...]) -> GpuHealth:
    samples = [sample for sample in fleet.samples if sample.pod.gpus or sample.pod.uid in last.replicas]
    if not (samples or last.replicas or any(pod.gpus for pod in pods)):
        return last
    replicas = {uid: each for uid, each in last.replicas.items() if uid in fleet.ready_uids}
    sampled = {sample.pod.uid for sample in fleet.samples}
    for pod in pods:
        if pod.uid not in sampled and (pod.gpus or pod.uid in last.replicas):
            replicas[pod.uid] = _unsampled(last.replicas.get(pod.uid, ReplicaGpus()), pod, fleet.sample_s)
    fresh = [sample for sample in samples if sample.is_new]
    for sample in fresh:
        replicas[sample.pod.uid] = _smoothed(replicas.get(sample.pod.uid, ReplicaGpus()), sample)
    spreads: dict[str, list[float]] = {}
    for sample in samples:
        if sample.pod.uid in replicas and (spread := _spread(replicas[sample.pod.uid])) is not None:
            spreads.setdefault(sample.pod.template, []).append(spread)
    # Pipeline stages differ by design, and do so in every replica.
    usual = {template: median_low(each) for template, each in spreads.items() if len(each) > 1}
    for sample in fresh:
        replicas[sample.pod.uid] = _judged(replicas[sample.pod.uid], sample, usual.get(sample.pod.template))
    return GpuHealth({uid: each for uid, each in replicas.items() if each.activity or each.suspect or each.is_shared})


def _unsampled(last: ReplicaGpus, pod: Pod, step_s: float) -> ReplicaGpus:
    """An XID error often stops the server, so it counts without one. The other faults show only under load."""
    if errors := [xid_fault(gpu) for gpu in pod.gpus if gpu.xid]:
        return replace(last, suspect=errors[0], evidence=1.0, is_named=True)
    if last.suspect and last.suspect.cause == "XidError":
        return _faded(last, min(_LONGEST_STEP_S, step_s) / _EVIDENCE_S)
    return last


def _faded(last: ReplicaGpus, by: float) -> ReplicaGpus:
    if last.evidence > by:
        return replace(last, evidence=last.evidence - by)
    return replace(last, suspect=None, evidence=0.0, is_named=False)


def _step_s(sample: Sample) -> float:
    return min(_LONGEST_STEP_S, sample.load.duration_s)


def _smoothed(last: ReplicaGpus, sample: Sample) -> ReplicaGpus:
    gpus, step_s = sample.pod.gpus, _step_s(sample)
    readings = {
        (gpu.pod_name, gpu.name): value for gpu in gpus if (value := gpu.activity) is not None and 0 <= value <= 1
    }
    is_shared = any(gpu.is_shared for gpu in gpus)
    if len(readings) < max(2, len(last.activity)):
        # One scrape that fails, of one of a group's nodes too, must not undo what is known.
        if last.unseen_s < _EVIDENCE_S and (last.activity or (last.is_shared and not gpus)):
            return replace(last, unseen_s=last.unseen_s + step_s)
        return replace(last, activity={}, measured_s=0.0, unseen_s=0.0, is_shared=is_shared)
    measured_s = min(_SMOOTHING_S, step_s + (last.measured_s if readings.keys() == last.activity.keys() else 0.0))
    weight, activity = step_s / measured_s, {}
    for key, value in readings.items():
        mean, variance = last.activity.get(key, (value, 0.0))
        gap = value - mean
        activity[key] = _Activity(mean + weight * gap, (1 - weight) * (variance + weight * gap * gap))
    return replace(last, activity=activity, measured_s=measured_s, unseen_s=0.0, is_shared=is_shared)


def _spread(replica: ReplicaGpus) -> float | None:
    """How far the least active GPU is below the most active, as a share. None while there is too little data."""
    means = [each.mean for each in replica.activity.values()]
    if replica.measured_s < _SMOOTHING_S or replica.unseen_s or max(means) < LOADED_ACTIVITY:
        return None
    return 1 - min(means) / max(means)


def _judged(last: ReplicaGpus, sample: Sample, usual_spread: float | None) -> ReplicaGpus:
    suspect, activity = last.suspect, sample.pod.engine_activity
    faults = [fault for gpu in sample.pod.gpus if (fault := own_fault(gpu, sample))]
    if (spread := _spread(last)) is not None:
        last = replace(last, was_even=last.was_even or spread < _EVEN_SPREAD)
        usual_spread = _EVEN_SPREAD if usual_spread is None and last.was_even else usual_spread
        if usual_spread is not None:
            faults += _imbalance(last, usual_spread + _EXCESS_SPREAD[last.is_named])
    worst = min(faults, key=lambda fault: WORST_FIRST.index(fault.cause), default=None)
    if worst and worst.cause == "XidError":
        return replace(last, suspect=suspect if suspect in faults else worst, evidence=1.0, is_named=True)
    suspect = suspect or worst
    if suspect is None:
        return last
    # Evidence adds up only for the same GPU. Noise points at different GPUs in turn, and so never adds up.
    same_gpu = [fault for fault in faults if fault[1:3] == suspect[1:3]]
    if same_gpu:
        evidence = min(1.0, last.evidence + _step_s(sample) / _EVIDENCE_S)
        # When an XID error has expired, any other fault of that GPU is reported instead.
        if not last.is_named or suspect.cause == "XidError":
            suspect = same_gpu[0]
        return replace(last, suspect=suspect, evidence=evidence, is_named=last.is_named or evidence >= 1)
    is_quiet = not sample.load.requests if activity is None else activity < LOADED_ACTIVITY
    is_held = is_quiet and last.is_named and suspect.cause != "XidError"
    return _faded(last, _step_s(sample) / (_QUIET_EVIDENCE_S if is_held else _EVIDENCE_S))


def _imbalance(replica: ReplicaGpus, most_spread: float) -> list[GpuFault]:
    """Blames the GPU furthest from the rest: a slow one stays busy while they wait, and a hung one idles."""
    by_mean = sorted(replica.activity.items(), key=lambda item: item[1].mean)
    (_, low), (_, high) = by_mean[0], by_mean[-1]
    error = math.sqrt((low.variance + high.variance) * _LONGEST_STEP_S / (2 * _SMOOTHING_S))
    if high.mean - low.mean <= most_spread * high.mean + (0.0 if replica.is_named else _STANDARD_ERRORS * error):
        return []
    middle = median(each.mean for _, each in by_mean)
    is_idler = len(by_mean) > 2 and middle - low.mean > high.mean - middle
    key, odd = by_mean[0] if is_idler else by_mean[-1]
    rest = median(each.mean for other, each in by_mean if other != key)
    return [
        GpuFault(
            "GPUImbalance", *key, f"is {odd.mean:.0%} active, while the replica's other GPUs are {rest:.0%} active"
        )
    ]
