"""`warmline validate fleet`: reads a window of a workload's series, and runs every check on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from warmline.api.duration import format_duration
from warmline.api.spec import ScaleTargetRef
from warmline.errors import InputError
from warmline.kube.cluster import RunningWorkload, spell
from warmline.prometheus.history.names import template_in_name
from warmline.prometheus.source import Source
from warmline.prometheus.window.gpus import GpuWindow, read_gpu_window
from warmline.prometheus.window.read import Question, Window, read_window
from warmline.tools import window
from warmline.tools.profile.format import Batching, BatchProfile
from warmline.tools.profile.history.build import profile_of
from warmline.tools.profile.read import read_profile
from warmline.tools.validate.check import Check, Verdict
from warmline.tools.validate.fleet import speed
from warmline.tools.validate.fleet.balance import Share, check_balance, measure_shares
from warmline.tools.validate.fleet.evidence import Evidence, Member, gather
from warmline.tools.validate.fleet.gpus import GpuRecord, check_gpu_records, describe, read_records
from warmline.tools.validate.fleet.presence import check_failures, check_replicas
from warmline.tools.validate.fleet.stages import check_stages
from warmline.wording import format_time

_OF_SPEED = ("throughput", "siblings")


@dataclass(frozen=True, slots=True)
class Judgement:
    evidence: Evidence
    speeds: speed.Speeds
    delivery: speed.Delivery | None
    shares: Mapping[str, Share]
    gpus: Mapping[str, GpuRecord]
    checks: list[Check]

    @property
    def sound(self) -> list[Member]:
        """The measured replicas with no fault in their speed or their GPUs. One that is only overloaded is sound."""
        ill = {each.subject for each in self.checks if each.verdict is Verdict.FAULT and each.name in _OF_SPEED}
        return [each for each in self.evidence.measured if each.name not in ill and not self.gpus[each.name].fault]


def _run_checks(evidence: Evidence, gpus: GpuWindow, namespace: str) -> Judgement:
    speeds, shares = speed.measure_speeds(evidence), measure_shares(evidence)
    delivery, records = speed.measure_delivery(evidence, speeds), read_records(evidence, gpus, namespace)
    gpu_faults = {name: describe(record.fault, name) for name, record in records.items() if record.fault}
    presence = check_replicas(evidence)
    checks = [
        *speed.check_throughput(evidence, speeds, gpu_faults),
        *speed.check_siblings(evidence, speeds, gpu_faults),
        speed.check_delivery(evidence, delivery),
        *check_stages(evidence),
        *check_balance(evidence, shares),
        *check_failures(evidence),
        *check_gpu_records(evidence, gpus, records),
    ]
    if not evidence.measured:
        # That a fleet with no work has no failures is no pass.
        presence = [check for check in presence if check.verdict is not Verdict.CONDITIONAL]
        checks = [check for check in checks if check.verdict is Verdict.FAULT]
    return Judgement(evidence, speeds, delivery, shares, records, [*presence, *checks])


@dataclass(frozen=True, slots=True)
class Request:
    namespace: str
    target: ScaleTargetRef
    length_s: int
    until_s: int | None
    model: str | None
    steps: Sequence[str]
    profile: BatchProfile | None
    max_slowdown: float
    saves_profile: bool


def read_batch_profile(path: Path) -> BatchProfile:
    if not isinstance(profile := read_profile(path), BatchProfile):
        raise InputError(
            f"--profile: {path} is a language model's, whose replicas are compared only with each other; leave it out"
        )
    return profile


def judge_fleet(source: Source, asked: Request, found: RunningWorkload | str) -> tuple[Judgement, list[str]]:
    """With notes for the reader. `found` is the workload as the cluster has it, or why that is not known."""
    namespace, target, name = asked.namespace, asked.target, spell(asked.target)
    running = found if isinstance(found, RunningWorkload) else None
    if running and not running.replicas:
        raise InputError(f"{name} has no pods, so there is nothing to check; --until looks at an earlier time")
    ready_s = {each.pod.name: each.pod.start.ready_s or 0.0 for each in running.ready} if running else {}
    with window.reading_from(source):
        now_s = window.now_of(source)
        if (end_s := asked.until_s or now_s) > now_s:
            raise InputError(f"--until: that is in the future; Prometheus's clock says {format_time(now_s)}")
        scope = window.scope_of(source, namespace, target, found)
        question = Question(scope, end_s - asked.length_s, end_s, asked.model, asked.steps, ready_s)
        if (past := read_window(source.prometheus, question)) is None:
            when = f"in the {format_duration(asked.length_s)} to {format_time(end_s)}"
            window.refuse_for_no_series(source, namespace, target, when)
        notes = _profile_notes(past, asked.profile, asked.saves_profile)
        templates = {pod: template_in_name(target, pod) for pod in past.pods}
        evidence = gather(name, past, running, templates, asked.profile, asked.max_slowdown)
        if not evidence.members:
            last = format_time(max(each.last_scrape_s for each in past.pods.values()))
            raise InputError(f"no pod of {name} has been scraped since {last}; to look back from then, give --until")
        pods = {pod for member in evidence.members for pod in (member.name, *member.pod.workers)}
        gpus = read_gpu_window(source.prometheus, source.settings, namespace, pods, question.start_s, end_s)
    if running is None:
        notes.append(f"Pods were found by name, as {found}. A pod that is not scraped is missed.")
    return _run_checks(evidence, gpus, namespace), notes


def _profile_notes(past: Window, profile: BatchProfile | None, is_saving: bool) -> list[str]:
    """Raises InputError if these pods cannot be compared, or cannot have such a profile."""
    server = past.server
    if server.kind.tells == "latency":
        raise InputError(
            "these pods report only their latency, which includes queue time, so their speeds cannot be compared"
        )
    if server.generates_tokens and (profile or is_saving):
        flag = "--profile" if profile else "--save-profile"
        raise InputError(f"{flag}: these pods run {server.type}, which reports no batch times; leave the flag out")
    if profile and server.steps and profile.model == server.model:
        steps = ", ".join(server.steps)
        raise InputError(
            f"--profile: it is of the ensemble {server.model}, which runs no batches; give one of a step: {steps}"
        )
    if profile and profile.model and profile.model not in past.working_models:
        return [f"The profile is of a model named {profile.model}, and these pods serve {server.model}."]
    return []


def measured_profile(judgement: Judgement, namespace: str) -> BatchProfile:
    """Of the sound replicas, or of all if none is sound. Raises WindowError if they did too little work."""
    evidence, past = judgement.evidence, judgement.evidence.window
    sound = {member.name: member for member in judgement.sound or evidence.measured}
    period = f"{format_duration(past.end_s - past.start_s)} to {format_time(past.end_s)}"
    return profile_of(
        replace(past, pods={name: own for name, own in past.pods.items() if name in sound}),
        {name: member.pod.template for name, member in sound.items()},
        evidence.profile.batching if evidence.profile else Batching(),
        f"the counters of {evidence.name} in {namespace}, over {period}",
        evidence.model,
    )
