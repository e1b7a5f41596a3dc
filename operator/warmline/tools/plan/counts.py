"""Finds the fewest replicas that pass a costly test, starting from a guess."""

from collections.abc import Callable

# Counts closer than this share are not told apart.
_RESOLUTION = 0.005


def least_count(holds: Callable[[int], bool], guess: int, most: int) -> int | None:
    """A count that holds where the one before does not. None if none is found up to `most`."""
    guess = min(max(1, guess), most)
    step = max(1, guess // 32)
    if holds(guess):
        holding = guess
        while (failing := max(0, holding - step)) and holds(failing):
            holding, step = failing, 2 * step
    else:
        failing = guess
        while failing < most and not holds(holding := min(most, failing + step)):
            failing, step = holding, 2 * step
        if failing == most:
            return None
    while holding - failing > max(1, _RESOLUTION * holding):
        middle = (failing + holding) // 2
        failing, holding = (failing, middle) if holds(middle) else (middle, holding)
    return holding
