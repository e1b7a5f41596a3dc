"""A replica's GPUs over the window: throttling, errors, and the one that the others wait for."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from statistics import fmean

from warmline.core.observation import Pod, PodLoad
from warmline.core.pods.fleet import Fleet, Sample
from warmline.core.pods.gpu_fault import LOADED_ACTIVITY, GpuFault, own_fault, xid_fault
from warmline.core.pods.gpu_health import GpuHealth, check_gpus
from warmline.prometheus.window.gpus import GpuWindow
from warmline.tools.validate.check import Check, Verdict
from warmline.tools.validate.fleet.evidence import Evidence, Finding, Member, summarise

# An exporter repeats a reading for 30 s, so less than two may be of one moment.
_READING_S, _SHORTEST_THROTTLING_S = 30.0, 60.0
_MOST_THROTTLED_SHARE = 0.1
# What the operator's rule needs: to smooth the readings, and then to be sure.
_SHORTEST_IMBALANCE_S = 300.0
_EVEN_ACTIVITY = "GPUs as evenly active as in other replicas"


@dataclass(slots=True)
class GpuRecord:
    """Of one replica."""

    activities: list[float] = field(default_factory=list)
    # By GPU, where it has several.
    by_gpu: defaultdict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    serving_s: float = 0.0
    throttled_s: float = 0.0
    throttles: Counter[GpuFault] = field(default_factory=Counter)
    error: GpuFault | None = None
    imbalance: GpuFault | None = None
    loaded_s: float = 0.0
    # Its GPUs were once even, or a sibling shows how uneven they are by design.
    has_measure: bool = False

    @property
    def is_throttled(self) -> bool:
        return self.throttled_s >= max(_SHORTEST_THROTTLING_S, _MOST_THROTTLED_SHARE * self.serving_s)

    @property
    def fault(self) -> GpuFault | None:
        return self.error or (self.throttles.most_common(1)[0][0] if self.is_throttled else self.imbalance)


def describe(fault: GpuFault, replica: str) -> str:
    return f"{fault.gpu_name}{'' if fault.pod_name == replica else f' in {fault.pod_name}'} {fault.detail}"


def read_records(evidence: Evidence, gpus: GpuWindow, namespace: str) -> dict[str, GpuRecord]:
    """Replays the window through the operator's own rules."""
    records, health = {member.name: GpuRecord() for member in evidence.members}, GpuHealth()
    loads = {member.name: member.loads(evidence.window.server.model) for member in evidence.members}
    uids = frozenset(member.pod.uid for member in evidence.members)
    for at_s, signals in gpus.steps.items():
        samples = []
        for member in evidence.members:
            activity, readings = signals.of_replica(namespace, member.pod)
            if at_s < member.pod.start.created_s:
                continue
            pod, own = replace(member.pod, engine_activity=activity, gpus=readings), loads[member.name]
            index = min(len(own) - 1, bisect_left(own, at_s, key=lambda load: load.end_s))
            load = PodLoad(at_s - gpus.step_s, at_s, requests=own[index].requests if own else 0.0)
            _note(records[member.name], Sample(pod, load, True, True, None))
            samples.append(Sample(_with_activity_alone(pod), load, True, True, None))
        health = check_gpus(health, Fleet(len(uids), tuple(samples), gpus.step_s, (), (), None, uids), ())
        named, templates = health.named, Counter(each.pod.template for each in samples if _is_loaded(each.pod))
        for sample in samples:
            record, state = records[sample.pod.name], health.replicas.get(sample.pod.uid)
            record.imbalance = record.imbalance or named.get(sample.pod.uid)
            record.loaded_s += min(_READING_S, gpus.step_s) * _is_loaded(sample.pod)
            record.has_measure |= bool(state and state.was_even) or templates[sample.pod.template] > 1
    return records


def _is_loaded(pod: Pod) -> bool:
    return any((gpu.activity or 0.0) >= LOADED_ACTIVITY for gpu in pod.gpus)


def _with_activity_alone(pod: Pod) -> Pod:
    return replace(pod, gpus=tuple(replace(gpu, throttles=(), clock_share=None, xid=None) for gpu in pod.gpus))


