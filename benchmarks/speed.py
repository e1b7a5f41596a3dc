"""The speed and memory of the simulator, and the cost of one decision. Run it on an otherwise idle machine."""

import math
import pickle
import statistics
import time
import tracemalloc

import numpy as np

from benchmarks import simpy_fleet
from benchmarks.contest.cases import DAY_S, SERVER, policy
from benchmarks.pages import DOCS, markdown_table, write_tables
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


def main() -> None:
    table = markdown_table(["", "measured", "target"], [*inner_loop(), *memory(), *replays(), *decisions()])
    print(table)
    write_tables(DOCS / "measurements.md", {"speed": table})


if __name__ == "__main__":
    main()
