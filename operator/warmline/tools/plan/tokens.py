"""Plans one layout of a language model: its fewest replicas, and what they run out of first."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from warmline.core.latency import Limit, ObjectiveName
from warmline.sim.trace import Trace, rates_by_minute
from warmline.tools.plan.counts import least_count
from warmline.tools.plan.floor import replicas_for
from warmline.tools.plan.tokens_steady import MOST_UTILISATION, UNLIMITED_CACHE, TokenOutcome, TokenService

# A trace is played on the whole fleet, with room in memory for every request that could run.
_MOST_TRACE_SEATS = 2**19
_MOST_TRACE_REPLICAS = 2048
# As shares of a replica's throughput.
_UTILISATIONS = (MOST_UTILISATION, 0.6, 0.3, 0.1, 0.02, 1e-3, 1e-5)
_RESOLUTION = 0.02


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


def replica_rps(service: TokenService) -> float:
    """The highest Poisson rate at which one replica holds the SLO, to a few percent. 0 if there is none."""
    return _capacity(service, rough=False)[0] if service.is_in_reach else 0.0


def plan_at_rate(service: TokenService, requests_per_s: float, *, rough: bool = False) -> TokenPlan:
    """With `rough`, the capacity and what binds come from short runs. The count is always from full ones."""
    capacity_rps, failing_rps = _capacity(service, rough=rough) if service.is_in_reach else (0.0, None)
    if not capacity_rps:
        return _out_of_reach(service)
    outcomes: dict[int, TokenOutcome] = {}

    def holds(replicas: int) -> bool:
        if (rate := requests_per_s / replicas) > MOST_UTILISATION * service.max_requests_per_s:
            return False
        # The search for the capacity has ruled this out.
        if failing_rps and rate >= 1.2 * failing_rps:
            return False
        outcomes[replicas] = service.at_rate(rate, gives_up=True)
        return outcomes[replicas].holds

    guess = replicas_for(requests_per_s, capacity_rps)
    if (replicas := least_count(holds, guess, 1000 * guess)) is None:
        return _out_of_reach(service)
    # The count is the judge, where chance makes the two differ.
    if replicas > guess:
        capacity_rps = requests_per_s / (replicas - 1) / (1 + _RESOLUTION)
    capacity_rps = max(capacity_rps, requests_per_s / replicas)
    binding: Limit = "throughput"
    if failing_rps:
        binding = _binding(service, lambda each: each.at_rate(failing_rps, rough=rough))
    return TokenPlan(service, binding, replicas, outcomes[replicas], capacity_rps)


def plan_on_trace(service: TokenService, trace: Trace) -> TokenPlan:
    """The fixed count that holds the SLO over the whole of the trace."""
    if not service.is_in_reach:
        return _out_of_reach(service)
    rates, most_rps = rates_by_minute(trace), MOST_UTILISATION * service.max_requests_per_s
    fewest = replicas_for(float(rates.mean()), most_rps)
    outcomes: dict[int, TokenOutcome] = {}

    def holds(replicas: int) -> bool:
        if replicas < fewest:
            return False
        outcomes[replicas] = service.on_trace(trace, replicas, gives_up=True)
        return outcomes[replicas].holds

    most = min(_MOST_TRACE_REPLICAS, _MOST_TRACE_SEATS // service.model.max_running)
    if (replicas := least_count(holds, replicas_for(float(rates.max()), most_rps), most)) is None:
        return replace(_out_of_reach(service), most_tried=most)
    failing = max((count for count in outcomes if count < replicas), default=None)
    binding = _binding(service, lambda each: each.on_trace(trace, failing)) if failing else "throughput"
    return TokenPlan(service, binding, replicas, outcomes[replicas])


def _capacity(service: TokenService, *, rough: bool) -> tuple[float, float | None]:
    """A rate that holds and one just above it that does not, unless throughput is the limit."""

    def holds(rate: float) -> bool:
        return service.at_rate(rate, rough=rough, gives_up=True).holds

    failing = None
    for holding in (share * service.max_requests_per_s for share in _UTILISATIONS):
        if holds(holding):
            break
        failing = holding
    else:
        return 0.0, None
    while failing and failing > (1 + _RESOLUTION) * holding:
        middle = math.sqrt(failing * holding)
        holding, failing = (middle, failing) if holds(middle) else (holding, middle)
    return holding, failing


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
