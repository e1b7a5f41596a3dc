"""`warmline validate scaling`: from a table of runs to the answer."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from warmline.errors import InputError, format_lines
from warmline.tools.report.answer import Answer, Section
from warmline.tools.validate.check import conclusion
from warmline.tools.validate.scaling.judge import (
    DEFAULT_REFERENCE_TOLERANCE,
    Scaling,
    Thresholds,
    check_scaling,
    least_efficiency,
    work_out,
)
from warmline.tools.validate.scaling.names import Kind, Mode
from warmline.tools.validate.scaling.series import find_series
from warmline.tools.validate.scaling.speedup import Step, should_stay_flat
from warmline.tools.validate.scaling.table import Runs, TableOptions, read_runs


def validate_scaling(
    file: Path, reference: Path | None, options: TableOptions, min_efficiency: float | None, tolerance: float | None
) -> Answer:
    if tolerance is not None and reference is None:
        raise InputError("--reference-tolerance is for use with --reference")
    thresholds = Thresholds(min_efficiency, DEFAULT_REFERENCE_TOLERANCE if tolerance is None else tolerance)
    table = read_runs(file, options)
    reference_runs = read_runs(reference, options).runs if reference else ()
    results = [work_out(series) for series in find_series(table.runs, reference_runs)]
    checks, notes = list(check_scaling(results, _names(results), thresholds)), _notes(table, results)
    return conclusion(checks, _figures(results, thresholds, notes), [*map(_section, results), Section("", notes)])


def _names(results: Sequence[Scaling]) -> list[str]:
    """Only as much as tells the series apart."""
    parts = [(*each.series.runs[0].group, each.series.runs[0].label) for each in results]
    differ = [len(set(values)) > 1 for values in zip(*parts, strict=True)]
    return [
        " ".join(filter(None, [*(part for part, shown in zip(own, differ, strict=True) if shown), _held(result)]))
        for own, result in zip(parts, results, strict=True)
    ]


def _held(result: Scaling) -> str:
    mode, held = result.series.mode, result.series.held
    if held in (None, 1):
        return ""
    return f"with {held} replicas" if mode is Mode.SHARDS else f"with {held} shards each"


def _notes(table: Runs, results: Sequence[Scaling]) -> list[str]:
    notes = []
    if in_step := dict.fromkeys(name for result in results for name in result.likeness.in_step):
        notes.append(f"In step with the replicas, and so the same for each: {', '.join(in_step)}.")
    if any(step.speedup.interval is None for result in results for step in result.steps[1:]):
        notes.append("Without repeats the spread is unknown: give a row for each of three runs or more.")
    used = {run.line for result in results for run in result.series.runs}
    if alone := [run.line for run in table.runs if run.line not in used]:
        notes.append(
            f"Not judged, as no run differs only in its shards or only in its replicas: {format_lines(alone)}."
        )
    notes += (f"Not judged, as it is blank: {name} on {format_lines(own)}." for name, own in table.blank_lines.items())
    if table.unused_columns:
        notes.append(f"Columns not used: {', '.join(table.unused_columns)}.")
    return notes


def _figures(results: Sequence[Scaling], thresholds: Thresholds, notes: Sequence[str]) -> dict[str, object]:
    return {
        "missing_fields": list(dict.fromkeys(field for result in results for field in result.likeness.missing)),
        "series": [
            {
                "metric": result.series.runs[0].label,
                "kind": result.series.runs[0].kind,
                "mode": result.series.mode,
                "group": result.series.runs[0].group,
                "baseline_n": result.steps[0].n,
                "points": [_step_as_figures(result, step, thresholds) for step in result.steps],
            }
            for result in results
        ],
        "notes": notes,
    }


def _step_as_figures(result: Scaling, step: Step, thresholds: Thresholds) -> dict[str, object]:
    scales = not should_stay_flat(result.series)
    reference = step.reference and asdict(step.reference) | {
        "speedup": step.reference_speedup.value if step.reference_speedup else None,
        "efficiency": step.reference_efficiency if scales else None,
    }
    return {
        "n": step.n,
        "gpus": step.gpus,
        **asdict(step.sample),
        "speedup": step.speedup.value,
        "speedup_interval": step.speedup.interval,
        "ideal_speedup": step.ideal_speedup,
        "efficiency": step.efficiency.value if scales else None,
        "efficiency_interval": step.efficiency.interval if scales else None,
        "min_efficiency": least_efficiency(result, step, thresholds)[0] if scales else None,
        "reference": reference,
    }


def _section(result: Scaling) -> Section:
    first, base = result.series.runs[0], result.steps[0].n
    what = {Kind.RATE: "a rate", Kind.TIME: "a whole job's time", Kind.LATENCY: "a request's time"}[first.kind]
    title = ", ".join(filter(None, [*first.group, f"{first.label} ({what})", _held(result)]))
    ratio = f"R(n) / R({base})" if first.kind is Kind.RATE else f"T({base}) / T(n)"
    ideal = "n" if base == 1 else f"(n / {base})"
    meaning = "which replicas should leave at 1" if should_stay_flat(result.series) else f"E(n) = S(n) / {ideal}"
    rows = [_row(result, step) for step in result.steps]
    shown = [name for name in rows[0] if any(row[name] for row in rows)]
    table = [shown, *([row[name] for name in shown] for row in rows)]
    return Section(f"{title}: S(n) = {ratio}, {meaning}", table=table)


def _row(result: Scaling, step: Step) -> dict[str, str]:
    sample, gain, scales = step.sample, step.speedup, not should_stay_flat(result.series)
    is_fleet_rate = result.series.mode is Mode.REPLICAS and result.series.runs[0].kind is Kind.RATE and scales
    reference = step.reference_efficiency if scales else None
    return {
        result.series.mode or "GPUs": str(step.n),
        "runs": str(sample.repeats),
        "mean": _number(sample.mean),
        "stdev": "" if sample.stdev is None else f"{sample.stdev / sample.mean:.1%}",
        "a replica": _number(sample.mean / step.n) if is_fleet_rate else "",
        "S(n)": f"{gain.value:.2f}",
        "95% interval": f"{gain.low:.2f} to {gain.high:.2f}" if gain.interval else "",
        "E(n)": f"{step.efficiency.value:.0%}" if scales else "",
        "reference": _number(step.reference.mean) if step.reference else "",
        "its E(n)": "" if reference is None else f"{reference:.0%}",
    }


def _number(value: float) -> str:
    """Four digits, and no exponent."""
    return f"{value:,.{max(0, 3 - math.floor(math.log10(value)))}f}"
