"""A load that does not change, and one replica's part of it."""

from dataclasses import dataclass

import numpy as np

from warmline.sim.trace import Floats


@dataclass(frozen=True, slots=True)
class Load:
    """Poisson arrivals, each sent to a replica at random."""

    requests_per_s: float
    # Requests arrive in groups of this many, each group at one replica.
    burst: int = 1
    # If set, this many sources all send at one instant, at even intervals, each request to a replica at random.
    sources_in_step: float = 0

    def at_rate(self, requests_per_s: float) -> "Load":
        """More of the same: more sources, or more groups."""
        return Load(requests_per_s, self.burst, self.sources_in_step * requests_per_s / self.requests_per_s)

    def group(self, replicas: float) -> float:
        """About how many requests reach a replica together."""
        return max(1.0, self.sources_in_step / replicas) if self.sources_in_step else self.burst

    def arrivals_s(self, replicas: float, requests: int, idle_s: float, random: np.random.Generator) -> Floats:
        """What one of the replicas gets. Gaps are cut to `idle_s`, so that a trickle keeps the times precise.

        The same generator gives the same pattern at every count, so that chance does not decide between two counts.
        """
        if not self.sources_in_step:
            gaps_s = random.standard_exponential(-(-requests // self.burst))
            gaps_s *= self.burst * replicas / self.requests_per_s
            times_s = np.minimum(gaps_s, idle_s, out=gaps_s).cumsum(out=gaps_s)
            return times_s.repeat(self.burst)[:requests] if self.burst > 1 else times_s
        # Number all of the sources' requests in turn: the steps between one replica's are geometric.
        steps = np.ones(requests)
        if replicas > 1:
            steps += np.floor(random.standard_exponential(requests) / -np.log1p(-1 / replicas))
        frames = np.floor((steps.cumsum() - 1) / self.sources_in_step)
        frame_s = self.sources_in_step / self.requests_per_s
        frame_gaps_s: Floats = np.diff(frames, prepend=0.0) * frame_s
        return np.minimum(frame_gaps_s, idle_s).cumsum()
