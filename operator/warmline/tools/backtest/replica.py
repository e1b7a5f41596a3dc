"""The replica to simulate: one, or the weakest and the strongest that the history allows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from warmline.api.spec import Slo
from warmline.core.means import Means, added
from warmline.core.models.batch_timings import pooled
from warmline.core.models.workers import fit_workers
from warmline.errors import InputError
from warmline.prometheus.window.read import Window
from warmline.prometheus.window.work import total_of
from warmline.sim.fleet import serve_on_one_replica
from warmline.sim.llm.model import EngineModel
from warmline.sim.server import ServerModel
from warmline.sim.trace import Floats, Sizes
from warmline.tools.backtest.batches import BatchFit, hidden_limit, keeping_bursts
from warmline.tools.profile.fit import extrapolation_note
from warmline.tools.profile.flags import MAX_BATCH
from warmline.tools.profile.format import Batching, BatchProfile
from warmline.tools.profile.history.pace import at_usual_speed
from warmline.tools.profile.history.shape import Levels, Loads, read_levels
from warmline.tools.profile.replica import server_of, settings_of

# Ends whose capacities are closer than this are one.
_SAME_CAPACITY = 1.05
_FEWEST_BATCHES = 30
# Beyond this many batches, a load's mean time is no more exact.
_MOST_BATCHES = 5000
# Arrivals that vary less than this share of random ones come from a balancer that takes the pods in turn.
_EVEN_BURSTINESS = 0.5
_DEFAULT_TIMEOUT_S = 30.0
_CAPACITY_REQUESTS = 100_000
_LOAD_BANDS_A_DOUBLING = 4


@dataclass(frozen=True, slots=True)
class End:
    # Its batches are counted in requests.
    server: ServerModel | EngineModel
    # Within the SLO.
    capacity_requests_per_s: float

    @property
    def batch_limit(self) -> int:
        return self.server.max_batch if isinstance(self.server, ServerModel) else self.server.max_running


class Lengths(NamedTuple):
    # With the whole window's means.
    sizes: Sizes
    # By step: the mean prompt and the mean output, over those of `sizes`.
    stretches: Floats
    is_spread_guessed: bool


@dataclass(frozen=True, slots=True)
class Replicas:
    # The weakest first. They are of the newest template whose speed is known.
    ends: tuple[End, ...]
    # By template: how many times as long its work takes. One that did too little is left out.
    time_factors: Mapping[str, float] = field(default_factory=dict)
    items_per_request: float = 1.0
    # A request's time outside the busiest model's queue and batch, which the simulator does not have.
    overhead_s: float = 0.0
    burst: int = 1
    is_round_robin: bool = False
    is_learned: bool = True
    notes: Sequence[str] = ()
    # A language model's.
    lengths: Lengths | None = None


def learn_batches(
    window: Window,
    model: str,
    samples: Mapping[str, Loads],
    slo: Slo,
    batching: Batching,
    profile: BatchProfile | None,
) -> Replicas:
    """`samples` are by template, the newest last. `profile` takes the place of that one's times."""
    called, working = (
        total_of([load for past in window.pods.values() for load in past.models[name].loads])
        for name in (window.server.model, model)
    )
    items, overhead_s = 1.0, 0.0
    if called.requests and working.requests and working.items:
        items = working.items / called.requests
        latency_s = (called.queue_s + called.compute_s + called.overhead_s) / called.requests
        overhead_s = max(0.0, latency_s - working.mean_queue_s - working.mean_compute_s)
    sample_s = window.sample_s
    chosen, notes = {}, []
    for name, loads in samples.items():
        chosen[name], left_out = at_usual_speed(loads, sample_s, batching)
        notes += left_out
    by_template = {name: read_levels(each, sample_s) for name, each in chosen.items()}
    factors = _time_factors({name: [*each.steady, each.backlog] for name, each in by_template.items()})
    levels = Levels(
        _at_one_speed({name: each.steady for name, each in by_template.items()}, factors),
        added([Means(), *_at_one_speed({name: [each.backlog] for name, each in by_template.items()}, factors)]),
        max((by_template[name] for name in factors), key=lambda each: len(each.steady)).burstiness if factors else 1.0,
    )
    shape, fitted = levels.fit(batching)
    burst, is_even = max(1, round(shape.requests_per_burst)), levels.burstiness < _EVEN_BURSTINESS
    if profile:
        described = _described_by(profile.model_copy(update={"batching": batching}))
        notes += [*profile.notes, *filter(None, [extrapolation_note(profile, described[-1].max_batch)])]
        servers = [_counted_in_requests(server, items) for server in described]
    elif fitted is None:
        raise InputError(
            f"{model!r} ran {working.batches:.0f} batches in that time, too few to learn its speed from; "
            "lengthen --since, or give --profile"
        )
    else:
        settings: dict[str, Any] = settings_of(batching) | ({"max_batch": shape.max_batch} if shape.max_batch else {})
        guessed = ServerModel(fitted.alpha_s, fitted.beta_s, 1, shape.instances)
        known = _counted_in_requests(replace(guessed, **settings), items)
        timed = [(load, factors[name]) for name in factors for own in chosen[name].values() for load in own]
        fit = BatchFit(timed, items, burst, levels.burstiness if is_even else 1.0)
        servers = fit.ends(known, settings.keys())
    if window.server.steps:
        notes.append(f"{window.server.model} is an ensemble. Only its busiest step, {model}, is simulated.")
    elif any(load.other_busy_share > 0.1 for each in samples.values() for own in each.values() for load in own[-1:]):
        notes.append("Other models also ran on these pods. They are not simulated, and may have slowed this one.")
    ends = distinct([_end_of(server, burst, without_overhead(slo, overhead_s)) for server in servers])
    return Replicas(ends, factors, items, overhead_s, burst, is_even, profile is None, notes)


