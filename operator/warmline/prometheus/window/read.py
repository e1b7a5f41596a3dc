"""Reads a window of a workload's past, pod by pod."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median
from typing import NamedTuple

from warmline.api.spec import Server
from warmline.core.observation import Pod, PodStart
from warmline.prometheus.client import Prometheus, by_step
from warmline.prometheus.gateway import GatewayPast
from warmline.prometheus.history.kube_state import ready_pods_query
from warmline.prometheus.scope import Scope
from warmline.prometheus.scrapes import read_past_scrapes
from warmline.prometheus.window.steps import MOST_SCRAPES, slices, whole
from warmline.prometheus.window.survey import Survey, WindowError, survey
from warmline.prometheus.window.work import ModelPast, Work, read_past
from warmline.servers.reading.front import shared_out
from warmline.servers.reading.scrapes import GatewayPairs
from warmline.servers.reading.server import SEVERAL_CLUSTERS, ModelChoiceError, Scrape, list_names

_STEPS, _FEWEST_STEPS = 60, 12
_LONGEST_FINE_STEP_S = 30
_LONGEST_STEP_S = 180
# With more, only the models that were asked for are read.
_MOST_MODELS = 16
_STEPS_A_QUERY = 1000
_ALWAYS_READY = Pod("", "", "", PodStart(1.0, ready_s=1.0))


@dataclass(frozen=True, slots=True)
class Question:
    # It reaches only the workload's pods.
    scope: Scope
    start_s: int
    end_s: int
    model: str | None = None
    steps: Sequence[str] = ()
    # When each pod became Ready, where that is known.
    ready_s: Mapping[str, float] = field(default_factory=dict)
    # Bounds what is read in slices.
    most_scrapes: int = MOST_SCRAPES
    # The policy's, if there is one.
    server: Server | None = None


@dataclass(frozen=True, slots=True)
class PodPast:
    # The model that clients call, and an ensemble's steps.
    models: Mapping[str, ModelPast]
    first_scrape_s: float
    last_scrape_s: float


class Fronted(NamedTuple):
    """What stands in for the series of pods that have none."""

    gateway: GatewayPast
    # Empty if kube-state-metrics tells which pods were Ready. Otherwise the present ones, taken to have run throughout.
    assumed_pods: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Window:
    server: Server
    start_s: int
    end_s: int
    # The usual length of a sample: the scrape interval, or the queries' step if that is longer.
    sample_s: float
    pods: Mapping[str, PodPast]
    # The fullest scrape of a pod, which shows the series that they have.
    source: Scrape | Fronted = Scrape(0.0, {})  # noqa: RUF009
    # Less than 1 where only slices of it were read.
    share_read: float = 1.0

    @property
    def working_models(self) -> tuple[str, ...]:
        """Those that batch and compute."""
        return self.server.steps or (self.server.model,)


def read_window(prometheus: Prometheus, question: Question, *, in_slices: bool = False) -> Window | None:
    """None if the pods have no series. A long window is read at a long step, or else `in_slices` at a short one."""
    if (seen := survey(prometheus, question.scope, question.start_s, question.end_s, question.server)) is None:
        return None
    question = question if seen.kind.model_label else replace(question, model=None)
    scope, width = _narrow(question, seen)
    length_s = max(1, seen.last_s - seen.first_s)
    if in_slices:
        step_s = min(_LONGEST_FINE_STEP_S, math.ceil(length_s / _STEPS))
        parts = slices(seen.first_s, seen.last_s, step_s, width, question.most_scrapes)
    else:
        steps = max(_FEWEST_STEPS, min(_STEPS, MOST_SCRAPES // width))
        step_s = min(_LONGEST_STEP_S, math.ceil(length_s / steps))
        parts = whole(seen.first_s, seen.last_s, step_s, width)
    found: defaultdict[str, list[Scrape]] = defaultdict(list)
    for part in parts:
        for pod, by_time in read_past_scrapes(prometheus, scope, seen.kind.name, *part, step_s).items():
            # A step sees the scrape before it, which may be minutes before the window.
            found[pod] += (scrape for scrape in by_time.values() if scrape.at_s >= question.start_s)
    if not (scrapes := {pod: own for pod, own in sorted(found.items()) if own}):
        return None
    if "" in scrapes:
        raise WindowError(f"the series have no label {scope.pod_label!r}; give --pod-label")
    server, fullest = _choose_server(seen, scrapes, question), [max(own, key=_size) for own in scrapes.values()]
    if signal_problem := seen.kind.find_fault(server, fullest):
        raise WindowError(signal_problem.message.replace("server.model", "--model").replace("server.steps", "--step"))
    pods = {pod: _pod_past(server, own, question.ready_s.get(pod)) for pod, own in scrapes.items()}
    durations_s = [each.load.duration_s for past in pods.values() for each in past.models[server.model].work]
    share = min(1.0, sum(last_s - first_s + step_s for first_s, last_s in parts) / length_s)
    return Window(
        server, question.start_s, question.end_s, median(durations_s or [step_s]), pods, max(fullest, key=_size), share
    )


def _narrow(question: Question, seen: Survey) -> tuple[Scope, int]:
    """The scope to read, and the scrapes at each of its steps."""
    wanted = [*filter(None, [question.model]), *question.steps]
    if question.steps and not seen.kind.has_steps:
        raise WindowError(f"--step is for ensembles, and these pods run {seen.kind.name}")
    if unknown := [name for name in wanted if name not in seen.models]:
        raise WindowError(f"no pod reports a model {unknown[0][:64]!r}; they report: {list_names(seen.models)}")
    if len(seen.models) <= _MOST_MODELS:
        return question.scope, max(1, sum(seen.models.values()))
    if question.model is None:
        raise WindowError(f"the pods have {len(seen.models)} models; give --model, such as: {list_names(seen.models)}")
    return question.scope.among(seen.kind.model_label or "", *wanted), max(1, sum(map(seen.models.__getitem__, wanted)))


def _choose_server(seen: Survey, scrapes: Mapping[str, Sequence[Scrape]], question: Question) -> Server:
    """Which of the models clients call, and which others are its steps."""
    kind, model, steps = seen.kind, question.model, question.steps
    if model is None:
        if len(candidates := kind.called_models(scrapes) or sorted(seen.models)) > 1:
            raise WindowError(f"the pods serve several models; give --model, one of: {list_names(candidates)}")
        model = candidates[0]
    if model in steps:
        raise WindowError(f"--step: {model!r} is the model that clients call; give only those that it calls")
    unread = seen.models.keys() - {name for own in scrapes.values() for each in own for name in each.models}
    try:
        steps = tuple(dict.fromkeys(steps or kind.find_steps(model, scrapes, unread)))
    except ModelChoiceError as error:
        raise WindowError(str(error)) from None
    return Server.model_construct(
        type=kind.name, model=model, steps=steps, role=question.server.role if question.server else None
    )


def _size(scrape: Scrape) -> tuple[int, float]:
    return sum(map(len, scrape.models.values())), scrape.at_s


def _pod_past(server: Server, scrapes: list[Scrape], ready_s: float | None) -> PodPast:
    models = {}
    for model in (server.model, *server.steps):
        own = [each for each in scrapes if model in each.models]
        if server.steps:
            # An ensemble and its steps are each read by their own counters.
            own = [replace(each, models={model: each.models[model]}) for each in own]
        models[model] = read_past(server.model_copy(update={"model": model, "steps": ()}), own, ready_s)
    return PodPast(models, scrapes[0].at_s, scrapes[-1].at_s)


def read_fronted_window(prometheus: Prometheus, question: Question, server: Server, past: GatewayPast) -> Window | None:
    """For pods with no series: one pod stands for all, while their count is known. None if the gateway has none."""
    start_s, end_s = question.start_s, question.end_s
    pods_query, assumed = f"count({ready_pods_query(question.scope)})", tuple[str, ...]()
    if not prometheus.query_range(pods_query, start_s, end_s, math.ceil((end_s - start_s) / _STEPS)):
        if not question.ready_s:
            raise WindowError(
                "the workload's pods have no metrics and none is Ready, so their number is unknown; try again "
                "when a pod is Ready"
            )
        # A pod that has gone leaves no trace, so the count is known at best since the newest became Ready.
        start_s = max(start_s, math.ceil(max(question.ready_s.values())))
        pods_query, assumed = f"vector({len(question.ready_s)})", tuple(question.ready_s)
    counter = past.rates(1).total(past.gateway.metric, function="")
    coarse_s = max(1, math.ceil((end_s - start_s) / (5 * _STEPS)))
    if start_s >= end_s or not (seen := prometheus.query_range(counter, start_s, end_s, coarse_s)):
        return None
    start_s = max(start_s, int(seen[0].times_s[0]) - coarse_s)
    step_s = max(1, min(_LONGEST_STEP_S, math.ceil((end_s - start_s) / _STEPS)))
    pairs, work = GatewayPairs(), list[Work]()
    for first_s in range(start_s, end_s, _STEPS_A_QUERY * step_s):
        span = first_s, min(end_s, first_s + (_STEPS_A_QUERY - 1) * step_s), step_s
        counts = {at_s: own[0].value for at_s, own in by_step(prometheus.query_range(pods_query, *span)).items()}
        for at_s, front in past.read(prometheus, *span).items():
            if any(scrape.is_ambiguous for scrape in front.scrapes.values()):
                raise WindowError(SEVERAL_CLUSTERS)
            load, count = pairs.read(front, at_s), round(counts.get(at_s, 0))
            is_new = load is not None and load.start_s >= (work[-1].load.end_s - 1e-3 if work else start_s)
            if load and is_new and count and (each := shared_out(load, [_ALWAYS_READY] * count)[0]):
                work.append(Work(each))
    if not work:
        return None
    pod = PodPast({server.model: ModelPast(tuple(work), 0, True)}, work[0].load.start_s, work[-1].load.end_s)
    sample_s = median(each.load.duration_s for each in work)
    return Window(server, start_s, end_s, sample_s, {"": pod}, Fronted(past, assumed))
