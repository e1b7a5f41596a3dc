"""Picks the cheapest candidate that would have kept within the error budget, steering by what is left of it."""

import math
from dataclasses import dataclass

import numpy as np

from warmline.api.spec import Slo
from warmline.core.headroom.forecasts import LONG_LEAD_S, METHODS, Floats, Method
from warmline.core.headroom.trials import MARGINS, Scores

# The choice until enough has been replayed, as indices into METHODS and MARGINS.
FIRST_CHOICE = (METHODS.index(Method(has_trend=True, hold_leads=1)), int(np.searchsorted(MARGINS, 1.1)))
# A long lead time gets a smaller first margin: it is paid for over most of an hour, and the trend has many samples.
_LONG_LEAD_CHOICE = (FIRST_CHOICE[0], int(np.searchsorted(MARGINS, 1.04)))

# The share of the error budget to spend, at most and at least.
_MOST_AIM, _LEAST_AIM = 0.8, 0.72
# An unpredictable overload misses one lead time of requests. Error budget is reserved for this many of them per SLO
# window.
_OVERLOADS_RESERVED_FOR = 1 / 3
# The share that a member of a pool of spare nodes leaves for the times when it finds the pool empty.
EMPTY_POOL_RISK = 0.3
# How much less is risked for each share of the budget spent beyond the aim.
_STEERING_GAIN = 1.5
_LEAST_RISK = 0.2
# Half as much is risked after this many lead times as in the long run.
_CAUTIOUS_LEADS = 3.0
# The replay's misses are scaled by how those of the candidates followed compared with the real ones, within bounds.
_LEAST_TRUST, _MOST_TRUST = 0.35, 3.0
# Misses come in bursts, so a short time without them proves little. Trust in the replay may double after this many lead
# times.
LEADS_TO_TRUST = 50.0
# If every candidate exceeds the budget, those within this multiple of the fewest misses are accepted, so that the
# largest margin is not paid for in vain.
_UNAVOIDABLE_SLACK = 1.3
# Staying further below the error budget may cost at most this multiple. Where misses fall slowly with load, the cost
# would have no limit.
_LARGEST_CAUTION_PREMIUM = 1.15
# The widest margin that may be chosen grows by this much for each lead time replayed.
_MARGIN_GROWTH = 0.02
# Another method must be this much cheaper to take over.
_SWITCH_SAVING = 0.003
# A ramp or a daily rise that happened to be covered anyway leaves no trace in the scores. So methods that would predict
# the next one get a discount on their cost.
_TREND_PREFERENCE = np.array([0.99 if method.has_trend else 1.0 for method in METHODS])
_SHAPE_PREFERENCE = np.array([1.0 if method.shape == "none" else 0.975 for method in METHODS])
# Peak methods may not use small margins: they have no error allowance, and nothing else raises them before a spike.
_IS_ALLOWED = np.array([(method.peak_window_s == 0) | (MARGINS > 0.965) for method in METHODS])
_DISTANCE_FROM_FIRST = np.add.outer(
    np.arange(len(METHODS)) != FIRST_CHOICE[0], np.abs(MARGINS - MARGINS[FIRST_CHOICE[1]])
)


@dataclass(frozen=True, slots=True)
class ReplayRecord:
    leads_replayed: float
    # In items: what the replay said that the choices so far would miss, and what was really missed.
    expected_missed: float
    really_missed: float
    # Over the SLO's window. None where the fleet does not follow these choices.
    real_miss_share: float | None
    has_a_day: bool
    shares_spares: bool = False


def first_choice(lead_s: float) -> tuple[int, int]:
    return FIRST_CHOICE if lead_s < LONG_LEAD_S else _LONG_LEAD_CHOICE


def choose(scores: Scores, record: ReplayRecord, current_method: int, slo: Slo, lead_s: float) -> tuple[int, int]:
    """Returns the indices of a method and a margin.

    Recurring misses are kept within the error budget at any cost. Further safety, including against a one-off overload,
    may cost only a bounded amount more.
    """
    costs = _costs(scores, current_method, record.has_a_day)
    budget_items = slo.miss_budget * scores.items
    widest_margin = MARGINS[first_choice(lead_s)[1]] + _MARGIN_GROWTH * record.leads_replayed
    recurring = np.where(_IS_ALLOWED & (widest_margin >= MARGINS), scores.missed_but_once, math.inf)
    trust = (record.expected_missed + 0.1 * budget_items) / (record.really_missed + 0.1 * budget_items)
    trust = min(_MOST_TRUST, 1 + (record.leads_replayed / LEADS_TO_TRUST) ** 2, max(_LEAST_TRUST, trust))
    least_cost = costs[recurring <= max(budget_items * min(1.0, trust), _UNAVOIDABLE_SLACK * recurring.min())].min()

    missed = np.where(costs <= _LARGEST_CAUTION_PREMIUM * least_cost, (recurring + scores.missed) / 2, math.inf)
    allowed_items = budget_items * _risk(record, slo, lead_s) * trust
    allowed_items = max(allowed_items, _UNAVOIDABLE_SLACK * float(missed.min()))
    return divmod(int(np.where(missed <= allowed_items, costs, math.inf).argmin()), len(MARGINS))


def _risk(record: ReplayRecord, slo: Slo, lead_s: float) -> float:
    """The share of the error budget that a candidate may have used."""
    aim = max(_LEAST_AIM, _MOST_AIM - _OVERLOADS_RESERVED_FOR * lead_s / slo.window_s / slo.miss_budget)
    spent = aim if record.real_miss_share is None else record.real_miss_share / slo.miss_budget
    aim -= EMPTY_POOL_RISK * record.shares_spares
    steered = min(1.25 * aim, max(_LEAST_RISK, aim + _STEERING_GAIN * (aim - spent)))
    return steered * record.leads_replayed / (record.leads_replayed + _CAUTIOUS_LEADS)


def _costs(scores: Scores, current_method: int, has_a_day: bool) -> Floats:
    costs: Floats = (scores.ordered * _TREND_PREFERENCE * (_SHAPE_PREFERENCE if has_a_day else 1.0))[:, None] * MARGINS
    costs[current_method] *= 1 - _SWITCH_SAVING
    # Where minWarmReplicas covers the load, all candidates cost the same, and the tie goes to the first choice.
    np.maximum(costs, scores.least_ordered * (1 + 1e-6 * _DISTANCE_FROM_FIRST), out=costs)
    return costs
