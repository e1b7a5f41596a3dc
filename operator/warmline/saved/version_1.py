"""Migrates saved state of version 1. Its fitted capacity becomes a prior, which new measurements soon outweigh."""

import math
from dataclasses import replace

from pydantic import NonNegativeFloat, PositiveFloat

from warmline.core.attainment import ObjectiveLog, Tally, log_of
from warmline.core.capacity.backlog import Saturation
from warmline.core.capacity.evidence import Evidence
from warmline.core.capacity.levels import Level
from warmline.core.capacity.speeds import Group
from warmline.core.demand import Burstiness
from warmline.core.latency import Bracket, Times
from warmline.core.means import Means, means_of
from warmline.core.memory import Memory
from warmline.core.models.prior import modelled_means, modelled_times
from warmline.core.models.queueing import Replica, operating_point
from warmline.core.observation import PodLoad
from warmline.core.shape import Shape
from warmline.saved import schema
from warmline.saved.schema import Objective, Stored

# The old fit weighs as much as this many requests.
_FIT_REQUESTS = 2000.0
# Version 1 kept no range for an estimate, so its misses are taken to be right within this factor.
_ESTIMATE_ERROR = 3.0
# Duration, requests, items, batches; total latency, queue and compute time; batches with a tail, and its total log.
Sums = tuple[float, float, float, float, float, float, float, float, float]


class _Replica(Stored):
    alpha_s: NonNegativeFloat
    beta_s: NonNegativeFloat
    max_batch: PositiveFloat
    instances: int
    items_per_arrival: PositiveFloat
    delay_s: float
    extra_s: float


class _Reading(Stored):
    likely: _Replica


class _Capacity(Stored):
    low_items_per_s: PositiveFloat
    likely_items_per_s: PositiveFloat
    reading: _Reading
    items_per_request: PositiveFloat
    sized_for_latency_s: PositiveFloat


class _Levels(Stored):
    bands: dict[int, Sums]


class _Evidence(Stored):
    template: str
    levels: _Levels
    miss_budget: float
    backlog: Sums


class _Bucket(Stored):
    start_s: float
    requests: float
    misses: float
    estimated: float


class _Attainment(Stored):
    latency_s: float
    buckets: tuple[_Bucket, ...]


class _TokenLevel(Stored):
    items_per_s: PositiveFloat
    shape: schema.Shape
    times: dict[Objective, tuple[float, tuple[float, ...], tuple[float, ...], bool]]
    requests: PositiveFloat
    freshness: PositiveFloat


class _Saturation(Stored):
    items_per_s: PositiveFloat
    shape: schema.Shape
    ticks: int
    seen_at_s: float


class _TokenEvidence(Stored):
    template: str
    requests: float
    fit: schema.TokenFit
    levels: tuple[_TokenLevel, ...]
    saturation: _Saturation | None


class _Tally(Stored):
    start_s: float
    requests: float
    failures: float
    above_lower: float
    above_upper: float
    estimated: float


class _Objective(Stored):
    name: Objective
    target_s: float
    tallies: tuple[_Tally, ...]
    position: float


class _Tokens(Stored):
    evidence: _TokenEvidence
    previous_evidence: _TokenEvidence | None
    shape: schema.Shape | None
    objectives: tuple[_Objective, ...]


class _Memory(Stored):
    evidence: _Evidence
    capacity: _Capacity | None
    # Set while the fit is still that of the template before a rollout.
    previous_reading: _Reading | None = None
    starts: tuple[schema.Start, ...]
    starts_until_s: float | None
    attainment: _Attainment
    burstiness: tuple[float, float] | None
    tokens: _Tokens | None = None
    asleep_at_s: float | None = None


class _Document(Stored):
    subject: tuple[str, ...]
    memory: _Memory


def migrate(text: bytes) -> tuple[tuple[str, ...], Memory]:
    document = _Document.model_validate_json(text)
    old, tokens = document.memory, document.memory.tokens
    if tokens is not None:
        evidence, shape = _token_evidence(tokens), tokens.shape.to_core() if tokens.shape else None
        logs = tuple(map(_token_attainment, tokens.objectives))
    else:
        shape = Shape(0.0, old.capacity.items_per_request) if old.capacity else None
        evidence, logs = _batch_evidence(old), _batch_attainment(old.attainment)
    burstiness, starts = (
        Burstiness(old.burstiness[0], *old.burstiness) if old.burstiness else Burstiness(),
        tuple(start.to_core() for start in old.starts),
    )
    memory = Memory(
        evidence, shape, 1.0, (Group(1.0, 1),), burstiness, logs, starts, old.starts_until_s, old.asleep_at_s
    )
    return document.subject, memory


