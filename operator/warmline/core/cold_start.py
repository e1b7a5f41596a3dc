"""How long this workload's pods take from creation to their first Ready."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from warmline.api.spec import Spec
from warmline.core.observation import Pod, PodStart, Spare

DEFAULT_COLD_START_S = 600.0
# A longer wait for a node is a node shortage, and is not used to predict the next cold start.
NODE_WAIT_CAP_S = 1200.0
# The scheduler places a pod on an existing node well within this.
NEW_NODE_WAIT_S = 20.0
NEW_NODE_RECENT_S = 86_400.0
_LONGEST_START_S = 7200.0
_QUANTILE = 0.9
_KEPT_STARTS = 32

Source = Literal["Measured", "MeasuredWithNewNode", "WithSpareNode", "LowerBound", "Fixed", "Guess", "Default"]


@dataclass(frozen=True, slots=True)
class Start:
    template: str
    ended_s: float
    node_s: float
    image_s: float
    model_load_s: float
    # "inherited": the pod was Ready before we looked, so its timestamp may be that of a later recovery.
    # "abandoned": it was deleted before Ready, so its start would have taken at least this long.
    kind: Literal["witnessed", "inherited", "abandoned"]

    @property
    def total_s(self) -> float:
        return self.node_s + self.image_s + self.model_load_s


@dataclass(frozen=True, slots=True)
class StartLog:
    starts: tuple[Start, ...] = ()
    # Live pods by UID: those that have never been Ready, and those whose start has already been recorded.
    starting: Mapping[str, tuple[str, PodStart]] = field(default_factory=dict)
    recorded: frozenset[str] = frozenset()
    updated_at_s: float | None = None


@dataclass(frozen=True, slots=True)
class ColdStart:
    duration_s: float
    source: Source
    samples: int = 0
    # The start that set the duration.
    start: Start | None = None


def record_starts(log: StartLog, pods: tuple[Pod, ...], now_s: float) -> StartLog:
    new = []
    for pod in pods:
        if pod.start.ready_s is not None and pod.uid not in log.recorded and not pod.start.restarted:
            created_under_watch = log.updated_at_s is not None and pod.start.created_s >= log.updated_at_s - 1
            # A pod that was already running unready at our first look may be recovering, not starting.
            witnessed = created_under_watch or pod.uid in log.starting
            new.append(_to_start(pod.template, pod.start, pod.start.ready_s, "witnessed" if witnessed else "inherited"))
    live = {pod.uid for pod in pods}
    for uid, (template, timestamps) in log.starting.items():
        # A pod that was deleted before it was scheduled shows a node shortage, not a cold start.
        if (
            uid not in live
            and timestamps.scheduled_s is not None
            and not timestamps.restarted
            and log.updated_at_s is not None
        ):
            new.append(_to_start(template, timestamps, log.updated_at_s, "abandoned"))
    usable = [start for start in new if start.node_s <= NODE_WAIT_CAP_S and start.total_s <= _LONGEST_START_S]
    starts = log.starts
    if usable:
        starts = tuple(sorted((*starts, *usable), key=lambda start: start.ended_s))
        # A flood of abandoned starts must not push out the measured ones.
        finished = [start for start in starts if start.kind != "abandoned"][-_KEPT_STARTS:]
        starts = (*finished, *[start for start in starts if start.kind == "abandoned"][-4:])
    recorded = frozenset(pod.uid for pod in pods if pod.is_ready or pod.uid in log.recorded)
    starting = {
        pod.uid: (pod.template, pod.start)
        for pod in pods
        if pod.uid not in recorded and (pod.uid in log.starting or _is_seen_starting(log, pod.start))
    }
    return StartLog(starts, starting, recorded, now_s)


def estimate_cold_start(log: StartLog, policy: Spec, now_s: float, spare: Spare | None = None) -> ColdStart:
    """With a pool of spare nodes, past starts are adjusted to what a pod would get now: a spare node or a new one."""
    if spare is None:
        return _estimate(log, policy, now_s)
    pick = min if spare.is_there else max
    # The image stage includes init containers, so a pre-pulled image only shortens it to the shortest one measured.
    image_s = pick((start.image_s for start in log.starts if start.kind != "abandoned"), default=None)

    def as_now(start: Start) -> Start:
        node_s = start.node_s if start.node_s <= NEW_NODE_WAIT_S else 0.0
        start = replace(start, node_s=node_s if spare.is_there else max(start.node_s, spare.node_wait_s))
        return replace(start, image_s=image_s) if spare.holds_image and image_s is not None else start

    estimate = _estimate(replace(log, starts=tuple(map(as_now, log.starts))), policy, now_s)
    return replace(estimate, source="WithSpareNode") if spare.is_there and estimate.source == "Measured" else estimate


def _estimate(log: StartLog, policy: Spec, now_s: float) -> ColdStart:
    declared = policy.cold_start
    if declared and declared.fixed_s is not None:
        return ColdStart(declared.fixed_s, "Fixed")
    finished = [start for start in log.starts if start.kind != "abandoned"]
    if finished:
        estimate = _from_starts(finished, now_s)
    elif declared and declared.initial_s is not None:
        estimate = ColdStart(declared.initial_s, "Guess")
    else:
        estimate = ColdStart(DEFAULT_COLD_START_S, "Default")
    # A lower bound holds until a later start has run to its end.
    latest_s = max((start.ended_s for start in finished), default=-math.inf)
    for start in log.starts:
        is_current = start.kind == "abandoned" and start.ended_s > max(latest_s, now_s - NEW_NODE_RECENT_S)
        if is_current and start.total_s > estimate.duration_s:
            estimate = ColdStart(start.total_s, "LowerBound", estimate.samples, start)
    return estimate


def _is_seen_starting(log: StartLog, timestamps: PodStart) -> bool:
    return timestamps.running_s is None or (
        log.updated_at_s is not None and timestamps.created_s >= log.updated_at_s - 1
    )


def _to_start(
    template: str, timestamps: PodStart, ended_s: float, kind: Literal["witnessed", "inherited", "abandoned"]
) -> Start:
    # The timestamps come from different machines' clocks, so they are forced into order.
    ended_s = max(ended_s, timestamps.created_s)
    scheduled_s = min(
        ended_s, max(timestamps.created_s, ended_s if timestamps.scheduled_s is None else timestamps.scheduled_s)
    )
    running_s = min(ended_s, max(scheduled_s, ended_s if timestamps.running_s is None else timestamps.running_s))
    return Start(
        template, ended_s, scheduled_s - timestamps.created_s, running_s - scheduled_s, ended_s - running_s, kind
    )


def _from_starts(starts: list[Start], now_s: float) -> ColdStart:
    starts = [start for start in starts if start.kind == "witnessed"] or starts
    newest = max(starts, key=lambda start: start.ended_s - start.total_s)
    starts = [start for start in starts if start.template == newest.template]
    on_new_node = [start for start in starts if start.node_s > NEW_NODE_WAIT_S]
    recent = [start for start in on_new_node if now_s - start.ended_s <= NEW_NODE_RECENT_S]
    ordinary = [start for start in starts if start.node_s <= NEW_NODE_WAIT_S]
    # A start from before Warmline watched can read far too long, but never too short, so the median is used for those.
    quantile = _QUANTILE if newest.kind == "witnessed" else 0.5

    def at_quantile(population: list[Start]) -> Start:
        return sorted(population, key=lambda start: start.total_s)[math.ceil(quantile * len(population)) - 1]

    # The next pod may or may not need a new node, so the longer of the two kinds holds.
    kinds = [each for each in (recent, ordinary) if each] or [on_new_node]
    population = max(kinds, key=lambda each: at_quantile(each).total_s)
    chosen = at_quantile(population)
    source: Source = "MeasuredWithNewNode" if chosen.node_s > NEW_NODE_WAIT_S else "Measured"
    return ColdStart(chosen.total_s, source, len(population), chosen)
