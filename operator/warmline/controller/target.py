"""One policy's view of its target: the count, and the pods."""

import zlib
from dataclasses import dataclass

from warmline.api.reasons import Reason
from warmline.api.spec import ScaleTargetRef
from warmline.controller.index import Index
from warmline.controller.outcome import Fault
from warmline.kube.client import KubeClient, PolicyRef, Scale
from warmline.kube.pods import PodRecord
from warmline.kube.selector import Selector, parse_selector
from warmline.kube.transport import KubeError

REREAD_TICKS = 8
_RIGHTS_HINT = "; add the kind to the chart's rbac.extraScaleTargets, so that the operator may scale it"


@dataclass(frozen=True, slots=True)
class Target:
    scale: Scale
    pods: list[PodRecord]
    # Whether `scale` was read just now. Only such a one is written against.
    is_fresh: bool
    # None is unknown.
    gpus_per_replica: float | None = None
    # What the target's placed pods hold now, with workers and terminating pods.
    held_gpus: float = 0.0


class TargetReader:
    """A change of the count shows in the pods, which are watched. So while they match it, /scale is seldom read."""

    def __init__(self, kube: KubeClient, index: Index, policy: PolicyRef) -> None:
        self._kube = kube
        self._index = index
        self._namespace = policy.namespace
        # Policies take turns.
        self._reads = zlib.crc32(policy.uid.encode())
        self._known: tuple[ScaleTargetRef, Scale, Selector] | None = None
        # At first the watch may still be listing.
        self._index_was_off = True

    def read(self, ref: ScaleTargetRef) -> Target | Fault:
        self._reads += 1
        if self._known is not None and self._known[0] == ref and self._reads % REREAD_TICKS:
            _, scale, selector = self._known
            pods = self._index.pods(self._namespace, selector)
            if len(pods) == scale.replicas:
                return Target(scale, pods, is_fresh=False)
        return self.read_afresh(ref)

    def forget(self) -> None:
        self._known = None

    def read_afresh(self, ref: ScaleTargetRef) -> Target | Fault:
        self.forget()
        try:
            scale = self._kube.get_scale(self._namespace, ref)
        except KubeError as error:
            if error.status == 404:
                return Fault(Reason.TARGET_NOT_FOUND, f"{error}; check scaleTargetRef")
            return Fault(Reason.FAILED_GET_SCALE, with_rights_hint(error))
        try:
            selector = parse_selector(scale.selector)
            pods = self._find_pods(scale, selector)
        except ValueError:
            message = (
                f"the /scale of {ref.kind} {ref.name} gives no usable selector ({scale.selector[:200]!r}), so "
                "its pods cannot be found; its CRD needs a labelSelectorPath, and its controller must fill that in"
            )
            return Fault(Reason.EMPTY_SELECTOR, message)
        except KubeError as error:
            return Fault(Reason.FAILED_GET_SCALE, f"cannot list the target's pods: {error}")
        if not self._index_was_off:
            self._known = ref, scale, selector
        return Target(scale, pods, is_fresh=True)

    def _find_pods(self, scale: Scale, selector: Selector) -> list[PodRecord]:
        pods = self._index.pods(self._namespace, selector)
        was_off, self._index_was_off = self._index_was_off, len(pods) != scale.live_pods
        if not (was_off and self._index_was_off):
            return pods
        # The watch has disagreed with the target twice running. It misses deletions while it reconnects.
        asked_s = self._index.now_s()
        listed = self._kube.list_pods(self._namespace, selector.text)
        self._index.forget_pods(self._namespace, _uids(pods) - _uids(listed))
        if _uids(listed) - _uids(self._index.pods(self._namespace, selector)):
            self._index.expect_event("pods", asked_s)
        return listed


def with_rights_hint(error: KubeError) -> str:
    return f"{error}{_RIGHTS_HINT}" if error.status == 403 and "cannot" in str(error) else str(error)


def _uids(records: list[PodRecord]) -> set[str]:
    return {record.pod.uid for record in records}
