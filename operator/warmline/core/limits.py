"""Step 7: from the count that the load calls for to the count that is set."""

import math
from dataclasses import dataclass, replace
from statistics import median_low

from warmline.api.duration import format_duration
from warmline.api.reasons import Reason
from warmline.api.spec import Mode, Spec
from warmline.core.engine import EngineReading
from warmline.core.fleet import Fleet
from warmline.core.need import Need
from warmline.core.timing import Timing

# One sample may double the fleet, or add this many. More takes a second sample that agrees.
_UNCONFIRMED_REPLICAS = 4
_SCALE_DOWN_SHARE = 0.25


@dataclass(frozen=True, slots=True)
class Surge:
    """The sample that last asked for more replicas: when it ended, what it asked for, and what it may have."""

    sampled_at_s: float
    required: int
    allowed: int


@dataclass(frozen=True, slots=True)
class Pace:
    # (until when, count) of the counts that must still be kept: each later and lower than the one before.
    wanted: tuple[tuple[float, int], ...] = ()
    last_step_down_s: float = -math.inf
    surge: Surge | None = None
    doubt_since_s: float | None = None
    last_tick: tuple[float, int] | None = None


@dataclass(frozen=True, slots=True)
class Situation:
    policy: Spec
    current: int
    fleet: Fleet
    need: Need | None
    swamped_pod: str | None
    engine: EngineReading | None
    timing: Timing
    now_s: float
    rival: str | None
    awaits_history: bool

    @property
    def hold_s(self) -> float:
        """How long a count is kept after the load last called for it."""
        return self._unless_declared(self.need.headroom.hold_s) if self.need else self.doubt_hold_s

    @property
    def doubt_hold_s(self) -> float:
        return self._unless_declared(self.timing.doubt_hold_s)

    def _unless_declared(self, hold_s: float) -> float:
        declared = self.policy.scale_down
        return declared.delay_s if declared and declared.delay_s is not None else hold_s


@dataclass(frozen=True, slots=True)
class Verdict:
    replicas: int
    reason: Reason
    # What limited the count, in words. Empty where the arithmetic says it all.
    note: str = ""


def apply_limits(pace: Pace, situation: Situation) -> tuple[Verdict, Pace]:
    pace = _note_tick(pace, situation)
    current, need = situation.current, situation.need
    if situation.policy.mode is Mode.PAUSED:
        pace = _want(pace, situation, current, situation.doubt_hold_s)
        return Verdict(current, Reason.PAUSED, "the policy is paused"), pace
    if situation.policy.mode is Mode.ACTIVE and situation.rival is not None:
        pace = _want(pace, situation, current, situation.doubt_hold_s)
        return Verdict(current, Reason.STANDING_DOWN, situation.rival), pace
    if current == 0:
        note = "someone set the target to zero; scale it to one or more to resume"
        return Verdict(0, Reason.SCALED_TO_ZERO, note), pace

    if need is not None and need.required > current:
        verdict, pace = _scale_up(pace, situation, need)
        pace = _want(pace, situation, min(verdict.replicas, situation.policy.max_replicas), situation.hold_s)
    else:
        pace = replace(pace, surge=None)
        if need is None or situation.fleet.doubt:
            pace = _want(pace, situation, current, situation.doubt_hold_s)
        else:
            pace = _want(pace, situation, min(need.enough, current), situation.hold_s)
        verdict = _hold_or_scale_down(pace, situation)
    return _within_bounds(_with_fallback(verdict, pace, situation), situation), pace


def _note_tick(pace: Pace, situation: Situation) -> Pace:
    now_s, current = situation.now_s, situation.current
    last_s, last_replicas = pace.last_tick or (-math.inf, current)
    # What happened while we were not looking is unknown, so the wait for a scale-down starts again.
    if not 0 <= now_s - last_s <= 4 * situation.timing.sample_s:
        pace = _want(Pace(doubt_since_s=pace.doubt_since_s), situation, current, situation.doubt_hold_s)
    blind = situation.fleet.doubt is not None and situation.need is None
    return replace(
        pace,
        last_tick=(now_s, current),
        # Read from the target, so that a step whose write failed is tried again at once.
        last_step_down_s=last_s if current < last_replicas else pace.last_step_down_s,
        doubt_since_s=min(now_s, now_s if pace.doubt_since_s is None else pace.doubt_since_s) if blind else None,
    )


def _want(pace: Pace, situation: Situation, replicas: int, hold_s: float) -> Pace:
    now_s, until_s = situation.now_s, situation.now_s + hold_s
    kept = [(end_s, count) for end_s, count in pace.wanted if end_s > now_s and (end_s > until_s or count > replicas)]
    if not any(end_s >= until_s and count >= replicas for end_s, count in kept):
        kept.append((until_s, replicas))
    return replace(pace, wanted=tuple(sorted(kept)))


