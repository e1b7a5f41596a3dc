"""Speed-up and efficiency, with the spread of the repeats carried into them."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from warmline.tools.validate.scaling.names import Kind
from warmline.tools.validate.scaling.series import Series
from warmline.tools.validate.scaling.table import Run

# Student's t for a two-sided 95% interval, at 1 to 10 degrees of freedom.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


@dataclass(frozen=True, slots=True)
class Sample:
    repeats: int
    mean: float
    # None for a single run.
    stdev: float | None


@dataclass(frozen=True, slots=True)
class Ratio:
    value: float
    # Its 95% interval. None where nothing was repeated.
    interval: tuple[float, float] | None

    @property
    def low(self) -> float:
        return self.interval[0] if self.interval else self.value

    @property
    def high(self) -> float:
        return self.interval[1] if self.interval else self.value


@dataclass(frozen=True, slots=True)
class Step:
    """The runs at one count of shards or replicas."""

    n: int
    sample: Sample
    # Against the smallest count, which need not be 1.
    speedup: Ratio
    # n over that count; but 1 for a request's time on replicas.
    ideal_speedup: float
    reference: Sample | None
    # Above 1 where the runs are faster than the reference's.
    against_reference: Ratio | None
    # None unless the reference has the smallest count too.
    reference_speedup: float | None
    min_efficiency: float

    @property
    def efficiency(self) -> Ratio:
        gain, ideal = self.speedup, self.ideal_speedup
        return Ratio(gain.value / ideal, gain.interval and (gain.low / ideal, gain.high / ideal))


def find_steps(series: Series, min_efficiency: float | None, share_of_reference: float) -> list[Step]:
    own, reference = _samples(series, series.runs), _samples(series, series.reference)
    kind, base, steps = series.runs[0].kind, min(own), []
    for n in sorted(own):
        gain = Ratio(1.0, None) if n == base else speedup(own[n], own[base], kind)
        ideal = 1.0 if series.stays_flat else n / base
        against = speedup(own[n], reference[n], kind) if n in reference else None
        theirs = speedup(reference[n], reference[base], kind).value if against and base in reference else None
        # Replicas share nothing, while shards talk at every layer.
        least = min(theirs / ideal, 1.0) * share_of_reference if theirs else 0.85 if series.mode == "replicas" else 0.7
        least = least if min_efficiency is None else min_efficiency
        steps.append(Step(n, own[n], gain, ideal, reference.get(n), against, theirs, least))
    return steps


def _samples(series: Series, runs: Sequence[Run]) -> dict[int, Sample]:
    unit_s, values = series.runs[0].unit_s, defaultdict(list)
    for run in runs:
        values[run.layout.count(series.mode)].append(run.value * ((run.unit_s or 1) / (unit_s or 1)))
    return {
        n: Sample(len(each), statistics.fmean(each), statistics.stdev(each) if len(each) > 1 else None)
        for n, each in values.items()
    }


def speedup(sample: Sample, base: Sample, kind: Kind) -> Ratio:
    """Welch's interval, on the logarithm of the ratio of the means."""
    ratio = sample.mean / base.mean if kind == "rate" else base.mean / sample.mean
    repeated = [((each.stdev / each.mean) ** 2, each.repeats) for each in (sample, base) if each.stdev is not None]
    if not repeated:
        return Ratio(ratio, None)
    variance = sum(spread / repeats for spread, repeats in repeated)
    if variance == 0:
        return Ratio(ratio, (ratio, ratio))
    freedom = variance**2 / sum((spread / repeats) ** 2 / (repeats - 1) for spread, repeats in repeated)
    if len(repeated) == 1:
        # A single run is taken to vary as much as the repeated ones do.
        variance += repeated[0][0]
    width = math.exp(min(student_t(freedom) * math.sqrt(variance), 50))
    return Ratio(ratio, (ratio / width, ratio * width))


def student_t(freedom: float) -> float:
    if freedom >= len(_T):
        return 1.96 + 2.372 / freedom + 3.1 / freedom**2
    whole = max(int(freedom), 1)
    # Its logarithm is nearly straight in 1 / freedom.
    share = (1 / whole - 1 / freedom) * whole * (whole + 1)
    return _T[whole - 1] * math.pow(_T[whole] / _T[whole - 1], share)
