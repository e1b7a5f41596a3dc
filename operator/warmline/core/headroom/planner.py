"""Follows the cheapest candidate that would have kept within the error budget, and steers by what is left of it."""

import math
from dataclasses import dataclass, field
from statistics import median

import numpy as np

from warmline.api.spec import Mode, Spec, Spike
from warmline.core.capacity.estimate import MissCurve, miss_budget
from warmline.core.headroom.forecasts import METHODS, Floats, Forecaster, Method
from warmline.core.headroom.history import MINUTES_A_DAY
from warmline.core.headroom.trials import MARGINS, Orders, Scores, Step
from warmline.core.timing import Timing

# The share of the error budget to spend. The rest is for what no history shows.
_AIM = 0.8
# How much less is risked for each share of the budget spent beyond the aim.
_STEERING_GAIN = 1.5
_LEAST_RISK = 0.35
# The replay's misses are scaled by how those of the candidates followed compared with the real ones, within bounds.
_LEAST_TRUST, _MOST_TRUST = 0.5, 3.0
# Misses that no candidate avoids are no cause to pay for the largest margin.
_UNAVOIDABLE_SLACK = 1.3
# An incident says little of how well the replay predicts, so it counts as no more than this many budgets.
_INCIDENT_BUDGETS = 20
# Caution beyond the budget may cost at most this multiple. Where misses fall slowly with load, it would cost any sum.
_LARGEST_CAUTION_PREMIUM = 1.15
# A wide margin must be earned: the widest that may be chosen grows by this much for each lead time seen.
_MARGIN_GROWTH = 0.02
# Until there is a replay to go by. After that, half of the budget is risked once this many lead times have been seen.
_FIRST_CHOICE = (METHODS.index(Method(has_trend=True, hold_leads=1)), int(np.searchsorted(MARGINS, 1.1)))
_LEADS_BEFORE_CHOOSING = 2.0
_CAUTIOUS_LEADS = 3.0
_TIE_BREAK = 1 + 1e-6 * np.add.outer(
    np.arange(len(METHODS)) != _FIRST_CHOICE[0], np.abs(MARGINS - MARGINS[_FIRST_CHOICE[1]])
)
# Another method must be this much cheaper to take over.
_SWITCH_SAVING = 0.003
# A ramp or a daily step that something else happened to cover leaves no trace in the scores. So the methods that would
# see the next one coming are worth a premium.
_TREND_PREFERENCE = np.array([0.99 if method.has_trend else 1.0 for method in METHODS])
_SHAPE_PREFERENCE = np.array([1.0 if method.shape == "none" else 0.975 for method in METHODS])
_LONGEST_MEMORY_S = 2 * 86_400.0


@dataclass(frozen=True, slots=True, eq=False)
class Planner:
    forecaster: Forecaster = field(default_factory=Forecaster)
    orders: Orders = field(default_factory=Orders)
    scores: Scores = field(default_factory=Scores)
    # Indices into METHODS and MARGINS.
    choice: tuple[int, int] = _FIRST_CHOICE
    replayed_s: float = 0.0
    # Fading sums, in items: what the replay said that the choices would miss, and what was really missed.
    expected_missed: float = 0.0
    really_missed: float = 0.0
    # (time, items a second) of the latest samples.
    recent: tuple[tuple[float, float], ...] = ()
    updated_at_s: float | None = None


@dataclass(frozen=True, slots=True)
class Headroom:
    # The demand to size for is `base_items_per_s` plus `items_per_s`. The base is the present demand, unless that is
    # a passing high which the error budget can bear.
    base_items_per_s: float
    items_per_s: float
    # A method's name, "ShortHistory" or "DeclaredSpike".
    source: str
    hold_s: float


@dataclass(frozen=True, slots=True)
class Outcome:
    """How the real fleet is doing."""

    items_per_s: float
    noise_items_per_s: float
    miss_share_now: float
    miss_share_in_window: float


