"""The results, as Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from benchmarks.live import fidelity, plan
from benchmarks.live.outcome import Outcome
from benchmarks.live.prediction import Prediction
from benchmarks.live.race import Run
from benchmarks.live.tuning import HpaSettings
from benchmarks.pages import Verdict, markdown_table

_ROW_S = 30.0


@dataclass(frozen=True)
class Entry:
    title: str
    run: Run
    prediction: Prediction


def verdicts(case: plan.Case, warmline: Outcome, hpa: Outcome) -> list[Verdict]:
    least, most, ratio = case.least_attainment, case.most_cost_ratio, warmline.replica_seconds / hpa.replica_seconds
    held = warmline.attainment
    found = [("Warmline: within the SLO", f"at least {least:.0%}", f"{held:.2%}", held >= least)]
    if most is not None:
        found.append(("Warmline's replica-seconds over the HPA's", f"at most {most}", f"{ratio:.3f}", ratio <= most))
    return found


def race_section(entries: Sequence[Entry], settings: HpaSettings, load: plan.LoadCurve) -> str:
    return "\n\n".join(
        (
            "#### Warmline and the HPA",
            f"The HPA was tuned to a target of {settings.target_queue_ms} ms a request "
            f"and a scale-down window of {settings.stabilisation_s} s.",
            _totals(entries, load),
            "The real run, step by step, with the mean count of replicas:",
            _steps(entries, load),
        )
    )


def fidelity_section(comparisons: Sequence[fidelity.Comparison]) -> str:
    names = (("mean batch", 1, ".2f"), ("p99, Triton's summary (ms)", 1000, ".0f"), ("p99, client (ms)", 1000, ".0f"))
    rows = [
        (
            f"{one.share_of_capacity:.0%} ({one.requests:,} requests)",
            name,
            format(real * scale, style),
            format(simulated * scale, style),
            f"{error:+.1%}",
        )
        for one in comparisons
        for (name, scale, style), real, simulated, error in zip(names, one.real, one.simulated, one.errors, strict=True)
    ]
    largest = max(abs(error) for one in comparisons for error in one.errors)
    verdict = "met" if all(one.within_tolerance for one in comparisons) else "**missed**"
    return "\n\n".join(
        (
            "#### The simulator and Triton",
            markdown_table(("load", "figure", "real", "simulated", "difference"), rows),
            f"The largest difference is {largest:.1%}, so the target of {fidelity.TOLERANCE:.0%} is {verdict}.",
        )
    )


def _totals(entries: Sequence[Entry], load: plan.LoadCurve) -> str:
    header = (
        "autoscaler",
        "requests",
        "cold start, real",
        "within the SLO, real",
        "within the SLO, simulated",
        "replica-seconds, real",
        "replica-seconds, simulated",
    )
    rows = []
    for entry in entries:
        real, mean = entry.run.outcome(0, load.duration_s), entry.prediction.mean
        shares = [outcome.attainment for outcome in entry.prediction.outcomes]
        costs = [outcome.replica_seconds for outcome in entry.prediction.outcomes]
        rows.append(
            (
                entry.title,
                f"{len(entry.run.requests):,}",
                f"{entry.run.census.mean_cold_start_s:.0f} s",
                f"{real.attainment:.2%}" + (" (**missed**)" if real.attainment < plan.PERCENTILE / 100 else ""),
                f"{mean.attainment:.2%} ({min(shares):.2%} to {max(shares):.2%})",
                f"{real.replica_seconds:,.0f}",
                f"{mean.replica_seconds:,.0f} ({min(costs):,.0f} to {max(costs):,.0f})",
            )
        )
    return markdown_table(header, rows)


def _steps(entries: Sequence[Entry], load: plan.LoadCurve) -> str:
    columns = [f"{entry.title}: {figure}" for entry in entries for figure in ("replicas", "within the SLO")]
    rows = []
    for start_s, end_s in pairwise(np.linspace(0, load.duration_s, max(1, round(load.duration_s / _ROW_S)) + 1)):
        rate = np.diff(load.trace().requests_before(np.array([start_s, end_s])))[0] / (end_s - start_s)
        row = [f"{start_s:.0f} to {end_s:.0f}", f"{rate:.0f}"]
        for entry in entries:
            outcome = entry.run.outcome(start_s, end_s)
            row += [f"{outcome.replica_seconds / (end_s - start_s):.1f}", f"{outcome.attainment:.1%}"]
        rows.append(row)
    return markdown_table(("seconds", "req/s", *columns), rows)
