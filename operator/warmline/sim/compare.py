"""Runs every peer on the scenario that Warmline ran, each tuned in hindsight."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from warmline.sim.peers.roster import CLAIRVOYANT, PEERS, Peer
from warmline.sim.peers.tuning import TUNING_STEPS, tune
from warmline.sim.replay import Contestant, Result, Scenario

WARMLINE_KEY = "warmline"
RIVALS = (*PEERS, CLAIRVOYANT)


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


def warmline_entry(scenario: Scenario, result: Result) -> Entry:
    return Entry(WARMLINE_KEY, "Warmline", result, _meets_slo(scenario, result))


def tuned_entry(peer: Peer, scenario: Scenario, on_progress: Callable[[float], object]) -> Entry:
    """`on_progress` gets the share of the search that is done."""
    runs = 0

    def build(scenario: Scenario, target: float) -> Contestant:
        nonlocal runs
        on_progress(runs / (TUNING_STEPS + 1))
        runs += 1
        return peer.build(scenario, target)

    tuned = tune(replace(peer, build=build), scenario)
    return Entry(peer.key, peer.title, tuned.result, _meets_slo(scenario, tuned.result), tuned.target, peer.unit)


def _meets_slo(scenario: Scenario, result: Result) -> bool:
    return result.attainment >= scenario.percentile / 100
