"""Cuts a window into range queries, so that the work is bounded however long it is and however many pods it had."""

import math
from typing import NamedTuple

# A scrape here is one model's series on one pod, some twelve samples.
MOST_SCRAPES = 60_000
_MOST_SCRAPES_A_QUERY = 8000
# Prometheus refuses more than 11,000, and in older releases `timestamp()` takes time by the square of the steps.
_MOST_STEPS_A_QUERY = 250
_MOST_SLICES, _FEWEST_STEPS_A_SLICE = 48, 12
_GOLDEN = (math.sqrt(5) - 1) / 2


class Span(NamedTuple):
    start_s: int
    end_s: int


def whole(start_s: int, end_s: int, step_s: int, width: int) -> list[Span]:
    """Spans whose steps together are every step back from `end_s`. `width` is the scrapes at one step."""
    length_s = step_s * max(1, min(_MOST_STEPS_A_QUERY, _MOST_SCRAPES_A_QUERY // width))
    first_s = end_s - (end_s - start_s) // step_s * step_s
    return [Span(at_s, min(end_s, at_s + length_s - step_s)) for at_s in range(first_s, end_s + 1, length_s)]


def slices(start_s: int, end_s: int, step_s: int, width: int, most_scrapes: int = MOST_SCRAPES) -> list[Span]:
    """The whole window if it is small enough, or else samples of it. A longer step would average out the loads."""
    steps = max(_FEWEST_STEPS_A_SLICE, most_scrapes // width)
    if (end_s - start_s) // step_s <= steps:
        return whole(start_s, end_s, step_s, width)
    count = min(_MOST_SLICES, steps // _FEWEST_STEPS_A_SLICE)
    length_s, room_s = (steps // count - 1) * step_s, (end_s - start_s) // count
    # Evenly spaced, they could all fall at one time of day. The last one ends with the window.
    ends_s = (end_s - n * room_s - int(n * _GOLDEN % 1 * max(0, room_s - length_s - step_s)) for n in range(count))
    return [span for at_s in sorted(ends_s) for span in whole(at_s - length_s, at_s, step_s, width)]
