"""Writes one policy's status and Events. A write that fails is tried again on the next tick."""

import logging
import threading
from collections import Counter, deque

from warmline.controller.events import Event, events_for
from warmline.controller.index import Index, Policy
from warmline.controller.outcome import Decided, Outcome
from warmline.controller.status import build_status, is_worth_writing, timestamp
from warmline.kube.client import KubeClient, KubeError

_log = logging.getLogger(__name__)
_MOST_UNSENT_EVENTS = 20


class Reporter:
    def __init__(self, policy: Policy, kube: KubeClient, index: Index) -> None:
        self._kube = kube
        self._index = index
        self._ref = policy.ref
        self._log_fields = {"namespace": policy.ref.namespace, "policy": policy.ref.name}
        self._lock = threading.Lock()
        self._written = policy.status
        self._ticks_since_write = 0
        self._unsent: deque[tuple[Event, str]] = deque(maxlen=_MOST_UNSENT_EVENTS)
        # For /metrics, which is current even while the status in the cluster is not.
        self.status = policy.status
        self.outcome: Outcome | None = None
        self.reported_at_s: float | None = None
        self.scales: Counter[tuple[str, str]] = Counter()

    def report(self, policy: Policy, outcome: Outcome, now_s: float) -> None:
        with self._lock:
            status = build_status(policy, outcome, self.status, now_s)
            for event in events_for(policy.spec, outcome, status, self.status):
                level = logging.WARNING if event.warning else logging.INFO
                _log.log(level, "%s", event.message, extra=self._log_fields | {"reason": event.reason})
                self._unsent.append((event, timestamp(now_s)))
            if isinstance(outcome, Decided):
                decision = outcome.decision
                _log.debug("%s", outcome.message, extra=self._log_fields | {"reason": decision.reason.value})
                if outcome.scaled:
                    direction = "up" if decision.desired_replicas > decision.current_replicas else "down"
                    self.scales[direction, decision.reason.value] += 1
            self.status, self.outcome, self.reported_at_s = status, outcome, now_s
            self._ticks_since_write += 1
            self._send_events()
            if is_worth_writing(status, self._written, self._ticks_since_write):
                self._write_status()

    def _write_status(self) -> None:
        started_s = self._index.now_s()
        try:
            # Unset fields go as null, which a merge patch needs to remove them.
            self._kube.patch_status(self._ref, self.status.model_dump(mode="json"))
        except KubeError as error:
            if error.status == 404:
                # The watch misses a deletion that falls between two listings.
                self._index.forget_policy(self._ref)
            else:
                _log.warning("cannot write the status: %s", error, extra=self._log_fields)
            return
        if self.status != self._written:
            self._index.expect_event("policies", started_s)
        self._written, self._ticks_since_write = self.status, 0

    def _send_events(self) -> None:
        while self._unsent:
            (warning, reason, message), happened = self._unsent[0]
            try:
                self._kube.post_event(self._ref, warning=warning, reason=reason, message=message, timestamp=happened)
            except KubeError as error:
                _log.warning("cannot post an event: %s", error, extra=self._log_fields)
                if error.status is None or error.status == 429 or error.status >= 500:
                    return
            self._unsent.popleft()
