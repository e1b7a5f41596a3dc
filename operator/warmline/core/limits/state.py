"""What the limits are given, and what they remember from tick to tick."""

import math
from dataclasses import dataclass, field, replace

from warmline.api.reasons import Reason
from warmline.api.spec import Spec
from warmline.core.engine import EngineReading
from warmline.core.limits.floor import Floor
from warmline.core.limits.idle import IdleState
from warmline.core.limits.peaks import Peaks, with_count
from warmline.core.limits.supply import Supply
from warmline.core.need import Need
from warmline.core.observation import Pod, WakeReading
from warmline.core.pods.fleet import Fleet
from warmline.core.timing import Timing


@dataclass(frozen=True, slots=True)
class ScaleUpRequest:
    """The last sample that asked for more replicas: when it ended, the count that it needs, and the count allowed."""

    sampled_at_s: float
    required: int
    allowed: int


@dataclass(frozen=True, slots=True)
class LimitState:
    # The counts that must still be kept.
    wanted: Peaks = ()
    last_step_down_s: float = -math.inf
    scale_up_request: ScaleUpRequest | None = None
    no_signals_since_s: float | None = None
    last_tick: tuple[float, int] | None = None
    floor: Floor | None = None
    sleep: IdleState = field(default_factory=IdleState)


@dataclass(frozen=True, slots=True)
class LimitInputs:
    policy: Spec
    current: int
    pods: tuple[Pod, ...]
    fleet: Fleet
    need: Need | None
    overloaded_pod: str | None
    engine: EngineReading | None
    timing: Timing
    now_s: float
    other_writer: str | None
    awaits_history: bool
    supply: Supply
    new_pods_stay_idle: bool
    floor: Floor
    wake: WakeReading | None
    # In words, what must be measured before the capacity is known. Empty once it is.
    capacity_waits_for: str

    @property
    def is_rolling_out(self) -> bool:
        return self.fleet.is_rolling_out(self.timing, self.now_s)

    @property
    def hold_s(self) -> float:
        """How long a count is kept after the load last called for it."""
        return self._unless_declared(self.need.headroom.hold_s) if self.need else self.signal_hold_s

    @property
    def warm_hold_s(self) -> float:
        return self._unless_declared(self.need.warm_hold_s) if self.need else 0.0

    @property
    def order_hold_s(self) -> float:
        """A replica that is ordered is kept until it has started and has been seen to serve."""
        return max(self.hold_s, self._unless_declared(self.timing.lead_s + self.timing.sample_s))

    @property
    def signal_hold_s(self) -> float:
        # However short scaleDown.delay is, a few good samples must be seen first.
        return max(self._unless_declared(self.timing.signal_hold_s), self.timing.few_samples_s)

    @property
    def will(self) -> str:
        """For messages: a Shadow policy changes nothing."""
        return "will" if self.policy.mode.sets_count else "would"

    def at_floor(self, replicas: int) -> "Recommendation":
        return Recommendation(replicas, self.floor.reason, self.floor.note)

    def _unless_declared(self, hold_s: float) -> float:
        declared = self.policy.scale_down
        return declared.delay_s if declared and declared.delay_s is not None else hold_s


@dataclass(frozen=True, slots=True)
class Recommendation:
    replicas: int
    reason: Reason
    # What limited the count, in words. Empty where the arithmetic says it all.
    note: str = ""


def note_tick(state: LimitState, inputs: LimitInputs) -> LimitState:
    now_s, current = inputs.now_s, inputs.current
    last_s, last_replicas = state.last_tick or (-math.inf, current)
    # What happened while we were not looking is unknown, so the wait for a scale-down starts again.
    if not 0 <= now_s - last_s <= inputs.timing.few_samples_s:
        anew = LimitState(no_signals_since_s=state.no_signals_since_s, sleep=replace(state.sleep, busy_at_s=now_s))
        state = keep_count(anew, inputs, current, inputs.signal_hold_s)
    signal_problem = inputs.fleet.signal_problem
    has_no_signals = signal_problem is not None and inputs.need is None
    # The first pod after zero has no metrics yet, and that must not trigger the fallback.
    if (
        signal_problem is not None
        and signal_problem.reason is Reason.LEARNING
        and state.sleep.is_waking(inputs.timing, now_s)
    ):
        has_no_signals = False
    return replace(
        state,
        last_tick=(now_s, current),
        floor=inputs.floor,
        # Read from the target, so that a step whose write failed is tried again at once.
        last_step_down_s=last_s if current < last_replicas else state.last_step_down_s,
        no_signals_since_s=min(now_s, now_s if state.no_signals_since_s is None else state.no_signals_since_s)
        if has_no_signals
        else None,
    )


def keep_count(state: LimitState, inputs: LimitInputs, replicas: int, hold_s: float) -> LimitState:
    return replace(state, wanted=with_count(state.wanted, replicas, inputs.now_s, hold_s))
