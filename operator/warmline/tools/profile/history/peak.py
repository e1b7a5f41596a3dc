"""What pods did at the heaviest load that they served without a backlog."""

import math
from collections import defaultdict
from collections.abc import Sequence

from warmline.prometheus.window.totals import Totals, add_up, total_of
from warmline.tools.profile.history.arrivals import Sample

# Fewer say too little of a load's queue time.
ENOUGH_BATCHES = 100
# More do not make the comparison with the queueing model more exact, because the model has errors of its own.
_MOST_BATCHES_A_BAND = 5000
_BAND_RATIO = 1.1


def peak_totals(rounds: Sequence[Sequence[Sample]]) -> Totals | None:
    """The highest bands of load that together have enough batches, and the next band down. None with too few."""
    bands: defaultdict[int, list[Totals]] = defaultdict(list)
    for samples in rounds:
        # Bucket by the fleet's mean rate; per-pod rates are noisy.
        steady = total_of(sample.load for sample in samples if not sample.load.is_backlogged)
        if steady.batches and steady.requests and steady.total_compute_s > 0:
            bands[round(math.log(max(steady.items_per_s, 1e-3), _BAND_RATIO))].append(steady)
    totals = {band: _capped(add_up(each)) for band, each in bands.items()}
    peak = Totals()
    for band in sorted(totals, reverse=True):
        peak = add_up((peak, totals[band]))
        if peak.batches >= ENOUGH_BATCHES:
            return add_up((peak, totals.get(band - 1, Totals())))
    return None


def _capped(totals: Totals) -> Totals:
    share = min(1.0, _MOST_BATCHES_A_BAND / totals.batches)
    return Totals(*(value * share for value in totals))