def learn_workers(samples: Mapping[str, Loads], slo: Slo) -> Replicas:
    """For a server that tells only its latency. It is fitted as the operator fits it."""
    by_template = {}
    for name, loads in samples.items():
        bands: dict[int, Means] = {}
        for load in (load for own in loads.values() for load in own if load.requests > 0 and not load.has_lost_work):
            band = round(_LOAD_BANDS_A_DOUBLING * math.log2(load.requests / load.duration_s))
            means = Means(
                load.duration_s, load.requests, load.requests, load.requests, 0, load.requests * load.mean_latency_s
            )
            bands[band] = added((bands.get(band, Means()), means))
        by_template[name] = [bands[band] for band in sorted(bands)]
    factors = _time_factors(by_template, by_concurrency=True)
    if (fitted := fit_workers(_at_one_speed(by_template, factors))) is None:
        raise InputError("a replica's speed cannot be learned from so few requests; lengthen --since")
    servers = (ServerModel(0.0, service_s, 1, workers) for workers, service_s in {fitted.weakest, fitted.likely})
    note = (
        "The series give only the latency. So a replica is simulated as workers that each take one request at a time, "
        "and every request takes the same time."
    )
    return Replicas(distinct([_end_of(server, 1, slo) for server in servers]), factors, notes=[note])


