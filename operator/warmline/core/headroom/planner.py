"""Keeps the replay up to date, tick by tick, and turns the chosen candidate into a headroom."""

import math
from dataclasses import dataclass, field, replace
from statistics import median

import numpy as np

from warmline.api.spec import Slo, Spec, Spike
from warmline.core.capacity.curve import MissCurve
from warmline.core.headroom.choice import FIRST_CHOICE, LEADS_TO_TRUST, ReplayRecord, choose, first_choice
from warmline.core.headroom.forecasts import METHODS, Floats, Forecaster
from warmline.core.headroom.history import MINUTES_A_DAY
from warmline.core.headroom.spikes import Spikes
from warmline.core.headroom.trials import MARGINS, Orders, Scores, Step
from warmline.core.timing import Timing

# An incident says little about the replay's accuracy, so it counts as at most this many error budgets.
_INCIDENT_BUDGETS = 20
LEADS_BEFORE_CHOOSING = 2.0
# Until this many lead times have been replayed, the headroom covers the largest spike seen so far.
_LEADS_EXPECTING_SPIKES = 7.0
# If rounding up to whole replicas leaves error budget unused, a steady demand may be sized at this share of itself, up
# to the second share of the throughput.
_LEAST_LASTING_MARGIN, _MOST_UTILISATION = 0.94, 0.98
# That shortfall is at most this share of one replica in all, or a large fleet's last replica would flap.
_MOST_LACKING_REPLICAS = 0.15
_SHORTEST_MEMORY_LEADS, _LONGEST_MEMORY_S = 24, 2 * 86_400.0


@dataclass(frozen=True, slots=True, eq=False)
class Planner:
    forecaster: Forecaster = field(default_factory=Forecaster)
    orders: Orders = field(default_factory=Orders)
    scores: Scores = field(default_factory=Scores)
    # Indices into METHODS and MARGINS.
    choice: tuple[int, int] = FIRST_CHOICE
    replayed_s: float = 0.0
    # Decaying sums, in items: the misses that the replay predicted for the choices, and the real misses.
    expected_missed: float = 0.0
    really_missed: float = 0.0
    # (time, items a second) of the latest samples.
    recent: tuple[tuple[float, float], ...] = ()
    updated_at_s: float | None = None
    # Each method's forecast at that update, including its allowance for forecast error.
    forecasts: Floats = field(default_factory=lambda: np.zeros(len(METHODS)))
    spikes: Spikes | None = None
    # The least share of a lasting demand that is sized for.
    least_margin: float = 1.0


@dataclass(frozen=True, slots=True)
class Headroom:
    # The demand to size for is `base_items_per_s` plus `items_per_s`. The base is the present demand, or a little less
    # if the error budget can cover the difference.
    base_items_per_s: float
    items_per_s: float
    # A method's name, "ShortHistory" or "DeclaredSpike".
    source: str
    hold_s: float


@dataclass(frozen=True, slots=True)
class Measured:
    """How the real fleet is doing."""

    items_per_s: float
    noise_items_per_s: float
    miss_share_now: float
    miss_share_in_window: float
    # Another writer, a shortage or a budget sets the count, and not these plans.
    is_overruled: bool = False
    shares_spares: bool = False


def memory_s(slo: Slo, timing: Timing) -> float:
    """The time over which the replay's scores fade."""
    return min(_LONGEST_MEMORY_S, max(slo.window_s, _SHORTEST_MEMORY_LEADS * timing.lead_s))


