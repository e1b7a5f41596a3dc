"""Runs the budget's benchmark alone, and exits 1 if a target is missed."""

import sys

from benchmarks.budget import run
from benchmarks.contest.cases import TRACES

if __name__ == "__main__":
    if not TRACES.is_dir():
        print(f"The public traces are not in {TRACES}. See docs/reference/results.md.", file=sys.stderr)
        sys.exit(2)
    sys.exit(0 if run() else 1)
