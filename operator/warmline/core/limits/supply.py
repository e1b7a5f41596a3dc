"""Notices when the cluster does not supply the pods that were ordered, and says how many are still worth asking for."""

import math
from dataclasses import dataclass
from typing import Literal

from warmline.core.cold_start import NODE_WAIT_CAP_S, StartLog
from warmline.core.observation import Observation, Pod

# A controller creates a pod, and the scheduler finds it a free GPU, well within this.
_PROMPT_S = 60.0
# A node autoscaler gets at least this long to add a first node, before the replica count is limited.
_LEAST_NODE_TIMEOUT_S = 600.0
_NODE_WAIT_MARGIN = 1.5
_FEWEST_WAITING, _WAITING_SHARE = 2, 0.25

# These drop their highest ordinal at a scale-down.
ORDINAL_KINDS = ("StatefulSet", "LeaderWorkerSet")

Cause = Literal["PodsUnschedulable", "PodsNotCreated"]


@dataclass(frozen=True, slots=True)
class Shortage:
    cause: Cause
    # Replicas whose pod has a node, and replicas that were requested and have none.
    placed: int
    lacking: int
    # The most replicas to request. None while all of them may still be scheduled.
    most_replicas: int | None
    # How far the count can fall without removing a pod that has a node.
    withdrawable: int


@dataclass(frozen=True, slots=True)
class Supply:
    # Replicas without a pod on a node. A rollout's surge pods are not among them.
    lacking: int = 0
    lacking_since_s: float | None = None
    # Since when more than a few have been lacking.
    many_since_s: float | None = None
    limited_since_s: float | None = None
    shortage: Shortage | None = None


def read_supply(last: Supply, observation: Observation, starts: StartLog, kind: str, now_s: float) -> Supply:
    pods = observation.pods
    waiting_s = [pod.start.created_s for pod in pods if _waits(pod)]
    placed = len(pods) - len(waiting_s)
    # A group whose workers were never created waits for its controller, not for a node.
    waiting_s = [pod.start.created_s for pod in pods if _waits(pod) and not pod.lacks_workers] if waiting_s else []
    lacking = max(0, observation.replicas - placed)
    # After the waiting pods are scheduled, the limit stays for one more tick, to see whether the next ones are too.
    if not lacking and (last.limited_since_s is None or not last.lacking):
        return Supply()

    since_s = min(now_s, *waiting_s, now_s if last.lacking_since_s is None else last.lacking_since_s)
    # A StatefulSet creates each pod only once the one before it is Ready.
    if placed == len(pods) and sum(not pod.is_ready for pod in pods) == 1:
        since_s = now_s
    pool_wait_s = observation.spare.node_wait_s if observation.spare else 0.0
    node_wait_s = _NODE_WAIT_MARGIN * max([pool_wait_s, *(each.node_s for each in starts.starts)])
    node_timeout_s = min(NODE_WAIT_CAP_S, max(_LEAST_NODE_TIMEOUT_S, node_wait_s))
    placements_s = [at_s for pod in pods if (at_s := pod.start.scheduled_s) is not None and at_s <= now_s]
    stuck_s = now_s - max([since_s, *placements_s])

    cause = last.shortage.cause if last.shortage else None
    if waiting_s and now_s - min(waiting_s) >= min(node_timeout_s, max(_PROMPT_S, node_wait_s)):
        cause = "PodsUnschedulable"
    elif lacking and not waiting_s and stuck_s >= _PROMPT_S + 2 * observation.follow_s:
        cause = "PodsNotCreated"
    few = max(_FEWEST_WAITING, math.ceil(_WAITING_SHARE * placed))
    # The limit itself leaves a few pods waiting, so only more than a few start the timer.
    many_since_s = None if lacking <= few else min(now_s, now_s if last.many_since_s is None else last.many_since_s)
    if cause is None:
        return Supply(lacking, since_s, many_since_s)

    limited_since_s, most_replicas = last.limited_since_s, None
    if limited_since_s is not None and _later_pods_were_scheduled(pods, waiting_s, limited_since_s):
        limited_since_s = None
    elif limited_since_s is not None or (
        many_since_s is not None and min(stuck_s, now_s - many_since_s) >= node_timeout_s
    ):
        limited_since_s = now_s if limited_since_s is None else min(now_s, limited_since_s)
        # Each newly scheduled pod raises the limit by one more, so the request doubles for as long as nodes keep
        # coming.
        newly_placed = sum(at_s > max(limited_since_s, now_s - node_timeout_s) for at_s in placements_s)
        most_replicas = placed + few + newly_placed
    shortage = Shortage(cause, placed, lacking, most_replicas, _withdrawable(observation, kind, lacking))
    return Supply(lacking, since_s, many_since_s, limited_since_s, shortage)


def _waits(pod: Pod) -> bool:
    return pod.start.scheduled_s is None and not pod.is_ready


def _later_pods_were_scheduled(pods: tuple[Pod, ...], waiting_s: list[float], since_s: float) -> bool:
    """If newer pods were scheduled, the waiting ones have a problem of their own, and there is no node shortage."""
    after_s = max([since_s, *waiting_s])
    return bool(waiting_s) and any(pod.start.created_s > after_s and not _waits(pod) for pod in pods)


def _withdrawable(observation: Observation, kind: str, lacking: int) -> int:
    pods = observation.pods
    if kind in ORDINAL_KINDS:
        ordinals = [pod.name.rpartition("-")[2] for pod in pods if not _waits(pod)]
        highest = max((int(ordinal) if ordinal.isdecimal() else math.inf for ordinal in ordinals), default=-1)
        return int(max(0, min(lacking, observation.replicas - 1 - highest)))
    # During a rollout a scale-down is spread over the ReplicaSets, so it may remove running pods. A rollout whose new
    # pods are all refused shows only one template, so a pod must also be waiting.
    is_plain = len({pod.template for pod in pods}) == 1 and any(map(_waits, pods))
    return lacking if kind in ("Deployment", "ReplicaSet") and is_plain else 0