def update_planner(
    planner: Planner, measured: Measured, curve: MissCurve | None, policy: Spec, timing: Timing, now_s: float
) -> Planner:
    elapsed_s = timing.tick_s if planner.updated_at_s is None else now_s - planner.updated_at_s
    slo = policy.slo
    # In Shadow or Paused mode Warmline does not set the count, so the real misses say nothing about these plans.
    is_in_charge = policy.mode.sets_count and not measured.is_overruled
    forecaster, orders, recent = planner.forecaster, planner.orders, planner.recent
    if not 0 < elapsed_s <= max(timing.lead_s, timing.few_samples_s):
        # After a gap in the data the forecasts start again, since the change across it is not a trend or a forecast
        # error.
        forecaster, orders, recent = (
            Forecaster(forecaster.history, forecast_error=forecaster.forecast_error),
            Orders(),
            (),
        )
        elapsed_s = timing.tick_s
    if not recent or now_s - recent[-1][0] >= timing.sample_s - timing.tick_s / 2:
        recent = (*recent[-2:], (now_s, measured.items_per_s))
    items_per_s = _without_outlier(measured.items_per_s, recent)

    real_items_per_s = forecaster.denoised(items_per_s, measured.noise_items_per_s)
    forecaster = forecaster.with_sample(
        items_per_s, measured.noise_items_per_s, orders.forecast_for_now, timing.lead_s, elapsed_s, now_s
    )
    plain = forecaster.plain_forecasts()
    forecasts = forecaster.with_error_margins(plain)
    orders, ordered, ready = orders.with_forecasts(plain, forecasts, timing, now_s)
    scores, choice, replayed_s = planner.scores, planner.choice, planner.replayed_s
    if 0 <= replayed_s <= LEADS_BEFORE_CHOOSING * timing.lead_s:
        choice = first_choice(timing.lead_s)
    expected_missed, really_missed = planner.expected_missed, planner.really_missed
    # Scoring starts after one lead time, since no replica that a method ordered could be Ready sooner.
    if curve is not None and forecaster.seen_s > timing.lead_s:
        kept_share = math.exp(-elapsed_s / memory_s(slo, timing))
        scores, missed = scores.with_step(
            Step(elapsed_s, real_items_per_s, ordered, ready, max(1, policy.min_warm_replicas)), curve, kept_share
        )
        replayed_s += elapsed_s
        if is_in_charge:
            items, most = items_per_s * elapsed_s, _INCIDENT_BUDGETS * slo.miss_budget
            expected_missed = expected_missed * kept_share + min(float(missed[choice]), most * items)
            really_missed = really_missed * kept_share + min(measured.miss_share_now, most) * items
    spikes = None
    if max(replayed_s, forecaster.seen_s - timing.lead_s) < _LEADS_EXPECTING_SPIKES * timing.lead_s:
        spikes = (planner.spikes or Spikes()).with_sample(items_per_s, measured.noise_items_per_s, timing.lead_s, now_s)
    least_margin = 1.0
    if curve is not None and replayed_s > LEADS_TO_TRUST * timing.lead_s:
        lacking_share = _MOST_LACKING_REPLICAS * curve.capacity_items_per_s / max(items_per_s, 1e-9)
        least_margin = max(_LEAST_LASTING_MARGIN, 1 / (_MOST_UTILISATION * curve.most_load), 1 - lacking_share)
    planner = Planner(
        forecaster,
        orders,
        scores,
        choice,
        replayed_s,
        expected_missed,
        really_missed,
        recent,
        now_s,
        forecasts,
        spikes,
        least_margin,
    )
    # The choice is made once per block of time, as the scores change slowly.
    if orders.open_highest is None and replayed_s > LEADS_BEFORE_CHOOSING * timing.lead_s and scores.items > 0:
        record = ReplayRecord(
            replayed_s / timing.lead_s,
            expected_missed,
            really_missed,
            measured.miss_share_in_window if is_in_charge else None,
            has_a_day=len(forecaster.history.items_per_s) >= MINUTES_A_DAY,
            shares_spares=measured.shares_spares,
        )
        return replace(planner, choice=choose(scores, record, choice[0], slo, timing.lead_s))
    return planner


def plan_headroom(planner: Planner, items_per_s: float, spike: Spike | None, timing: Timing) -> Headroom:
    forecaster, (method_index, margin_index) = planner.forecaster, planner.choice
    method = METHODS[method_index]
    planned = float(MARGINS[margin_index] * planner.forecasts[method_index])
    # A forecast may ignore a small, brief rise. A large or lasting one is always sized for.
    lasting = min(items_per_s, forecaster.quick_items_per_s, forecaster.slow_items_per_s)
    lasting *= min(1.0, max(planner.least_margin, float(MARGINS[margin_index])))
    on_a_ramp = forecaster.quick_items_per_s + forecaster.ramp_items_per_s if forecaster.ramp_items_per_s else 0.0
    planned = max(planned, items_per_s / 1.2, lasting, on_a_ramp)
    source = method.name if planner.replayed_s > LEADS_BEFORE_CHOOSING * timing.lead_s else "ShortHistory"
    if planner.spikes and items_per_s + planner.spikes.largest_items_per_s > max(planned, items_per_s):
        planned, source = items_per_s + planner.spikes.largest_items_per_s, "ShortHistory"
    if spike is not None:
        size = spike.items_per_second or items_per_s * (spike.percent or 0.0) / 100
        declared = items_per_s + size * timing.lead_s / max(spike.rise_time_s, timing.lead_s)
        if declared > planned:
            planned, source = declared, "DeclaredSpike"
    base = min(items_per_s, planned)
    return Headroom(base, planned - base, source, max(method.hold_leads * timing.lead_s, 2 * timing.sample_s))


def _without_outlier(items_per_s: float, recent: tuple[tuple[float, float], ...]) -> float:
    """One bad sample must not become a peak, a trend, or misses for the replay to pay for."""
    return min(items_per_s, 2 * median(rate for _, rate in recent))
