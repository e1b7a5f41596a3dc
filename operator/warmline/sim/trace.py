"""Traffic to replay. Times are seconds from the trace's start."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True, eq=False)
class RateTrace:
    """Poisson arrivals. `requests_per_s[i]` holds from `edges_s[i]` to `edges_s[i + 1]`, and `edges_s[0]` is 0."""

    edges_s: Floats
    requests_per_s: Floats
    # Requests arrive in groups of this many, each group at one pod.
    burst: int = 1
    # The start in seconds since 1970, if the recording tells it.
    epoch_s: float | None = None
    # The rates come from counts of real requests, which are already random, so each step gets exactly that many.
    is_counted: bool = False

    @property
    def duration_s(self) -> float:
        return float(self.edges_s[-1])

    def requests_before(self, times_s: Floats) -> Floats:
        """The expected count."""
        totals = np.concatenate(([0.0], np.cumsum(self.requests_per_s * np.diff(self.edges_s))))
        return np.interp(times_s, self.edges_s, totals)


@dataclass(frozen=True, slots=True, eq=False)
class RequestTrace:
    """The arrivals themselves, sorted, the first at 0."""

    arrivals_s: Floats
    epoch_s: float | None = None

    @property
    def duration_s(self) -> float:
        # Just past the last arrival, so that it falls inside.
        return float(self.arrivals_s[-1]) + 1e-3

    def requests_before(self, times_s: Floats) -> Floats:
        return np.searchsorted(self.arrivals_s, times_s).astype(np.float64)


Trace = RateTrace | RequestTrace


class Sizes(NamedTuple):
    """Tokens, each at least 1. A RequestTrace has a pair for each request; a RateTrace's requests draw from them."""

    prompts: NDArray[np.int64]
    outputs: NDArray[np.int64]


def rates_by_minute(trace: Trace) -> Floats:
    edges_s = np.append(np.arange(0.0, trace.duration_s, 60.0), trace.duration_s)
    # A very short last minute would give an extreme rate.
    spans_s = np.maximum(np.diff(edges_s), min(60.0, trace.duration_s) if isinstance(trace, RequestTrace) else 0.0)
    return np.diff(trace.requests_before(edges_s)) / spans_s
