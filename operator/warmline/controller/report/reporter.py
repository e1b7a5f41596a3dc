"""One policy's status and Events: noted on each tick, and sent apart from it. What fails is sent again later."""

import logging
import math
import threading
from collections import Counter, deque

from warmline.api.status import LONGEST_REFRESH_S, REFRESH_TICKS, SavedState, Status
from warmline.controller.index import Index
from warmline.controller.learning.state import Learning
from warmline.controller.outcome import Decided, Outcome, count_gpus
from warmline.controller.policy import Policy
from warmline.controller.report.binding import BindingWrites
from warmline.controller.report.events import Event, changes_count, events_for
from warmline.controller.report.flapping import Flapping
from warmline.controller.report.start_saving import with_start_saving
from warmline.controller.report.status import build_status, fingerprint, needs_write, status_age_s, with_decision_kept
from warmline.kube.client import KubeClient
from warmline.kube.transport import Body, KubeError
from warmline.wording import format_time

_log = logging.getLogger(__name__)
_MOST_UNSENT_EVENTS = 20


class Reporter:
    def __init__(self, policy: Policy, kube: KubeClient, index: Index, tick_s: float) -> None:
        self._kube = kube
        self._index = index
        self._policy = policy
        self._refresh_s = min(LONGEST_REFRESH_S, REFRESH_TICKS * tick_s)
        self._log_fields = policy.ref.log_fields
        self._lock = threading.Lock()
        self._written = policy.status
        self._written_at_s = index.now_s()
        # The policy's resourceVersion before and after our last write. Needed until the watch delivers that write.
        self._versions = ("", "")
        self._unsent: deque[tuple[Event, str]] = deque()
        self._fingerprint: object = None
        self._binding = BindingWrites()
        self._flapping = Flapping()
        # While Events are delayed for flapping, the last status that Events were posted for.
        self._announced: Status | None = None
        self._counted_at_s = index.now_s()
        # Read by /metrics, and newer than the status in the cluster. In `status`, only the fields that `needs_write`
        # compares are up to date. The other figures are refreshed when it is written.
        self.status = policy.status
        self.outcome: Outcome | None = None
        self.reported_at_s: float | None = None
        self.scales: Counter[tuple[str, str]] = Counter()
        self.gpu_seconds: float | None = None

    @property
    def policy(self) -> Policy:
        """As it was when last handled."""
        return self._policy

    def report(self, policy: Policy, outcome: Outcome, now_s: float) -> None:
        decided, new_fingerprint = outcome if isinstance(outcome, Decided) else None, fingerprint(policy, outcome)
        with self._lock:
            if self.outcome is None:
                # A new leader keeps the last leader's refresh schedule, so a stale status always means that no operator
                # is running.
                self._written_at_s -= min(self._refresh_s, max(0.0, status_age_s(self._written, now_s) or 0.0))
            last = self.status
            if new_fingerprint != self._fingerprint or (decided and decided.scaled):
                status = build_status(policy, outcome, last, now_s)
                if changes_count(policy.spec, outcome, last):
                    status = with_decision_kept(status)
                self.status, self._fingerprint = status, new_fingerprint
            self._flapping.note(self.status, last)
            self._note_events(policy, outcome, self._announced or last, now_s)
            self._count_gpu_seconds(decided)
            if decided:
                decision = decided.decision
                if _log.isEnabledFor(logging.DEBUG):
                    _log.debug("%s", decided.message, extra=self._fields(decision.reason.value, outcome))
                if decided.scaled:
                    direction = "up" if decision.desired_replicas > decision.current_replicas else "down"
                    self.scales[direction, decision.reason.value] += 1
            tokens = decided.decision.tokens if decided else None
            self._binding.note(tokens.binding if tokens else None)
            self._policy, self.outcome, self.reported_at_s = policy, outcome, now_s

    def _note_events(self, policy: Policy, outcome: Outcome, told: Status, now_s: float) -> None:
        if self.status is told:
            return
        if self._flapping.can_wait(self.status, told) and not changes_count(policy.spec, outcome, told):
            self._announced = told
            return
        self._announced = None
        for event in events_for(policy.spec, outcome, self.status, told):
            level = logging.WARNING if event.warning else logging.INFO
            _log.log(level, "%s", event.message, extra=self._fields(event.reason, outcome))
            self._unsent.append((event, format_time(now_s)))
        while len(self._unsent) > _MOST_UNSENT_EVENTS:
            self._unsent.popleft()

    def _fields(self, reason: str, outcome: Outcome) -> dict[str, object]:
        fields: dict[str, object] = {**self._log_fields, "reason": reason}
        if isinstance(outcome, Decided) and (gpus := count_gpus(outcome.decision)):
            fields |= {"current_gpus": gpus.current, "desired_gpus": gpus.desired}
        return fields

    def _count_gpu_seconds(self, decided: Decided | None) -> None:
        """Assumes that the GPUs seen at one tick stay allocated until the next."""
        now_s, last = self._index.now_s(), self.outcome
        if self.gpu_seconds is not None:
            held = last.held_gpus if isinstance(last, Decided) else None
            self.gpu_seconds += (held or 0.0) * (now_s - self._counted_at_s)
        elif decided and decided.held_gpus is not None and decided.decision.gpus_per_replica is not None:
            self.gpu_seconds = 0.0
        self._counted_at_s = now_s

    def due_in_s(self) -> float:
        return 0.0 if self._unsent else self._status_due_in_s()

    def send(self, learning: Learning | None) -> None:
        """From one thread at a time."""
        self._send_events()
        # A timer may fire a clock tick early.
        if self._status_due_in_s() < 1e-3:
            self._write_status(learning)

    def _status_due_in_s(self) -> float:
        if self.outcome is None:
            return math.inf
        status, written = self.status, self._written
        has_changed = (status is not written and needs_write(status, written)) or self._binding.is_due
        if has_changed and not self._flapping.can_wait(status, written):
            return 0.0
        return max(0.0, self._written_at_s + self._refresh_s - self._index.now_s())

    def _write_status(self, learning: Learning | None) -> None:
        with self._lock:
            assert self.outcome is not None
            assert self.reported_at_s is not None
            self.status = build_status(self._policy, self.outcome, self.status, self.reported_at_s)
            started_s, status, policy = self._index.now_s(), self.status, self._index.latest(self._policy)
            outcome = self.outcome
        if policy.generation != status.observed_generation:
            return
        told = with_start_saving(status, policy.spec, outcome, learning.state.planner) if learning else status
        seen, ours = self._versions
        try:
            version = ours if policy.resource_version == seen else policy.resource_version
            version = self._kube.patch_status(policy.ref, version, _to_patch(told, learning, policy.status.saved_state))
        except KubeError as error:
            if error.status == 404:
                # The watch misses a deletion that falls between two listings.
                self._index.forget_policy(policy.ref)
            elif error.status == 409:
                self._expect_newer(policy, started_s)
            else:
                _log.warning("cannot write the status: %s", error, extra=self._log_fields)
            return
        if version != policy.resource_version:
            self._expect_newer(policy, started_s)
        self._versions = policy.resource_version, version
        self._written, self._written_at_s = status, self._index.now_s()
        self._binding.note_write(status.slo.binding if status.slo else None)

    def _expect_newer(self, policy: Policy, since_s: float) -> None:
        if self._index.latest(policy).resource_version == policy.resource_version:
            self._index.expect_event("policies", since_s)

    def _send_events(self) -> None:
        while self._unsent:
            with self._lock:
                event, happened = self._unsent.popleft()
            try:
                self._kube.post_event(self._policy.ref, **event._asdict(), timestamp=happened)
            except KubeError as error:
                _log.warning("cannot post an event: %s", error, extra=self._log_fields)
                if error.is_transient:
                    with self._lock:
                        self._unsent.appendleft((event, happened))
                    return


def _to_patch(status: Status, learning: Learning | None, stored: SavedState | None) -> Body:
    # Unset fields go as null, which a merge patch needs to remove them. State is only ever replaced, never removed.
    states = {"saved_state": learning.save(stored), "set_aside_state": learning.set_aside} if learning else {}
    states = {field: state for field, state in states.items() if state is not None}
    left_out = {"saved_state", "set_aside_state"} - states.keys()
    return status.model_copy(update=states).model_dump(mode="json", exclude=left_out)