def _note(record: GpuRecord, sample: Sample) -> None:
    gpus, step_s = sample.pod.gpus, sample.load.duration_s
    if sample.pod.engine_activity is not None:
        record.activities.append(sample.pod.engine_activity)
    for gpu in gpus:
        if gpu.xid:
            record.error = xid_fault(gpu)
        if gpu.activity is not None:
            record.by_gpu[gpu.pod_name, gpu.name].append(gpu.activity)
    throttles = [fault for gpu in gpus if (fault := own_fault(replace(gpu, xid=None), sample))]
    record.throttles.update(throttles)
    record.throttled_s += step_s * bool(throttles)
    record.serving_s += step_s * bool(throttles or sample.load.requests)


def check_gpu_records(evidence: Evidence, gpus: GpuWindow, records: dict[str, GpuRecord]) -> list[Check]:
    cause = "The GPU or its driver has failed. Drain the node, and look the code up in NVIDIA's XID catalogue."
    errors = [
        Check("gpu_errors", name, describe(record.error, name), "none", Verdict.FAULT, cause)
        for name, record in records.items()
        if record.error
    ]
    judged = [each for each in evidence.scraped if each.state == "measured" or records[each.name].is_throttled]
    slowest = (_slowest_gpu(member, records[member.name]) for member in evidence.measured)
    return [
        *errors,
        *summarise([_throttling(member, records[member.name], gpus) for member in judged]),
        *summarise([finding for finding in slowest if finding]),
    ]


def _throttling(member: Member, record: GpuRecord, gpus: GpuWindow) -> Finding:
    expected = f"under {_MOST_THROTTLED_SHARE:.0%} of the time"
    share = record.throttled_s / record.serving_s if record.serving_s else 0.0
    if record.is_throttled:
        measured = f"{describe(record.throttles.most_common(1)[0][0], member.name)} for {share:.0%} of the time"
        cause = "Check the node's cooling and power supply, with `nvidia-smi -q -d PERFORMANCE`."
        return Finding(Check("throttling", member.name, measured, expected, Verdict.FAULT, cause))
    if not gpus.throttle_watched.issuperset((member.name, *member.pod.workers)):
        cause = "Add DCGM_FI_DEV_CLOCKS_EVENT_REASONS to dcgm-exporter's counters, or run `warmline agent`."
        return Finding(Check("throttling", member.name, "no series", expected, Verdict.UNKNOWN, cause))
    if share >= _MOST_THROTTLED_SHARE:
        cause = "It lasted under a minute. Give a longer --since."
        return Finding(Check("throttling", member.name, f"{share:.0%} of the time", expected, Verdict.UNKNOWN, cause))
    return Finding(Check("throttling", member.name, f"{share:.0%} of the time", expected, Verdict.OK), share)


def _slowest_gpu(member: Member, record: GpuRecord) -> Finding | None:
    """None for a replica on one GPU."""

    def check(measured: str, verdict: Verdict, cause: str | None = None) -> Check:
        return Check("slowest_gpu", member.name, measured, _EVEN_ACTIVITY, verdict, cause)

    if record.imbalance:
        cause = "Shards wait for the slowest: a slow GPU stays busy while they idle. Check its clocks and its links."
        return Finding(check(describe(record.imbalance, member.name), Verdict.FAULT, cause))
    if len(record.by_gpu) < 2:
        if record.activities or any(gpu.is_shared for gpu in member.pod.gpus):
            return None
        cause = "Scrape dcgm-exporter or `warmline agent`, with the pods' names on its series."
        return Finding(check("no series", Verdict.UNKNOWN, cause))
    means = sorted(map(fmean, record.by_gpu.values()))
    measured = f"its {len(means)} GPUs are {means[0]:.0%} to {means[-1]:.0%} active"
    if record.loaded_s < _SHORTEST_IMBALANCE_S or not record.has_measure:
        cause = "This needs 5 minutes of load, and another replica to show if uneven GPUs are normal for this model."
        return Finding(check(measured, Verdict.UNKNOWN, cause), means[-1] - means[0])
    return Finding(check(measured, Verdict.OK), means[-1] - means[0])
