"""Judges a series of runs: whether more GPUs gave what they should, and what a loss points to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from warmline.tools.validate.check import Check, Verdict
from warmline.tools.validate.scaling.fields import Likeness, compare_settings
from warmline.tools.validate.scaling.names import Kind, Mode, is_total
from warmline.tools.validate.scaling.series import Series
from warmline.tools.validate.scaling.speedup import Ratio, Step, find_steps, should_stay_flat

# Replicas share nothing, while shards talk at every layer.
DEFAULT_MIN_EFFICIENCY = {Mode.REPLICAS: 0.85, Mode.SHARDS: 0.7, None: 0.7}
DEFAULT_REFERENCE_TOLERANCE = 0.1
_SUPERLINEAR = 1.05


@dataclass(frozen=True, slots=True)
class Thresholds:
    # None for the reference's efficiency, less the tolerance, or else the mode's default.
    min_efficiency: float | None = None
    reference_tolerance: float = DEFAULT_REFERENCE_TOLERANCE


@dataclass(frozen=True, slots=True)
class Scaling:
    series: Series
    likeness: Likeness
    steps: Sequence[Step]

    def counted(self, n: int) -> str:
        return f"{n} {(self.series.mode or 'GPUs')[: -1 if n == 1 else None]}"


def work_out(series: Series) -> Scaling:
    return Scaling(series, compare_settings(series), find_steps(series))


def check_scaling(results: Sequence[Scaling], names: Sequence[str], thresholds: Thresholds) -> Iterator[Check]:
    """`names` tell the series apart, and are empty where there is one."""
    yield from _comparable(results)
    for result, name in zip(results, names, strict=True):
        for step in result.steps:
            subject = " ".join(filter(None, [name, "on" if name else "", result.counted(step.n)]))
            if step is not result.steps[0]:
                yield _efficiency(result, step, thresholds, subject)
            if step.against_reference and not result.likeness.other_hardware:
                yield _against_reference(step.against_reference, result.steps[0], thresholds, subject)
    if all(should_stay_flat(result.series) for result in results):
        cause = "Replicas do not shorten a request: they serve more at once. Add each run's throughput."
        yield Check("metric", "the runs", "only a request's time", "a rate", Verdict.CONDITIONAL, cause)


def _comparable(results: Sequence[Scaling]) -> Iterator[Check]:
    check = Check("comparable", "the runs", "alike in every field", "only the GPUs to differ", Verdict.OK)
    missing = dict.fromkeys(field for result in results for field in result.likeness.missing)
    if missing:
        cause = "The result holds only if the runs were alike in these. Give each a column, filled in for every run."
        check = replace(check, measured=f"left out: {', '.join(missing)}", verdict=Verdict.CONDITIONAL, cause=cause)
    yield check
    if unsure := [name for result in results for name in result.likeness.in_step if not is_total(name)]:
        cause = "The result holds only if that is the sum over the replicas. If it is, call the column global_batch."
        yield replace(check, measured=f"{unsure[0]} grows with the replicas", verdict=Verdict.CONDITIONAL, cause=cause)
    if any(result.likeness.other_hardware for result in results):
        cause = "Only efficiency is held against the reference, and faster GPUs tend to scale worse on the same link."
        yield replace(check, measured="the reference has other hardware", verdict=Verdict.CONDITIONAL, cause=cause)


def least_efficiency(result: Scaling, step: Step, thresholds: Thresholds) -> tuple[float, str]:
    """With where it comes from, unless from the user."""
    if thresholds.min_efficiency is not None:
        return thresholds.min_efficiency, ""
    if (reference := step.reference_efficiency) is not None:
        least = min(reference, 1.0) * (1 - thresholds.reference_tolerance)
        return least, f" (the reference has {reference:.0%})"
    return DEFAULT_MIN_EFFICIENCY[result.series.mode], ""


def _judge(check: Check, ratio: Ratio, least: float, cause: str) -> Check:
    # A result that is just at the threshold must not fail by a float's last digit.
    least -= 1e-9
    if ratio.low >= least:
        return check
    if ratio.high < least:
        return replace(check, verdict=Verdict.FAULT, cause=cause)
    cause = "The repeats vary too much to tell which side of that it is on. Repeat the runs more often, when warm."
    return replace(check, verdict=Verdict.CONDITIONAL, cause=cause)


def _share(ratio: Ratio) -> str:
    return f"{ratio.value:.1%}" + (f" ({ratio.low:.0%} to {ratio.high:.0%})" if ratio.interval else "")


def _efficiency(result: Scaling, step: Step, thresholds: Thresholds, subject: str) -> Check:
    least, origin = least_efficiency(result, step, thresholds)
    check = Check("efficiency", subject, _share(step.efficiency), f"at least {least * 100:.3g}%{origin}", Verdict.OK)
    if should_stay_flat(result.series):
        measured = f"{1 / step.speedup.value:.2f} times as long as on {result.steps[0].n}"
        expected = f"no change, and at most {1 / max(least, 0.01):.2f} times"
        cause = "Requests wait longer in the larger fleet: suspect uneven balancing, a slow replica or a shared stage."
        return _judge(Check("latency", subject, measured, expected, Verdict.OK), step.speedup, least, cause)
    if step.efficiency.low > _SUPERLINEAR:
        cause = (
            "More than linear, so the baseline was held back: short of memory for its batch or KV cache, cold, "
            "throttled or overloaded. Run it again, or take it out, before planning on this."
        )
        return replace(check, expected=f"{least * 100:.3g}% to 100%", verdict=Verdict.CONDITIONAL, cause=cause)
    return _judge(check, step.efficiency, least, _cause_of_loss(result, step))


def _cause_of_loss(result: Scaling, step: Step) -> str:
    mode, kind, gain = result.series.mode, result.series.runs[0].kind, step.speedup.value
    if mode is None:
        flat = " Replicas do not shorten a request at all." if kind is not Kind.RATE else ""
        return (
            "Shards lose to their interconnect, and replicas to something that they share. "
            f"Say which these are with --mode.{flat}"
        )
    if mode is Mode.SHARDS:
        # Karp and Flatt's serial fraction, from Amdahl's law.
        serial = (1 / gain - 1 / step.ideal_speedup) / (1 - 1 / step.ideal_speedup)
        loss = f"As if {serial:.0%} of the work were not split" if gain > 1 else "No faster than with fewer shards"
        return (
            f"{loss}: suspect the interconnect (see `warmline validate nccl`) or one slow GPU. "
            "If both are sound, use fewer shards and more replicas."
        )
    if kind is Kind.TIME and gain < 1.1:
        return "Replicas do not shorten a request or a step. If this is the time of one, give --values latency."
    if fixed := result.likeness.fixed_load:
        return f"The load did not grow with the replicas, so they may have idled. Raise {fixed[0]} in step with them."
    return (
        "Replicas do not talk to each other, so suspect what they share (the load generator, the balancer, CPUs, "
        "storage) or one slow replica, which `warmline validate fleet` names."
    )


def _against_reference(ratio: Ratio, baseline: Step, thresholds: Thresholds, subject: str) -> Check:
    least = 1 - thresholds.reference_tolerance
    check = Check("reference", subject, f"{_share(ratio)} of its speed", f"at least {least * 100:.3g}%", Verdict.OK)
    if baseline.against_reference is None:
        cause = "Either each GPU is slow, or the loss comes with scale. A reference for the baseline would tell which."
    elif baseline.against_reference.value < least:
        cause = "Even the baseline is behind, so each GPU is slow: suspect clocks, a power cap, throttling or the host."
    else:
        cause = "The baseline keeps up with the reference, so the loss comes with the added GPUs."
    return _judge(check, ratio, least, cause)
