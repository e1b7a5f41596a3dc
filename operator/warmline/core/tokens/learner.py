"""Keeps a language model's capacity current, across ticks and rollouts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from warmline.api.spec import Slo
from warmline.core.capacity.evidence import leading_template
from warmline.core.demand import Demand, is_settled
from warmline.core.fleet import Fleet, Sample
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
    # The load on a replica that the latest times are put down to.
    blamed_items_per_s: float = 0.0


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
    blamed = demand.items_per_s / max(1, fleet.ready)
    # Queues outlast the load that made them.
    if 4 * len(saturated(own, wait_s / 2)) > len(own) or not is_settled(fleet):
        blamed = max(blamed, learner.blamed_items_per_s)
    if own:
        evidence = _gather(evidence, own, fleet, blamed, shape, capacity.speed if capacity else None, slo, now_s)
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
    return TokenLearner(evidence, previous, shape, capacity, estimated_at_s, slo, blamed)


def _gather(
    evidence: TokenEvidence,
    samples: Sequence[Sample],
    fleet: Fleet,
    items_per_s: float,
    shape: Shape,
    speed: Speed | None,
    slo: Slo,
    now_s: float,
) -> TokenEvidence:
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
        levels = with_samples(levels, loads, items_per_s, shape, slo, fleet.sample_s)
    requests = evidence.requests + sum(load.requests for load in loads)
    return TokenEvidence(evidence.template, requests, evidence.fit.with_samples(samples, shape), levels, saturation)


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
