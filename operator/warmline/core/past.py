"""Rebuilds what a policy would know had it been running, and joins that to what it does know.

`past_from`, `learn_from` and `replay_planner` are heavy. The `with_` functions are cheap enough for a tick.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from warmline.api.spec import Spec
from warmline.core.capacity.curve import MissCurve
from warmline.core.capacity.learner import Learner
from warmline.core.cold_start import Start, StartLog, estimate_cold_start, record_starts
from warmline.core.decide import State, decide
from warmline.core.headroom.choice import ReplayRecord, choose
from warmline.core.headroom.history import MINUTES_A_DAY, PAST_MINUTES, History
from warmline.core.headroom.planner import LEADS_BEFORE_CHOOSING, Measured, Planner, memory_s, update_planner
from warmline.core.observation import Observation, Pod
from warmline.core.timing import Timing

_MOST_ITEMS_PER_S = 1e9
# A bad sample spoils up to three minutes, which a median over this many ignores.
_MEDIAN_MINUTES = 7
_MOST_REPLAY_STEPS, _SHORT_STRIDE_MINUTES = 480, 3
# Per-minute data underestimates SLO misses, so a replay of it may use only this share of the error budget.
_BUDGET_SHARE = 0.6
_YEAR_S = 365 * 86_400.0

Minutes = NDArray[np.float32]
# Called often during heavy work, so that the caller can let others run.
Pause = Callable[[], None]


@dataclass(frozen=True, slots=True, eq=False)
class Past:
    # By the minute, oldest first, up to just before `end_minute`. NaN marks one that was not seen.
    items_per_s: Minutes = field(default_factory=lambda: np.empty(0, np.float32))
    end_minute: int = 0
    starts: tuple[Start, ...] = ()

    @property
    def seen_minutes(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.items_per_s)))


def past_from(items_per_s: NDArray[np.float64], first_minute: int, pods: Iterable[Pod], now_s: float) -> Past:
    """Keeps the plausible part of the demand, and the start times of these pods."""
    minutes = first_minute + np.arange(len(items_per_s))
    is_valid = (items_per_s >= 0) & (items_per_s < _MOST_ITEMS_PER_S)
    is_valid &= (minutes < now_s // 60) & (minutes >= now_s // 60 - PAST_MINUTES)
    started = tuple(pod for pod in pods if 0 < pod.start.created_s < (pod.start.ready_s or 0.0) <= now_s)
    starts = record_starts(StartLog(updated_at_s=0.0), started, now_s).starts
    if not is_valid.any():
        return Past(starts=starts)
    first, last = np.flatnonzero(is_valid)[[0, -1]]
    kept = np.where(is_valid, items_per_s, np.nan)[first : last + 1].astype(np.float32)
    return Past(_without_outliers(kept), int(minutes[last]) + 1, starts)


def learn_from(policy: Spec, observations: Iterable[tuple[float, Observation]], pause: Pause) -> Learner:
    state = State()
    for at_s, observation in observations:
        _, state = decide(policy, state, observation, at_s)
        pause()
    return state.learner


def has_own_fit(state: State) -> bool:
    return bool(state.learner.evidence.levels)


def curve_of(state: State) -> MissCurve | None:
    return state.learner.capacity.curve if state.learner.capacity else None


def replay_planner(policy: Spec, state: State, tick_s: float, now_s: float, pause: Pause) -> Planner:
    """The planner that the state's own demand history would have made. It takes a capacity to score anything."""
    history, curve = state.planner.forecaster.history, curve_of(state)
    sample_s = max((tick_s, *state.fleet.sample_periods_s[-1:]))
    timing = Timing(estimate_cold_start(state.starts, policy, now_s).duration_s, sample_s, tick_s)
    memory_minutes = memory_s(policy.slo, timing) / 60
    seen = np.flatnonzero(~np.isnan(history.items_per_s))
    # Steps much longer than the lead time would judge every method by a slower fleet than the real one.
    longest_stride = max(_SHORT_STRIDE_MINUTES, int(timing.lead_s / 120))
    stride = max(1, min(longest_stride, math.ceil(min(memory_minutes, len(seen)) / _MOST_REPLAY_STEPS)))
    steps = seen[::-stride][: min(_MOST_REPLAY_STEPS, math.ceil(memory_minutes / stride))][::-1]
    # The sample period is lengthened to fit the stride, or the planner would treat each step as a gap in the data.
    slack_s = max(0.0, 15.0 * stride - sample_s)
    timing = Timing(max(0.0, timing.cold_start_s - slack_s), sample_s + slack_s, tick_s)

    # A negative `replayed_s` keeps the planner from choosing a method at each step. Only the final choice is needed.
    planner, first_minute = Planner(replayed_s=-_YEAR_S), history.minute - len(history.items_per_s)
    items_per_request = state.demand.items_per_request if state.demand else 1.0
    for index in steps.tolist():
        items_per_s, minute = float(history.items_per_s[index]), first_minute + index
        # Every earlier minute, those that the stride skips too, and none that is later.
        last = max(0, index - 1)
        known = History(history.items_per_s[:last], minute - 1, float(history.items_per_s[last]), min(1, index))
        planner = replace(planner, forecaster=replace(planner.forecaster, history=known))
        # The fleet of that time did not follow these plans.
        measured = Measured(items_per_s, math.sqrt(items_per_s * items_per_request / 60), 0.0, 0.0, is_overruled=True)
        planner = update_planner(planner, measured, curve, policy, timing, 60.0 * minute + 30)
        pause()
    scores = replace(planner.scores, items=planner.scores.items * _BUDGET_SHARE)
    planner = replace(planner, scores=scores, replayed_s=planner.replayed_s + _YEAR_S)
    record = ReplayRecord(planner.replayed_s / timing.lead_s, 0.0, 0.0, None, len(history.items_per_s) >= MINUTES_A_DAY)
    if record.leads_replayed <= LEADS_BEFORE_CHOOSING or scores.items <= 0:
        return planner
    return replace(planner, choice=choose(scores, record, planner.choice[0], policy.slo, timing.lead_s))


