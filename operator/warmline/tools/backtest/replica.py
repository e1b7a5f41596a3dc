"""The replica to simulate: one, or the weakest and the strongest that the history allows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from warmline.api.spec import Slo
from warmline.core.models.queueing import Replica, capacity_items_per_s
from warmline.prometheus.window.read import Window
from warmline.prometheus.window.totals import total_of
from warmline.sim.llm.model import EngineModel
from warmline.sim.server import ServerModel
from warmline.tools.backtest.lengths import Lengths
from warmline.tools.plan.replica import server_of
from warmline.tools.profile.fit import extrapolation_note
from warmline.tools.profile.format import Batching, BatchProfile
from warmline.tools.profile.history.build import SAFE_SPAN, busiest_model, fit_window
from warmline.tools.profile.history.shape import Shape

# With no limit in sight, the strongest replica takes batches this many times the weakest's, and at least so large.
_HIDDEN_LIMIT_RATIO, _HIDDEN_LIMIT = 4, 64
# Ends whose capacities are closer than this are one.
_SAME_CAPACITY = 1.05
_DEFAULT_TIMEOUT_S = 30.0
# The fit's notes on what it left out or found. Its others are about what the range covers.
_KEPT_NOTES = ("Left out", "Other models", "Requests came", "The counters point")


@dataclass(frozen=True, slots=True)
class End:
    # Its batches are counted in requests.
    server: ServerModel | EngineModel
    # Within the SLO: by a queueing model, or for a language model by simulation.
    capacity_requests_per_s: float

    @property
    def batch_limit(self) -> int:
        return self.server.max_batch if isinstance(self.server, ServerModel) else self.server.max_running


@dataclass(frozen=True, slots=True)
class Replicas:
    # The weakest first.
    ends: tuple[End, ...]
    items_per_request: float
    # A request's time outside the busiest model's queue and batch, which the simulator does not have.
    overhead_s: float
    burst: int
    is_learned: bool
    notes: tuple[str, ...]
    # A language model's.
    lengths: Lengths | None = None


def learn_replicas(
    window: Window, templates: Mapping[str, str], slo: Slo, batching: Batching, profile: BatchProfile | None
) -> Replicas:
    """`batching` is what is known of the settings, and `profile` takes the place of the history's times."""
    model = busiest_model(window)
    called, working = (
        total_of([load for past in window.pods.values() for load in past.models[name].loads])
        for name in (window.server.model, model)
    )
    items, overhead_s = 1.0, 0.0
    if called.requests and working.requests and working.items:
        items = working.items / called.requests
        overhead_s = max(0.0, called.mean_overhead_s + called.mean_queue_s + called.mean_compute_s)
        overhead_s = max(0.0, overhead_s - working.mean_queue_s - working.mean_compute_s)
    if profile is None:
        fitted, shape = fit_window(window, templates, batching, "history", model)
        servers, burst = _allowed_by(fitted, shape), max(1, round(shape.requests_per_burst))
        notes = [note for note in fitted.notes if note.startswith(_KEPT_NOTES)]
    else:
        servers, burst = _described_by(profile.model_copy(update={"batching": batching})), 1
        notes = [*profile.notes, *filter(None, [extrapolation_note(profile, servers[-1].max_batch)])]
    if window.server.steps:
        notes.append(f"{window.server.model} is an ensemble. Only its busiest step, {model}, is simulated.")
    ends = distinct([end_of(server, items, burst, slo, overhead_s) for server in servers])
    return Replicas(ends, items, overhead_s, burst, profile is None, tuple(notes))


def distinct(ends: Sequence[End]) -> tuple[End, ...]:
    weakest, *others = sorted(ends, key=lambda end: end.capacity_requests_per_s)
    least = _SAME_CAPACITY * weakest.capacity_requests_per_s
    return weakest, *(end for end in others if end.capacity_requests_per_s > least)


def without_overhead(slo: Slo, overhead_s: float) -> Slo:
    """What is left of the times that count from a request's arrival."""
    times_s = {"latency_s": slo.latency_s, "time_to_first_token_s": slo.time_to_first_token_s}
    return slo.model_copy(update={name: max(0.001, each_s - overhead_s) for name, each_s in times_s.items() if each_s})


def _described_by(profile: BatchProfile) -> list[ServerModel]:
    if profile.batching.max_batch_size or not profile.table:
        return [server_of(profile)]
    measured = round(profile.table[-1].batch_size)
    return [server_of(profile, max_batch=limit) for limit in (measured, _hidden_limit(measured))]


def _allowed_by(fitted: BatchProfile, shape: Shape) -> list[ServerModel]:
    largest = fitted.table[-1]
    if shape.replica_range:
        weakest, strongest = shape.replica_range.weakest, shape.replica_range.strongest
    else:
        # A larger batch gains nothing, or costs nothing.
        weakest = Replica(largest.latency_s / largest.batch_size, 0.0, largest.batch_size)
        strongest = Replica(0.0, largest.latency_s)
    least = fitted.batching.max_batch_size or math.ceil(weakest.max_batch - 0.05)
    most = fitted.batching.max_batch_size or max(least, min(math.ceil(strongest.max_batch), _hidden_limit(least)))
    has_slope = largest.batch_size >= SAFE_SPAN * fitted.table[0].batch_size
    return [
        server_of(
            fitted,
            max_batch=limit,
            max_queue_delay_s=replica.delay_s if fitted.batching.max_queue_delay_s is None else None,
            **({} if has_slope else {"alpha_s": replica.alpha_s, "beta_s": replica.beta_s}),
        )
        for replica, limit in ((weakest, least), (strongest, most))
    ]


def _hidden_limit(least: int) -> int:
    return min(65_536, max(_HIDDEN_LIMIT, _HIDDEN_LIMIT_RATIO * least))


def in_requests(batch_items: int, items_per_request: float) -> int:
    return max(1, min(65_536, math.floor(batch_items / items_per_request + 0.05)))


def end_of(server: ServerModel, items: float, burst: int, slo: Slo, overhead_s: float) -> End:
    """A simulated request is one item, so the sizes and the time for each are restated."""
    limit = in_requests(server.max_batch, items)
    sizes = (min(server.max_batch, max(1, round(requests * items))) for requests in range(1, limit + 1))
    server = replace(
        server,
        alpha_s=server.alpha_s * items,
        max_batch=limit,
        preferred_batches=tuple(sorted({in_requests(size, items) for size in server.preferred_batches})),
        batch_times_s=tuple(map(server.batch_s, sizes)) if server.batch_times_s else (),
        # A replay needs one to end its backlogs.
        timeout_s=max(_DEFAULT_TIMEOUT_S, 2 * slo.longest_s) if server.timeout_s == math.inf else server.timeout_s,
    )
    line = Replica(server.alpha_s, server.beta_s, limit, server.instances, burst, server.max_queue_delay_s, overhead_s)
    is_within_reach = line.least_latency_s < slo.longest_s
    return End(server, capacity_items_per_s(line, slo.longest_s, slo.miss_budget) if is_within_reach else 0.0)
