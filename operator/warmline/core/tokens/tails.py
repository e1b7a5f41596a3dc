"""Carries the histograms that were seen over to another load, or to requests of another size.

A model says how much longer a typical time gets, and every time is stretched by that. The levels nearest to the load
in question count most, so the model matters less and less as a fleet settles at its capacity.
"""

from collections.abc import Sequence

import numpy as np

from warmline.core.headroom.forecasts import Floats
from warmline.core.tokens.levels import Level
from warmline.core.tokens.objectives import Times, with_unseen
from warmline.core.tokens.report import ObjectiveName
from warmline.core.tokens.shape import Shape
from warmline.core.tokens.speed import Speed

MOST_WORK_SHARE = 0.95
# A level whose typical time is off by this logarithm counts a quarter.
_NEARNESS = 0.08
_NO_MISSES = 1e-9


def typical_s(name: ObjectiveName, speed: Speed, shape: Shape, work_shares: Floats | float) -> Floats:
    work = np.minimum(work_shares, MOST_WORK_SHARE)
    gap_s: Floats = speed.step_s / (1 - work)
    if name == "timePerOutputToken":
        return gap_s
    # As in any queue, the tail of the wait grows faster than the mean.
    first_s: Floats = (speed.prompt_token_s * shape.prompt_tokens + speed.step_s) * (1 + work) / (1 - work)
    return first_s if name == "timeToFirstToken" else first_s + shape.output_tokens * gap_s


def miss_shares(
    name: ObjectiveName, target_s: float, levels: Sequence[Level], speed: Speed, shape: Shape, work_shares: Floats
) -> Floats | None:
    """At each of these rising work shares, for requests of this shape. None if no level has timed this objective."""
    wanted_s = typical_s(name, speed, shape, work_shares)
    misses, requests = np.zeros(len(work_shares)), np.zeros(len(work_shares))
    for level in levels:
        if (times := level.times.get(name)) is not None and times.requests > 1e-9:
            shrink = typical_s(name, speed, level.shape, level.work_share(speed)) / wanted_s
            weights = times.requests * level.freshness / (1 + (np.log(shrink) / _NEARNESS) ** 2) ** 2
            misses += weights * _shares_above(times, target_s * shrink)
            requests += weights
    if not requests.all():
        return None
    # More load never means fewer misses. Where chance has it so, neither level is believed over the other.
    shares = misses / requests
    rising: Floats = np.sqrt(np.maximum.accumulate(shares) * np.minimum.accumulate(shares[::-1])[::-1])
    return rising


def _shares_above(times: Times, times_s: Floats) -> Floats:
    counts = [times.requests]
    for count in times.above:
        counts.append(min(counts[-1], max(with_unseen(count, counts[-1]), _NO_MISSES * times.requests)))
    above: Floats = np.exp(np.interp(times_s, (0.0, *times.bounds_s), np.log(counts))) / times.requests
    return above
