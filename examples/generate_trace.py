"""Prints trace.csv: six made-up hours with a morning ramp, a lunchtime surge and a slow fall."""

import math
import random

_MINUTES = 360


def rate_at(minute: int) -> float:
    morning = 380 / (1 + math.exp((90 - minute) / 18))
    evening = 300 / (1 + math.exp((300 - minute) / 20))
    lunch = 220 * math.exp(-(((minute - 200) / 18) ** 2))
    return 120 + morning + lunch - evening


def trace_csv() -> str:
    # Only random() itself is promised to give the same numbers in every version of Python.
    draw, wobble, rows = random.Random(1).random, 0.0, ["time_s,rate"]
    for minute in range(_MINUTES):
        wobble = 0.8 * wobble + 0.06 * (draw() - 0.5)
        rows.append(f"{60 * minute},{rate_at(minute) * (1 + wobble):.1f}")
    return "\n".join(rows) + "\n"


if __name__ == "__main__":
    print(trace_csv(), end="")
