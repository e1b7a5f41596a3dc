"""What `warmline validate scaling` prints above its checks, as text and as JSON."""

import math
from collections.abc import Sequence
from dataclasses import asdict

from warmline.cli.text import columns
from warmline.errors import format_lines
from warmline.tools.validate.scaling.judge import Scaling, Thresholds, least_efficiency
from warmline.tools.validate.scaling.names import Kind, Mode
from warmline.tools.validate.scaling.speedup import Step, should_stay_flat
from warmline.tools.validate.scaling.table import Runs


def names_of(results: Sequence[Scaling]) -> list[str]:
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


def notes_on(table: Runs, results: Sequence[Scaling]) -> list[str]:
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


def as_figures(results: Sequence[Scaling], thresholds: Thresholds, notes: Sequence[str]) -> dict[str, object]:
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


def as_text(results: Sequence[Scaling], notes: Sequence[str]) -> str:
    return "\n\n".join(filter(None, [*map(_series_as_text, results), "\n".join(notes)]))


def _series_as_text(result: Scaling) -> str:
    first, base = result.series.runs[0], result.steps[0].n
    what = {Kind.RATE: "a rate", Kind.TIME: "a whole job's time", Kind.LATENCY: "a request's time"}[first.kind]
    title = ", ".join(filter(None, [*first.group, f"{first.label} ({what})", _held(result)]))
    ratio = f"R(n) / R({base})" if first.kind is Kind.RATE else f"T({base}) / T(n)"
    ideal = "n" if base == 1 else f"(n / {base})"
    meaning = "which replicas should leave at 1" if should_stay_flat(result.series) else f"E(n) = S(n) / {ideal}"
    rows = [_row(result, step) for step in result.steps]
    shown = [name for name in rows[0] if any(row[name] for row in rows)]
    return f"{title}: S(n) = {ratio}, {meaning}\n" + columns([shown, *([row[name] for name in shown] for row in rows)])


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
