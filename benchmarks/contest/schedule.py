"""Every run that the benchmark makes, and their scores."""

from dataclasses import dataclass
from statistics import fmean

from benchmarks.contest.cases import CASES, COLD_STARTS_S, DRAWN, FLEETS, GENERATED, REAL, SUMMARIES
from benchmarks.contest.runs import (
    QUICKER_THAN_REFERENCE,
    REFERENCE,
    ROSTER,
    USUAL,
    WARMLINE,
    Arena,
    Run,
    Score,
    in_parallel,
    play,
)
from benchmarks.contest.targets import Entry, tuned_targets
from warmline.sim.peers.roster import PEERS

SEEDS = (0, 1, 2)
PEER_KEYS = tuple(peer.key for peer in PEERS)
REAL_ARENAS = tuple(Arena(case.name, cold_start_s) for cold_start_s in COLD_STARTS_S for case in REAL)
GENERATED_ARENAS = tuple(Arena(case.name, cold_start_s) for cold_start_s in COLD_STARTS_S for case in GENERATED)
FLEET_COLD_START_S = 180
NAMED_ARENAS, DRAWN_ARENAS = (
    tuple(Arena(name + ending, FLEET_COLD_START_S) for name in names for ending in ("", SUMMARIES))
    for names in (FLEETS, DRAWN)
)
# One of these two is the best peer on each real case.
FLEET_PEERS = ("keda-rate", "hpa-queue")
SLOWER_SCRAPES = ("30s", "60s")
REFERENCE_PEERS = ("hpa-busy", "hpa-queue", "keda-pending", "keda-rate", "knative", "ray", "static")
# Clairvoyant GPU-hours, then each of those peers as a multiple of them.
REFERENCE_FIGURES = {
    Arena("azure-code", 120, REFERENCE): (247, 2.94, 1.07, 1.19, 1.04, 1.19, 1.28, 2.04),
    Arena("azure-conv", 120, REFERENCE): (396, 2.81, 1.03, 1.13, 1.02, 1.12, 1.18, 1.22),
    Arena("mongo-01", 120, REFERENCE): (527, 3.64, 1.21, 1.24, 1.10, 1.09, 1.24, 1.91),
    Arena("azure-code", 600, REFERENCE): (255, 2.88, 1.12, 1.23, 1.07, 1.33, 1.45, 1.99),
    Arena("azure-conv", 600, REFERENCE): (402, 2.76, 1.04, 1.17, 1.03, 1.21, 1.22, 1.20),
    Arena("mongo-01", 600, REFERENCE): (543, 3.46, 1.30, 1.39, 1.27, 1.32, 1.37, 1.86),
}


@dataclass(frozen=True)
class Results:
    targets: dict[Entry, float]
    scores: dict[Run, Score]

    def one_target(self, peer: str) -> float:
        """The most generous of a peer's tuned targets, which is the one that holds on all real cases."""
        return min(self.targets[arena, peer] for arena in REAL_ARENAS)

    def of(self, arena: Arena, contestant: str, target: float | None = None) -> list[Score]:
        """By seed. For a peer, at its tuned target unless another is given."""
        target = target or self.targets.get((arena, contestant))
        runs = (Run(arena, contestant, seed, target) for seed in SEEDS)
        return [self.scores[run] for run in runs if run in self.scores]

    def gpu_hours(self, arena: Arena, contestant: str, target: float | None = None) -> float:
        return fmean(score.gpu_hours for score in self.of(arena, contestant, target))

    def holds(self, arena: Arena, peer: str) -> bool:
        """On the seed that it was tuned on. A peer is not marked down for the others' luck."""
        return self.of(arena, peer)[0].attainment >= 0.99

    def best_peer(self, arena: Arena) -> tuple[str, float]:
        """Peers keep their figures from the usual scrape interval, which can only flatter them."""
        usual = arena._replace(setting=USUAL).for_peers
        costs = {peer: self.gpu_hours(usual, peer) for peer in peers_of(usual) if self.holds(usual, peer)}
        return min(costs.items(), key=lambda cost: cost[1])


def peers_of(arena: Arena) -> tuple[str, ...]:
    return PEER_KEYS if arena.case in CASES else FLEET_PEERS


def entries() -> list[Entry]:
    return [
        *((arena, peer) for arena in (*REAL_ARENAS, *GENERATED_ARENAS) for peer in ROSTER),
        *((arena, peer) for arena in REFERENCE_FIGURES for peer in QUICKER_THAN_REFERENCE),
        *((arena.for_peers, peer) for arena in (*NAMED_ARENAS, *DRAWN_ARENAS) for peer in FLEET_PEERS),
    ]


def run_all() -> Results:
    targets = tuned_targets(entries())
    main_arenas = (*REAL_ARENAS, *GENERATED_ARENAS)
    one_targets = {peer: Results(targets, {}).one_target(peer) for peer in PEER_KEYS}
    runs = [
        *(Run(arena, WARMLINE, seed) for arena in main_arenas for seed in SEEDS),
        *(Run(arena, WARMLINE, 0) for arena in (*NAMED_ARENAS, *DRAWN_ARENAS)),
        *(Run(arena._replace(setting=each), WARMLINE, 0) for each in SLOWER_SCRAPES for arena in REAL_ARENAS),
        *(
            Run(arena, peer, seed, target)
            for (arena, peer), target in targets.items()
            for seed in (SEEDS if arena in REAL_ARENAS else SEEDS[:1])
        ),
        *(Run(arena, peer, 0, target) for arena in REAL_ARENAS for peer, target in one_targets.items()),
    ]
    return Results(targets, in_parallel(play, runs, "Replaying"))
