"""Runs the language-model cases and prints their tables. It exits 1 if a target is missed."""

import argparse
import sys

from benchmarks.contest.cases import TRACES
from benchmarks.llm.cases import CASES, COLD_STARTS_S, PROFILE
from benchmarks.llm.pools import pool_verdicts, pools_table, run_pools
from benchmarks.llm.runs import WARMLINE, WARMLINE_ON_TABLE
from benchmarks.llm.schedule import ARENAS, run_all, run_warmline
from benchmarks.llm.tables import all_tables, verdicts, warmline_table
from benchmarks.pages import verdict_table, write_tables


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.llm", description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="only this case; repeatable")
    parser.add_argument("--cold-start", type=int, choices=COLD_STARTS_S, help="only this cold start, in seconds")
    parser.add_argument("--warmline-only", action="store_true", help="take the peers' figures from targets.json")
    parser.add_argument("--table", action="store_true", help="with --warmline-only: on the table's timings")
    parser.add_argument("--seed", type=int, default=0, help="for Warmline; the peers keep the seed they were tuned on")
    parser.add_argument("--pools-only", action="store_true", help="only prefill and decode in separate pools")
    flags = parser.parse_args(arguments)
    if not (TRACES.is_dir() and PROFILE.is_file()):
        print(f"The public data is not in {TRACES.parent}. See docs/reference/results.md.", file=sys.stderr)
        return 2
    if flags.pools_only:
        return 0 if _run_pools() else 1
    arenas = [
        arena._replace(seed=flags.seed)
        for arena in ARENAS
        if arena.case in (flags.case or CASES) and flags.cold_start in (None, arena.cold_start_s)
    ]
    contestant = WARMLINE_ON_TABLE if flags.warmline_only and flags.table else WARMLINE
    if flags.warmline_only:
        results = run_warmline(arenas, contestant)
        print(warmline_table(results, contestant), verdict_table(verdicts(results, contestant)), sep="\n\n")
    else:
        results = run_all(arenas)
        tables = all_tables(results)
        print(*tables.values(), sep="\n\n")
        if arenas == ARENAS:
            write_tables("llm", tables)
            if not _run_pools():
                return 1
    return 0 if all(is_met for *_, is_met in verdicts(results, contestant)) else 1


def _run_pools() -> bool:
    outcomes = run_pools()
    tables = {"pool-targets": verdict_table(pool_verdicts(outcomes)), "pools": pools_table(outcomes)}
    print(*tables.values(), sep="\n\n")
    write_tables("llm", tables)
    return all(is_met for *_, is_met in pool_verdicts(outcomes))


if __name__ == "__main__":
    sys.exit(main())
