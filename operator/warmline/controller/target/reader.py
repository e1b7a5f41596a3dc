"""One policy's view of its target: the count, the pods, and their GPUs."""

import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from warmline.api.reasons import Reason
from warmline.api.spec import ScaleTargetRef
from warmline.controller.index import Index
from warmline.controller.outcome import Fault, Finding
from warmline.controller.target.templates import TemplateReader
from warmline.core.limits.supply import ORDINAL_KINDS
from warmline.kube.client import KubeClient, PolicyRef, Scale, Workload
from warmline.kube.gpus import DeviceClaim
from warmline.kube.groups import has_groups, is_whole, is_worker, join_groups, with_workers
from warmline.kube.owners import Owners
from warmline.kube.pods import PodRecord
from warmline.kube.selector import Selector, parse_selector
from warmline.kube.transport import KubeError

REREAD_TICKS = 8
_RIGHTS_HINT = "; add the kind to the chart's rbac.extraScaleTargets, so that the operator may scale it"


@dataclass(frozen=True, slots=True)
class Target:
    scale: Scale
    # One for each replica. A group's leader stands for the whole group.
    pods: list[PodRecord]
    # Whether `scale` was read on this tick. A scale write needs a fresh one.
    is_fresh: bool
    # What the next replica will take. None is unknown.
    gpus_per_replica: float | None = None
    # What the target's placed pods hold now, with workers and terminating pods.
    held_gpus: float = 0.0
    # Set when the pods were matched by labels alone, without checking their owners.
    by_selector: Finding | None = None

    def with_count(self, replicas: int) -> "Target":
        return self if replicas == self.scale.replicas else replace(self, scale=replace(self.scale, replicas=replicas))

    def has_same_replicas(self, other: "Target") -> bool:
        """The same count, pods and GPUs, so that a decision made from one reading holds for the other."""

        def replicas(target: Target) -> tuple[object, ...]:
            pods = {(record.pod.uid, record.pod.is_ready) for record in target.pods}
            return target.scale.uid, target.scale.replicas, pods, target.gpus_per_replica, target.held_gpus

        return replicas(self) == replicas(other)


class _Found(NamedTuple):
    """A target's pods, sorted by what they are to it."""

    # Those that /scale counts.
    counted: list[PodRecord]
    workers: list[PodRecord]
    leaving: list[PodRecord]

    @property
    def all(self) -> list[PodRecord]:
        return self.counted + self.workers + self.leaving


