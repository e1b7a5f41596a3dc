"""One policy's state: taken from what was saved, added to from history, advanced by each decision."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from warmline.api.reasons import ConditionType
from warmline.api.spec import Spec
from warmline.api.status import SavedState
from warmline.controller.learning.history import HistoryTask
from warmline.controller.outcome import Finding
from warmline.core.decide import Proposal, State, propose
from warmline.core.memory import remember, restart_limits, resume
from warmline.core.observation import Observation, Pod
from warmline.saved.codec import Content, UnreadableStateError, pack, subject_of, unpack

_log = logging.getLogger(__name__)


class Learning:
    """For one target and model. A policy that is pointed at another gets a new one."""

    def __init__(self, spec: Spec, saved: SavedState | None, pods: Sequence[Pod], history: HistoryTask) -> None:
        self.subject = subject_of(spec)
        self.history = history
        self.state = State()
        self.set_aside: SavedState | None = None
        self._restored = Finding(
            "True",
            "NothingSaved",
            "there was no saved state for this target and model, so Warmline learns from the start",
        )
        self._saved_is_for_other_target = False
        # Hashes of the last states read or saved here. The watch may still deliver an older one.
        self._known_hashes: tuple[int, ...] = ()
        self._restore(saved, pods)

    @property
    def findings(self) -> dict[ConditionType, Finding]:
        return {ConditionType.STATE_RESTORED: self._restored, ConditionType.HISTORY_LOADED: self.history.finding}

    def take_over(self, saved: SavedState | None, pods: Sequence[Pod]) -> None:
        """Call when a standby becomes the leader. Its next save replaces the last leader's state."""
        self.state = restart_limits(self.state)
        self._restore(saved, pods)

    def restore_backup(self, saved: SavedState | None, pods: Sequence[Pod]) -> None:
        """A state that someone has put into the status replaces what was learned."""
        if self._is_unread(saved):
            self._restore(saved, pods, is_backup=True)

    def merge_history(self, spec: Spec, pods: Sequence[Pod], now_s: float) -> None:
        self.state = self.history.advance(spec, self.state, pods, now_s)

    def propose(self, spec: Spec, observation: Observation, now_s: float) -> Proposal:
        """Leaves the state as it was until `keep`."""
        if self.history.is_pending:
            observation = replace(observation, awaits_history=True)
        try:
            return propose(spec, self.state, observation, now_s)
        except (ArithmeticError, LookupError, ValueError):
            # Retry with an empty state. If that works, the learned state is damaged, and must not survive a restart.
            anew = propose(spec, State(), observation, now_s)
            _log.exception("cannot decide from the learned state of %s", "/".join(self.subject))
            self._put_aside(self.save(None), "Damaged", "the learned state is damaged")
            self.state = State()
            return anew

    def keep(self, state: State) -> None:
        self.state = state
        self.history.follow(state)

    def save(self, stored: SavedState | None) -> SavedState | None:
        """The state to save. None if `stored`, the one now in the status, must be kept."""
        # A mistyped name gives no samples, and must not wipe out what was saved under the right one.
        if self._is_unread(stored) or (self._saved_is_for_other_target and self.state.demand is None):
            return None
        saved = pack(Content(self.subject, remember(self.state)))
        self._note_known(stored, saved)
        return saved

    def _is_unread(self, saved: SavedState | None) -> bool:
        return saved is not None and hash(saved.data) not in self._known_hashes

    def _note_known(self, *states: SavedState | None) -> None:
        self._known_hashes = (*self._known_hashes[-4:], *(hash(each.data) for each in states if each is not None))

    def _restore(self, saved: SavedState | None, pods: Sequence[Pod], *, is_backup: bool = False) -> None:
        self._note_known(saved)
        try:
            content = None if saved is None else unpack(saved)
        except UnreadableStateError as error:
            self._put_aside(saved, error.reason, str(error))
            return
        self._saved_is_for_other_target = content is not None and content.subject != self.subject
        if content is not None and is_backup and (asleep_at_s := self.state.limits.sleep.asleep_at_s) is not None:
            # Otherwise a target that Warmline scaled to zero would look as if a person had done it.
            content = Content(content.subject, replace(content.memory, asleep_at_s=asleep_at_s))
        # The first three parts name the workload. The server and the model may differ.
        if content is not None and content.subject[:3] == self.subject[:3]:
            self.state = restart_limits(self.state, content.memory.asleep_at_s)
        if content is None or self._saved_is_for_other_target or (self.state.knows_capacity and not is_backup):
            return
        self.state = resume(self.state, content.memory, pods)
        self._restored = Finding(
            "True", "Restored", "Warmline restored the capacity, cold starts and SLO attainment from the saved state"
        )

    def _put_aside(self, saved: SavedState | None, reason: str, cause: str) -> None:
        self.set_aside = saved
        message = (
            f"{cause}, so Warmline learns again from the start. The old state is kept in status.setAsideState. No "
            "action is needed"
        )
        self._restored = Finding("False", reason, message)
