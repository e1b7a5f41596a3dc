"""The time of one decision with a day of history, for a fleet of ten pods whose load follows the day."""

import math
import statistics
import time

from tests.core.plain_fleet import Model, PlainFleet
from warmline.core.decide import decide

DAY_S = 86_400
TIMED_TICKS = 1000


def requests_per_s(time_s: float) -> float:
    return 120 + 40 * math.sin(2 * math.pi * time_s / DAY_S)


def main() -> None:
    fleet = PlainFleet(Model(), 10, summaries=True)
    fleet.run(DAY_S, requests_per_s)
    times_ms = []
    for _ in range(TIMED_TICKS):
        state = fleet.state
        fleet.run(fleet.tick_s, requests_per_s(fleet.now_s))
        # The least of three, so that other processes' turns on the CPU are not counted.
        attempts_s = []
        for _ in range(3):
            started_s = time.perf_counter()
            decide(fleet.spec, state, fleet.observation, fleet.now_s)
            attempts_s.append(time.perf_counter() - started_s)
        times_ms.append(1000 * min(attempts_s))
    history_h = (fleet.now_s - fleet.state.history.times_s[0]) / 3600
    print(
        f"One decision, {len(fleet.replicas)} pods, {history_h:.0f} h of history: "
        f"mean {statistics.fmean(times_ms):.2f} ms, "
        f"p99 {statistics.quantiles(times_ms, n=100)[-1]:.2f} ms, longest {max(times_ms):.2f} ms (target: 1 ms)"
    )


if __name__ == "__main__":
    main()
