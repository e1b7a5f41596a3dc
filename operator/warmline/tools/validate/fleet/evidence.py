"""What is known of each replica before anything is judged, and how the replicas' findings are summed up."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal, NamedTuple

from warmline.core.means import Means
from warmline.core.observation import Pod, PodLoad, PodStart
from warmline.kube.cluster import RunningWorkload
from warmline.prometheus.window.read import PodPast, Window
from warmline.prometheus.window.work import total_of
from warmline.tools.profile.format import Batching, BatchProfile, Stages
from warmline.tools.profile.history.build import busiest_model, ensemble_stages, mean_stages
from warmline.tools.profile.history.pace import FEWEST_SAMPLES, Pace, measure_pace
from warmline.tools.profile.history.shape import Shape, read_shape
from warmline.tools.validate.check import Check, Verdict
from warmline.wording import listed

State = Literal["measured", "stalled", "idle", "new", "unscraped", "not_ready"]
# Samples reach a remote store some time after their scrape.
_INGESTION_S = 30.0
# One batch of a slow model can span several samples.
_SHORTEST_STALL_S = 60.0
_MOST_NAMES = 3


@dataclass(frozen=True, slots=True)
class Member:
    """One replica."""

    pod: Pod
    node: str | None
    state: State
    # None if it is not Ready or not scraped.
    past: PodPast | None
    # By model. A pace is missing where the model did too little work.
    totals: Mapping[str, Means]
    paces: Mapping[str, Pace]
    stages: Stages
    step_stages: Mapping[str, Stages]

    @property
    def name(self) -> str:
        return self.pod.name

    def loads(self, model: str) -> list[PodLoad]:
        return self.past.models[model].loads if self.past else []

    def total(self, model: str) -> Means:
        return self.totals.get(model, Means())


@dataclass(frozen=True, slots=True)
class Evidence:
    # The workload, as in deployment/detector.
    name: str
    window: Window
    # None without a cluster.
    wanted_replicas: int | None
    members: tuple[Member, ...]
    # The model whose batches are judged: for an ensemble, the profile's step or else the busiest.
    model: str
    shapes: Mapping[str, Shape]
    profile: BatchProfile | None
    max_slowdown: float

    @property
    def measured(self) -> list[Member]:
        return [member for member in self.members if member.state == "measured"]

    @property
    def scraped(self) -> list[Member]:
        return [member for member in self.members if member.past]

    def of_step(self, model: str) -> str:
        """Words to put after a figure, where it is of one of several models."""
        return f" in step {model}" if self.window.server.steps else ""


def gather(
    name: str,
    window: Window,
    workload: RunningWorkload | None,
    templates: Mapping[str, str],
    profile: BatchProfile | None,
    max_slowdown: float,
) -> Evidence:
    """Without `workload`, the replicas are the pods that were still scraped at the window's end."""
    fresh_s = window.end_s - 3 * window.sample_s - _INGESTION_S
    fresh = {pod: past for pod, past in window.pods.items() if past.last_scrape_s >= fresh_s}
    placed: list[tuple[Pod, str | None]]
    if workload is None:
        placed = [(Pod(pod, pod, templates.get(pod, ""), PodStart(0.0, ready_s=0.0)), None) for pod in fresh]
    else:
        placed = [(replica.pod, replica.node) for replica in workload.replicas]
    model = profile.model if profile and profile.model in window.working_models else busiest_model(window)
    shapes = {
        each: read_shape(
            {pod: past.models[each].loads for pod, past in fresh.items()},
            window.sample_s,
            profile.batching if profile and each == model else Batching(),
        )
        for each in window.working_models
    }
    members = (_member(pod, node, fresh.get(pod.name), window, model, shapes) for pod, node in placed)
    wanted = workload.wanted_replicas if workload else None
    return Evidence(name, window, wanted, tuple(members), model, shapes, profile, max_slowdown)


def _member(
    pod: Pod, node: str | None, past: PodPast | None, window: Window, model: str, shapes: Mapping[str, Shape]
) -> Member:
    if past is None or not pod.is_ready:
        return Member(pod, node, _state(pod, None, False, window), None, {}, {}, Stages(), {})
    paces = {each: pace for each, shape in shapes.items() if (pace := measure_pace(past.models[each].loads, shape))}
    steps = {step: past.models[step].work for step in window.server.steps}
    return Member(
        pod,
        node,
        _state(pod, past, model in paces, window),
        past,
        {each: total_of(own.loads) for each, own in past.models.items()},
        paces,
        Stages() if window.server.generates_tokens else ensemble_stages(past.models[window.server.model].work, steps),
        {step: mean_stages(work) for step, work in steps.items()},
    )


def stall_s(loads: Sequence[PodLoad]) -> float:
    """For how long, up to the end, requests have waited and none has finished."""
    stalled = list(takewhile(lambda load: load.is_stalled, reversed(loads)))
    lasted_s = sum(load.duration_s for load in stalled)
    longest_s = max((load.mean_compute_s for load in loads), default=0.0)
    return lasted_s if len(stalled) >= 2 and lasted_s >= max(_SHORTEST_STALL_S, 3 * longest_s) else 0.0


def _state(pod: Pod, past: PodPast | None, has_pace: bool, window: Window) -> State:
    if pod.start.ready_s is None:
        return "not_ready"
    # It takes a scrape to be found, one to count from, and one to warm up.
    lately_s = window.end_s - (FEWEST_SAMPLES + 3) * window.sample_s - _INGESTION_S
    if past is None:
        return "new" if pod.start.ready_s > lately_s else "unscraped"
    if any(stall_s(each.loads) for each in past.models.values()):
        return "stalled"
    if has_pace:
        return "measured"
    came_late = max(pod.start.ready_s, past.first_scrape_s) > max(lately_s, window.start_s + 2 * window.sample_s)
    is_one_scrape = past.first_scrape_s == past.last_scrape_s
    return "new" if came_late else "idle" if past.models[window.server.model].work or is_one_scrape else "unscraped"


class Finding(NamedTuple):
    check: Check
    # Of those with one verdict, the greatest speaks for all.
    weight: float = 0.0


def summarise(findings: Sequence[Finding]) -> list[Check]:
    """Each fault by itself, and one check for all the replicas that have the same other verdict."""
    checks = [check for check, _ in findings if check.verdict is Verdict.FAULT]
    groups: defaultdict[tuple[Verdict, str | None], list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.check.verdict is not Verdict.FAULT:
            groups[finding.check.verdict, finding.check.cause].append(finding)
    for (verdict, _), group in groups.items():
        check = max(group, key=lambda finding: finding.weight).check
        if len(group) > 1:
            is_alike = len({each.check.measured for each in group}) == 1
            subject = listed((each.check.subject for each in group), _MOST_NAMES)
            if verdict is Verdict.OK or len(group) == len(findings):
                subject = f"{len(group)} replicas"
            check = replace(check, subject=subject, measured=("" if is_alike else "at worst ") + check.measured)
        checks.append(check)
    return checks
