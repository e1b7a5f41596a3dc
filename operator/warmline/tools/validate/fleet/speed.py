"""Each replica's speed against the profile and its siblings, at its own batch size; and the fleet's in all."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from warmline.api.duration import format_duration
from warmline.tools.profile.fit import batch_times_s
from warmline.tools.profile.flags import MAX_BATCH
from warmline.tools.profile.format import BatchProfile
from warmline.tools.profile.history.pace import Slowdown, against_siblings, compare
from warmline.tools.profile.history.shape import Shape, has_served
from warmline.tools.validate.check import Check, Verdict
from warmline.tools.validate.fleet.evidence import Evidence, Finding, Member, summarise
from warmline.wording import format_count

# Beyond the sizes that were measured by more than this factor, a profile's times are a guess.
_FURTHEST_EXTRAPOLATION = 1.25
# A replica passes only if even its worst case is within this factor of the limit.
_SLACK = 1.2
_DOUBTS = {
    Verdict.CONDITIONAL: "It looks slow, but chance or different batch sizes could explain it. Give a longer --since.",
    Verdict.UNKNOWN: "Times vary too much, or batch sizes differ too much, to be sure. Give a longer --since.",
}


@dataclass(frozen=True, slots=True)
class Speeds:
    """By pod, for those that could be compared."""

    by_profile: Mapping[str, Slowdown]
    # With the model in which it is furthest behind.
    by_siblings: Mapping[str, tuple[Slowdown, str]]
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
            if is_worse and _matters(evidence, measured[name], step, slowdown):
                by_siblings[name] = slowdown, step
    profile = evidence.profile
    by_profile = {name: _against_profile(evidence, member, profile) for name, member in measured.items() if profile}
    return Speeds(by_profile, by_siblings, by_fastest)


def _matters(evidence: Evidence, member: Member, step: str, slowdown: Slowdown) -> bool:
    """A step that takes next to no time can be many times slower, and hold nothing up."""
    lost_s = member.total(step).compute_s * (1 - 1 / slowdown.likely)
    return lost_s > 0.05 * member.total(evidence.window.server.model).compute_s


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


@dataclass(frozen=True, slots=True)
class Delivery:
    # The replicas that could be judged, and how many sound ones would do their work.
    replicas: int
    worth: float
    slowdown: Slowdown
    # At full batches. Known only from a profile and a batch limit.
    items_per_s: float | None = None
    expected_items_per_s: float | None = None


def _verdict(slowdown: Slowdown, limit: float) -> Verdict:
    if slowdown.least > limit:
        return Verdict.FAULT
    if slowdown.likely > limit:
        return Verdict.CONDITIONAL
    return Verdict.OK if slowdown.most <= _SLACK * limit else Verdict.UNKNOWN


def _finding(evidence: Evidence, name: str, member: Member, model: str, slowdown: Slowdown, cause: str) -> Finding:
    line, whose = member.paces[model].line, "the profile's" if name == "throughput" else "its siblings'"
    if evidence.window.server.generates_tokens:
        work = f"{format_duration(line.compute_s)} per token with {line.batch:.1f} requests running"
    else:
        work = f"{format_duration(line.compute_s)} for a batch of {line.batch:.1f}{evidence.of_step(model)}"
    measured = f"{1 / slowdown.likely:.0%} of {whose} speed ({work})"
    expected = f"100% ({format_duration(line.compute_s / slowdown.likely)}), at least {1 / evidence.max_slowdown:.0%}"
    verdict = _verdict(slowdown, evidence.max_slowdown)
    why = cause if verdict is Verdict.FAULT else _DOUBTS.get(verdict)
    return Finding(Check(name, member.name, measured, expected, verdict, why), slowdown.likely)


def _cause(member: Member, gpu_faults: Mapping[str, str]) -> str:
    if member.name in gpu_faults:
        return f"Its {gpu_faults[member.name]}."
    node = f"node {member.node}" if member.node else "its node"
    return f"Look at {node} (the GPU's type, clocks, PCIe link and other work), and at the pod's release and CPU limit."


def check_throughput(evidence: Evidence, speeds: Speeds, gpu_faults: Mapping[str, str]) -> list[Check]:
    if evidence.profile is None:
        cause = "Without --profile, which a language model cannot take, a fleet that is slow throughout passes."
        return [Check("throughput", evidence.name, "no profile", "a profile's", Verdict.UNKNOWN, cause)]
    are_all_slow = all(slowdown.likely > evidence.max_slowdown for slowdown in speeds.by_profile.values())
    findings = []
    for member in evidence.measured:
        cause = _cause(member, gpu_faults)
        if are_all_slow and member.name not in gpu_faults:
            cause = "No replica reaches it: the profile may be of another GPU, release, input size or instance count."
        findings.append(_finding(evidence, "throughput", member, evidence.model, speeds.by_profile[member.name], cause))
    return summarise(findings)


def check_siblings(evidence: Evidence, speeds: Speeds, gpu_faults: Mapping[str, str]) -> list[Check]:
    if not speeds.by_siblings:
        cause = "This needs two replicas that have both done some work."
        return [Check("siblings", evidence.name, "nothing to compare", "similar speeds", Verdict.UNKNOWN, cause)]
    findings = []
    for member in evidence.measured:
        slowdown, model = speeds.by_siblings[member.name]
        findings.append(_finding(evidence, "siblings", member, model, slowdown, _cause(member, gpu_faults)))
    return summarise(findings)


def measure_delivery(evidence: Evidence, speeds: Speeds) -> Delivery | None:
    if not (slowdowns := speeds.by_profile or speeds.by_fastest):
        return None
    count = len(slowdowns) + sum(member.state == "stalled" for member in evidence.members)
    slowdown = Slowdown(*(count / sum(1 / each for each in bound) for bound in zip(*slowdowns.values(), strict=True)))
    worth, shape = count / slowdown.likely, evidence.shapes[evidence.model]
    if evidence.profile is None or shape.max_batch is None:
        return Delivery(count, worth, slowdown)
    each_per_s = shape.instances * shape.max_batch / max(1e-9, batch_times_s(evidence.profile, shape.max_batch)[-1])
    return Delivery(count, worth, slowdown, worth * each_per_s, count * each_per_s)


def check_delivery(evidence: Evidence, delivery: Delivery | None) -> Check:
    if delivery is None:
        need = "This needs a profile, or two replicas that have both done some work."
        return Check("delivery", evidence.name, "nothing to compare", "all replicas' work", Verdict.UNKNOWN, need)
    count, like = delivery.replicas, "the profile's" if evidence.profile else "its fastest"
    measured = f"the work of {delivery.worth:.1f} replicas like {like}"
    verdict = _verdict(delivery.slowdown, evidence.max_slowdown)
    cause = _DOUBTS.get(verdict)
    if verdict is Verdict.FAULT:
        cause = "Replicas are slow or stalled. If none is named, the fastest may have a better GPU, or skip work."
    elif verdict is Verdict.OK and (unjudged := sum(each.pod.is_ready for each in evidence.members) - count) > 0:
        verdict = Verdict.CONDITIONAL
        cause = f"This leaves out {format_count(unjudged, 'replica')} that could not be timed."
    expected = f"{count}, at least {count / evidence.max_slowdown:.1f}"
    return Check("delivery", evidence.name, measured, expected, verdict, cause)
