"""Simulates a fixed fleet of language-model replicas, and finds the fewest that hold an SLO and what limits them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import get_args

import numpy as np

from warmline.core.latency import Limit, ObjectiveName
from warmline.errors import InputError
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.llm.model import EngineModel, Objectives
from warmline.sim.server import ClusterModel
from warmline.sim.trace import Floats, RateTrace, RequestTrace, Sizes, Trace, rates_by_minute
from warmline.tools.plan.search import highest_rate, least_count, replicas_for
from warmline.tools.replay.replica import idle_times_s

# For a cache whose size is not known.
UNLIMITED_CACHE = 2**60
# An SLO that names only the time per token is met while the queue grows for ever. The operator keeps this margin too.
MOST_UTILISATION = 0.9

_NEVER_S = 1e100
_UNWATCHED = ClusterModel(cold_start_s=0.0, scrape_interval_s=2 * _NEVER_S, scrapes_in_step=True)
_WARM_UP = 0.1
# In requests.
_SHORTEST_RUN, _LONGEST_RUN = 10_000, 400_000
_MOST_PREFILL_STEPS = 1024
_PARTS = 4
_STEP_REQUESTS = 500_000
# A trace is played on the whole fleet, with room in memory for every request that could run.
_MOST_TRACE_SEATS = 2**19
_MOST_TRACE_REPLICAS = 2048
_RESOLUTION = 0.02


@dataclass(frozen=True, slots=True)
class TokenOutcome:
    # Each in the order of Objectives. A time is that at the percentile among the requests that were answered, to
    # about 2%, and NaN if the SLO does not name it.
    attainments: tuple[float, ...]
    times_s: tuple[float, ...]
    holds: bool
    requests: int
    # On any one replica. With a cache of this size, no request would have waited for it.
    most_kv_tokens: int
    most_running: int


@dataclass(frozen=True, eq=False)
class TokenService:
    model: EngineModel
    sizes: Sizes
    objectives: Objectives
    percentile: float = 99.0
    seed: int = 0

    def __post_init__(self) -> None:
        if self.sizes.prompts.mean() > _MOST_PREFILL_STEPS * self.model.step_tokens:
            raise InputError(
                f"a prompt takes over {_MOST_PREFILL_STEPS:,} steps on average, too many to simulate; "
                "check the prompts' sizes, or raise --max-num-batched-tokens"
            )

    @cached_property
    def run_requests(self) -> int:
        """Enough for some hundreds of misses, and for the running requests to be replaced many times."""
        wanted = max(_SHORTEST_RUN, 400 / (1 - self.percentile / 100), 20 * self.model.max_running)
        steps = float(self.sizes.prompts.mean()) / self.model.step_tokens
        return round(max(_SHORTEST_RUN, min(wanted, _LONGEST_RUN, 4 * _LONGEST_RUN / steps)))

    @cached_property
    def idle_times_s(self) -> tuple[float, ...]:
        """Each of the three times at the percentile, with a replica for each request. Infinite if too many fail."""
        model, (prompts, outputs) = self.model, self.sizes
        times_s = idle_times_s(model, self.sizes)
        times_s[:, prompts + outputs > model.kv_cache_tokens] = math.inf
        rank = math.ceil(round(self.percentile / 100 * len(prompts), 6)) - 1
        return tuple(np.partition(times_s, rank)[:, rank].tolist())

    @property
    def is_in_reach(self) -> bool:
        return all(self.idle_times_s[place] <= self.objectives[place] for place in self.objectives.named.values())

    @cached_property
    def max_requests_per_s(self) -> float:
        """Of one replica whose queue is never empty, whatever the latency."""
        requests = max(_SHORTEST_RUN // 2, 8 * self.model.max_running)
        patient = replace(self.model, timeout_s=math.inf)
        fleet = self._scenario(RequestTrace(np.zeros(requests)), self._drawn(requests), 1, patient).new_fleet()
        fleet.advance(_NEVER_S, _NEVER_S)
        return requests / max(1e-9, float(fleet.states["last_end_s"].max()))

    def at_rate(self, replica_rps: float, *, rough: bool = False, gives_up: bool = False) -> TokenOutcome:
        """Requests go to replicas at random, so one replica stands for all. Every rate gets the same pattern."""
        requests = max(_SHORTEST_RUN // 2, self.run_requests // 4) if rough else self.run_requests
        gaps_s = self._gaps[:requests] / replica_rps
        # A trickle would make the times too large to be precise.
        idle_s = max(3600.0, 100 * self.idle_times_s[-1])
        trace = RequestTrace(np.minimum(gaps_s, idle_s).cumsum())
        return self._play(trace, self._drawn(requests), 1, _WARM_UP * trace.duration_s, gives_up)

    def on_trace(self, trace: Trace, replicas: int, *, gives_up: bool = False) -> TokenOutcome:
        """The trace must be the one that `sizes` came with, scaled or not."""
        return self._play(trace, self.sizes, replicas, 0.0, gives_up)

    @cached_property
    def _gaps(self) -> Floats:
        return np.random.default_rng([self.seed, 0]).standard_exponential(self.run_requests)

    def _drawn(self, requests: int) -> Sizes:
        rows = np.random.default_rng([self.seed, 1]).integers(len(self.sizes.prompts), size=requests)
        return Sizes(self.sizes.prompts[rows], self.sizes.outputs[rows])

    def _scenario(self, trace: Trace, sizes: Sizes, replicas: int, model: EngineModel) -> LlmScenario:
        return LlmScenario(trace, model, _UNWATCHED, self.objectives, replicas, seed=self.seed, sizes=sizes)

    def _play(self, trace: Trace, sizes: Sizes, replicas: int, scored_from_s: float, gives_up: bool) -> TokenOutcome:
        """With `gives_up`, a run that has already failed ends early, and its figures are of the part that was run."""
        fleet = replace(self._scenario(trace, sizes, replicas, self.model), scored_from_s=scored_from_s).new_fleet()
        edges_s = np.linspace(scored_from_s, trace.duration_s, _PARTS + 1)
        before = trace.requests_before(edges_s)
        share = self.percentile / 100
        step_s = _STEP_REQUESTS / max(1e-9, trace.requests_per_s.max()) if isinstance(trace, RateTrace) else _NEVER_S
        fleet.advance(scored_from_s, step_s)
        fleet.take_times_s(share)
        for end_s in edges_s[1:].tolist():
            fleet.advance(end_s, step_s)
            if gives_up and max(fleet.scored()[1:]) > 1.1 * (1 - share) * (before[-1] - before[0]):
                break
        else:
            fleet.advance(_NEVER_S, _NEVER_S)
        requests, *misses = fleet.scored()
        return TokenOutcome(
            tuple(1 - count / max(1, requests) for count in misses),
            fleet.take_times_s(share),
            holds=max(misses) <= (1 - share) * requests + 1e-6,
            requests=requests,
            # A request's last token needs no room, but vLLM refuses a request that has none for it.
            most_kv_tokens=int(fleet.totals["most_kv_tokens"]) + 1,
            most_running=int(fleet.totals["most_running"]),
        )


@dataclass(frozen=True, slots=True)
class TokenPlan:
    service: TokenService
    # What a replica runs out of first or, without a count, what cannot be met.
    binding: Limit
    # None if no count holds the SLO.
    replicas: int | None = None
    outcome: TokenOutcome | None = None
    # The most that a replica holds within the SLO. None for a trace.
    replica_rps: float | None = None
    # Where idle replicas would hold the SLO, and yet no count up to this one does on the trace.
    most_tried: int | None = None

    @property
    def gpus(self) -> float | None:
        return None if self.replicas is None else round(self.replicas * self.service.model.gpus, 6)


def replica_rps(service: TokenService, *, rough: bool = False) -> float:
    """The highest Poisson rate at which one replica holds the SLO, to a few percent. 0 if there is none."""
    if not service.is_in_reach:
        return 0.0
    limit_rps = MOST_UTILISATION * service.max_requests_per_s
    return highest_rate(
        lambda rate: service.at_rate(rate, rough=rough, gives_up=True).holds, limit_rps, _RESOLUTION, 0.5
    )


def plan_at_rate(service: TokenService, requests_per_s: float, *, rough: bool = False) -> TokenPlan:
    """With `rough`, the capacity and what binds come from short runs. The count is always from full ones."""
    if not (capacity_rps := replica_rps(service, rough=rough)):
        return _out_of_reach(service)
    limit_rps, overload_rps = MOST_UTILISATION * service.max_requests_per_s, capacity_rps * (1 + _RESOLUTION)
    run = cache(lambda replicas: service.at_rate(requests_per_s / replicas, gives_up=True))
    # The search for the capacity has ruled out much fewer.
    guess, fewest = (replicas_for(requests_per_s, rps) for rps in (capacity_rps, min(limit_rps, 1.2 * overload_rps)))
    replicas = least_count(lambda count: run(count).holds, guess, 1000 * guess, fewest=fewest, step_share=0.03)
    if replicas is None:
        return _out_of_reach(service)
    # The count is the judge, where chance makes the two differ.
    if replicas > guess:
        capacity_rps = requests_per_s / (replicas - 1) / (1 + _RESOLUTION)
    capacity_rps = max(capacity_rps, requests_per_s / replicas)
    binding: Limit = "throughput"
    if overload_rps <= limit_rps * (1 + _RESOLUTION / 2):
        binding = _binding(service, lambda each: each.at_rate(overload_rps, rough=rough))
    return TokenPlan(service, binding, replicas, run(replicas), capacity_rps)


def plan_on_trace(service: TokenService, trace: Trace) -> TokenPlan:
    """The fixed count that holds the SLO over the whole of the trace."""
    if not service.is_in_reach:
        return _out_of_reach(service)
    rates, most_rps = rates_by_minute(trace), MOST_UTILISATION * service.max_requests_per_s
    fewest, guess = (replicas_for(float(rate), most_rps) for rate in (rates.mean(), rates.max()))
    run = cache(lambda replicas: service.on_trace(trace, replicas, gives_up=True))
    most = min(_MOST_TRACE_REPLICAS, _MOST_TRACE_SEATS // service.model.max_running)
    if (replicas := least_count(lambda count: run(count).holds, guess, most, fewest=fewest)) is None:
        return replace(_out_of_reach(service), most_tried=most)
    binding = _binding(service, lambda each: each.on_trace(trace, replicas - 1)) if replicas > fewest else "throughput"
    return TokenPlan(service, binding, replicas, run(replicas))


def _binding(service: TokenService, overloaded: Callable[[TokenService], TokenOutcome]) -> Limit:
    """The objective that is missed most at a little more load, or the cache if a larger one would have saved it."""
    outcome = overloaded(service)
    if outcome.most_kv_tokens > 0.9 * service.model.kv_cache_tokens and overloaded(_with_any_cache(service)).holds:
        return "kvCache"
    named = service.objectives.named
    return min(named, key=lambda name: outcome.attainments[named[name]])


def _with_any_cache(service: TokenService) -> TokenService:
    return replace(service, model=replace(service.model, kv_cache_tokens=UNLIMITED_CACHE))


def _out_of_reach(service: TokenService) -> TokenPlan:
    if math.inf in service.idle_times_s:
        return TokenPlan(service, "kvCache")
    names: tuple[ObjectiveName, ...] = get_args(ObjectiveName)
    return TokenPlan(service, names[int(np.argmax(np.divide(service.idle_times_s, service.objectives)))])