def _scale_up(pace: Pace, situation: Situation, need: Need) -> tuple[Verdict, Pace]:
    current, surge = situation.current, pace.surge
    sampled_at_s = median_low(sample.load.end_s for sample in situation.fleet.samples)
    if surge is None or abs(sampled_at_s - surge.sampled_at_s) > situation.timing.sample_s / 2:
        agreed = max(current, surge.required if surge else 0)
        surge = Surge(sampled_at_s, need.required, max(2 * agreed, agreed + _UNCONFIRMED_REPLICAS))
    pace = replace(pace, surge=surge)
    verdict = Verdict(need.required, Reason.QUEUE_PRESSURE if need.pressure else Reason.DEMAND)
    if need.required > surge.allowed:
        note = f"the rest of {need.required} waits for a second sample"
        verdict = Verdict(max(current, surge.allowed), verdict.reason, note)
    max_step = situation.policy.scale_up.max_step if situation.policy.scale_up else None
    if max_step is not None and verdict.replicas > situation.fleet.ready + max_step:
        note = f"{need.required} are needed, but scaleUp.maxStep lets only {max_step} start at once"
        verdict = Verdict(max(current, situation.fleet.ready + max_step), Reason.SCALE_UP_LIMITED, note)
    return verdict, pace


def _hold_or_scale_down(pace: Pace, situation: Situation) -> Verdict:
    current, need, engine, policy = situation.current, situation.need, situation.engine, situation.policy
    if situation.fleet.doubt is not None:
        return Verdict(current, situation.fleet.doubt.reason, situation.fleet.doubt.message)
    if need is None:
        return Verdict(current, Reason.LEARNING, "waiting for the first samples")
    if need.enough >= current:
        if need.pressure:
            return Verdict(current, Reason.QUEUE_PRESSURE, f"{current - situation.fleet.ready} starting")
        if need.replica_items_per_s is None:
            return Verdict(current, Reason.LEARNING, "too few batches seen to know what a replica can serve")
        return Verdict(current, Reason.STEADY)
    if current <= policy.min_warm_replicas:
        return Verdict(current, Reason.WARM_MINIMUM, f"minWarmReplicas is {policy.min_warm_replicas}")
    if situation.swamped_pod is not None:
        note = f"requests queue far past the SLO on {situation.swamped_pod}; check it, and the load balancing"
        return Verdict(current, Reason.QUEUE_PRESSURE, note)
    if engine is not None and engine.is_unexplained:
        note = f"the GPUs are {engine.activity:.0%} active, but requests explain only {engine.busy_share:.0%}"
        return Verdict(current, Reason.UNEXPLAINED_GPU_ACTIVITY, note)
    if situation.awaits_history:
        return Verdict(
            current, Reason.LOADING_HISTORY, "fewer would do, but the workload's history is still being read"
        )
    return _step_down(pace, situation, need)


def _step_down(pace: Pace, situation: Situation, need: Need) -> Verdict:
    current, policy = situation.current, situation.policy
    held_until_s = max((end_s for end_s, count in pace.wanted if count >= current), default=-math.inf)
    next_step_s = pace.last_step_down_s + situation.timing.scale_down_step_s
    wait_s = max(held_until_s, next_step_s) - situation.now_s
    if wait_s > 0:
        enough = max(need.enough, policy.min_warm_replicas)
        note = f"{enough} would do; the next step down is in {format_duration(math.ceil(wait_s))}"
        return Verdict(current, Reason.SCALE_DOWN_DELAYED, note)
    target = max(pace.wanted[0][1], policy.min_warm_replicas)
    max_step = (policy.scale_down and policy.scale_down.max_step) or max(1, int(_SCALE_DOWN_SHARE * current))
    # A shadow never takes its first step, so it reports where the steps would lead.
    if current - target > max_step and policy.mode is Mode.ACTIVE:
        return Verdict(current - max_step, Reason.EXCESS_CAPACITY, f"a step toward {target}")
    note = f"{target} were needed within the last {format_duration(situation.hold_s)}"
    return Verdict(target, Reason.EXCESS_CAPACITY, note if target > max(need.enough, policy.min_warm_replicas) else "")


def _with_fallback(verdict: Verdict, pace: Pace, situation: Situation) -> Verdict:
    fallback = situation.policy.fallback_replicas
    if fallback is None or fallback <= verdict.replicas or pace.doubt_since_s is None:
        return verdict
    blind_s = situation.now_s - pace.doubt_since_s
    if blind_s < situation.timing.lead_s:
        return verdict
    return Verdict(fallback, Reason.FALLBACK, f"no signals for {format_duration(blind_s)}: {verdict.note}")


def _within_bounds(verdict: Verdict, situation: Situation) -> Verdict:
    policy = situation.policy
    if verdict.replicas > policy.max_replicas:
        return Verdict(policy.max_replicas, Reason.MAX_REPLICAS, f"maxReplicas is {policy.max_replicas}")
    if verdict.replicas < policy.min_warm_replicas:
        return Verdict(policy.min_warm_replicas, Reason.WARM_MINIMUM, f"minWarmReplicas is {policy.min_warm_replicas}")
    return verdict
