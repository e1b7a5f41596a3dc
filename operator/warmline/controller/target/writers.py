"""Finds a target's other autoscalers. Two would undo each other's changes, so Warmline then does not scale."""

import threading
from collections.abc import Collection, Mapping
from typing import NamedTuple

from warmline.api.spec import Mode, Spec
from warmline.controller.index import Index
from warmline.controller.outcome import Finding
from warmline.controller.policy import Policy
from warmline.kube.client import Hpa, KubeClient, Workload
from warmline.kube.transport import KubeError

_RELIST_STANDING_DOWN_S = 5.0


class Conflict(NamedTuple):
    reason: str
    message: str


class WriterCheck(NamedTuple):
    conflict: Conflict | None = None
    # Why the namespace's HPAs cannot be listed.
    refusal: str | None = None
    # In Publish, the HPA that is to follow the count.
    follower: Hpa | None = None

    @property
    def finding(self) -> Finding:
        if self.conflict is not None:
            return Finding("False", *self.conflict)
        if self.refusal is not None:
            message = (
                f"Warmline cannot check whether an HPA also scales the target: {self.refusal}. Grant the operator "
                "that permission"
            )
            return Finding("Unknown", "CannotListAutoscalers", message)
        return Finding("True", "NoOtherWriter", "no other autoscaler or policy is known to set the target's replicas")


class _Listing(NamedTuple):
    at_s: float
    autoscalers: Mapping[Workload, Hpa]
    refusal: str | None = None


class OtherWriters:
    """Shared by all policies. A namespace's HPAs are listed now and then, and before each write."""

    def __init__(self, kube: KubeClient, index: Index, relist_s: float) -> None:
        self._kube = kube
        self._index = index
        self._relist_s = relist_s
        self._lock = threading.Lock()
        self._listings: dict[str, _Listing] = {}

    def retain(self, namespaces: Collection[str]) -> None:
        with self._lock:
            self._listings = {name: listing for name, listing in self._listings.items() if name in namespaces}

    def check(self, policy: Policy, workload: Workload, *, afresh: bool) -> WriterCheck:
        """Raises if a fresh answer was asked for and the API server could not give one."""
        listing = self._list(policy.ref.namespace, afresh, self._relist_s)
        publishes = isinstance(policy.spec, Spec) and policy.spec.mode is Mode.PUBLISH
        if (workload in listing.autoscalers) != publishes and policy.claim is not None and not afresh:
            # List more often: nothing scales the target until Warmline notices that the HPA was deleted, or in Publish,
            # created.
            listing = self._list(policy.ref.namespace, afresh, min(self._relist_s, _RELIST_STANDING_DOWN_S))
        hpa = listing.autoscalers.get(workload)
        if hpa is not None and not publishes:
            is_active = isinstance(policy.spec, Spec) and policy.spec.mode is Mode.ACTIVE
            fix = "Warmline does not scale until you delete it" if is_active else "When you set mode: Active, delete it"
            message = (
                f"the HorizontalPodAutoscaler {hpa.name} scales the same target. "
                f"{fix}, or the KEDA ScaledObject that created it"
            )
            return WriterCheck(Conflict("HorizontalPodAutoscaler", message))
        oldest = self._index.oldest_claimant((policy.ref.namespace, workload))
        if oldest is not None and oldest.ref != policy.ref:
            message = (
                f"the policy {oldest.ref.name} already scales the same target. Only one policy per target may be "
                "Active or Publish"
            )
            return WriterCheck(Conflict("OtherPolicy", message), follower=hpa)
        return WriterCheck(refusal=listing.refusal, follower=hpa)

    def _list(self, namespace: str, afresh: bool, relist_s: float) -> _Listing:
        now_s = self._index.now_s()
        with self._lock:
            last = self._listings.get(namespace)
            if last is not None:
                if not afresh and now_s - last.at_s < relist_s:
                    return last
                # The namespace's other policies use the old list until this call returns.
                self._listings[namespace] = last._replace(at_s=now_s)
        try:
            listing = _Listing(now_s, self._kube.list_autoscalers(namespace))
        except KubeError as error:
            if error.is_transient and afresh:
                raise
            if error.is_transient:
                return last or _Listing(now_s, {})
            listing = _Listing(now_s, {}, str(error))
        with self._lock:
            self._listings[namespace] = listing
        return listing
