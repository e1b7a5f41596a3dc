"""Estimates the replicas that a shorter cold start would save, from the demand history that the operator holds."""

import numpy as np
from numpy.typing import NDArray

from warmline.api.duration import format_duration
from warmline.api.spec import Spec
from warmline.api.status import Status
from warmline.controller.outcome import Decided, Outcome
from warmline.core.headroom.history import MINUTES_A_DAY
from warmline.core.headroom.planner import Planner

_FEWEST_MINUTES, _FEWEST_LEADS = 60, 8
_LEVEL_MINUTES = (1, 15, 60)
# A smaller saving is within the estimate's error, and is reported as zero.
_LEAST_REPLICAS = 0.05

Minutes = NDArray[np.float32]


def with_start_saving(status: Status, spec: Spec | str, outcome: Outcome, planner: Planner) -> Status:
    if not (isinstance(spec, Spec) and isinstance(outcome, Decided) and status.cold_start and status.capacity):
        return status
    start, lead_s, rate = outcome.decision.cold_start.start, outcome.decision.lead_s, status.capacity.items_per_second
    items_per_s = planner.forecaster.history.items_per_s[-MINUTES_A_DAY:]
    seen = int(np.count_nonzero(~np.isnan(items_per_s)))
    if start is None or rate <= 0 or seen < max(_FEWEST_MINUTES, _FEWEST_LEADS * lead_s / 60):
        return status
    shorter_s = lead_s - max(start.node_s, start.image_s, start.model_load_s) / 2
    saved = saved_replicas(items_per_s / rate, lead_s, shorter_s, spec)
    saved = round(saved, 2) if saved >= _LEAST_REPLICAS else 0.0
    figures = {"halving_saves_replicas": saved, "demand_history": format_duration(60 * seen)}
    return status.model_copy(update={"cold_start": status.cold_start.model_copy(update=figures)})


def saved_replicas(demand: Minutes, lead_s: float, shorter_s: float, spec: Spec) -> float:
    """`demand` is in replicas. The fleet is modelled as demand, plus forecast error, plus starting replicas.

    Replaying the real decision would cost far too much. `benchmarks/start_saving.py` compares the two.
    """
    # A long mean forecasts noisy demand best, and the last minute forecasts a trend best.
    levels = np.array([_trailing_mean(demand, minutes) for minutes in _LEVEL_MINUTES])
    seen, fewest = demand[~np.isnan(demand)], max(1, spec.min_warm_replicas)

    def held(within_s: float) -> float:
        whole, part = divmod(within_s / 60, 1)
        early, late = (_forecast_error(demand, levels, int(whole) + more, spec.slo.percentile) for more in (0, 1))
        return float(np.clip(seen + early + part * (late - early), fewest, spec.max_replicas).mean())

    ordered_a_minute = np.nansum(np.maximum(np.diff(np.clip(levels[-1], fewest, spec.max_replicas)), 0)) / len(seen)
    return max(0.0, held(lead_s) - held(shorter_s)) + float(ordered_a_minute) * (lead_s - shorter_s) / 60


def _trailing_mean(values: Minutes, minutes: int) -> NDArray[np.float64]:
    """The mean of the known values in each trailing window. NaN where the window's last value is unknown."""
    is_seen, window = ~np.isnan(values), np.ones(minutes)
    totals, counts = (np.convolve(each, window)[: len(values)] for each in (np.where(is_seen, values, 0), is_seen))
    return np.where(is_seen, totals / np.maximum(counts, 1), np.nan)


def _forecast_error(demand: Minutes, levels: NDArray[np.float64], ahead_minutes: int, percentile: float) -> float:
    """How far demand exceeded the best of the forecasts made `ahead_minutes` earlier, at the percentile."""
    above = demand[ahead_minutes:] - levels[:, : len(demand) - ahead_minutes]
    above = np.sort(above[:, ~np.isnan(above[0])])
    return max(0.0, float(above[:, int(above.shape[1] * percentile / 100)].min())) if above.size else 0.0