class TargetReader:
    """Reads /scale only now and then while the watched pods match its count, since a change shows in the pods."""

    def __init__(self, kube: KubeClient, index: Index, policy: PolicyRef) -> None:
        self._kube = kube
        self._index = index
        self._namespace = policy.namespace
        self._templates = TemplateReader(kube, policy, REREAD_TICKS)
        # A different start for each policy spreads the rereads over the ticks.
        self._reads = zlib.crc32(policy.uid.encode())
        self._known: tuple[ScaleTargetRef, Scale, Selector] | None = None
        self._owners = Owners(kube, policy.namespace, Workload("", "", ""))
        # At first the watch may still be listing.
        self._index_disagreed = True
        # The read at which terminating or leaderless pods were first seen, until a listing confirms that they exist.
        self._extra_pods_since: int | None = None
        # Whether the target's own count takes in its terminating pods.
        self._counts_leaving = False
        self._last_gpus: tuple[str, float | None] = ("", None)

    def read(self, ref: ScaleTargetRef) -> Target | Fault:
        self._reads += 1
        if not self._reads % REREAD_TICKS:
            self._owners.forget_others()
        elif self._known is not None and self._known[0] == ref:
            _, scale, selector = self._known
            with suppress(KubeError):
                found = self._sort(self._index.pods(self._namespace, selector), scale)
                if len(found.counted) == scale.replicas:
                    return self._describe(scale, found, is_fresh=False)
        return self.read_afresh(ref)

    def forget(self) -> None:
        self._known = None

    def read_afresh(self, ref: ScaleTargetRef) -> Target | Fault:
        self.forget()
        self._counts_leaving = ref.kind in ORDINAL_KINDS
        if self._owners.workload != Workload.of(ref):
            self._owners = Owners(self._kube, self._namespace, Workload.of(ref))
        try:
            scale = self._kube.get_scale(self._namespace, ref)
        except KubeError as error:
            if error.status == 404:
                return Fault(Reason.TARGET_NOT_FOUND, f"the target was not found: {error}. Check scaleTargetRef")
            return Fault(Reason.FAILED_GET_SCALE, with_rights_hint(error))
        try:
            selector = with_workers(parse_selector(scale.selector))
            found = self._find_pods(scale, selector)
        except ValueError:
            message = (
                f"the /scale of {ref.kind} {ref.name} gives no usable selector ({scale.selector[:200]!r}), so its "
                "pods cannot be found. Its CRD needs a labelSelectorPath, and its controller must fill that field in"
            )
            return Fault(Reason.EMPTY_SELECTOR, message)
        except KubeError as error:
            return Fault(Reason.FAILED_GET_SCALE, f"cannot list the target's pods: {error}")
        # Another kind's selector may move to other pods while the count stays, as an Argo Rollout's does.
        if not self._index_disagreed and self._owners.is_known_kind:
            self._known = ref, scale, selector
        return self._describe(scale, found, is_fresh=True)

    def _find_pods(self, scale: Scale, selector: Selector) -> _Found:
        found = self._sort(self._index.pods(self._namespace, selector), scale)
        disagreed, self._index_disagreed = self._index_disagreed, self._unseen(scale, found) != 0
        # The watch misses deletions while it reconnects. No count shows that for a terminating pod or a worker.
        extra_pods_remain = self._extra_pods_since is not None and self._reads - self._extra_pods_since >= REREAD_TICKS
        if not ((disagreed and self._index_disagreed) or extra_pods_remain):
            return found
        asked_s = self._index.now_s()
        listed = self._sort(self._kube.list_pods(self._namespace, selector.text), scale)
        self._extra_pods_since = None
        self._index.forget_pods(self._namespace, _uids(found.all) - _uids(listed.all))
        for record in listed.leaving:
            self._index.put_pod(self._namespace, record)
        if _uids(listed.all) - _uids(self._index.pods(self._namespace, selector)):
            self._index.expect_event("pods", asked_s)
        return listed

    def _describe(self, scale: Scale, found: _Found, *, is_fresh: bool) -> Target:
        replicas = whole = found.counted
        extra_pods = len(found.leaving)
        if has_groups(scale.selector):
            replicas = join_groups(found.counted, found.workers, workers_await_leader=False)
            whole = list(filter(is_whole, replicas))
            if len(whole) < len(replicas) and self._templates.read(scale, self._reads).workers_await_leader:
                replicas = join_groups(found.counted, found.workers, workers_await_leader=True)
            extra_pods += len(found.workers) - sum(len(replica.pod.workers) for replica in replicas)
        if not extra_pods or self._extra_pods_since is None:
            self._extra_pods_since = self._reads if extra_pods else None
        gpus = self._gpus_per_replica(scale, whole)
        held = sum(record.gpus.least for record in found.all if record.pod.start.scheduled_s is not None)
        # Pods that the watch has not delivered yet may already hold GPUs.
        unseen = max(0, self._unseen(scale, found)) if is_fresh else 0
        return Target(scale, replicas, is_fresh, gpus, held + unseen * (gpus or 0.0), _by_selector(self._owners))

    def _sort(self, records: list[PodRecord], scale: Scale) -> _Found:
        records = [
            replace(record, gpus=record.gpus.with_claims(self._count_claim)) if record.gpus.claims else record
            for record in self._owners.own(records)
        ]
        live = [record for record in records if not record.is_leaving]
        leaving = [record for record in records if record.is_leaving] if len(live) < len(records) else []
        if not has_groups(scale.selector):
            return _Found(live, [], leaving)
        return _Found([record for record in live if not is_worker(record)], list(filter(is_worker, live)), leaving)

    def _count_claim(self, claim: DeviceClaim) -> float | None:
        return self._templates.count_claim(claim, self._reads)

    def _unseen(self, scale: Scale, found: _Found) -> int:
        """How many more pods the target counts than were found. Negative if it counts fewer."""
        more = scale.live_pods - len(found.counted)
        if more > 0 and self._counts_leaving:
            return max(0, more - sum(not is_worker(record) for record in found.leaving))
        return more

    def _gpus_per_replica(self, scale: Scale, whole: list[PodRecord]) -> float | None:
        """Live pods come first, because they show what webhooks and LimitRanges have added to the template."""
        amounts = {replica.gpus.amount for replica in whole}
        gpus = next(iter(amounts)) if len(amounts) == 1 else self._templates.read(scale, self._reads).gpus
        if gpus is None and whole:
            gpus = max(whole, key=lambda replica: replica.pod.start.created_s).gpus.amount
        elif not gpus and not whole and self._last_gpus[0] == scale.uid and self._last_gpus[1] is not None:
            gpus = self._last_gpus[1]
        self._last_gpus = scale.uid, gpus
        return gpus


def _by_selector(owners: Owners) -> Finding | None:
    counted = "so it counts every pod that matches the target's selector, except those of Jobs"
    if owners.refusal is not None:
        return Finding(
            "Unknown",
            "CannotReadOwners",
            f"Warmline cannot check who owns the pods ({owners.refusal}), {counted}. Grant the operator that "
            "permission",
        )
    if not owners.is_known_kind:
        return Finding(
            "Unknown", "BySelector", f"Warmline does not know how a {owners.workload.kind} owns pods, {counted}"
        )
    return None


def with_rights_hint(error: KubeError) -> str:
    return f"{error}{_RIGHTS_HINT}" if error.status == 403 and "cannot" in str(error) else str(error)


def _uids(records: list[PodRecord]) -> set[str]:
    return {record.pod.uid for record in records}
