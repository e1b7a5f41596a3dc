"""The one search that every planner uses: the least count that passes a costly test."""

import math
from collections.abc import Callable
from functools import cache

Test = Callable[[int], bool]


def least_count(
    holds: Test, guess: int, most: int, *, fewest: int = 1, step_share: float = 0.06, resolution: float = 0.005
) -> int | None:
    """A count from `fewest` to `most` that holds where the one before it does not. None if none is found.

    It moves away from the guess in steps that double, the first being `step_share` of the guess, and then bisects.
    Counts that differ by less than the share `resolution` are not told apart.
    """
    if fewest > most:
        return None
    guess = min(max(fewest, guess), most)
    step = max(1, math.floor(guess * step_share))
    if holds(guess):
        holding = guess
        while (failing := max(fewest - 1, holding - step)) >= fewest and holds(failing):
            holding, step = failing, 2 * step
    else:
        failing = guess
        while failing < most and not holds(holding := min(most, failing + step)):
            failing, step = holding, 2 * step
        if failing == most:
            return None
    while holding - failing > max(1, resolution * holding):
        middle = (failing + holding) // 2
        failing, holding = (failing, middle) if holds(middle) else (middle, holding)
    return holding


def least_confirmed(quickly: Test, surely: Test, fewest: int, most: int, resolution: float) -> int | None:
    """Short runs find the neighbourhood, and long ones decide, because a short run can miss a rare long queue.

    It starts at the busy end. Less load is not always better: a batcher with a delay waits longest when it is idle.
    """
    near = least_count(cache(quickly), fewest, most, fewest=fewest, resolution=resolution)
    return near and least_count(surely, near, most, fewest=fewest, step_share=resolution, resolution=resolution)


def highest_rate(
    holds: Callable[[float], bool], limit_rps: float, resolution: float, step_share: float = 0.06
) -> float:
    """The highest rate up to `limit_rps` that one replica holds, or 0.

    That is the least count which holds the load of many replicas at their limit.
    """
    busy = math.ceil(1 / resolution)
    count = least_count(
        lambda count: holds(limit_rps * busy / count),
        busy,
        busy * 10**8,
        fewest=busy,
        step_share=step_share,
        resolution=resolution,
    )
    return limit_rps * busy / count if count else 0.0


def replicas_for(requests_per_s: float, per_replica_rps: float) -> int:
    # The last bit of a float must not add a replica.
    return max(1, math.ceil(requests_per_s / per_replica_rps * (1 - 1e-11)))
