"""The policies and pods that the watches have reported, shared between the event loop and the tick's threads."""

import threading
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal

from warmline.controller.policy import Policy, read_policy
from warmline.kube.client import PolicyRef, Workload
from warmline.kube.pods import PodRecord, read_pod
from warmline.kube.selector import Selector

# Kopf reconnects a silent watch after 70 s, so this gives it two tries.
WATCH_PATIENCE_S = 180.0

Watch = Literal["policies", "pods"]


class _Pods:
    """One namespace's pods, indexed by label, so that a policy finds its own without a scan."""

    def __init__(self) -> None:
        self.by_uid: dict[str, PodRecord] = {}
        # Dictionaries for their order, which sets lack.
        self._by_label: dict[tuple[str, str], dict[str, PodRecord]] = {}

    def put(self, record: PodRecord) -> None:
        uid = record.pod.uid
        if uid in self.by_uid and self.by_uid[uid].labels != record.labels:
            self.drop(uid)
        self.by_uid[uid] = record
        for label in record.labels.items():
            self._by_label.setdefault(label, {})[uid] = record

    def drop(self, uid: str) -> None:
        for label in self.by_uid.pop(uid).labels.items() if uid in self.by_uid else ():
            del self._by_label[label][uid]
            if not self._by_label[label]:
                del self._by_label[label]

    def candidates(self, selector: Selector) -> list[PodRecord]:
        groups = (self._by_label.get(label, {}) for label in selector.exact_labels)
        return list(min(groups, key=len, default=self.by_uid).values())


class Index:
    def __init__(self, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._monotonic = monotonic
        self._lock = threading.Lock()
        self._policies: dict[tuple[str, str], Policy] = {}
        # The Active policies of each namespace and workload, by name.
        self._claims: dict[tuple[str, Workload], dict[str, Policy]] = {}
        self._pods: dict[str, _Pods] = {}
        self._last_event_s: dict[Watch, float] = {}
        self._owed_since_s: dict[Watch, float] = {}
        # When a watch last delivered an object of its initial listing.
        self.listed_at_s = monotonic()

    def on_policy(self, body: Mapping[str, Any], *, deleted: bool) -> None:
        policy = read_policy(body)
        self._note_event("policies")
        if deleted or body["metadata"].get("deletionTimestamp"):
            self.forget_policy(policy.ref)
            return
        with self._lock:
            self._drop_claim(self._policies.get((policy.ref.namespace, policy.ref.name)))
            self._policies[policy.ref.namespace, policy.ref.name] = policy
            if policy.claim:
                self._claims.setdefault(policy.claim, {})[policy.ref.name] = policy

    def on_pod(self, body: Mapping[str, Any], *, deleted: bool) -> None:
        record, metadata = None if deleted else read_pod(body), body["metadata"]
        self._note_event("pods")
        if record is None:
            self.forget_pods(metadata["namespace"], [metadata["uid"]])
        else:
            self.put_pod(metadata["namespace"], record)

    def put_pod(self, namespace: str, record: PodRecord) -> None:
        with self._lock:
            if namespace not in self._pods:
                self._pods[namespace] = _Pods()
            self._pods[namespace].put(record)

    def forget_policy(self, ref: PolicyRef) -> None:
        with self._lock:
            known = self._policies.get((ref.namespace, ref.name))
            if known is not None and known.ref == ref:
                self._drop_claim(self._policies.pop((ref.namespace, ref.name)))

    def forget_pods(self, namespace: str, uids: Collection[str]) -> None:
        with self._lock:
            pods = self._pods.get(namespace, _Pods())
            for uid in uids:
                pods.drop(uid)
            if not pods.by_uid:
                self._pods.pop(namespace, None)

    def policies(self) -> list[Policy]:
        with self._lock:
            return list(self._policies.values())

    def latest(self, policy: Policy) -> Policy:
        known = self._policies.get((policy.ref.namespace, policy.ref.name))
        return known if known is not None and known.ref == policy.ref else policy

    def oldest_claimant(self, claim: tuple[str, Workload]) -> Policy | None:
        with self._lock:
            claimants = self._claims.get(claim, {}).values()
            return min(claimants, key=lambda policy: (policy.created_at, policy.ref.name), default=None)

    def pods(self, namespace: str, selector: Selector) -> list[PodRecord]:
        """The pods that match, including terminating ones that still hold GPUs."""
        with self._lock:
            candidates = self._pods[namespace].candidates(selector) if namespace in self._pods else []
        return [candidate for candidate in candidates if selector.matches(candidate.labels)]

    def now_s(self) -> float:
        return self._monotonic()

    def expect_event(self, watch: Watch, after_s: float) -> None:
        """Records that an object changed after `after_s`, so a working watch must deliver an event.

        No event is expected from a quiet cluster or an unreachable API server, so neither makes the operator unhealthy.
        """
        with self._lock:
            if self._last_event_s.get(watch, -1.0) < after_s:
                self._owed_since_s.setdefault(watch, after_s)

    def stalled_watches(self) -> list[Watch]:
        with self._lock:
            return [watch for watch, since_s in self._owed_since_s.items() if self.now_s() - since_s > WATCH_PATIENCE_S]

    def _note_event(self, watch: Watch) -> None:
        with self._lock:
            self._last_event_s[watch] = self.now_s()
            self._owed_since_s.pop(watch, None)

    def _drop_claim(self, policy: Policy | None) -> None:
        if policy is not None and policy.claim:
            del self._claims[policy.claim][policy.ref.name]
            if not self._claims[policy.claim]:
                del self._claims[policy.claim]