def with_past(state: State, past: Past) -> State:
    forecaster = state.planner.forecaster
    forecaster = replace(forecaster, history=_join_demand(forecaster.history, past))
    starts = replace(state.starts, starts=_join_starts(state.starts.starts, past.starts))
    return replace(state, planner=replace(state.planner, forecaster=forecaster), starts=starts)


def with_learner(state: State, learner: Learner) -> State:
    """The history includes the samples seen live since the start, so the learner with more requests is kept."""
    own, past = state.learner.evidence, learner.evidence
    is_fuller = past.requests > own.requests and own.template in ("", past.template)
    return replace(state, learner=learner) if is_fuller else state


def with_replay(state: State, replayed: Planner) -> State:
    """Takes the replay's scores and choice of method. The live planner keeps its levels, orders and real misses."""
    planner = state.planner
    if replayed.replayed_s <= planner.replayed_s:
        return state
    planner = replace(planner, scores=replayed.scores, choice=replayed.choice, replayed_s=replayed.replayed_s)
    forecaster = replace(planner.forecaster, forecast_error=replayed.forecaster.forecast_error)
    return replace(state, planner=replace(planner, forecaster=forecaster))


def _without_outliers(items_per_s: Minutes) -> Minutes:
    """Drops peaks that are likely bad samples. A peak is kept if it lasted some minutes, or recurred in other hours."""
    known = np.nan_to_num(items_per_s)
    windows = sliding_window_view(np.pad(known, _MEDIAN_MINUTES // 2), _MEDIAN_MINUTES)
    lasting = np.sort(windows)[:, _MEDIAN_MINUTES // 2].max()
    hourly = np.sort(np.maximum.reduceat(known, np.arange(0, len(known), 60)))
    # The third highest, since one bad sample can fall on the turn of an hour.
    recurring = hourly[-3] if len(hourly) >= 3 else 0.0
    return np.where(known > 2 * max(lasting, recurring), np.float32(np.nan), items_per_s)


def _join_demand(live: History, past: Past) -> History:
    if not past.seen_minutes:
        return live
    if not live.minute_samples:
        # A history with no open minute would start anew at its next sample.
        last = int(np.flatnonzero(~np.isnan(past.items_per_s))[-1])
        minute = past.end_minute - len(past.items_per_s) + last
        return History(past.items_per_s[:last], minute, float(past.items_per_s[last]), 1)
    first_minute = past.end_minute - len(past.items_per_s)
    joined = np.full(min(PAST_MINUTES, max(len(live.items_per_s), live.minute - first_minute)), np.nan, np.float32)
    places = np.arange(len(past.items_per_s)) + (first_minute - live.minute + len(joined))
    fits = (places >= 0) & (places < len(joined))
    joined[places[fits]] = past.items_per_s[fits]
    own = live.items_per_s[-PAST_MINUTES:]
    np.copyto(joined[len(joined) - len(own) :], own, where=~np.isnan(own))
    return replace(live, items_per_s=joined)


def _join_starts(own: Sequence[Start], past: Sequence[Start]) -> tuple[Start, ...]:
    """The past adds only what came before the first start that the policy saw for itself."""
    watched_since_s = min((start.ended_s for start in own if start.kind == "witnessed"), default=math.inf)
    added = [start for start in past if start.ended_s < watched_since_s - 1]
    # For a pod that was Ready before Warmline watched, the history has the true start, which replaces the estimate.
    created_s = [start.ended_s - start.total_s for start in added]
    kept = [
        start
        for start in own
        if start.kind != "inherited" or all(abs(start.ended_s - start.total_s - at_s) > 1 for at_s in created_s)
    ]
    return (*added, *kept)
