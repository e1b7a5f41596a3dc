"""Holds backtests of a real run against what its client saw, and rewrites their table in docs/reference/results.md."""

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.backtest.command import backtest
from benchmarks.backtest.live import CASES, LENGTH_S, VIEWS, Case, record
from benchmarks.pages import hardware, markdown_table, write_tables
from e2e.testbed.prometheus import Prometheus

_HOURS_ERROR, _ATTAINMENT_ERROR, _WIDEST_RANGE = 0.10, 0.01, 0.05
_SPEED_ERROR, _LEAST_COVERED = 0.10, 0.85
# With fewer requests, chance alone moves attainment by over a point. The range of what ran then only has to hold the
# truth, and the simulation, which routes the requests by chances of its own, is shown but not judged.
_ENOUGH_REQUESTS = 10_000
_HEADER = [
    "Model",
    "Series",
    "Replica-hours: error",
    "Slowdown: true, found",
    "Client",
    "What ran",
    "The same pods, simulated",
    "Target",
]


class Row(NamedTuple):
    cells: list[str]
    holds: bool


def _percent(likely: float, ends: Sequence[float]) -> str:
    return f"{likely:.1%} ({100 * min(ends):.1f} to {100 * max(ends):.1f})"


def judge(case: Case, view: str, truth: dict[str, Any], figures: dict[str, Any]) -> Row:
    """Over the time that the backtest says it covers, which must be nearly the whole run."""
    start_s, end_s = (datetime.fromisoformat(figures[key]).timestamp() for key in ("start", "end"))
    created_s, _, ended_s = np.clip(truth["pods"], start_s, end_s).T
    due_s, latencies_s = np.array(truth["requests"][case.model.name]).T
    latencies_s = latencies_s[(due_s >= start_s) & (due_s < end_s)]
    attainment, recorded = float(np.mean(latencies_s <= case.slo_s)), figures["recorded"]
    hours_error = recorded["gpu_hours"] / ((ended_s - created_s).sum() / 3600) - 1
    ratios = [each["time_ratio"] or 0.0 for each in figures["rollouts"]]
    simulated = float(np.mean([each["as_ran_attainment"] for each in figures["replays"]]))
    simulated_ends = [share for each in figures["replays"] for share in each["as_ran_attainment_range"]]
    is_enough = len(latencies_s) >= _ENOUGH_REQUESTS

    def is_true_range(ends: Sequence[float]) -> bool:
        return min(ends) <= attainment <= max(ends) and (max(ends) - min(ends) <= _WIDEST_RANGE or not is_enough)

    checks = {
        "time covered": end_s - start_s >= _LEAST_COVERED * LENGTH_S,
        "replica-hours": abs(hours_error) <= _HOURS_ERROR,
        "rollout": len(ratios) == 1 and (abs(ratios[0] / case.slowdown - 1) <= _SPEED_ERROR or not is_enough),
        "what ran": is_true_range(recorded["attainment_range"]),
        "a false met": attainment >= figures["percentile"] / 100 or not recorded["meets_slo"],
        "simulated": abs(simulated - attainment) <= _ATTAINMENT_ERROR or is_true_range(simulated_ends) or not is_enough,
    }
    missed = ", ".join(name for name, holds in checks.items() if not holds)
    cells = [
        case.title,
        view,
        f"{hours_error:+.1%}",
        ", ".join(f"{each:.2f}" for each in (case.slowdown, *ratios)),
        f"{attainment:.1%} of {len(latencies_s):,}",
        _percent(recorded["attainment"], recorded["attainment_range"]),
        _percent(simulated, simulated_ends),
        f"**missed**: {missed}" if missed else "met",
    ]
    return Row(cells, not missed)


def main(folder: Path) -> bool:
    if not (folder / "truth.json").exists():
        print(f"Recording {LENGTH_S} s of real Triton servers on loopback", flush=True)
        record(folder)
    truth = json.loads((folder / "truth.json").read_text())
    created_s, ready_s, _ = np.array(truth["pods"]).T
    # A user takes it from the pods. Nothing else is given: no model config, and no kube-state-metrics.
    cold_start = f"--cold-start={np.median(ready_s - created_s):.0f}s"

    def row(case: Case, view: str) -> Row:
        flags = (f"--slo={case.slo_s}s", f"--since={LENGTH_S}s", cold_start)
        figures = backtest(prometheus.url, view, case.model.name, truth["start_s"] + LENGTH_S, *flags)
        return judge(case, view, truth, figures)

    with Prometheus(folder) as prometheus, ThreadPoolExecutor(2) as pool:
        rows = [each.result() for each in [pool.submit(row, case, view) for case in CASES for view in VIEWS]]
    table = f"{markdown_table(_HEADER, (each.cells for each in rows))}\n\nMeasured on {hardware()}."
    print(table)
    write_tables("backtest", {"live": table})
    return all(each.holds for each in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder for the recording. One that is there is judged again")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(parser.parse_args().keep or Path(scratch)))
