"""Keeps a language model's capacity current, across ticks and rollouts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from warmline.api.spec import Slo
from warmline.core.capacity.evidence import leading_template
from warmline.core.demand import Demand
from warmline.core.observation import PodLoad
from warmline.core.pods.fleet import Fleet, Sample
from warmline.core.tokens.estimate import TokenCapacity, estimate_capacity
from warmline.core.tokens.levels import Level, with_samples
from warmline.core.tokens.pressure import longest_wait_s, saturated
from warmline.core.tokens.shape import Shape, measure_shape
from warmline.core.tokens.speed import Speed, SpeedFit
from warmline.core.tokens.tails import MOST_WORK_SHARE

_SAMPLES_TO_KEEP = 4
_SHAPE_CHANGE = 0.05
_FEWEST_REQUESTS = 20
# After a rollout, the old evidence stands in until the new template has served this many requests.
_REQUESTS_TO_TAKE_OVER = 300
_DISTINCT_HIGH, _MOST_HIGHS = 1.05, 24
# Times say nothing of the present load if their requests came under one this much higher.
_EASED_RATIO = 1.3
_OLDEST_OVER_MEAN = 1.5
_SATURATED_TICKS = 2
_SATURATION_KEPT_S = 6 * 3600.0


@dataclass(frozen=True, slots=True)
class Saturation:
    """The most that a replica served while it had more to do. A limit on running requests shows only in this."""

    items_per_s: float
    shape: Shape
    ticks: int
    seen_at_s: float


@dataclass(frozen=True, slots=True)
class TokenEvidence:
    template: str = ""
    requests: float = 0.0
    fit: SpeedFit = field(default_factory=SpeedFit)
    levels: tuple[Level, ...] = ()
    saturation: Saturation | None = None


@dataclass(frozen=True, slots=True)
class TokenLearner:
    evidence: TokenEvidence = field(default_factory=TokenEvidence)
    previous: TokenEvidence | None = None
    shape: Shape | None = None
    capacity: TokenCapacity | None = None
    estimated_at_s: float = 0.0
    estimated_for: Slo | None = None
    # (when, items a second) of the recent loads on a replica: each later and lower than the one before.
    highs: tuple[tuple[float, float], ...] = ()


def learn_capacity(learner: TokenLearner, slo: Slo, fleet: Fleet, demand: Demand, now_s: float) -> TokenLearner:
    evidence, previous, capacity = learner.evidence, learner.previous, learner.capacity
    new = [sample for sample in fleet.samples if sample.is_new and sample.is_established]
    shape = measure_shape(learner.shape, [sample.load for sample in new])
    if shape is None:
        return learner
    template = leading_template(fleet, evidence.template)
    if template != evidence.template:
        evidence, previous = TokenEvidence(template), previous or (evidence if evidence.fit.rows else None)
    own = [sample for sample in new if sample.pod.template == template]
    wait_s = longest_wait_s(slo)
    items_per_s = demand.items_per_s / max(1, fleet.ready)
    highs = [(at_s, high) for at_s, high in learner.highs if at_s < now_s and high > _DISTINCT_HIGH * items_per_s]
    highs = [*highs[-_MOST_HIGHS:], (now_s, items_per_s)]
    if own:
        evidence = _gather(evidence, own, fleet, highs, shape, capacity.speed if capacity else None, slo, now_s)
    if evidence.requests >= _REQUESTS_TO_TAKE_OVER:
        previous = None

    estimated_at_s, used = learner.estimated_at_s, previous or evidence
    is_current = (
        capacity is not None
        and learner.estimated_for == slo
        and 0 <= now_s - estimated_at_s < (_SAMPLES_TO_KEEP - 0.5) * fleet.sample_s
        and shape.distance(capacity.shape) < _SHAPE_CHANGE
    )
    if not is_current and used.requests >= _FEWEST_REQUESTS and (speed := used.fit.speed()) is not None:
        most = _saturated_work_share(used.saturation, speed, now_s)
        capacity, estimated_at_s = estimate_capacity(speed, shape, used.levels, most, slo, wait_s, capacity), now_s
    return TokenLearner(evidence, previous, shape, capacity, estimated_at_s, slo, tuple(highs))


def _gather(
    evidence: TokenEvidence,
    samples: Sequence[Sample],
    fleet: Fleet,
    highs: Sequence[tuple[float, float]],
    shape: Shape,
    speed: Speed | None,
    slo: Slo,
    now_s: float,
) -> TokenEvidence:
    items_per_s = highs[-1][1]
    loads, saturation, levels = [sample.load for sample in samples], evidence.saturation, evidence.levels
    full = [sample.load for sample in saturated(samples, longest_wait_s(slo)) if sample.load.items >= 1]
    is_overloaded = 2 * len(full) > len(loads)
    if is_overloaded:
        served = Saturation(fmean(load.items / load.duration_s for load in full), shape, 1, now_s)
        saturation = _with_overload(saturation, served, fleet.sample_s)
    elif saturation is not None and saturation.shape.distance(shape) < 2 * _SHAPE_CHANGE:
        # A replica that now serves more with ease was only held up then.
        served_items_per_s = min(items_per_s, fmean(load.items / load.duration_s for load in loads))
        saturation = None if served_items_per_s > 1.1 * saturation.items_per_s and not full else saturation
    # An overload is no steady state: its times grow for as long as it lasts.
    is_lasting_overload = is_overloaded and saturation is not None and saturation.ticks > _SATURATED_TICKS
    if not is_lasting_overload and (speed is None or items_per_s * speed.item_s(shape) < MOST_WORK_SHARE):
        # A time is recorded long after its request came, and a queue outlasts the load that made it.
        eased_at_s = max((at_s for at_s, high in highs if high > _EASED_RATIO * items_per_s), default=-math.inf)
        timely = [load for load in loads if _first_arrival_s(load) >= eased_at_s - fleet.sample_s]
        levels = with_samples(levels, timely, items_per_s, shape, slo, fleet.sample_s)
    requests = evidence.requests + sum(load.requests for load in loads)
    return TokenEvidence(evidence.template, requests, evidence.fit.with_samples(samples, shape), levels, saturation)


def _first_arrival_s(load: PodLoad) -> float:
    """About when the oldest of the requests that this sample times came."""
    first = load.tokens.first_token if load.tokens else None
    first_s = first.total_s / first.requests if first and first.requests >= 1 else 0.0
    return load.start_s - _OLDEST_OVER_MEAN * max(first_s, load.mean_latency_s)


def _with_overload(last: Saturation | None, now: Saturation, sample_s: float) -> Saturation:
    if last is None or not 0 <= now.seen_at_s - last.seen_at_s <= 2.5 * sample_s:
        return now
    most = last if last.items_per_s > now.items_per_s else now
    return Saturation(most.items_per_s, most.shape, last.ticks + 1, now.seen_at_s)


def _saturated_work_share(saturation: Saturation | None, speed: Speed, now_s: float) -> float | None:
    if (
        saturation is None
        or saturation.ticks < _SATURATED_TICKS
        or abs(now_s - saturation.seen_at_s) > _SATURATION_KEPT_S
    ):
        return None
    return max(0.05, saturation.items_per_s * speed.item_s(saturation.shape))
