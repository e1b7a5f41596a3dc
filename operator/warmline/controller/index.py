"""The policies and pods that the watches have reported, shared between the event loop and the tick's threads."""

import threading
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import ValidationError

from warmline.api.spec import Spec
from warmline.api.status import Status
from warmline.core.observation import Pod
from warmline.kube.client import PolicyRef
from warmline.kube.pods import LabelledPod, read_pod
from warmline.kube.selector import Selector

# Kopf reconnects a silent watch after 70 s, so this gives it two tries.
WATCH_PATIENCE_S = 180.0

Watch = Literal["policies", "pods"]


@dataclass(frozen=True, slots=True)
class Policy:
    ref: PolicyRef
    generation: int
    # The spec, or why it cannot be read.
    spec: Spec | str
    status: Status


def read_policy(body: Mapping[str, Any]) -> Policy:
    metadata = body["metadata"]
    spec: Spec | str
    try:
        spec = Spec.model_validate(dict(body.get("spec") or {}))
    except ValidationError as error:
        spec = "; ".join(f"{'.'.join(map(str, ('spec', *fault['loc'])))}: {fault['msg']}" for fault in error.errors())
    try:
        status = Status.model_validate(dict(body.get("status") or {}))
    except ValidationError:
        status = Status()
    return Policy(
        PolicyRef(metadata["namespace"], metadata["name"], metadata["uid"]), metadata["generation"], spec, status
    )


class Index:
    def __init__(self, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._monotonic = monotonic
        self._lock = threading.Lock()
        self._policies: dict[tuple[str, str], Policy] = {}
        # By namespace, then by UID.
        self._pods: dict[str, dict[str, LabelledPod]] = {}
        self._last_event_s: dict[Watch, float] = {}
        self._owed_since_s: dict[Watch, float] = {}

    def on_policy(self, body: Mapping[str, Any], *, deleted: bool) -> None:
        policy = read_policy(body)
        self._note_event("policies")
        if deleted or body["metadata"].get("deletionTimestamp"):
            self.forget_policy(policy.ref)
        else:
            with self._lock:
                self._policies[policy.ref.namespace, policy.ref.name] = policy

    def on_pod(self, body: Mapping[str, Any], *, deleted: bool) -> None:
        pod, metadata = None if deleted else read_pod(body), body["metadata"]
        self._note_event("pods")
        if pod is None:
            self.forget_pods(metadata["namespace"], [metadata["uid"]])
        else:
            with self._lock:
                self._pods.setdefault(metadata["namespace"], {})[metadata["uid"]] = pod

    def forget_policy(self, ref: PolicyRef) -> None:
        with self._lock:
            known = self._policies.get((ref.namespace, ref.name))
            if known is not None and known.ref == ref:
                del self._policies[ref.namespace, ref.name]

    def forget_pods(self, namespace: str, uids: Collection[str]) -> None:
        with self._lock:
            pods = self._pods.get(namespace, {})
            for uid in uids:
                pods.pop(uid, None)
            if not pods:
                self._pods.pop(namespace, None)

    def policies(self) -> list[Policy]:
        with self._lock:
            return list(self._policies.values())

    def pods(self, namespace: str, selector: Selector) -> list[Pod]:
        with self._lock:
            candidates = list(self._pods.get(namespace, {}).values())
        return [candidate.pod for candidate in candidates if selector.matches(candidate.labels)]

    def now_s(self) -> float:
        return self._monotonic()

    def expect_event(self, watch: Watch, after_s: float) -> None:
        """The API server has shown a change made after this time, so a live watch must report something.

        A quiet cluster and an API server that is away owe no events, so neither makes the operator unhealthy.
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
