"""Runs every peer on the scenario that Warmline ran, each tuned in hindsight."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.llm.peers import LLM_PEERS, STATIC
from warmline.sim.peers.roster import CLAIRVOYANT, PEERS, BasePeer
from warmline.sim.peers.tuning import TUNING_STEPS, search, tune
from warmline.sim.replay import AnyScenario, Result, Scaler

WARMLINE_KEY = "warmline"
# For a language model: targets tried for each doubling, over the range and near the best, and about how many in all.
_COARSE, _FINE, _SEARCH_RUNS = 1, 12, 38


@dataclass(frozen=True, slots=True)
class Entry:
    """One contestant's run."""

    key: str
    title: str
    result: Result
    meets_slo: bool
    # Warmline has no target.
    target: float | None = None
    target_unit: str | None = None


def rivals_in(scenario: AnyScenario) -> tuple[BasePeer[Any], ...]:
    return LLM_PEERS if isinstance(scenario, LlmScenario) else (*PEERS, CLAIRVOYANT)


def warmline_entry(scenario: AnyScenario, result: Result) -> Entry:
    return Entry(WARMLINE_KEY, "Warmline", result, _meets_slo(scenario, result))


def tuned_entry(peer: BasePeer[Any], scenario: AnyScenario, on_progress: Callable[[float], object]) -> Entry:
    """`on_progress` gets the share of the search that is done."""
    runs, is_noisy = 0, isinstance(scenario, LlmScenario)
    # No peer goes to zero.
    scenario = replace(scenario, min_replicas=max(1, scenario.min_replicas))

    def build(scenario: AnyScenario, target: float) -> Scaler[Any]:
        nonlocal runs
        on_progress(min(1.0, runs / (_SEARCH_RUNS if is_noisy else TUNING_STEPS + 1)))
        runs += 1
        return peer.build(scenario, target)

    counted = replace(peer, build=build)
    tuned = search(counted, scenario, _COARSE, _FINE) if is_noisy else tune(counted, scenario)
    # The search is over the inverse of the count, since a higher target must mean more load per replica.
    target, unit = (round(1 / tuned.target), "replicas") if peer is STATIC else (tuned.target, peer.unit)
    return Entry(peer.key, peer.title, tuned.result, _meets_slo(scenario, tuned.result), target, unit)


def _meets_slo(scenario: AnyScenario, result: Result) -> bool:
    return result.attainment >= scenario.percentile / 100