def _time_factors(levels: Mapping[str, Sequence[Means]], *, by_concurrency: bool = False) -> dict[str, float]:
    """Over the last template's. A slower pod runs larger batches, so times are compared at one batch size."""
    served = {name: [each for each in own if each.has_served] for name, own in levels.items()}
    names = [name for name, own in served.items() if sum(each.batches for each in own) >= _FEWEST_BATCHES]
    points = [(index, pool) for index, name in enumerate(names) for pool in pooled(served[name])]
    if len(names) < 2:
        return dict.fromkeys(names, 1.0)
    sizes = np.log([pool.compute_s / pool.duration_s if by_concurrency else pool.items_per_batch for _, pool in points])
    sizes -= sizes.mean()
    # In logarithms, a time is its template's factor plus one curve for all. Weak rows keep an unknown curve flat.
    rows = np.column_stack((np.eye(len(names))[[index for index, _ in points]], sizes, sizes**2))
    weights = np.sqrt([min(_MOST_BATCHES, pool.batches) for _, pool in points])
    times = np.log([pool.mean_compute_s for _, pool in points])
    flat = 0.3 * np.eye(len(names) + 2)[-2:]
    solved = np.linalg.lstsq(np.vstack((rows * weights[:, None], flat)), np.append(times * weights, [0, 0]))[0]
    return {name: math.exp(solved[index] - solved[len(names) - 1]) for index, name in enumerate(names)}


def _at_one_speed(levels: Mapping[str, Sequence[Means]], factors: Mapping[str, float]) -> list[Means]:
    """All templates' levels as the newest would have shown them, by rising load."""
    scaled = [each.slowed(1 / factor) for name, factor in factors.items() for each in levels[name] if each.has_served]
    return sorted(scaled, key=lambda each: each.items_per_s)


def _described_by(profile: BatchProfile) -> list[ServerModel]:
    if profile.batching.max_batch_size or not profile.table:
        return [server_of(profile)]
    measured = round(profile.table[-1].batch_size)
    return [server_of(profile, max_batch=limit) for limit in (measured, hidden_limit(measured))]


def distinct(ends: Sequence[End]) -> tuple[End, ...]:
    weakest, *others = sorted(ends, key=lambda end: end.capacity_requests_per_s)
    least = _SAME_CAPACITY * weakest.capacity_requests_per_s
    return weakest, *(end for end in others if end.capacity_requests_per_s > least)


def without_overhead(slo: Slo, overhead_s: float) -> Slo:
    """What is left of the times that count from a request's arrival."""
    times_s = {"latency_s": slo.latency_s, "time_to_first_token_s": slo.time_to_first_token_s}
    return slo.model_copy(update={name: max(0.001, each_s - overhead_s) for name, each_s in times_s.items() if each_s})


def in_requests(batch_items: int, items_per_request: float) -> int:
    return max(1, min(MAX_BATCH, math.floor(batch_items / items_per_request + 0.05)))


def _counted_in_requests(server: ServerModel, items: float) -> ServerModel:
    """A simulated request is one item, so the sizes and the time for each are restated."""
    limit = in_requests(server.max_batch, items)
    sizes = (min(server.max_batch, max(1, round(requests * items))) for requests in range(1, limit + 1))
    return replace(
        server,
        alpha_s=server.alpha_s * items,
        max_batch=limit,
        preferred_batches=tuple(sorted({in_requests(size, items) for size in server.preferred_batches})),
        batch_times_s=tuple(server.batch_times_s[size - 1] for size in sizes) if server.batch_times_s else (),
    )


def _end_of(server: ServerModel, burst: int, slo: Slo) -> End:
    if server.timeout_s == math.inf:
        # A replay needs one to end its backlogs.
        server = replace(server, timeout_s=max(_DEFAULT_TIMEOUT_S, 2 * slo.longest_s))
    at_one_a_second = burst * np.random.default_rng(0).exponential(size=_CAPACITY_REQUESTS // burst).cumsum()
    low, high = 0.0, server.max_requests_per_s
    for _ in range(10):
        arrivals_s = at_one_a_second.repeat(burst) / (rate := (low + high) / 2)
        times_s = (
            serve_on_one_replica(keeping_bursts(server), arrivals_s, deadline_s=slo.longest_s, seed=0).ends_s
            - arrivals_s
        )
        low, high = (rate, high) if np.mean(times_s > slo.longest_s) <= slo.miss_budget else (low, rate)
    return End(server, low)
