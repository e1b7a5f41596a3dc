"""Saved state, version 2. These names are a stored format; the core's classes are not, and may change freely."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat, PositiveInt

from warmline.core import attainment, cold_start, demand, latency, means, shape
from warmline.core.capacity import backlog, evidence, levels, speeds
from warmline.core.memory import Memory
from warmline.core.models import token_speed

Objective = Literal["timeToFirstToken", "timePerOutputToken", "latency"]
Count = NonNegativeFloat


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, from_attributes=True)


class Shape(Stored):
    prompt_tokens: Count
    output_tokens: PositiveFloat
    spread: Count
    requests: Count
    spread_samples: Count

    def to_core(self) -> shape.Shape:
        return shape.Shape(**dict(self))


class Means(Stored):
    duration_s: PositiveFloat
    requests: Count
    items: Count
    batches: Count
    queue_s: Count
    compute_s: Count
    overhead_s: Count
    queue_squares: Count
    samples: Count
    rate: Count
    rate_squares: Count
    time: Count
    time_squares: Count
    rate_by_time: Count
    rate_by_batch: Count

    def to_core(self) -> means.Means:
        return means.Means(**dict(self))


class Times(Stored):
    requests: Count
    bounds_s: tuple[float, ...]
    above: tuple[Count, ...]
    is_estimate: bool


class Level(Stored):
    items_per_s: PositiveFloat
    shape: Shape
    slowness: PositiveFloat
    means: Means
    times: dict[Objective, Times]
    freshness: PositiveFloat
    is_inherited: bool

    def to_core(self) -> levels.Level:
        times = {name: latency.Times(**dict(each)) for name, each in self.times.items()}
        size, sums = self.shape.to_core(), self.means.to_core()
        return levels.Level(self.items_per_s, size, self.slowness, sums, times, self.freshness, self.is_inherited)


class Saturation(Stored):
    means: Means
    shape: Shape
    ticks: int
    seen_at_s: float

    def to_core(self) -> backlog.Saturation:
        return backlog.Saturation(self.means.to_core(), self.shape.to_core(), self.ticks, self.seen_at_s)


class TokenFit(Stored):
    rows: float
    sums: tuple[float, float, float]
    products: tuple[float, float, float, float, float, float, float, float, float]
    busy_share: float
    timed_prompt_tokens: float
    timed_prompt_s: float
    cache_share: float
    cached_tokens: float

    def to_core(self) -> token_speed.SpeedFit:
        return token_speed.SpeedFit(**dict(self))


class Evidence(Stored):
    template: str
    requests: Count
    levels: tuple[Level, ...]
    saturation: Saturation | None
    token_fit: TokenFit
    instances: PositiveInt

    def to_core(self) -> evidence.Evidence:
        kept = tuple(level.to_core() for level in self.levels)
        full = self.saturation.to_core() if self.saturation else None
        return evidence.Evidence(self.template, self.requests, kept, full, self.token_fit.to_core(), self.instances)


class Group(Stored):
    slowness: PositiveFloat
    pods: PositiveInt
    load_ratio: PositiveFloat


class Burstiness(Stored):
    counted: Count
    ratio: Count
    samples: Count


class Tally(Stored):
    start_s: float
    requests: float
    failures: float
    least_late: float
    late: float
    most_late: float
    estimated: float
    errors: float


class Attainment(Stored):
    name: Objective
    target_s: PositiveFloat
    tallies: tuple[Tally, ...]

    def to_core(self) -> attainment.ObjectiveLog:
        return attainment.log_of(self.name, self.target_s, [attainment.Tally(**dict(each)) for each in self.tallies])


class Start(Stored):
    template: str
    ended_s: float
    node_s: float
    image_s: float
    model_load_s: float
    kind: Literal["witnessed", "inherited", "abandoned"]

    def to_core(self) -> cold_start.Start:
        return cold_start.Start(**dict(self))


class Learned(Stored):
    evidence: Evidence
    shape: Shape | None
    slowness: PositiveFloat
    groups: tuple[Group, ...]
    burstiness: Burstiness
    attainment: tuple[Attainment, ...]
    starts: tuple[Start, ...]
    starts_until_s: float | None
    asleep_at_s: float | None

    def to_core(self) -> Memory:
        return Memory(
            evidence=self.evidence.to_core(),
            shape=self.shape.to_core() if self.shape else None,
            slowness=self.slowness,
            groups=tuple(speeds.Group(**dict(group)) for group in self.groups),
            burstiness=demand.Burstiness(**dict(self.burstiness)),
            attainment=tuple(each.to_core() for each in self.attainment),
            starts=tuple(start.to_core() for start in self.starts),
            starts_until_s=self.starts_until_s,
            asleep_at_s=self.asleep_at_s,
        )


class Document(Stored):
    # The target and the model that it was learned from.
    subject: tuple[str, ...]
    memory: Learned
