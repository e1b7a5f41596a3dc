"""Offered load, in items a second. It is what clients ask for, which under overload is more than they get."""

import math
from dataclasses import dataclass, replace
from operator import mul
from statistics import fmean
from typing import NamedTuple

from warmline.core.observation import PodLoad
from warmline.core.pods.fleet import Fleet
from warmline.core.shape import Shape, offered_tokens_per_s
from warmline.core.timing import Timing

# Smooth over about this many requests, which leaves some 2% of counting noise, but for no longer than a few samples.
_REQUESTS_TO_SMOOTH = 1000
# A slow model gets few requests in that time. It is smoothed over at least this many, for up to this long.
_FEWEST_REQUESTS_TO_SMOOTH, _LONGEST_SMOOTHING_S = 100, 3600.0
# Samples that are this many standard deviations away, alone or in a row, are a real change and are taken at once.
_JUMP_DEVIATIONS = 4.0
# While more than this share of the pods is starting or stopping, the samples give only a lower bound on the demand.
_SETTLED_CHURN = 0.1
_BURSTINESS_MEMORY_SAMPLES = 2000
# The variance of the running requests enters the difference of two samples six times. Only five are subtracted, to err
# toward reporting bursts.
_RUNNING_SHARE = 5


class Burstiness(NamedTuple):
    """Variance over mean of a pod's arrivals from one sample to the next: 1 for random ones."""

    # `counted` is as the counters show it. `ratio` leaves out the variance from running batches, whose requests are
    # counted only when the batch ends.
    counted: float = 1.0
    ratio: float = 1.0
    samples: float = 8.0

    @property
    def is_even(self) -> bool:
        """Whether arrivals are evenly spaced, as behind round-robin and least-requests balancers."""
        return self.ratio < 0.6


class Run(NamedTuple):
    """The latest samples, for as long as their mean stays on one side of the demand."""

    items_per_s: float = 0.0
    duration_s: float = 0.0


@dataclass(frozen=True, slots=True)
class Demand:
    items_per_s: float
    # The standard deviation that random arrivals alone give `items_per_s`.
    noise_items_per_s: float
    items_per_request: float
    # Replicas' worth of time that other models take on the same pods.
    other_replicas: float
    measured_at_s: float
    # How long it has been since the last jump.
    steady_s: float = 0.0
    run: Run = Run()  # noqa: RUF009
    # Several samples in a row have just been found to be a real change.
    has_jumped: bool = False


def is_settled(fleet: Fleet) -> bool:
    return len(fleet.joins_s) + len(fleet.departures_s) <= _SETTLED_CHURN * fleet.ready


def measure_demand(
    last: Demand | None, fleet: Fleet, timing: Timing, now_s: float, burstiness: float = 1.0, shape: Shape | None = None
) -> Demand | None:
    """Keeps the last value when no pod has a usable sample. `shape` is for a demand in tokens."""
    loads = [sample.load for sample in fleet.samples if sample.is_established]
    if not loads:
        return last
    requests = sum(load.requests for load in loads)
    items_per_request = last.items_per_request if last else 1.0
    if requests > 0:
        items_per_request = max(1.0, sum(load.items for load in loads) / requests)
    # A pod that is not scraped still serves, so it is taken to be like the others.
    pods = [float(fleet.ready - len(fleet.joins_s))] * len(loads)
    if is_settled(fleet) and (fleet.joins_s or fleet.departures_s):
        pods = [fleet.mean_ready_during(load) for load in loads]
    if shape is None:
        items_per_s = fmean(map(mul, [load.arrivals_per_s for load in loads], pods)) * items_per_request
    else:
        items_per_s = fmean(map(mul, [offered_tokens_per_s(load, shape) for load in loads], pods))
        items_per_request = shape.tokens
    sampled = Demand(
        items_per_s=items_per_s,
        noise_items_per_s=0.0,
        items_per_request=items_per_request,
        other_replicas=fmean(min(1.0, load.other_busy_share) for load in loads) * fmean(pods),
        measured_at_s=now_s,
    )
    if last is None:
        noise = _noise(sampled.items_per_s, items_per_request, timing.sample_s)
        return replace(sampled, noise_items_per_s=noise, steady_s=timing.sample_s)
    if not is_settled(fleet) and sampled.items_per_s <= last.items_per_s:
        return replace(last, measured_at_s=now_s, has_jumped=False)
    # Bursts, and requests of different sizes, add to the noise.
    return _blend(last, sampled, timing, items_per_request * max(1.0, burstiness) * (shape.spread if shape else 1.0))


