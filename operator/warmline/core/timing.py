"""Time constants. All follow from the cold start and from how often a new sample comes, so none needs tuning."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Timing:
    cold_start_s: float
    # The time between a pod's samples: the scrape interval, or the tick if that is longer.
    sample_s: float
    tick_s: float
    # How long after a scrape its samples can be read, and after a decision an HPA follows it.
    delay_s: float = 0.0

    @property
    def lead_s(self) -> float:
        """From a rise in demand until a pod ordered for it is Ready."""
        return self.cold_start_s + self.sample_s + self.tick_s + self.delay_s

    @property
    def few_samples_s(self) -> float:
        """The least time that shows a load, and the longest silence that is no gap."""
        return 4 * self.sample_s

    @property
    def signal_hold_s(self) -> float:
        # After doubt, a whole lead time must be seen: a replica given up cannot be had back sooner.
        return max(self.lead_s, self.few_samples_s)

    @property
    def linger_s(self) -> float:
        """How long a finding outlasts its last sign, so that noise does not make it come and go."""
        return 20 * self.sample_s

    @property
    def scale_down_step_s(self) -> float:
        # Long enough to see how the remaining replicas take the load.
        return max(self.lead_s / 4, self.few_samples_s)
