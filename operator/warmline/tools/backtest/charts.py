"""A backtest's charts over time, each with its rollouts marked."""

from dataclasses import replace

import numpy as np

from warmline.api.duration import format_duration
from warmline.sim.trace import Floats
from warmline.tools.backtest.backtest import Backtest
from warmline.tools.backtest.trust import Fidelity
from warmline.tools.report.answer import Chart, Series
from warmline.wording import format_minute, time_unit

_MOST_POINTS, _MOST_PERIODS = 700, 168


class Charts:
    def __init__(self, backtest: Backtest) -> None:
        self._setup, self._record = backtest.setup, backtest.setup.record
        self._unit, self._unit_s = time_unit(self._record.length_s)
        names = (
            ["Warmline"] if len(backtest.warmline) == 1 else ["Warmline, weak replicas", "Warmline, strong replicas"]
        )
        self._fleets = [("What ran", backtest.recorded), *zip(names, backtest.warmline, strict=True)]

    def replicas(self) -> Chart:
        return self._chart("Replicas paid for", "replicas", [self._line(n, each.replicas) for n, each in self._fleets])

    def demand(self) -> Chart:
        return self._chart("Requests", "requests a second", [self._line("Demand", self._record.requests_per_s)])

    def misses(self) -> Chart:
        record = self._record
        lines = [self._line(n, 100 * each.miss_shares, _MOST_PERIODS, record.requests) for n, each in self._fleets]
        period = format_duration(record.step_s * max(1, round(len(record.is_known) / _MOST_PERIODS)))
        chart = self._chart(f"SLO misses in each {period}", "percent of requests", lines)
        return replace(chart, levels=[("Allowed overall", 100 * self._setup.spec.slo.miss_budget)])

    def fidelity(self, fidelity: Fidelity) -> Chart:
        xs = (fidelity.times_s / self._unit_s).tolist()
        recorded = Series("Recorded", xs, fidelity.recorded_s.tolist(), "points")
        simulated = Series("Simulated", xs, fidelity.simulated_s.tolist())
        chart = self._chart(f"Mean {fidelity.name} of what ran", fidelity.name, [recorded, simulated])
        return replace(chart, y_is_time=True, log_y=True)

    def _chart(self, title: str, y_label: str, series: list[Series]) -> Chart:
        marks = [("Rollout", each.at_s / self._unit_s) for each in self._setup.templates.rollouts()]
        return Chart(
            title, f"{self._unit} from {format_minute(self._record.start_s)} UTC", y_label, series, marks=marks
        )

    def _line(self, label: str, values: Floats, points: int = _MOST_POINTS, weights: Floats | float = 1.0) -> Series:
        """Means over periods, as a week's steps would be a blur."""
        firsts, known = np.unique(np.arange(points) * len(values) // points), self._record.is_known * weights
        with np.errstate(invalid="ignore"):
            means = np.add.reduceat(np.nan_to_num(values) * known, firsts) / np.add.reduceat(known, firsts)
        xs = self._record.edges_s[[*firsts, -1]] / self._unit_s
        return Series(label, xs.tolist(), [*means.tolist(), means[-1]], "steps")
