"""Runs the whole benchmark, rewrites the manual's tables and plot, and exits 1 if a target is missed."""

import sys
import time

from benchmarks.contest.cases import TRACES
from benchmarks.contest.plot import draw
from benchmarks.contest.schedule import run_all
from benchmarks.contest.tables import all_tables, verdicts
from benchmarks.pages import DOCS, write_tables


def main() -> int:
    if not TRACES.is_dir():
        print(f"The public traces are not in {TRACES}. docs/benchmark.md says where to get them.", file=sys.stderr)
        return 2
    started_s = time.monotonic()
    results = run_all()
    tables = all_tables(results)
    print(
        *tables.values(), f"{len(results.scores)} runs in {(time.monotonic() - started_s) / 60:.1f} minutes", sep="\n\n"
    )
    write_tables(DOCS / "benchmark.md", tables)
    draw(results, DOCS / "benchmark.svg")
    return 0 if all(is_met for *_, is_met in verdicts(results)) else 1


if __name__ == "__main__":
    sys.exit(main())
