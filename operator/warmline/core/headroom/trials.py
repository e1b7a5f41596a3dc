"""Runs every method at every margin as a fluid fleet against the real demand, and keeps each one's cost and misses.

Fluid fleets are not rounded to whole replicas, so no candidate wins by where a steady load happens to fall.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from warmline.core.capacity.curve import MissCurve
from warmline.core.headroom.forecasts import METHODS, Floats
from warmline.core.timing import Timing

# Fine where most workloads end up, and coarse beyond.
MARGINS = np.exp(np.concatenate((np.arange(-0.15, 0.2, 0.015), np.arange(0.24, 0.73, 0.06))))
_HOLD_LEADS = np.array([method.hold_leads for method in METHODS])
_BLOCKS_A_LEAD = 8
# Clients give up, so a backlog does not outgrow this many SLOs' worth of work.
_LONGEST_BACKLOG_SLOS = 20


def _by_candidate() -> Floats:
    return np.zeros((len(METHODS), len(MARGINS)))


@dataclass(frozen=True, slots=True, eq=False)
class Orders:
    """What each method has asked for recently, in items a second at a margin of 1, in blocks of time."""

    # For each closed block: its end, then by method its highest forecast, lowest order and last plain forecast.
    ends_s: Floats = field(default_factory=lambda: np.empty(0))
    blocks: Floats = field(default_factory=lambda: np.empty((0, 3, len(METHODS))))
    open_since_s: float = -math.inf
    open_highest: Floats | None = None
    open_lowest: Floats | None = None
    # From the closed blocks: the highest forecast within the hold, and the lowest order within the cold start.
    held: Floats | float = 0.0
    started: Floats | float = math.inf
    forecast_for_now: Floats | None = None

    def with_forecasts(
        self, plain: Floats, forecasts: Floats, timing: Timing, now_s: float
    ) -> tuple["Orders", Floats, Floats]:
        """Also returns what is ordered, and what is Ready: the least that was ordered throughout a cold start."""
        highest = forecasts if self.open_highest is None else np.maximum(self.open_highest, forecasts)
        ordered = np.maximum(highest, self.held)
        lowest = ordered if self.open_lowest is None else np.minimum(self.open_lowest, ordered)
        ready = np.minimum(lowest, self.started)
        block_s = timing.lead_s / _BLOCKS_A_LEAD
        if 0 <= now_s - self.open_since_s < block_s - timing.tick_s / 2:
            still_open = Orders(
                self.ends_s,
                self.blocks,
                self.open_since_s,
                highest,
                lowest,
                self.held,
                self.started,
                self.forecast_for_now,
            )
            return still_open, ordered, ready

        kept = (self.ends_s > now_s - _HOLD_LEADS.max() * timing.lead_s) & (self.ends_s < now_s)
        ends_s = np.append(self.ends_s[kept], now_s)
        blocks = np.concatenate((self.blocks[kept], [(highest, lowest, plain)]))
        ages_s = now_s - ends_s + block_s / 2
        held = np.where(ages_s[:, None] < _HOLD_LEADS * timing.lead_s, blocks[:, 0], 0.0).max(axis=0)
        started = blocks[ages_s <= max(timing.cold_start_s + timing.tick_s, block_s), 1].min(axis=0)
        a_lead_old = int(np.searchsorted(ends_s, now_s - timing.lead_s + block_s, side="right")) - 1
        forecast_for_now = blocks[a_lead_old, 2] if a_lead_old >= 0 else None
        return Orders(ends_s, blocks, now_s, None, None, held, started, forecast_for_now), ordered, ready


@dataclass(frozen=True, slots=True, eq=False)
class Scores:
    """Sums in items, which decay over the SLO's window."""

    items: float = 0.0
    # By method, at a margin of 1; and what the warm minimum costs whatever is ordered.
    ordered: Floats = field(default_factory=lambda: np.zeros(len(METHODS)))
    least_ordered: float = 0.0
    missed: Floats = field(default_factory=_by_candidate)
    backlog: Floats = field(default_factory=_by_candidate)
    # What was missed in the overload that is going on, and in the worst one so far.
    missed_in_overload: Floats = field(default_factory=_by_candidate)
    missed_in_worst_overload: Floats = field(default_factory=_by_candidate)

    @property
    def missed_but_once(self) -> Floats:
        """The misses without the worst overload. A single overload is no reason to pay for more headroom for days."""
        return np.maximum(self.missed - self.missed_in_worst_overload, 0.0)

    def with_step(self, step: "Step", curve: MissCurve, kept_share: float) -> tuple["Scores", Floats]:
        """Also returns the items that each candidate missed in this step."""
        items = step.items_per_s * step.elapsed_s
        least = curve.capacity_items_per_s * step.min_replicas
        supply = np.maximum(step.ready[:, None] * MARGINS, least)
        throughput = supply * curve.most_load
        backlog = np.maximum(self.backlog + items - throughput * step.elapsed_s, 0.0)
        np.minimum(backlog, throughput * (_LONGEST_BACKLOG_SLOS * curve.latency_s), out=backlog)
        steady = np.exp(np.interp(step.items_per_s / supply, curve.loads, curve.log_miss_shares))
        missed = np.maximum(steady, np.minimum(backlog / (throughput * curve.latency_s), 1.0)) * items
        in_overload = (self.missed_in_overload * kept_share + missed) * (backlog > 0)
        scores = Scores(
            self.items * kept_share + items,
            self.ordered * kept_share + step.ordered * step.elapsed_s,
            self.least_ordered * kept_share + least * step.elapsed_s,
            self.missed * kept_share + missed,
            backlog,
            in_overload,
            np.maximum(self.missed_in_worst_overload * kept_share, in_overload),
        )
        return scores, missed


class Step(NamedTuple):
    elapsed_s: float
    items_per_s: float
    # By method.
    ordered: Floats
    ready: Floats
    min_replicas: int
