"""Measures the operator at 100 and 1,000 policies. Exits 1 on a miss. With no flags, rewrites its tables."""

import argparse
import json
import os
import shutil
import sys
from dataclasses import asdict
from datetime import UTC, datetime

from benchmarks.pages import hardware, write_tables
from benchmarks.scale import tables, targets
from benchmarks.scale.figures import figures
from benchmarks.scale.plan import Plan
from benchmarks.scale.run import run
from e2e.testbed.bed import artifacts_dir
from e2e.testbed.machine import why_no_api_server
from e2e.testbed.program import exit_with, progress

PLANS = [Plan(100), Plan(1000), Plan(1000, policies_per_namespace=1000)]
# History would take an hour to load, and its loading is a part of the overload.
ON_ONE_CORE = Plan(1000, longest_start_s=120)


def read_plans() -> list[Plan]:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.scale", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--policies", type=int, nargs="+", metavar="N", help="a trial for each size, with the flags below")
    add("--per-namespace", type=int, default=Plan.policies_per_namespace, metavar="N", help="policies in a namespace")
    add("--window", type=float, default=Plan.window_s, metavar="SECONDS", help="how long to measure")
    add("--history", type=float, default=Plan.history_days, metavar="DAYS", help="how much history Prometheus holds")
    add("--settle", type=float, default=Plan.settle_s, metavar="SECONDS", help="from history loaded to the window")
    add("--one-core", action="store_true", help="run 1,000 policies with all of the processes on one core")
    flags = parser.parse_args()
    if flags.one_core:
        return [ON_ONE_CORE]
    if not flags.policies:
        if len(sys.argv) > 1:
            parser.error("a trial needs --policies")
        return PLANS
    if min(*flags.policies, flags.per_namespace) < 1:
        parser.error("--policies and --per-namespace must be 1 or more")
    if not (flags.window >= 45 and 0 <= flags.history <= 14 and flags.settle >= 0):
        parser.error("--window must be 45 or more, --history from 0 to 14, and --settle 0 or more")
    sizes = sorted(set(flags.policies))
    return [Plan(size, flags.per_namespace, flags.window, flags.history, flags.settle) for size in sizes]


def main() -> int:
    plans = read_plans()
    if why := why_no_api_server():
        sys.exit(why)
    # The servers share the operator's cores, so they collect their garbage less often.
    os.environ.setdefault("GOGC", "300")
    is_on_one_core = plans == [ON_ONE_CORE]
    if is_on_one_core:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    runs = []
    for plan in plans:
        artifacts = artifacts_dir() / f"scale-{plan.policies}-in-{plan.namespaces}"
        shutil.rmtree(artifacts, ignore_errors=True)
        artifacts.mkdir()
        progress(f"The record and the logs go in {artifacts}")
        record = run(plan, artifacts, progress)
        (artifacts / "record.json").write_text(json.dumps(asdict(record)))
        runs.append(figures(record))

    rows = targets.judge_overload(*runs) if is_on_one_core else targets.judge(runs)
    results = f"Run on {datetime.now(UTC):%Y-%m-%d}, on {hardware()}.\n\n{tables.results(runs, rows)}"
    print(results)
    is_trial = plans != PLANS and not is_on_one_core
    if not is_trial:
        write_tables("scale", {"one-core" if is_on_one_core else "results": results})
    return 0 if targets.passes(rows, is_trial=is_trial) else 1


if __name__ == "__main__":
    exit_with(main)
