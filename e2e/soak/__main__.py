"""Changing load on real Triton pods, with a seeded schedule of faults. A default run rewrites its tables."""

import argparse
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.pages import hardware, write_tables
from e2e.soak import plan
from e2e.soak.judge import judge
from e2e.soak.record import Record
from e2e.soak.report import report
from e2e.soak.run import Soak
from e2e.testbed.bed import artifacts_dir, open_testbed
from e2e.testbed.program import exit_with, progress


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m e2e.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=plan.DEFAULT_MINUTES, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=plan.DEFAULT_SEED, help="of load and faults; default: %(default)s")
    parser.add_argument("--record", type=Path, help="judge the saved record of an earlier run, and start nothing")
    options = parser.parse_args(arguments)
    if not plan.LEAST_MINUTES <= options.minutes <= 24 * 60:
        parser.error(f"--minutes must be from {plan.LEAST_MINUTES}, to fit every fault in, to a day")
    if options.record and not options.record.is_file():
        parser.error(f"there is no file {options.record}")

    record = Record.load(options.record or _run(options.minutes, options.seed))
    verdict = judge(record)
    results = report(record, verdict)
    print(results)
    if (record.plan.duration_s, record.seed) == (plan.DEFAULT_MINUTES * 60, plan.DEFAULT_SEED):
        write_tables("soak", {"results": results})
    return 1 if verdict.failures else 0


def _run(minutes: float, seed: int) -> Path:
    path = artifacts_dir() / "soak.json"
    setting = f"Run on {datetime.now(UTC):%Y-%m-%d}, on a private node with {hardware()} and no GPU."
    record = Record(seed=seed, setting=setting, plan=plan.make_plan(minutes, seed))
    with open_testbed(scrape_interval_s=plan.SCRAPE_INTERVAL_S, allow_kind=False, progress=progress) as bed:
        progress("Starting Triton and installing Warmline")
        soak = Soak(bed, record, progress)
        progress(f"Playing {minutes:g} minutes of load, with {len(record.plan.faults)} faults")
        try:
            soak.run()
        finally:
            record.save(path)
            progress(f"The record is {path}, and the logs are beside it")
    return path


if __name__ == "__main__":
    exit_with(main)
