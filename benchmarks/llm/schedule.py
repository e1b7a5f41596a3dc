"""Every run that the benchmark makes, and their scores."""

from dataclasses import dataclass

from benchmarks.contest.runs import in_parallel
from benchmarks.llm.cases import CASES, COLD_STARTS_S
from benchmarks.llm.runs import WARMLINE, WARMLINE_ON_TABLE, Arena, Run, Score, play
from benchmarks.llm.targets import Entry, Target, cached_targets, tuned_targets
from warmline.sim.llm.peers import KEDA_PEERS

ARENAS = [Arena(case, cold_start_s) for case in CASES for cold_start_s in COLD_STARTS_S]
KEDA_KEYS = tuple(peer.key for peer in KEDA_PEERS)


@dataclass(frozen=True)
class Results:
    arenas: list[Arena]
    targets: dict[Entry, Target]
    scores: dict[Run, Score]

    def one_target(self, peer: str) -> float:
        """The most generous of the targets with which the peer held a case, or failing that of all."""
        found = [self.targets[arena, peer] for arena in self.arenas]
        return min(each.target for each in [each for each in found if each.attainment >= 0.99] or found)

    def of(self, arena: Arena, contestant: str) -> Score:
        """A peer's is at its tuned target, and is the search's own if the peer was not played."""
        if (tuned := self.targets.get((arena, contestant))) is None:
            return self.scores[Run(arena, contestant)]
        from_search = Score(tuned.gpu_hours, {"least": tuned.attainment}, {})
        return self.scores.get(Run(arena._replace(seed=0), contestant, tuned.target), from_search)

    def best_peer(self, arena: Arena) -> tuple[str, float] | None:
        """The cheapest KEDA that holds the SLO."""
        scores = {peer: self.of(arena, peer) for peer in KEDA_KEYS if (arena, peer) in self.targets}
        costs = {peer: score.gpu_hours for peer, score in scores.items() if score.holds}
        return min(costs.items(), key=lambda cost: cost[1], default=None)


def run_warmline(arenas: list[Arena], contestant: str = WARMLINE) -> Results:
    runs = (Run(arena, contestant) for arena in reversed(arenas))
    return Results(arenas, cached_targets(arenas), in_parallel(play, runs, "Replaying"))


def run_all(arenas: list[Arena] = ARENAS) -> Results:
    targets = tuned_targets(arenas)
    one_targets = {peer: Results(arenas, targets, {}).one_target(peer) for peer in KEDA_KEYS}
    # The longest go first, so that no core is left alone with one at the end.
    runs = [
        *(Run(arena, each) for arena in reversed(arenas) for each in (WARMLINE, WARMLINE_ON_TABLE)),
        *(Run(arena._replace(seed=0), peer, tuned.target) for (arena, peer), tuned in reversed(targets.items())),
        *(Run(arena._replace(seed=0), *peer) for arena in reversed(arenas) for peer in one_targets.items()),
    ]
    return Results(arenas, targets, in_parallel(play, runs, "Replaying"))
