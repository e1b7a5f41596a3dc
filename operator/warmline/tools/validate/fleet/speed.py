"""Each replica's speed against the profile and against its siblings, at its own batch size."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import fmean, median

import numpy as np

from warmline.tools.profile.fit import batch_times_s
from warmline.tools.profile.format import MAX_BATCH, BatchProfile
from warmline.tools.profile.history.pace import Slowdown, against_siblings, compare
from warmline.tools.profile.history.shape import Shape, has_served
from warmline.tools.validate.fleet.evidence import Evidence, Member

# Beyond the sizes that were measured by more than this factor, a profile's times are a guess.
_FURTHEST_EXTRAPOLATION = 1.25


@dataclass(frozen=True, slots=True)
class Speeds:
    """By pod, for those that could be compared."""

    by_profile: Mapping[str, Slowdown]
    # With the model in which it is furthest behind.
    by_siblings: Mapping[str, tuple[Slowdown, str]]
    fastest: str | None
    by_fastest: Mapping[str, Slowdown]


def measure_speeds(evidence: Evidence) -> Speeds:
    measured = {member.name: member for member in evidence.measured}
    paces = {name: member.paces[evidence.model] for name, member in measured.items()}
    by_siblings = {name: (slowdown, evidence.model) for name, slowdown in against_siblings(paces).items()}
    fastest = min(by_siblings, key=lambda name: by_siblings[name][0].likely, default=None)
    by_fastest = {
        name: Slowdown(1.0, 1.0, 1.0) if name == fastest else compare(pace, paces[fastest])
        for name, pace in paces.items()
        if fastest is not None
    }
    for step in (step for step in evidence.window.working_models if step != evidence.model):
        of_step = {name: member.paces[step] for name, member in measured.items() if step in member.paces}
        for name, slowdown in against_siblings(of_step).items():
            is_worse = slowdown.least > max(by_siblings[name][0].least, evidence.max_slowdown)
            if is_worse and _is_felt(evidence, measured[name], step, slowdown):
                by_siblings[name] = slowdown, step
    profile = evidence.profile
    by_profile = {name: _against_profile(evidence, member, profile) for name, member in measured.items() if profile}
    return Speeds(by_profile, by_siblings, fastest, by_fastest)


def _is_felt(evidence: Evidence, member: Member, step: str, slowdown: Slowdown) -> bool:
    """A step that takes next to no time can be many times slower, and hold nothing up."""
    lost_s = member.total(step).total_compute_s * (1 - 1 / slowdown.likely)
    return lost_s > 0.05 * member.total(evidence.window.server.model).total_compute_s


def _against_profile(evidence: Evidence, member: Member, profile: BatchProfile) -> Slowdown:
    loads = [load for load in member.loads(evidence.model) if has_served(load)]
    shape, pace = evidence.shapes[evidence.model], member.paces[evidence.model]

    def slowdown(assumed: Shape, *, is_generous: bool = False) -> float:
        batches = np.array([assumed.own_batch(load) for load in loads]).clip(1, MAX_BATCH)
        times_s = batch_times_s(profile, math.ceil(batches.max()))
        expected_s = np.interp(batches, np.arange(1, len(times_s) + 1), times_s)
        if is_generous and profile.table:
            # Past its table, a GPU may be full, and a batch's time then grows with its size.
            last = profile.table[-1]
            reach = _FURTHEST_EXTRAPOLATION * last.batch_size
            expected_s = np.where(batches > reach, np.maximum(expected_s, last.latency_s * batches / reach), expected_s)
        return pace.line.compute_s / max(1e-9, float(expected_s.mean()))

    # Counters show bursts only roughly, and they move the average request's batch.
    bursts = {1.0, shape.requests_per_burst, max(1.0, shape.burstiness)}
    least = min(slowdown(replace(shape, requests_per_burst=each), is_generous=True) for each in bursts)
    most = max(slowdown(replace(shape, requests_per_burst=each)) for each in bursts)
    return Slowdown(least / pace.margin, slowdown(shape), most * pace.margin)


def likely_cause(evidence: Evidence, member: Member, model: str, gpu_faults: Mapping[str, str]) -> str | None:
    """What the other series show to be wrong with a slow replica, if anything."""
    others = [other for other in evidence.measured if other is not member]
    if member.name in gpu_faults:
        return f"Its {gpu_faults[member.name]}."
    if any(gpu.is_shared for gpu in member.pod.gpus):
        return "It shares its GPU, so look at the other pods on it."
    if others and all(other.pod.template != member.pod.template for other in others):
        return "It is the only one of its pod template, so look at what that rollout changed."
    own, theirs = member.stages, [other.stages for other in others]
    if theirs and own.input_s is not None and own.output_s is not None:
        lost_s = own.input_s + own.output_s - median((each.input_s or 0) + (each.output_s or 0) for each in theirs)
        beyond_s = max(0.0, (own.compute_s or 0) - median(each.compute_s or 0 for each in theirs))
        if lost_s > max(beyond_s, 0.1 * (own.compute_s or 0)):
            return "It loses the time in copying inputs and outputs, so look at its PCIe link and its CPU limit."
    other_share = fmean(load.other_busy_share for load in member.loads(model))
    if other_share > 0.25 and not evidence.window.server.steps:
        return "Other models on the pod compete with it for the GPU."
    return None
