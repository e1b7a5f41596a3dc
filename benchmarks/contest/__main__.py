"""Runs every simulated case, rewrites their pages, and exits 1 if a target is missed."""

import sys
import time

from benchmarks import budget, spares
from benchmarks.contest import best_peers
from benchmarks.contest.cases import TRACES
from benchmarks.contest.plot import draw
from benchmarks.contest.schedule import DRAWN_ARENAS, GENERATED_ARENAS, NAMED_ARENAS, REAL_ARENAS, run_all
from benchmarks.contest.tables import all_tables, verdicts
from benchmarks.llm import __main__ as llm
from benchmarks.pages import DOCS, write_tables


def main() -> int:
    if not TRACES.is_dir():
        print(f"The public traces are not in {TRACES}. See docs/reference/results.md.", file=sys.stderr)
        return 2
    are_met = {"Triton": _run_triton(), "language-model": llm.main([]) == 0, "budget": budget.run()}
    are_met["spare-node"] = spares.run()
    for name, is_met in are_met.items():
        print(f"The {name} targets are {'met' if is_met else 'NOT met'}.")
    return 0 if all(are_met.values()) else 1


def _run_triton() -> bool:
    started_s = time.monotonic()
    results = run_all()
    tables = all_tables(results)
    print(
        *tables.values(), f"{len(results.scores)} runs in {(time.monotonic() - started_s) / 60:.1f} minutes", sep="\n\n"
    )
    write_tables("contest", tables)
    arenas = (*REAL_ARENAS, *GENERATED_ARENAS, *NAMED_ARENAS, *DRAWN_ARENAS)
    best_peers.keep({arena: results.best_peer(arena) for arena in arenas})
    draw(results, DOCS / "benchmark.svg")
    return all(is_met for *_, is_met in verdicts(results))


if __name__ == "__main__":
    sys.exit(main())
