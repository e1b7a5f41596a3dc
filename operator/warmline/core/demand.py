"""Step 1: offered load, in items a second. It is what clients ask for, which under overload is more than they get."""

import math
from dataclasses import dataclass, replace
from operator import mul
from statistics import fmean

from warmline.core.pods.fleet import Fleet
from warmline.core.timing import Timing
from warmline.core.tokens.shape import Shape, offered_tokens_per_s

# Smooth over about this many requests, which leaves some 2% of counting noise.
_REQUESTS_TO_SMOOTH = 1000
# A sample this many standard deviations away is a real change, and is taken at once.
_JUMP_DEVIATIONS = 4.0
# While a larger share of the pods comes or goes, their samples give only a lower bound.
_SETTLED_CHURN = 0.1
_BURSTINESS_MEMORY_SAMPLES = 2000


@dataclass(frozen=True, slots=True)
class Demand:
    items_per_s: float
    # The standard deviation that random arrivals alone give `items_per_s`.
    noise_items_per_s: float
    items_per_request: float
    # Replicas' worth of time that other models take on the same pods.
    other_replicas: float
    measured_at_s: float
    # Variance over mean of a pod's arrivals from one sample to the next, and the samples behind that figure.
    burstiness: float = 1.0
    burstiness_samples: float = 8.0

    @property
    def requests_per_burst(self) -> float:
        # Below this, the variance cannot be told from that of Poisson arrivals.
        return self.burstiness if self.burstiness >= 1.75 else 1.0


def is_settled(fleet: Fleet) -> bool:
    return len(fleet.joins_s) + len(fleet.departures_s) <= _SETTLED_CHURN * fleet.ready


def measure_demand(
    last: Demand | None, fleet: Fleet, timing: Timing, now_s: float, shape: Shape | None = None
) -> Demand | None:
    """Carries the last figure forward when the fleet has nothing to say. `shape` is for a demand in tokens."""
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
        return replace(sampled, noise_items_per_s=_noise(sampled.items_per_s, items_per_request, timing.sample_s))
    if not is_settled(fleet) and sampled.items_per_s <= last.items_per_s:
        return replace(last, measured_at_s=now_s)
    return _with_burstiness(_blend(last, sampled, timing, shape.spread if shape else 1.0), fleet)


def _noise(items_per_s: float, items_per_burst: float, window_s: float) -> float:
    return math.sqrt(items_per_s * items_per_burst / window_s)


def _blend(last: Demand, sampled: Demand, timing: Timing, size_spread: float) -> Demand:
    level = max(last.items_per_s, sampled.items_per_s)
    # Requests of unlike sizes make their sum swing more.
    items_per_burst = sampled.items_per_request * max(1.0, last.burstiness) * size_spread
    sample_noise = _noise(level, items_per_burst, timing.sample_s)
    longest_s = max(timing.few_samples_s, timing.lead_s / 4)
    smoothing_s = min(longest_s, _REQUESTS_TO_SMOOTH * sampled.items_per_request / max(level, 1e-9))
    weight = 1 - math.exp(-max(0.0, sampled.measured_at_s - last.measured_at_s) / smoothing_s)
    if abs(sampled.items_per_s - last.items_per_s) > _JUMP_DEVIATIONS * sample_noise:
        weight = 1.0

    def blend(old: float, new: float) -> float:
        return old + weight * (new - old)

    items_per_s = blend(last.items_per_s, sampled.items_per_s)
    window_s = max(timing.sample_s, 2 * smoothing_s)
    return replace(
        last,
        items_per_s=items_per_s,
        noise_items_per_s=_noise(items_per_s, items_per_burst, window_s),
        items_per_request=blend(last.items_per_request, sampled.items_per_request),
        other_replicas=blend(last.other_replicas, sampled.other_replicas),
        measured_at_s=sampled.measured_at_s,
    )


def _with_burstiness(demand: Demand, fleet: Fleet) -> Demand:
    """Compares each pod's arrivals with its own last sample, in units of Poisson noise."""
    changes = []
    for sample in fleet.samples:
        load, previous = sample.load, sample.previous
        if sample.is_new and sample.is_established and previous is not None:
            rate = (load.arrivals_per_s + previous.arrivals_per_s) / 2
            if rate > 0:
                noise = math.sqrt(rate * (1 / load.duration_s + 1 / previous.duration_s))
                changes.append((load.arrivals_per_s - previous.arrivals_per_s) / noise)
    # What all pods share is a change of load, not a burst. A lone pod has none to compare with, so it counts only
    # while its arrivals are so few that their noise outweighs such changes.
    is_lone_and_busy = len(changes) == 1 and demand.items_per_s / demand.items_per_request * fleet.sample_s > 100
    if not changes or is_lone_and_busy or not is_settled(fleet):
        return demand
    shared = fmean(changes) if len(changes) > 1 else 0.0
    count = max(1, len(changes) - 1)
    seen = min(sum((change - shared) ** 2 for change in changes) / count, 8 * max(1.0, demand.burstiness))
    samples = demand.burstiness_samples + count
    return replace(
        demand,
        burstiness=demand.burstiness + (seen - demand.burstiness) * count / samples,
        burstiness_samples=min(samples, _BURSTINESS_MEMORY_SAMPLES),
    )
