"""A backtest's page: the answer first, and then its charts."""

from dataclasses import replace

import numpy as np

from warmline.api.duration import format_duration
from warmline.cli.backtest.answer import ADVICE
from warmline.cli.backtest.notes import Basis
from warmline.kube.cluster import spell
from warmline.sim.trace import Floats
from warmline.tools.backtest.backtest import Backtest, Outcome
from warmline.tools.backtest.trust import Trust
from warmline.tools.report.answer import Answer, Chart, Section, Series
from warmline.tools.report.page import as_html
from warmline.wording import format_minute, time_unit

_MOST_POINTS, _MOST_PERIODS = 700, 168
_STYLE = """
.verdict { font-size: 1.35rem; line-height: 1.35; }
.verdict + .aside { color: inherit; background: #f5f5f5; padding: 0.6rem 0.9rem; }
table { font-size: 1rem; }
code { font-size: 0.875em; white-space: nowrap; }
"""


def as_page(answer: Answer, backtest: Backtest, trust: Trust, basis: Basis) -> str:
    record, slo = backtest.setup.record, backtest.setup.spec.slo
    unit, unit_s = time_unit(record.length_s)
    axis = f"{unit} from {format_minute(record.start_s)} UTC"

    def line(label: str, values: Floats, points: int = _MOST_POINTS, weights: Floats | None = None) -> Series:
        """Means over periods, as a week's steps would be a blur."""
        firsts = np.unique(np.arange(points) * len(values) // points)
        known = record.is_known * (1.0 if weights is None else weights)
        with np.errstate(invalid="ignore"):
            means = np.add.reduceat(np.nan_to_num(values) * known, firsts) / np.add.reduceat(known, firsts)
        xs = record.edges_s[[*firsts, -1]] / unit_s
        return Series(label, xs.tolist(), [*means.tolist(), means[-1]], "steps")

    ends = ["Warmline"] if len(backtest.warmline) == 1 else ["Warmline, if capacity is low", "Warmline, if it is high"]
    fleets: list[tuple[str, Outcome]] = [("What ran", backtest.recorded), *zip(ends, backtest.warmline, strict=True)]
    misses = [line(name, 100 * each.miss_shares, _MOST_PERIODS, record.requests) for name, each in fleets]
    period = format_duration(record.step_s * max(1, round(len(record.is_known) / _MOST_PERIODS)))
    charts = [
        Chart("Replicas paid for", axis, "replicas", [line(name, each.replicas) for name, each in fleets]),
        Chart("Requests", axis, "requests a second", [line("Demand", record.requests_per_s)]),
        Chart(
            f"Requests that miss the SLO, in periods of {period}",
            axis,
            "percent",
            misses,
            [("Allowed overall", 100 * slo.miss_budget)],
        ),
    ]
    xs = (trust.fidelity.times_s / unit_s).tolist()
    latencies = [
        Series("Recorded", xs, trust.fidelity.recorded_s.tolist(), "points"),
        Series("Simulated", xs, trust.fidelity.simulated_s.tolist()),
    ]
    latency = Chart(
        f"Mean {trust.fidelity.name} with the counts that ran",
        axis,
        trust.fidelity.name,
        latencies,
        y_is_time=True,
        log_y=True,
    )
    comparison, trusted, rests_on = answer.sections
    sections = [
        replace(comparison, charts=charts[:1]),
        replace(trusted, charts=[latency]),
        Section("Demand and misses", charts=charts[1:]),
        rests_on,
    ]
    aside = (
        f"Trust: {trust.verdict}. {ADVICE[trust.verdict]} The figures of the Warmline autoscaler are simulated: its "
        "own decision, replayed on the traffic that Prometheus recorded."
    )
    title = f"Warmline backtest: {spell(basis.subject.target)} in {basis.subject.namespace}"
    return as_html(replace(answer, sections=sections, title=title, aside=aside))