def _batch_evidence(old: _Memory) -> Evidence:
    capacity, budget, levels = old.capacity, old.evidence.miss_budget, []
    replica = capacity and Replica(**dict(capacity.reading.likely))

    def times(means: Means, at_load: float, tail_s: float) -> dict[Objective, Times]:
        """The old model's times, stretched to give the tail that is known at one load."""
        point = replica and operating_point(replica, at_load)
        if not (capacity and replica and point and budget > 0):
            return {}
        load, stretch = means.items_per_s, tail_s / point.latency_at_s(budget)
        return {"latency": modelled_times(replica, load, capacity.sized_for_latency_s, means.requests, stretch)}

    for sums in old.evidence.levels.bands.values():
        if (means := _means(sums)).has_served:
            tail = times(means, means.items_per_s, math.exp(sums[8] / sums[7])) if sums[7] > 0 else {}
            levels.append(
                Level(means.items_per_s, Shape(0.0, max(1.0, means.items / means.requests)), 1.0, means, tail)
            )
    if capacity and replica and (fit := modelled_means(replica, capacity.low_items_per_s, _FIT_REQUESTS)):
        tail = times(fit, capacity.likely_items_per_s, capacity.sized_for_latency_s)
        shape, is_inherited = Shape(0.0, capacity.items_per_request), old.previous_reading is not None
        levels.append(Level(fit.items_per_s, shape, 1.0, fit, tail, is_inherited=is_inherited))
    full, saturation = _means(old.evidence.backlog), None
    # The fit has the backlog's batch limit in it. The backlog is needed only by a fleet that was always overloaded.
    if full.has_served and not levels:
        saturation = Saturation(full, Shape(0.0, max(1.0, full.items / full.requests)), 2, old.starts_until_s or 0.0)
    return Evidence(
        old.evidence.template,
        sum(level.weight for level in levels if not level.is_inherited),
        tuple(levels),
        saturation,
        instances=replica.instances if replica else 1,
    )


def _means(sums: Sums) -> Means:
    duration_s, requests, items, batches = sums[:4]
    if min(duration_s, requests) <= 0:
        return Means()
    return means_of(PodLoad(0.0, duration_s, requests, items, 0.0, batches, *[each / requests for each in sums[4:7]]))  # type: ignore[arg-type]


def _batch_attainment(old: _Attainment) -> tuple[ObjectiveLog, ...]:
    tallies = []
    for each in old.buckets:
        error = _ESTIMATE_ERROR ** (each.estimated / each.requests) if each.requests > 0 else 1.0
        least, most = each.misses / error, min(each.requests, each.misses * error)
        tallies.append(Tally(each.start_s, each.requests, 0.0, least, each.misses, most, each.estimated))
    return (log_of("latency", old.latency_s, tallies),) if tallies else ()


def _token_evidence(old: _Tokens) -> Evidence:
    """Until a new template had served enough, the previous one's evidence was used."""
    used = old.previous_evidence or old.evidence
    levels = tuple(
        Level(
            each.items_per_s,
            shape := each.shape.to_core(),
            1.0,
            _served(each.items_per_s, shape, max((times[0] for times in each.times.values()), default=each.requests)),
            {name: Times(*times) for name, times in each.times.items()},
            each.freshness,
            is_inherited=old.previous_evidence is not None,
        )
        for each in used.levels
    )
    saturation = None
    if full := used.saturation:
        served = _served(full.items_per_s, full.shape.to_core(), _FIT_REQUESTS / 10)
        saturation = Saturation(served, full.shape.to_core(), full.ticks, full.seen_at_s)
    evidence = Evidence(used.template, used.requests, levels, saturation, used.fit.to_core())
    return replace(evidence, template=old.evidence.template, requests=old.evidence.requests)


def _served(items_per_s: float, shape: Shape, requests: float) -> Means:
    return Means(max(1.0, requests) * shape.tokens / items_per_s, requests, max(1.0, requests) * shape.tokens)


def _token_attainment(old: _Objective) -> ObjectiveLog:
    pooled = Bracket(sum(t.above_lower for t in old.tallies), sum(t.above_upper for t in old.tallies), old.position)
    tallies = [
        Tally(
            each.start_s,
            each.requests,
            each.failures,
            each.above_upper,
            each.above_upper + pooled.late_share * (each.above_lower - each.above_upper),
            each.above_lower,
            each.requests if old.position > 0 else each.estimated,
        )
        for each in old.tallies
    ]
    return log_of(old.name, old.target_s, tallies)
