"""Profiles real servers, plans, and tries each plan. Rewrites its tables; exits 1 if a plan is wrong."""

import argparse
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.pages import hardware, markdown_table, write_tables
from benchmarks.plans.cases import CASES, TritonCase, VllmCase, on_gpu
from benchmarks.plans.trials import Bench, Json, Trial
from e2e.testbed.process import run
from warmline.wording import format_number, format_rate, format_share

_HEADER = ("", "replicas", "req/s a replica", "requests", "predicted", "measured", "")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.plans", description=__doc__)
    parser.add_argument("--case", choices=[case.name for case in CASES], help="run only this one")
    parser.add_argument("--gpu", action="store_true", help="run a real model on this machine's first GPU instead")
    asked = parser.parse_args()
    cases = [on_gpu()] if asked.gpu else [case for case in CASES if asked.case in (None, case.name)]
    machine = f"one {_gpu_name()}" if asked.gpu else f"{hardware()} and no GPU"
    return int(sum(_run(case, machine) for case in cases) > 0)


def _run(case: TritonCase | VllmCase, machine: str) -> int:
    """Returns the count of faults."""
    with tempfile.TemporaryDirectory() as directory:
        bench, trials = Bench(case, Path(directory)), []
        for trial in bench.trials():
            print(f"{case.name}: {'; '.join(_row(trial))}", flush=True)
            trials.append(trial)
    print(summary := f"Run on {datetime.now(UTC):%Y-%m-%d}, on {machine}. {_summary(bench.profile)}", flush=True)
    table = markdown_table(_HEADER, map(_row, trials))
    write_tables("plans", {case.name: f"{summary}\n\n{table}"})
    return sum(len(trial.faults) for trial in trials)


def _gpu_name() -> str:
    return run(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]).stdout.splitlines()[0]


def _summary(profile: Json) -> str:
    sustained = profile.get("layouts", [profile])[0]["sustained"]
    return f"In the profile, one server sustained {format_rate(sustained['requests_per_s'])}."


def _row(trial: Trial) -> list[str]:
    return [
        trial.title,
        str(trial.replicas),
        format_number(trial.replica_rps),
        f"{trial.requests:,}",
        format_share(trial.predicted),
        format_share(trial.measured),
        f"**wrong: {', '.join(trial.faults)}**" if trial.faults else "right",
    ]


if __name__ == "__main__":
    sys.exit(main())