def update_planner(
    planner: Planner, outcome: Outcome, curve: MissCurve | None, policy: Spec, timing: Timing, now_s: float
) -> Planner:
    elapsed_s = timing.tick_s if planner.updated_at_s is None else now_s - planner.updated_at_s
    slo = policy.slo
    # The fleet of a shadow or a paused policy is someone else's, and says nothing of these plans.
    is_in_charge = policy.mode is Mode.ACTIVE
    forecaster, orders, recent = planner.forecaster, planner.orders, planner.recent
    if not 0 < elapsed_s <= max(timing.lead_s, 4 * timing.sample_s):
        # A difference across a gap is neither a trend nor a surprise.
        forecaster, orders, recent = Forecaster(forecaster.history, surprise=forecaster.surprise), Orders(), ()
        elapsed_s = timing.tick_s
    if not recent or now_s - recent[-1][0] >= timing.sample_s - timing.tick_s / 2:
        recent = (*recent[-2:], (now_s, outcome.items_per_s))
    items_per_s = _without_lone_leap(outcome.items_per_s, recent)

    real_items_per_s = forecaster.denoised(items_per_s, outcome.noise_items_per_s)
    forecaster = forecaster.with_sample(
        items_per_s, outcome.noise_items_per_s, orders.forecast_for_now, timing.lead_s, elapsed_s, now_s
    )
    plain = forecaster.plain_forecasts()
    orders, ordered, ready = orders.with_forecasts(plain, forecaster.with_surprises(plain), timing, now_s)
    scores, choice, replayed_s = planner.scores, planner.choice, planner.replayed_s
    expected_missed, really_missed = planner.expected_missed, planner.really_missed
    # Until a lead time has passed, what is Ready owes nothing to the methods.
    if curve is not None and forecaster.seen_s > timing.lead_s:
        kept_share = math.exp(-elapsed_s / min(_LONGEST_MEMORY_S, max(slo.window_s, 24 * timing.lead_s)))
        scores, missed = scores.with_step(
            Step(elapsed_s, real_items_per_s, ordered, ready, policy.min_warm_replicas), curve, kept_share
        )
        replayed_s += elapsed_s
        if is_in_charge:
            items, most = items_per_s * elapsed_s, _INCIDENT_BUDGETS * miss_budget(slo)
            expected_missed = expected_missed * kept_share + min(float(missed[choice]), most * items)
            really_missed = really_missed * kept_share + min(outcome.miss_share_now, most) * items
        # Once a block is enough: the scores move slowly.
        if orders.open_highest is None and replayed_s > _LEADS_BEFORE_CHOOSING * timing.lead_s and scores.items > 0:
            budget = miss_budget(slo) * scores.items
            trust = (expected_missed + 0.1 * budget) / (really_missed + 0.1 * budget)
            spent_share = outcome.miss_share_in_window / miss_budget(slo) if is_in_charge else _AIM
            risk = _risk(spent_share, replayed_s / timing.lead_s)
            allowed_items = budget * risk * min(_MOST_TRUST, max(_LEAST_TRUST, trust))
            widest_margin = MARGINS[_FIRST_CHOICE[1]] + _MARGIN_GROWTH * replayed_s / timing.lead_s
            has_a_day = len(forecaster.history.items_per_s) >= MINUTES_A_DAY
            eligible = np.where(widest_margin >= MARGINS, scores.missed_but_once, math.inf)
            choice = _choose(_costs(scores, choice[0], has_a_day), eligible, allowed_items, budget)
    return Planner(forecaster, orders, scores, choice, replayed_s, expected_missed, really_missed, recent, now_s)


def plan_headroom(planner: Planner, items_per_s: float, spike: Spike | None, timing: Timing) -> Headroom:
    forecaster, (method_index, margin_index) = planner.forecaster, planner.choice
    method = METHODS[method_index]
    planned = float(MARGINS[margin_index] * forecaster.with_surprises(forecaster.plain_forecasts())[method_index])
    # A forecast may ride out a small, passing rise. A large or a lasting one is real, whatever the forecast says.
    lasting = min(items_per_s, forecaster.quick_items_per_s, forecaster.slow_items_per_s)
    on_a_ramp = forecaster.quick_items_per_s + forecaster.ramp_items_per_s if forecaster.ramp_items_per_s else 0.0
    planned = max(planned, items_per_s / 1.2, lasting, on_a_ramp)
    source = method.name if planner.replayed_s > _LEADS_BEFORE_CHOOSING * timing.lead_s else "ShortHistory"
    if spike is not None:
        size = spike.items_per_second or items_per_s * (spike.percent or 0.0) / 100
        declared = items_per_s + size * timing.lead_s / max(spike.rise_time_s, timing.lead_s)
        if declared > planned:
            planned, source = declared, "DeclaredSpike"
    base = min(items_per_s, planned)
    return Headroom(base, planned - base, source, max(method.hold_leads * timing.lead_s, 2 * timing.sample_s))


def _without_lone_leap(items_per_s: float, recent: tuple[tuple[float, float], ...]) -> float:
    """One bad sample must not become a peak, a trend, or misses for the replay to pay for."""
    return min(items_per_s, 2 * median(rate for _, rate in recent))


def _risk(spent_share: float, leads_seen: float) -> float:
    """The share of the error budget that a candidate may have used."""
    steered = min(1.0, max(_LEAST_RISK, _AIM + _STEERING_GAIN * (_AIM - spent_share)))
    return steered * leads_seen / (leads_seen + _CAUTIOUS_LEADS)


def _costs(scores: Scores, incumbent: int, has_a_day: bool) -> Floats:
    costs: Floats = (scores.ordered * _TREND_PREFERENCE * (_SHAPE_PREFERENCE if has_a_day else 1.0))[:, None] * MARGINS
    costs[incumbent] *= 1 - _SWITCH_SAVING
    # Where the warm minimum covers the load, caution is free.
    np.maximum(costs, scores.least_ordered * _TIE_BREAK, out=costs)
    return costs


def _choose(costs: Floats, missed: Floats, allowed_items: float, budget_items: float) -> tuple[int, int]:
    unavoidable = _UNAVOIDABLE_SLACK * float(missed.min())
    within_budget = float(costs[missed <= max(budget_items, unavoidable)].min())
    affordable = costs <= _LARGEST_CAUTION_PREMIUM * within_budget
    allowed_items = max(allowed_items, unavoidable, float(missed[affordable].min()))
    return divmod(int(np.where(missed <= allowed_items, costs, math.inf).argmin()), len(MARGINS))
