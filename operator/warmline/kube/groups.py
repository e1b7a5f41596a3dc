"""Joins a LeaderWorkerSet's pods into replicas. Its /scale counts groups, and its selector matches only leaders."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from warmline.core.observation import PodStart
from warmline.kube.gpus import PodGpus
from warmline.kube.pods import GROUP_PREFIX, PodRecord
from warmline.kube.selector import Selector, parse_selector

_GROUP_KEY = f"{GROUP_PREFIX}group-key"
_WORKER_INDEX = f"{GROUP_PREFIX}worker-index"
_LEADERS_ONLY = f"{_WORKER_INDEX}=0"
# A first worker is created by the time its leader is Ready, or just after. One this much later is a replacement.
_REPLACEMENT_AFTER_S = 60.0


def has_groups(selector_text: str) -> bool:
    return _LEADERS_ONLY in selector_text


def with_workers(selector: Selector) -> Selector:
    """The selector of all of a target's pods."""
    if not has_groups(selector.text):
        return selector
    return parse_selector(",".join(term for term in selector.text.split(",") if term != _LEADERS_ONLY))


def is_worker(record: PodRecord) -> bool:
    return record.labels.get(_WORKER_INDEX, "0") != "0"


def join_groups(
    leaders: Sequence[PodRecord], workers: Sequence[PodRecord], *, workers_await_leader: bool
) -> list[PodRecord]:
    """One record for each leader, which stands for its whole group."""
    groups: defaultdict[str | None, dict[str, PodRecord]] = defaultdict(dict)
    # A worker's successor has its index, and the watch may have missed the deletion.
    for record in sorted(workers, key=lambda record: record.pod.start.created_s):
        groups[record.labels.get(_GROUP_KEY)][record.labels[_WORKER_INDEX]] = record
    return [
        _join(leader, list(groups[leader.labels.get(_GROUP_KEY)].values()), workers_await_leader) for leader in leaders
    ]


def is_whole(replica: PodRecord) -> bool:
    return 1 + len(replica.pod.workers) >= replica.group_size


def _join(leader: PodRecord, workers: list[PodRecord], workers_await_leader: bool) -> PodRecord:
    members = [leader, *workers]
    has_all = len(members) >= leader.group_size
    lacks_workers = not has_all and (leader.pod.is_ready or not workers_await_leader)
    amounts = [member.gpus.amount for member in members if member.gpus.amount is not None]
    pod = replace(
        leader.pod,
        start=_start([member.pod.start for member in members], has_all, lacks_workers),
        workers=tuple(sorted(worker.pod.name for worker in workers)),
        lacks_workers=lacks_workers,
        gpus=tuple(gpu for member in members for gpu in member.pod.gpus),
    )
    amount = sum(amounts) if len(amounts) == len(members) else None
    return replace(leader, pod=pod, gpus=PodGpus(amount, any(member.gpus.is_shared for member in members)))


def _start(starts: list[PodStart], has_all: bool, lacks_workers: bool) -> PodStart:
    """A group reaches each stage of its start when its last pod does."""
    created_s, restarted = starts[0].created_s, any(start.restarted for start in starts)
    if (leader_ready_s := starts[0].ready_s) is not None:
        restarted |= any(start.created_s > leader_ready_s + _REPLACEMENT_AFTER_S for start in starts)
    waiting_s = [start.created_s for start in starts if start.scheduled_s is None and start.ready_s is None]
    if waiting_s or lacks_workers:
        # A worker that comes late has not waited since the group began.
        return PodStart(min(waiting_s, default=created_s), restarted=restarted)
    node_wait_s = max((start.scheduled_s or start.created_s) - start.created_s for start in starts)
    running_s = _last([start.running_s for start in starts]) if has_all else None
    ready_s = _last([start.ready_s for start in starts]) if has_all else None
    return PodStart(created_s, created_s + node_wait_s, running_s, ready_s, restarted)


def _last(marks_s: list[float | None]) -> float | None:
    reached_s = [mark_s for mark_s in marks_s if mark_s is not None]
    return max(reached_s) if len(reached_s) == len(marks_s) else None
