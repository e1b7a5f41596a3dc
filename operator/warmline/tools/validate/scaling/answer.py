"""`warmline validate scaling`: whether more GPUs gave what they should, and what a loss points to."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from warmline.errors import InputError, format_lines
from warmline.tools.report.answer import Answer, Section
from warmline.tools.validate.check import Check, Result, Verdict, conclusion
from warmline.tools.validate.scaling.names import has
from warmline.tools.validate.scaling.series import Series, find_series
from warmline.tools.validate.scaling.speedup import Ratio, Step, find_steps
from warmline.tools.validate.scaling.table import TableOptions, read_runs
from warmline.tools.values import parse_share

_SUPERLINEAR = 1.05
_CAUSES_OF_LOSS = {
    "shards": "Suspect the interconnect (see `warmline validate nccl`) or one slow GPU. "
    "If both are sound, use fewer shards and more replicas.",
    "replicas": "Suspect a load that did not grow with the replicas, what they share (the load generator, the "
    "balancer, CPUs, storage), or one slow replica. If this is the time of one request, give --values latency.",
    None: "Shards lose to their interconnect, and replicas to what they share. Say which these are with --mode.",
}


def validate_scaling(
    file: Path, reference: Path | None, options: TableOptions, min_efficiency: str | None, tolerance: str | None
) -> Answer:
    if tolerance is not None and reference is None:
        raise InputError("--reference-tolerance is for use with --reference")
    of_reference = 1 - (0.1 if tolerance is None else parse_share("--reference-tolerance", tolerance))
    least = None if min_efficiency is None else parse_share("--min-efficiency", min_efficiency)
    runs, notes = read_runs(file, options)
    found = find_series(runs, read_runs(reference, options)[0] if reference else ())
    if alone := {run.line for run in runs} - {run.line for series in found for run in series.runs}:
        notes.append(f"Not judged, as no other run differs only in its shards or replicas: {format_lines(alone)}.")
    missing = list(dict.fromkeys(field for series in found for field in series.missing))
    checks = [Check("comparable", "the runs", *result) for result in _comparable(found, missing)]
    sections, listed = [], []
    for series in found:
        first, steps = series.runs[0], find_steps(series, least, of_reference)
        name = " ".join([*first.group, first.label])
        if series.held > 1:
            name += f" with {series.held} {'replicas' if series.mode == 'shards' else 'shards each'}"
        for step in steps:
            subject = f"{name} on " * (len(found) > 1) + f"{step.n} {series.mode or 'GPUs'}"
            subject = subject.removesuffix("s") if step.n == 1 else subject
            if step is not steps[0]:
                checks.append(_check_scaling(series, step, subject))
            if step.against_reference and not series.other_hardware:
                checks.append(Check("reference", subject, *_reference(step.against_reference, steps[0], of_reference)))
        sections.append(_section(series, name, steps))
        figures = {"metric": first.label, "kind": first.kind, "mode": series.mode, "group": first.group}
        listed.append(figures | {"baseline_n": steps[0].n, "points": [_point(series, step) for step in steps]})
    if all(series.stays_flat for series in found):
        cause = "Replicas do not shorten a request: they serve more at once. Add each run's throughput."
        checks.append(Check("metric", "the runs", "only a request's time", "a rate", Verdict.CONDITIONAL, cause))
    whole = {"missing_fields": missing, "series": listed, "notes": notes}
    return conclusion(checks, whole, [*sections, Section("", notes)])


def _comparable(found: Sequence[Series], missing: Sequence[str]) -> Iterator[Result]:
    expected = "only the GPUs to differ"
    if missing:
        cause = "The result holds only if the runs were alike in these. Give each a column, filled in for every run."
        yield Result(f"left out: {', '.join(missing)}", expected, Verdict.CONDITIONAL, cause)
    else:
        yield Result("alike in every field", expected)
    # A plain batch size may be each replica's, or all of theirs.
    if unsure := [x for series in found for x in series.in_step if has(x, "batch|bs") and not has(x, "global|total")]:
        cause = "The result holds only if that is the sum over the replicas. If it is, call the column global_batch."
        yield Result(f"{unsure[0]} grows with the replicas", expected, Verdict.CONDITIONAL, cause)
    if any(series.other_hardware for series in found):
        cause = "Only efficiency is held against the reference, and faster GPUs tend to scale worse on the same link."
        yield Result("the reference has other hardware", expected, Verdict.CONDITIONAL, cause)


def _verdict(ratio: Ratio, least: float, cause: str) -> tuple[Verdict, str | None]:
    # A result that is just at the threshold must not fail by a float's last digit.
    if ratio.low >= least - 1e-9:
        return Verdict.OK, None
    if ratio.high < least - 1e-9:
        return Verdict.FAULT, cause
    return Verdict.CONDITIONAL, "The repeats vary too much to tell. Repeat the runs more often, when warm."


def _share(ratio: Ratio) -> str:
    return f"{ratio.value:.1%}" + (f" ({ratio.low:.0%} to {ratio.high:.0%})" if ratio.interval else "")


def _check_scaling(series: Series, step: Step, subject: str) -> Check:
    least = step.min_efficiency
    if series.stays_flat:
        measured = f"{1 / step.speedup.value:.2f} times as long as the baseline"
        expected = f"no change, and at most {1 / max(least, 0.01):.2f} times"
        cause = "Requests wait longer in the larger fleet: suspect uneven balancing, a slow replica or a shared stage."
        return Check("latency", subject, measured, expected, *_verdict(step.speedup, least, cause))
    verdict, why = _verdict(step.efficiency, least, _CAUSES_OF_LOSS[series.mode])
    if step.efficiency.low > _SUPERLINEAR:
        verdict = Verdict.CONDITIONAL
        why = "More than linear, so the baseline was held back: short of memory, cold or throttled. Run it again."
    return Check("efficiency", subject, _share(step.efficiency), f"at least {least * 100:.3g}%", verdict, why)


def _reference(ratio: Ratio, baseline: Step, least: float) -> Result:
    cause = "Either each GPU is slow, or the loss comes with scale. A reference for the baseline would tell which."
    if baseline.against_reference and baseline.against_reference.value < least:
        cause = "Even the baseline is behind, so each GPU is slow: suspect clocks, a power cap, throttling or the host."
    elif baseline.against_reference:
        cause = "The baseline keeps up with the reference, so the loss comes with the added GPUs."
    return Result(f"{_share(ratio)} of its speed", f"at least {least * 100:.3g}%", *_verdict(ratio, least, cause))


def _point(series: Series, step: Step) -> dict[str, object]:
    scales, theirs = not series.stays_flat, step.reference_speedup
    of_reference = {"speedup": theirs, "efficiency": theirs / step.ideal_speedup if theirs and scales else None}
    return {
        "n": step.n,
        "gpus": step.n * series.held,
        **asdict(step.sample),
        "speedup": step.speedup.value,
        "speedup_interval": step.speedup.interval,
        "ideal_speedup": step.ideal_speedup,
        "efficiency": step.efficiency.value if scales else None,
        "efficiency_interval": step.efficiency.interval if scales else None,
        "min_efficiency": step.min_efficiency if scales else None,
        "reference": step.reference and asdict(step.reference) | of_reference,
    }


def _section(series: Series, name: str, steps: Sequence[Step]) -> Section:
    kind, scales = series.runs[0].kind, not series.stays_flat
    what = {"rate": "a rate", "time": "a whole job's time", "latency": "a request's time"}[kind]
    is_fleet_rate = series.mode == "replicas" and kind == "rate" and scales
    rows = [
        {
            series.mode or "GPUs": str(step.n),
            "runs": str(step.sample.repeats),
            "mean": _number(step.sample.mean),
            "a replica": _number(step.sample.mean / step.n) if is_fleet_rate else "",
            "speed-up": f"{step.speedup.value:.2f}",
            "95% interval": f"{step.speedup.low:.2f} to {step.speedup.high:.2f}" if step.speedup.interval else "",
            "efficiency": f"{step.efficiency.value:.0%}" if scales else "",
            "reference": _number(step.reference.mean) if step.reference else "",
        }
        for step in steps
    ]
    shown = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    return Section(f"{name}: {what}", table=[shown, *([row[heading] for heading in shown] for row in rows)])


def _number(value: float) -> str:
    """Four digits, and no exponent."""
    return f"{value:,.{max(0, 3 - math.floor(math.log10(value)))}f}"
