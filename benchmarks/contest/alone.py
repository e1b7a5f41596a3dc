"""Runs only Warmline on some Triton cases, against the best peers' figures from best_peers.json. It writes no page."""

import argparse
import sys

from benchmarks.contest.best_peers import best_peers
from benchmarks.contest.cases import CASES, COLD_STARTS_S, SUMMARIES, TRACES, case_named, policy
from benchmarks.contest.runs import WARMLINE, Arena, Run, in_parallel, play
from benchmarks.contest.schedule import DRAWN_ARENAS, FLEET_COLD_START_S, GENERATED_ARENAS, NAMED_ARENAS, REAL_ARENAS
from benchmarks.contest.tables import warmline_table
from warmline.sim.fleet import Fleet
from warmline.sim.replay import replay
from warmline.sim.warmline_contestant import Warmline

GROUPS = {
    "real": REAL_ARENAS,
    "generated": GENERATED_ARENAS,
    **{
        name + ending: tuple(arena for arena in arenas if arena.case.endswith(SUMMARIES) == bool(ending))
        for name, arenas in (("named", NAMED_ARENAS), ("drawn", DRAWN_ARENAS))
        for ending in ("", SUMMARIES)
    },
}


def arenas_named(name: str) -> tuple[Arena, ...]:
    if name in GROUPS:
        return GROUPS[name]
    try:
        case_named(name)
    except KeyError:
        raise argparse.ArgumentTypeError(f"no case or group is called {name}; see docs/reference/results.md") from None
    return tuple(Arena(name, each) for each in (COLD_STARTS_S if name in CASES else [FLEET_COLD_START_S]))


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.contest.alone", description=__doc__)
    parser.add_argument("cases", nargs="+", type=arenas_named, help=f"a case, drawn-SEED, or {', '.join(GROUPS)}")
    parser.add_argument("--cold-start", type=int, choices=COLD_STARTS_S, help="for real and generated cases, only this")
    parser.add_argument("--seed", type=int, default=0, help="for Warmline; the peers keep the seed they were tuned on")
    parser.add_argument("--processes", type=int, help="by default, one for each core")
    parser.add_argument("--changes", action="store_true", help="print each change of the count, and no table")
    flags = parser.parse_args(arguments)
    if not TRACES.is_dir():
        print(f"The public traces are not in {TRACES}. See docs/reference/results.md.", file=sys.stderr)
        return 2
    chosen = (arena for arenas in flags.cases for arena in arenas)
    arenas = [each for each in chosen if each.case not in CASES or flags.cold_start in (None, each.cold_start_s)]
    if flags.changes:
        for arena in arenas:
            print(f"{arena.case}, {arena.cold_start_s} s")
            replay(arena.scenario(flags.seed), _Printing(policy(case_named(arena.case).latency)))
        return 0
    peers, runs = best_peers(arenas), (Run(arena, WARMLINE, flags.seed) for arena in arenas)
    scores = in_parallel(play, runs, "Replaying", flags.processes)
    print(warmline_table({run.arena: score for run, score in scores.items()}, peers))
    return 0


class _Printing(Warmline):
    def decide(self, fleet: Fleet) -> tuple[int, str]:
        replicas, reason = super().decide(fleet)
        if replicas != fleet.replicas:
            print(f"{fleet.now_s / 3600:7.3f} h  {fleet.totals['misses']:8} misses  {self.last_decision.explain()}")
        return replicas, reason


if __name__ == "__main__":
    sys.exit(main())
