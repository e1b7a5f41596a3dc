"""The speed of the simulator, of one decision and of the manual's plans. Run it on an otherwise idle machine.

With the argument `commands`, it times only the commands.
"""

import math
import pickle
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import simpy_fleet
from benchmarks.contest.cases import DAY_S, SERVER, policy
from benchmarks.pages import DOCS, markdown_table, write_tables
from tests.docs.transcripts import ROOT, transcripts
from warmline.core.decide import decide
from warmline.sim.fleet import Fleet
from warmline.sim.peers.planners import Static
from warmline.sim.replay import Scenario, replay
from warmline.sim.server import ClusterModel
from warmline.sim.trace import RateTrace
from warmline.sim.warmline_contestant import Warmline

Row = list[str]
REPLICAS, REQUESTS_PER_S = 26, 400.0


def steady(duration_s: float) -> Scenario:
    trace = RateTrace(np.array([0.0, duration_s]), np.array([REQUESTS_PER_S]))
    return Scenario(trace, SERVER, ClusterModel(600), 1.6, REPLICAS)


def daily(days: float, peak_requests_per_s: float) -> Scenario:
    edges_s = np.arange(0, days * DAY_S + 1, 60.0)
    rates = peak_requests_per_s * (0.65 - 0.35 * np.cos(2 * math.pi * edges_s[:-1] / DAY_S))
    return Scenario(RateTrace(edges_s, rates), SERVER, ClusterModel(600), 1.6, math.ceil(rates[0] / 12))


def inner_loop() -> list[Row]:
    replay(steady(60), Static(REPLICAS))
    started_s = time.process_time()
    compiled = replay(steady(DAY_S), Static(REPLICAS)).requests / (time.process_time() - started_s)
    started_s = time.process_time()
    plain = len(simpy_fleet.simulate(SERVER, REPLICAS, REQUESTS_PER_S, 600)) / (time.process_time() - started_s)
    return [
        ["A fixed fleet, requests a second on one core", f"{compiled / 1e6:.1f} million", "20 million"],
        ["The same, against SimPy", f"{compiled / plain:.0f} times", "100 times"],
    ]


def memory() -> list[Row]:
    peaks_mib = []
    for days in (1, 4):
        tracemalloc.start()
        replay(steady(days * DAY_S), Static(REPLICAS))
        peaks_mib.append(tracemalloc.get_traced_memory()[1] / 2**20)
        tracemalloc.stop()
    return [
        ["Its peak memory for 35 and 138 million requests", "{:.1f} and {:.1f} MiB".format(*peaks_mib), "no growth"]
    ]


def replays() -> list[Row]:
    times_s = []
    for days in (1, 4):
        started_s = time.perf_counter()
        replay(daily(days, REQUESTS_PER_S), Warmline(policy()))
        times_s.append(time.perf_counter() - started_s)
    return [["A replay under Warmline of one day and of four", "{:.1f} and {:.1f} s".format(*times_s), "linear; 60 s"]]


class TimedWarmline(Warmline):
    def __init__(self, timed_from_s: float) -> None:
        super().__init__(policy())
        self._timed_from_s = timed_from_s
        self.times_ms: list[float] = []

    def decide(self, fleet: Fleet) -> tuple[int, str]:
        observation = self.observe(fleet)
        started_s = time.perf_counter()
        decision, self.state = decide(self._policy, self.state, observation, fleet.now_s)
        if fleet.now_s >= self._timed_from_s:
            self.times_ms.append(1000 * (time.perf_counter() - started_s))
        return decision.desired_replicas, decision.reason.value


def decisions() -> list[Row]:
    warmline = TimedWarmline(14 * DAY_S)
    replay(daily(15, 200), warmline)
    times_ms = warmline.times_ms
    spread = f"{statistics.fmean(times_ms):.2f} ms; p99 {statistics.quantiles(times_ms, n=100)[-1]:.2f} ms"
    return [
        ["One decision with 14 days of history and 4 to 14 pods, mean", spread, "1 ms"],
        ["All of that policy's state, pickled", f"{len(pickle.dumps(warmline.state)) / 1024:.0f} KiB", "200 KiB"],
    ]


def cpu_s(arguments: Sequence[str], folder: str, exit_code: int = 0) -> float:
    """Of one run of the command, in a process of its own."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [Path(sys.executable).with_name("warmline"), *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != exit_code:
        raise RuntimeError(f"warmline {' '.join(arguments)} exited {done.returncode}: {done.stderr}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def commands() -> list[Row]:
    """Every plan that the manual shows, after a first run that compiles the simulator."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:

        def time_it(name: str, arguments: Sequence[str], target_s: float, exit_code: int = 0) -> None:
            _, *later_s = (cpu_s(arguments, folder, exit_code) for _ in range(4))
            took_s = statistics.median(later_s)
            rows.append([name, f"{took_s:.2f} s" + ", **missed**" * (took_s > target_s), f"{target_s:g} s"])

        shutil.copytree(ROOT / "examples", Path(folder) / "examples")
        time_it("`warmline plan --help`", ["plan", "--help"], 0.3)
        for each in transcripts(DOCS / "planning.md"):
            if each.needs is None and each.words[:2] == ["warmline", "plan"]:
                slo = next(at for at, word in enumerate(each.words) if word in ("--slo", "--ttft"))
                time_it(f"`warmline plan ... {' '.join(each.words[slo : slo + 6])}`", each.words[1:], 5, each.exit_code)
            elif each.needs is None and each.words[0] == "warmline":
                cpu_s(each.words[1:], folder)
    return rows


def main() -> None:
    tables = {"commands": markdown_table(["command", "CPU time", "target"], commands())}
    if sys.argv[1:] != ["commands"]:
        rows = [*inner_loop(), *memory(), *replays(), *decisions()]
        tables["core"] = markdown_table(["", "measured", "target"], rows)
    print(*tables.values(), sep="\n\n")
    write_tables("speed", tables)


if __name__ == "__main__":
    main()
