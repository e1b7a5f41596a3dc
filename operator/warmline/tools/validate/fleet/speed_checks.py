"""The verdicts on speed: of each replica, and of the fleet against its replica count."""

from collections.abc import Mapping
from dataclasses import dataclass

from warmline.api.duration import format_duration
from warmline.tools.profile.fit import batch_times_s
from warmline.tools.profile.history.pace import Slowdown
from warmline.tools.validate.check import Check, Verdict
from warmline.tools.validate.fleet.evidence import Evidence, Member
from warmline.tools.validate.fleet.findings import Finding, summarise
from warmline.tools.validate.fleet.speed import Speeds, likely_cause
from warmline.wording import format_number

# A pass may leave this much more open than the limit.
_SLACK = 1.2
_DOUBTS = {
    Verdict.CONDITIONAL: "It looks slow, but chance or unlike batch sizes could explain it. Give a longer --since.",
    Verdict.UNKNOWN: "Times vary too much, or batch sizes differ too much, to be sure. Give a longer --since.",
}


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
        work = f"{format_duration(line.compute_s)} a token with {line.batch:.1f} requests running"
    else:
        work = f"{format_duration(line.compute_s)} for a batch of {line.batch:.1f}{evidence.of_step(model)}"
    measured = f"{1 / slowdown.likely:.0%} of {whose} ({work})"
    expected = f"100% ({format_duration(line.compute_s / slowdown.likely)}), at least {1 / evidence.max_slowdown:.0%}"
    verdict = _verdict(slowdown, evidence.max_slowdown)
    why = cause if verdict is Verdict.FAULT else _DOUBTS.get(verdict)
    return Finding(Check(name, member.name, measured, expected, verdict, why), slowdown.likely)


def _own_trouble(member: Member) -> str:
    node = f"node {member.node}" if member.node else "its node"
    return f"Look at {node}: the GPU's type, clocks and power limit, other work on it, and the pod's CPU limit."


def check_throughput(evidence: Evidence, speeds: Speeds, gpu_faults: Mapping[str, str]) -> list[Check]:
    if evidence.profile is None:
        cause = "Without --profile, a fleet that is slow throughout passes."
        if evidence.window.server.generates_tokens:
            cause = "A language model's replicas are held only against each other, so all could be slow."
        return [Check("throughput", evidence.name, "no profile", "a profile's", Verdict.UNKNOWN, cause)]
    are_all_slow = all(slowdown.likely > evidence.max_slowdown for slowdown in speeds.by_profile.values())
    findings = []
    for member in evidence.measured:
        cause, total = _own_trouble(member), member.total(evidence.model)
        is_odd = member.name in speeds.by_siblings and speeds.by_siblings[member.name][0].least > evidence.max_slowdown
        if are_all_slow and not is_odd:
            cause = "None is up to it, so the profile may be of another GPU, precision, input size or release."
            if total.batches * total.mean_compute_s > 1.25 * total.duration_s:
                cause = "Its instances run side by side and slow each other, which a profile of lone batches omits."
        if speeds.by_profile[member.name].least > evidence.max_slowdown:
            cause = likely_cause(evidence, member, evidence.model, gpu_faults) or cause
        findings.append(_finding(evidence, "throughput", member, evidence.model, speeds.by_profile[member.name], cause))
    return summarise(findings)


def check_siblings(evidence: Evidence, speeds: Speeds, gpu_faults: Mapping[str, str]) -> list[Check]:
    if not speeds.by_siblings:
        cause = "It takes two replicas that have both done some work."
        return [Check("siblings", evidence.name, "nothing to compare", "like speeds", Verdict.UNKNOWN, cause)]
    findings = []
    for member in evidence.measured:
        slowdown, model = speeds.by_siblings[member.name]
        shown = likely_cause(evidence, member, model, gpu_faults) if slowdown.least > evidence.max_slowdown else None
        findings.append(_finding(evidence, "siblings", member, model, slowdown, shown or _own_trouble(member)))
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


def check_delivery(evidence: Evidence, speeds: Speeds, delivery: Delivery | None) -> list[Check]:
    if delivery is None:
        need = "It takes a profile, or two replicas that have both done some work."
        return [Check("delivery", evidence.name, "nothing to compare", "its replicas' worth", Verdict.UNKNOWN, need)]
    count, like = delivery.replicas, "the profile's" if speeds.by_profile else "its fastest"
    measured = f"the work of {delivery.worth:.1f} replicas like {like}"
    expected = str(count)
    if delivery.items_per_s and delivery.expected_items_per_s:
        measured += f" ({format_number(delivery.items_per_s)} items/s at full batches)"
        expected += f" ({format_number(delivery.expected_items_per_s)} items/s)"
    expected += f", at least {count / evidence.max_slowdown:.1f}"
    verdict = _verdict(delivery.slowdown, evidence.max_slowdown)
    cause = _DOUBTS.get(verdict)
    if verdict is Verdict.FAULT:
        cause = "The replicas that are named here hold it back."
        is_explained = any(slowdown.least > evidence.max_slowdown for slowdown, _ in speeds.by_siblings.values())
        if not (speeds.by_profile or is_explained or count > len(speeds.by_fastest)):
            cause = f"Most are well behind {speeds.fastest}: it has a better GPU, they are all ill, or it skips work."
    elif verdict is Verdict.OK and (unjudged := sum(each.pod.is_ready for each in evidence.members) - count) > 0:
        verdict, cause = Verdict.CONDITIONAL, f"That leaves out {unjudged} that could not be timed."
    return [Check("delivery", evidence.name, measured, expected, verdict, cause)]