def _noise(items_per_s: float, items_per_burst: float, window_s: float) -> float:
    return math.sqrt(items_per_s * items_per_burst / window_s)


def _blend(last: Demand, sampled: Demand, timing: Timing, items_per_burst: float) -> Demand:
    elapsed_s = max(0.0, sampled.measured_at_s - last.measured_at_s)
    request_s = sampled.items_per_request / max(last.items_per_s, 1e-9)
    smoothing_s = max(
        min(_REQUESTS_TO_SMOOTH * request_s, max(timing.few_samples_s, timing.lead_s / 4)),
        min(_FEWEST_REQUESTS_TO_SMOOTH * request_s, _LONGEST_SMOOTHING_S),
    )
    steady_s = last.steady_s + elapsed_s
    # A plain mean at first, so that the samples of a jump do not count for more than those after it.
    weight = max(-math.expm1(-elapsed_s / smoothing_s), elapsed_s / max(steady_s, 1e-9))
    items_per_s = last.items_per_s + weight * (sampled.items_per_s - last.items_per_s)

    def deviations(run: Run) -> float:
        """The run's distance from the demand in standard deviations.

        It uses the Poisson likelihood ratio, which is valid for small counts too.
        """
        expected, seen = (rate * run.duration_s / items_per_burst for rate in (last.items_per_s, run.items_per_s))
        expected += 0.5 * (seen > expected + 0.5)
        return math.sqrt(max(0.0, 2 * (seen * math.log((seen + 1e-9) / (expected + 1e-9)) - seen + expected)))

    run_s = last.run.duration_s + elapsed_s
    run_items = last.run.items_per_s * last.run.duration_s + sampled.items_per_s * elapsed_s
    run = max(Run(sampled.items_per_s, timing.sample_s), Run(run_items / max(run_s, 1e-9), run_s), key=deviations)
    has_jumped = False
    if deviations(run) > _JUMP_DEVIATIONS:
        has_jumped = run.duration_s > 1.5 * timing.sample_s
        items_per_s, steady_s, run, weight = run.items_per_s, run.duration_s, Run(), 1.0
    elif run.duration_s > smoothing_s or run.duration_s == timing.sample_s:
        run = Run(sampled.items_per_s, min(elapsed_s, timing.sample_s))
    return Demand(
        items_per_s=items_per_s,
        noise_items_per_s=_noise(items_per_s, items_per_burst, max(timing.sample_s, min(steady_s, 2 * smoothing_s))),
        items_per_request=last.items_per_request + weight * (sampled.items_per_request - last.items_per_request),
        other_replicas=last.other_replicas + weight * (sampled.other_replicas - last.other_replicas),
        measured_at_s=sampled.measured_at_s,
        steady_s=steady_s,
        run=run,
        has_jumped=has_jumped,
    )


def measure_burstiness(last: Burstiness, fleet: Fleet) -> Burstiness:
    """Compares each pod's arrivals with its own last sample, in units of Poisson noise."""
    changes, by_batches = [], []
    for sample in fleet.samples:
        load, previous = sample.load, sample.previous
        if sample.is_new and sample.is_established and previous is not None:
            now, before = load.arrivals_per_s, previous.arrivals_per_s
            if (rate := (now + before) / 2) > 0:
                noise = math.sqrt(rate * (1 / load.duration_s + 1 / previous.duration_s))
                changes.append((now - before) / noise)
                by_batches.append(_RUNNING_SHARE * _running_variance(load) / (noise * load.duration_s) ** 2)
    # A change on all pods at once is a change of load, not a burst. With a single pod the two cannot be told apart, so
    # it is used only while it has so few requests that noise dominates.
    is_lone_and_busy = len(changes) == 1 and sum(sample.load.requests for sample in fleet.samples) > 100
    if not changes or is_lone_and_busy or not is_settled(fleet):
        return last
    shared = fmean(changes) if len(changes) > 1 else 0.0
    count = max(1, len(changes) - 1)
    seen = min(sum((change - shared) ** 2 for change in changes) / count, 8 * max(1.0, last.counted))
    weight = count / (last.samples + count)
    return Burstiness(
        last.counted + weight * (seen - last.counted),
        max(0.0, last.ratio + weight * (seen - fmean(by_batches) - last.ratio)),
        min(last.samples + count, _BURSTINESS_MEMORY_SAMPLES),
    )


def _running_variance(load: PodLoad) -> float:
    """The variance of the number of requests that are running at a scrape."""
    batch, busy = load.requests / load.batches if load.batches >= 1 else 0.0, load.busy_share
    return busy * max(0.0, batch - 1) + busy * (1 - busy) * batch**2
